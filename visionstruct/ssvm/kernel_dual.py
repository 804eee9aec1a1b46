"""The structured SVM's dual with a joint kernel (Tsochantaridis, Joachims, Hofmann and Altun 2005).

    maximise    Σ_ny α_ny Δ(y_n, y) − ½ Σ_ny Σ_n'y' α_ny α_n'y' J(ny, n'y')
    subject to  α ≥ 0,  Σ_y α_ny ≤ C/N     for each example n

J(ny, n'y') = <ψ_n(y), ψ_n'(y')> is four values of the kernel k, so φ itself is never needed:

    k(x_n y_n, x_n' y_n') − k(x_n y_n, x_n' y') − k(x_n y, x_n' y_n') + k(x_n y, x_n' y')

The score is F(x, y) = Σ α_ny' [k(x_n y_n, x y) − k(x_n y', x y)]. A pass is:

1. Find each example's most violated constraint under F, and
2. add it to the example's working set, both as in `n_slack`.
3. Extend J with the new constraints.
4. Solve the dual over all the working sets, for the next α.

`metric` holds ψ and F as coefficients, which is how one-slack works with a kernel too. With
qp="cvxopt", a linear problem also comes this way, since cvxopt needs J.
"""

import numpy as np
from scipy import sparse

from visionstruct.ssvm import gram_qp
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.master import Incumbent
from visionstruct.ssvm.n_slack import QP_SHARE, NSlack
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.working_set import WorkingSet


class _GramSet(WorkingSet):
    """A working set that also keeps its Gram matrix, J."""

    gram = np.zeros((0, 0))

    def extend_gram(self, rows: sparse.csr_array, deadline: Deadline) -> None:
        if (known := len(self.gram)) < rows.shape[0]:
            products = self.training_set.metric.between(rows, rows[known:])
            deadline.check()
            self.gram = np.block([[self.gram, products[:known]], [products.T]])
        self.gram = np.ascontiguousarray(self.gram)

    def keep(self, kept: np.ndarray) -> None:
        super().keep(kept)
        known = kept[kept < len(self.gram)]
        self.gram = self.gram[np.ix_(known, known)]


class KernelDual(NSlack):
    working_set: _GramSet
    is_stalled = False

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        super().__init__(training_set, settings, real_only, _GramSet)

    def _solve_qp(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        known = self.working_set
        rows = sparse.csr_array(known.stored.matrix(self.dimension))
        known.extend_gram(rows, self.settings.deadline)  # step 3
        self.settings.deadline.check()
        qp = gram_qp.GramQP(rows, known.gram, known.offsets, known.alpha, known.blocks)
        found = gram_qp.solve(self.training_set, self.settings, qp, QP_SHARE * gap)  # step 4
        self.is_stalled = not found.solved
        return found.w, found.dual
