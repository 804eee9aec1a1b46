"""Block-coordinate Frank-Wolfe with pairwise steps and gap sampling (Osokin et al. 2016)."""

import numpy as np

from visionstruct.ssvm import qp, vectors
from visionstruct.ssvm.n_slack import NSlack
from visionstruct.ssvm.shard import Risk

EPOCHS_PER_CERTIFICATE = 4  # a certificate costs a pass, which is then a fifth of the work


class FrankWolfe(NSlack):
    """Steps after every oracle call, where n-slack waits for a whole pass.

    The corners that carry mass are n-slack's working sets, so the two share their storage.
    """

    saw_relaxation = False

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        norm, risk = super().probe(w)
        return norm, risk._replace(relaxed=risk.relaxed or self.saw_relaxation)

    def ascend(self, blocks: qp.Blocks, tolerance: float) -> tuple[np.ndarray, float]:
        point = self.dual_point()
        corners: list[list[int]] = [[] for _ in range(self.training_set.count)]
        for row, example in enumerate(self.owners):
            corners[example].append(row)
        gaps = np.array([self._step(point, members) for members in corners])
        for _ in range(EPOCHS_PER_CERTIFICATE):
            chances = np.maximum(gaps, 0) + tolerance / len(gaps) + 1e-300
            for example in self.random.choice(len(gaps), len(gaps), p=chances / chances.sum()):
                point = self._add_corner(point, example, corners[example])
                gaps[example] = self._step(point, corners[example])
        return point.w, self.dual_value(point.w)

    def _add_corner(self, point: qp.DualPoint, example: int, members: list[int]) -> qp.DualPoint:
        constraint = self.training_set.constraint(self.query(point.w, point.w), example)
        known = [self.offsets[i] - qp.row_dot(self.flat_rows, i, point.w) for i in members]
        if constraint.slack <= max([0.0, *known]) + 1e-9:
            return point
        self.saw_relaxation |= constraint.relaxed
        members.append(len(self.owners))
        self.add(
            np.array([example]), np.array([constraint.offset]), vectors.stack([constraint.psi])
        )
        return point._replace(alpha=self.alpha)

    def _step(self, point: qp.DualPoint, members: list[int]) -> float:
        scratch = np.empty(len(self.offsets))
        block = np.array(members, np.int64)
        return qp.row_step(self.flat_rows, self.offsets, block, point, scratch, self.cap, 0.0)
