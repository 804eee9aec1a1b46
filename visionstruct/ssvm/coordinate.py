"""Dual coordinate ascent with shrinking, for the linear multiclass SVM (Crammer and Singer 2001).

    minimise  ½‖W‖² + (C/N) Σ_n max_k [Δ(y_n, k) + <W_k − W_y_n, x_n>]

Example n spreads the mass C/N over the classes as α_n, and W_k = Σ_n (C/N [k = y_n] − α_nk) x_n.
A pass is:

1. Score every class of every example, and set aside the classes that are far from winning.
2. Visit the examples in random order. With the others fixed, the best α_n is a projection on its
   simplex.
3. Repeat step 2 until the gap that remains is small, setting more classes aside on the way.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from visionstruct.ssvm.coordinate_steps import Dual, epoch, epochs, reopen, slacks_of
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.master import Incumbent, State
from visionstruct.ssvm.planes import Ascent, Planes
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk
from visionstruct.ssvm.working_qp import ENTRY_SECONDS, WorkingQP

MAX_EPOCHS = 100  # the most epochs between certificates, which also undo the shrinking
GAP_SHARE = 0.25  # a run of epochs ends at this share of the current gap
# Steps overshoot by this factor, which halves the epochs at a large C. Any under 2 still ascends.
OVER_RELAXATION = 1.6
# The shrinking margin once plain ascent stalls, as a share of the largest loss. It is wide because
# proximal weights move far between certificates.
STALLED_MARGIN = 0.3
_CHUNK_ENTRIES = 2**18  # the entries of X to widen at a time: 2 MB


class CoordinateAscent:
    """The master for explicit multiclass features. It needs no oracle."""

    smooth = False

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        costs: np.ndarray,
        weights: np.ndarray,
        settings: Settings,
    ) -> None:
        self.planes = _ClassPlanes(X, y, costs, settings.C / len(y) * weights, settings.seed)
        self.qp = WorkingQP(self.planes, settings, GAP_SHARE)
        self.weights, self.dimension = weights, self.planes.dimension
        self.gradient = self.planes.losses

    @property
    def is_stalled(self) -> bool:
        return self.qp.is_stalled

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        planes = self.planes
        self.gradient = planes.losses + planes.scores(w)
        risk = float(self.weights @ slacks_of(self.gradient, planes.y)) / len(planes.y)
        return float(w @ w), Risk(risk, risk, False)

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        planes = self.planes
        planes.margin = float(np.sqrt(GAP_SHARE * gap / planes.caps.sum()) * planes.largest_loss)
        if self.qp.is_past_plain_ascent:
            planes.margin = max(planes.margin, STALLED_MARGIN * planes.largest_loss)
            planes.contested |= self.gradient == self.gradient.max(axis=1, keepdims=True)
        reopen(planes.dual, self.gradient, planes.margin)  # step 1
        return self.qp.solve(best.w, best.value, gap)  # steps 2 and 3

    def state(self) -> State:
        return {"alpha": self.planes.dual.alpha * (1 - self.planes.truth)}

    def restore(self, state: State, shrink: float) -> None:
        self.planes.assign(state["alpha"].ravel() * shrink)


class _ClassPlanes(Planes):
    """A plane for each example and class, row by row. The true class's holds the unused mass."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, costs: np.ndarray, caps: np.ndarray, seed: int
    ) -> None:
        self.X, self.y, self.caps = np.ascontiguousarray(X), y, caps
        self.losses, self.truth = costs.take(y, axis=0), np.eye(len(costs)).take(y, axis=0)
        self.largest_loss, self.margin = costs.max(), 0.0
        self.dimension, self.nonnegative = len(costs) * X.shape[1], np.zeros(0, np.int64)
        self.norms = np.einsum("nd,nd->n", self.X, self.X).astype(float)
        self.steps, self.reach = OVER_RELAXATION / np.maximum(self.norms, 1e-100), np.zeros(0)
        self.random = np.random.default_rng(seed)
        alpha, W = caps[:, None] * self.truth, np.zeros((len(costs), X.shape[1]))
        self.dual = Dual(alpha, W, np.empty(alpha.shape, np.uint32), np.empty(len(y), np.int64))
        # The planes that have had mass, or are close to it.
        self.contested = np.zeros(alpha.shape, bool)
        self.alpha, self.offsets = alpha.ravel(), self.losses.ravel()

    @cached_property
    def blocks(self) -> Blocks:
        count, classes = self.losses.shape
        members, starts = np.arange(count * classes), classes * np.arange(count + 1)
        caps = np.maximum(self.caps, 1e-300)
        return Blocks(members, starts, caps, np.zeros(count), members // classes)

    @property
    def entries(self) -> int:
        sizes = self.dual.sizes
        return int(sizes[sizes > 1].sum()) * (self.X.shape[1] + 100) // 5  # dense rows read faster

    def scores(self, w: np.ndarray) -> np.ndarray:
        scores = np.zeros_like(self.losses)
        for rows in self._chunks() if w.any() else ():
            scores[rows] = np.asarray(self.X[rows], float) @ w.reshape(self.dual.W.shape).T
        return scores

    def in_play(self) -> np.ndarray:
        self.contested |= self.dual.alpha > 0
        return np.flatnonzero(self.contested & (self.truth == 0) & (self.caps > 0)[:, None])

    def rows(self, chosen: np.ndarray) -> sparse.csr_array:
        (examples, classes), width = np.divmod(chosen, len(self.dual.W)), self.X.shape[1]
        values = self.X[examples][:, None] * np.array([[1.0], [-1.0]])
        columns = width * np.column_stack([self.y[examples], classes])[..., None] + np.arange(width)
        entries = values.ravel(), columns.ravel(), 2 * width * np.arange(len(chosen) + 1)
        return sparse.csr_array(entries, shape=(len(chosen), self.dimension))

    def summed(self, alpha: np.ndarray) -> np.ndarray:
        wrong = alpha.reshape(self.truth.shape) * (1 - self.truth)
        shares = self.truth * wrong.sum(axis=1, keepdims=True) - wrong
        return np.sum([shares[rows].T @ self.X[rows] for rows in self._chunks()], axis=0).ravel()

    def mean_norm(self) -> float:
        return 2 * float(self.norms.mean())

    def mean_squares(self) -> np.ndarray:
        squares, classes = np.einsum("nd,nd->d", self.X, self.X, dtype=float), len(self.dual.W)
        return np.tile(2 * squares / (len(self.y) * classes), classes)

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        count = MAX_EPOCHS
        if deadline.seconds_left < np.inf:  # fit the epochs into a fifth of the time left
            count = int(
                np.clip(deadline.seconds_left / (ENTRY_SECONDS * self.entries + 1e-5) / 5, 1, count)
            )
        seeds = self.random.integers(2**62, size=count)
        mean, gap, count = epochs(*self._problem, self.dual, self.margin, seeds, tolerance)
        dual = float(self.alpha @ self.offsets - np.vdot(self.dual.W, self.dual.W) / 2)
        return Ascent(mean.ravel(), dual, gap <= tolerance, count)

    def scale_steps(self, reach: np.ndarray) -> None:
        self.reach = reach[: self.X.shape[1]]
        norms = np.einsum("nd,nd,d->n", self.X, self.X, self.reach)
        # over-relaxation would make the proximal centre oscillate.
        self.steps = 1 / np.maximum(norms, 1e-100)

    def sweep(self, v: np.ndarray) -> float:
        dual = self.dual._replace(W=v.reshape(self.dual.W.shape))
        return epoch(*self._problem, dual, self.margin, self.random.integers(2**62))

    def assign(self, alpha: np.ndarray) -> None:
        wrong = alpha.reshape(self.truth.shape) * (1 - self.truth)
        unused = np.maximum(self.caps - wrong.sum(axis=1), 0)
        self.dual.alpha[:] = wrong + self.truth * unused[:, None]
        self.dual.W[:] = self.summed(self.alpha).reshape(self.dual.W.shape)

    @property
    def _problem(self) -> tuple[np.ndarray, ...]:
        return self.X, self.reach, self.steps, self.losses, self.caps

    def _chunks(self) -> list[slice]:
        """Slice X into pieces that stay in cache when widened to float64."""
        step = max(_CHUNK_ENTRIES // self.X.shape[1], 64)
        return [slice(start, start + step) for start in range(0, len(self.y), step)]
