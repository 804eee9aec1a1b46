"""The one-slack cutting-plane algorithm (Joachims, Finley and Yu 2009).

    minimise    ½‖w‖² + C ξ
    subject to  <w, (1/N) Σ_n ψ_n(ȳ_n)> ≥ (1/N) Σ_n Δ(y_n, ȳ_n) − ξ     for each (ȳ_1, ..., ȳ_N)

where ψ_n(y) = φ(x_n, y_n) − φ(x_n, y). It has the same optimum as n-slack, with one slack for all
the examples, so the working set stays small however many there are. A pass is:

1. Find each example's most violated labelling: ȳ_n = argmax_y Δ(y_n, y) + <w, φ(x_n, y)>.
2. Add the mean of their constraints to the working set, as one plane.
3. Solve the QP over the working set, for the next w.
4. Repeat 1 to 3 on cached labellings in place of the oracle, for as long as that helps.

`solve.minimise` repeats that until the duality gap is within the tolerance.
"""

import numpy as np

from visionstruct.ssvm import gram_qp
from visionstruct.ssvm.master import CuttingPlanes, Incumbent, State
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import widen

IDLE_PASSES = 30  # the passes for which an idle plane is kept; finding one again costs a pass
MAX_CACHED_PASSES = 100  # the limit on passes over the cache; 100 cost about one slow oracle pass
QP_SHARE = 0.2  # the QP may leave this share of the gap; the next plane undoes finer work
CACHED_SHARE = 0.3  # leave the cache once its gap is this share of the true gap


class OneSlack(CuttingPlanes):
    """The one-slack master. Planes live in slots, and a new one overwrites a long-idle one."""

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        super().__init__(training_set, settings, real_only)
        self.count = 0
        self.planes = np.zeros((0, training_set.dimension))
        self.gram = np.zeros((0, 0))
        self.offsets, self.alpha, self.idle = np.zeros((3, 0))
        self.has_cache = self.is_stalled = False
        training_set.broadcast("forget")  # so that a fit depends on its warm start alone

    def probe(self, w: np.ndarray, *, cached: bool = False) -> tuple[float, Risk]:
        applied = self.training_set.metric.apply(w)
        plane = self.training_set.plane(self.query(w, applied), cached=cached)  # step 1
        self.has_cache = plane.cached
        self._add(plane.offset, plane.normal)  # step 2
        return float(w @ applied), plane.risk

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        self.sharpen(best, gap)
        w, dual = self._solve_qp(gap)  # step 3
        return self._solve_on_cache(best, w, dual) if self.has_cache else (w, dual)  # step 4

    def _solve_on_cache(
        self, best: Incumbent, target: np.ndarray, dual: float
    ) -> tuple[np.ndarray, float]:
        inner = Incumbent(best.w, best.value)
        for _ in range(MAX_CACHED_PASSES):
            w = inner.towards(target)
            norm, risk = self.probe(w, cached=True)
            value = norm / 2 + self.settings.C * risk.working
            inner.offer(w, value, value)
            target, dual = self._solve_qp(inner.value - dual)
            spent = inner.value - dual <= CACHED_SHARE * (best.value - dual)
            if spent or self.settings.deadline.passed:
                break
        return (target if inner.w is best.w else inner.w), dual

    def state(self) -> State:
        used = slice(self.count)
        return {
            "planes": self.planes[used],
            "offsets": self.offsets[used],
            "alpha": self.alpha[used],
        }

    def restore(self, state: State, shrink: float) -> None:
        for offset, normal in zip(state["offsets"], state["planes"], strict=True):
            self._add(offset, widen(normal, self.dimension))
        self.alpha[: self.count] = state["alpha"] * shrink

    def _add(self, offset: float, normal: np.ndarray) -> None:
        applied = self.training_set.metric.apply(normal)  # first, since it may run out of time
        self.planes = widen(self.planes, len(normal))
        slot = int(self.idle.argmax()) if self.count else 0
        if not self.count or self.idle[slot] < IDLE_PASSES:
            slot, self.count = self.count, self.count + 1
        if slot == len(self.planes):
            extra = (0, max(slot // 2, 16))
            self.planes, self.gram = np.pad(self.planes, [extra, (0, 0)]), np.pad(self.gram, extra)
            self.offsets, self.alpha, self.idle = (
                np.pad(values, extra) for values in (self.offsets, self.alpha, self.idle)
            )
        self.planes[slot], self.offsets[slot], self.idle[slot] = normal, offset, 0
        products = self.planes[: self.count] @ applied
        self.gram[slot, : self.count] = self.gram[: self.count, slot] = products

    def _solve_qp(self, gap: float) -> tuple[np.ndarray, float]:
        used = slice(self.count)
        alpha, planes = self.alpha[used], self.planes[used]
        members, caps = np.arange(self.count), np.array([float(self.settings.C)])
        block = Blocks(members, np.array([0, self.count]), caps, np.zeros(1), 0 * members)
        qp = gram_qp.GramQP(planes, self.gram, self.offsets[used], alpha, block)
        w, dual, solved, _ = gram_qp.solve(self.training_set, self.settings, qp, QP_SHARE * gap)
        self.is_stalled = not solved
        self.idle[used] = np.where(alpha > 0, 0, self.idle[used] + 1)
        return w, dual
