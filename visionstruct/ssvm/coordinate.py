"""Dual coordinate ascent with shrinking, for the linear Crammer-Singer problem.

Example n spreads the mass C/N over the classes as α_n, and W_k = Σ_n (C/N [k = y_n] − α_nk) x_n.
With the other examples fixed, the best α_n is a projection on that simplex.
"""

import numpy as np
from numba import njit

from visionstruct.ssvm.master import Incumbent, State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk

MAX_EPOCHS = 100
_CHUNK_ENTRIES = 2**18


class CoordinateAscent:
    smooth = False

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        costs: np.ndarray,
        weights: np.ndarray,
        settings: Settings,
    ) -> None:
        self.X, self.y, self.losses = np.ascontiguousarray(X), y, costs[y]
        self.dimension = len(costs) * X.shape[1]
        self.weights, self.caps = weights, (settings.C / len(y) * weights)[:, None]
        self.norms = np.einsum("nd,nd->n", self.X, self.X).astype(float)
        self.random = np.random.default_rng(settings.seed)
        self.W = np.zeros((len(costs), X.shape[1]))
        self.truth = np.eye(len(costs))[y]
        self.alpha = self.caps * self.truth
        self.gradient = self.losses

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        scores = np.zeros_like(self.losses)
        if w.any():
            for rows in self._chunks():
                scores[rows] = np.asarray(self.X[rows], float) @ w.reshape(self.W.shape).T
        gradient = self.losses + scores
        if np.array_equal(w, self.W.ravel()):
            self.gradient = gradient
        slacks = gradient.max(axis=1) - scores[np.arange(len(self.y)), self.y]
        risk = float(np.mean(self.weights * slacks))
        return float(w @ w), Risk(risk, risk, False)

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        problem = self.X, self.norms, self.losses, self.caps.ravel()
        _ascend(*problem, self.alpha, self.W, self.gradient, 0.25 * gap, self.random)
        w = self.W.ravel().copy()
        return w, float(np.vdot(self.alpha, self.losses) - w @ w / 2)

    def state(self) -> State:
        return {"alpha": self.alpha * (1 - self.truth)}

    def restore(self, state: State, shrink: float) -> None:
        wrong = state["alpha"] * shrink
        self.alpha = wrong + self.truth * np.maximum(
            self.caps - wrong.sum(axis=1, keepdims=True), 0
        )
        for rows in self._chunks():
            self.W += (self.caps[rows] * self.truth[rows] - self.alpha[rows]).T @ self.X[rows]
        self.gradient = np.zeros_like(self.losses)

    def _chunks(self) -> list[slice]:
        """Pieces of X that stay in cache when widened to float64."""
        step = max(_CHUNK_ENTRIES // self.X.shape[1], 64)
        return [slice(start, start + step) for start in range(0, len(self.y), step)]


@njit(cache=True, nogil=True)
def _shrink(classes: np.ndarray, alpha: np.ndarray, gradient: np.ndarray, margin: float) -> int:
    """Move the classes that hold mass, or nearly deserve some, to the front; count them."""
    lowest = np.inf
    for k in classes:
        if alpha[k] > 0:
            lowest = min(lowest, gradient[k])
    kept = 0
    for k in classes:
        if gradient[k] >= lowest - margin:
            classes[kept] = k
            kept += 1
    return kept


@njit(cache=True, nogil=True)
def _threshold(classes: np.ndarray, values: np.ndarray, mass: float) -> float:
    """The level t at which Σ max(values − t, 0) = mass."""
    level = -np.inf
    while True:
        total, count = 0.0, 0
        for k in classes:
            if values[k] > level:
                total += values[k]
                count += 1
        if count == 0 or (total - mass) / count <= level:
            return level
        level = (total - mass) / count


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _ascend(
    X: np.ndarray,
    norms: np.ndarray,
    losses: np.ndarray,
    caps: np.ndarray,
    alpha: np.ndarray,
    W: np.ndarray,
    known_gradient: np.ndarray,
    tolerance: float,
    random: np.random.Generator,
) -> None:
    count, class_count = alpha.shape
    classes = np.empty((count, class_count), np.int64)
    sizes = np.empty(count, np.int64)
    margin = 2 * np.sqrt(tolerance / caps.sum()) * losses.max()
    for row in range(count):
        for k in range(class_count):
            classes[row, k] = k
        sizes[row] = _shrink(classes[row], alpha[row], known_gradient[row], margin)
    gradient, values = np.empty(class_count), np.empty(class_count)
    for _ in range(MAX_EPOCHS):
        active = np.flatnonzero(sizes > 1)
        for i in range(len(active) - 1):
            j = i + int(random.random() * (len(active) - i))
            active[i], active[j] = active[j], active[i]
        gap = 0.0
        for n in active:
            x, own = X[n], classes[n, : sizes[n]]
            top = -np.inf
            for k in own:
                score = 0.0
                for d in range(len(x)):
                    score += W[k, d] * x[d]
                gradient[k] = losses[n, k] + score
                top = max(top, gradient[k])
            for k in own:
                gap += alpha[n, k] * (top - gradient[k])
                values[k] = alpha[n, k] + (gradient[k] - top) / max(norms[n], 1e-100)
            level = _threshold(own, values, caps[n])
            for k in own:
                updated = max(values[k] - level, 0.0)
                change, alpha[n, k] = updated - alpha[n, k], updated
                if abs(change) > 1e-14 * caps[n]:
                    for d in range(len(x)):
                        W[k, d] -= change * x[d]
            sizes[n] = _shrink(own, alpha[n], gradient, margin)
        if gap <= tolerance:
            return
