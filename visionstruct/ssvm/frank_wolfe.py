"""Block-coordinate Frank-Wolfe with pairwise steps and gap sampling (Osokin et al. 2016)."""

import numpy as np

from visionstruct.ssvm import qp, row_qp, vectors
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
        self.zeros = np.zeros(self.dimension)
        gaps = np.array([self._step(point, *block) for block in enumerate(corners)])
        for _ in range(EPOCHS_PER_CERTIFICATE):
            chances = np.maximum(gaps, 0) + tolerance / len(gaps) + 1e-300
            chances[self.caps == 0] = 0
            for example in self.random.choice(len(gaps), len(gaps), p=chances / chances.sum()):
                point = self._add_corner(point, example, corners[example])
                gaps[example] = self._step(point, example, corners[example])
        return point.w, self.dual_value(point.w)

    def _add_corner(
        self, point: row_qp.DualPoint, example: int, members: list[int]
    ) -> row_qp.DualPoint:
        constraint = self.training_set.constraint(self.query(point.w, point.w), example)
        known = self.offsets[members] - row_qp.row_products(
            self.rows.flat, np.array(members, int), point.w
        )
        if constraint.slack <= known.max(initial=0) + 1e-9:
            return point
        self.saw_relaxation |= constraint.relaxed
        members.append(len(self.owners))
        self.add(
            np.array([example]), np.array([constraint.offset]), vectors.stack([constraint.psi])
        )
        return point._replace(alpha=self.alpha)

    def _step(self, point: row_qp.DualPoint, example: int, members: list[int]) -> float:
        own = slice(example, example + 1)
        starts = np.array([0, len(members)])
        block = qp.Blocks(np.array(members, int), starts, self.caps[own], self.ridges[own])
        # This solver keeps no products, so every plane's are unknown.
        products = row_qp.fill_products(self.rows.flat, block, self.products, self.zeros)
        return row_qp.sweep(self.rows.flat, self.offsets, products, block, point, starts[:1])[0]
