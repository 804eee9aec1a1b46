"""Block-coordinate Frank-Wolfe (Lacoste-Julien et al. 2013, Osokin et al. 2016).

It maximises the dual of `n_slack`'s problem, one example's block of α at a time:

1. Draw an example, with a chance in proportion to its last gap.
2. Call the oracle on it at the present w. The labelling is a corner of the block's simplex.
3. Take pairwise steps among the example's corners, and update w.

After a few epochs, a pass of the oracle over all the examples gives the certificate. The corners
that carry mass are n-slack's working sets, so the two share their storage, and their second-order
step.
"""

import numpy as np

from visionstruct.ssvm import row_qp, vectors
from visionstruct.ssvm.master import Incumbent
from visionstruct.ssvm.n_slack import QP_SHARE, NSlack
from visionstruct.ssvm.planes import Ascent
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.shard import Risk

EPOCHS_PER_CERTIFICATE = 4  # a certificate costs a pass, which is then a fifth of the work
EPOCH_SWEEPS = 50  # the cost of an epoch's Python calls, in compiled sweeps


class FrankWolfe(NSlack):
    """The Frank-Wolfe master: n-slack's working set, with the steps above in place of its QP."""

    saw_relaxation = False

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        norm, risk = super().probe(w)
        return norm, risk._replace(relaxed=risk.relaxed or self.saw_relaxation)

    def _solve_qp(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        known, tolerance = self.working_set, QP_SHARE * gap
        point = row_qp.dual_point(known.alpha, known.summed(known.alpha), known.nonnegative)
        corners: list[list[int]] = [[] for _ in range(self.training_set.count)]
        for row, example in enumerate(known.owners):
            corners[example].append(row)
        self.zeros = np.zeros(self.dimension)
        gaps = np.array([self._step(point, *block) for block in enumerate(corners)])
        for _ in range(EPOCHS_PER_CERTIFICATE):
            chances = np.maximum(gaps, 0) + tolerance / len(gaps) + 1e-300
            chances[known.caps == 0] = 0
            drawn = known.random.choice(len(gaps), len(gaps), p=chances / chances.sum())  # step 1
            for example in drawn:
                point = self._add_corner(point, example, corners[example])  # step 2
                gaps[example] = self._step(point, example, corners[example])  # step 3
        dual, sweeps = known.dual_value(known.alpha, point.w), EPOCHS_PER_CERTIFICATE * EPOCH_SWEEPS
        ascent = Ascent(point.w, dual, gaps.sum() <= tolerance, sweeps)
        return self.qp.finish(ascent, best.value, gap)

    def _add_corner(
        self, point: row_qp.DualPoint, example: int, members: list[int]
    ) -> row_qp.DualPoint:
        known = self.working_set
        corner = self.training_set.constraint(self.query(point.w, point.w), example)
        margins = row_qp.row_products(known.stored.flat, np.array(members, int), point.w)
        if corner.slack <= (known.offsets[members] - margins).max(initial=0) + 1e-9:
            return point
        self.saw_relaxation |= corner.relaxed
        members.append(len(known.owners))
        known.add(np.array([example]), np.array([corner.offset]), vectors.stack([corner.psi]))
        return point._replace(alpha=known.alpha)

    def _step(self, point: row_qp.DualPoint, example: int, members: list[int]) -> float:
        self.settings.deadline.check()
        known, own = self.working_set, slice(example, example + 1)
        starts, rows = np.array([0, len(members)]), np.array(members, int)
        block = Blocks(rows, starts, known.caps[own], known.ridges[own], rows[:0])
        planes = known.stored.flat, known.reach, block
        # This solver caches no products between planes, so they are marked unknown.
        products = row_qp.fill_products(*planes, known.products, self.zeros)
        return row_qp.sweep(*planes, known.offsets, products, point, starts[:1])[0]
