"""The n-slack cutting-plane algorithm (Tsochantaridis, Joachims, Hofmann and Altun 2005).

    minimise    ½‖w‖² + (C/N) Σ_n ξ_n
    subject to  <w, ψ_n(y)> ≥ Δ(y_n, y) − ξ_n     for each example n and each labelling y

where ψ_n(y) = φ(x_n, y_n) − φ(x_n, y). There are too many constraints to list, so each example has
a working set of them, which starts empty. A pass is:

1. Find each example's most violated constraint: ŷ = argmax_y Δ(y_n, y) + <w, φ(x_n, y)>.
2. Add it to the example's working set, if it asks for more than ε beyond the slack ξ_n there.
3. Solve the QP over all the working sets, for the next w.

`solve.minimise` repeats that until the duality gap is within the tolerance.
"""

import numpy as np
from scipy import sparse

from visionstruct.ssvm.master import CuttingPlanes, Incumbent, State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Constraints, Risk, penalty
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.working_qp import WorkingQP
from visionstruct.ssvm.working_set import WorkingSet

QP_SHARE = 0.3  # the QP may leave this share of the gap; 0.1 doubled the time, with no gain
SKIPPED_SHARE = 0.05  # skipped constraints may together cost this share of the tolerance
# An idle constraint stays until this many more have been found. This matters with few examples,
# where one pass is weak evidence that it is not needed.
IDLE_CONSTRAINTS = 100


class NSlack(CuttingPlanes):
    """The n-slack master: a working set for each example, and one QP over them all."""

    def __init__(
        self,
        training_set: TrainingSet,
        settings: Settings,
        real_only: bool = False,
        storage: type[WorkingSet] = WorkingSet,
    ) -> None:
        super().__init__(training_set, settings, real_only)
        self.working_set, self.factored = storage(training_set, settings), storage.factored
        self.qp = WorkingQP(self.working_set, settings, QP_SHARE)

    @property
    def is_stalled(self) -> bool:
        return self.qp.is_stalled

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        applied = self.training_set.metric.apply(w)
        slacks = self.working_set.slacks(applied)
        violated, risk = self.training_set.constraints(self.query(w, applied))  # step 1
        self._drop_idle()
        epsilon = SKIPPED_SHARE * self.settings.tol * risk.working
        for constraints in _merged(violated):
            self._add_beyond(constraints, slacks, epsilon)  # step 2
        return float(w @ applied), risk

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        self.sharpen(best, gap)
        w, dual = self._solve_qp(best, gap)  # step 3
        self.working_set.age()
        return w, dual

    def state(self) -> State:
        return self.working_set.state()

    def restore(self, state: State, shrink: float) -> None:
        self.working_set.restore(state, shrink)

    def _add_beyond(self, found: Constraints, slacks: np.ndarray, epsilon: float) -> None:
        squared = self.settings.squared
        beyond = penalty(found.slacks, squared) - penalty(slacks[found.examples], squared)
        if len(new := np.flatnonzero(beyond > epsilon)):
            self.working_set.add(found.examples[new], found.offsets[new], found.rows[new])

    def _solve_qp(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        return self.qp.solve(best.w, best.value, gap)

    def _drop_idle(self) -> None:
        passes = max(self.working_set.idle_passes, IDLE_CONSTRAINTS // self.training_set.count)
        # Keep spare constraints for a second-order step, which overshoots wherever none holds it.
        self.working_set.drop_idle(passes, spare=self.qp.is_past_plain_ascent)


def _merged(shards: list[Constraints]) -> list[Constraints]:
    """Merge the shards' sparse rows, to make selecting cheaper. Dense rows are too big to copy."""
    examples, offsets, rows, slacks, risks = zip(*shards, strict=True)
    if len(shards) == 1 or not all(map(sparse.issparse, rows)):
        return shards
    starts = np.append(0, np.cumsum(np.concatenate([np.diff(part.indptr) for part in rows])))
    values, columns = (
        np.concatenate([getattr(part, name) for part in rows]) for name in ("data", "indices")
    )
    shape = len(starts) - 1, max(part.shape[1] for part in rows)
    matrix = sparse.csr_array((values, columns, starts), shape=shape)
    return [
        Constraints(
            np.concatenate(examples),
            np.concatenate(offsets),
            matrix,
            np.concatenate(slacks),
            risks[0],
        )
    ]
