"""Dual coordinate ascent with shrinking, for the linear Crammer-Singer problem.

Example n spreads the mass C/N over the classes as α_n, and W_k = Σ_n (C/N [k = y_n] − α_nk) x_n.
With the other examples fixed, the best α_n is a projection on that simplex.
"""

import numpy as np

from visionstruct.ssvm.coordinate_steps import Dual, epochs, reopen, slacks_of
from visionstruct.ssvm.master import Incumbent, State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk

MAX_EPOCHS = 100  # between certificates, which also bring back the classes that were set aside
GAP_SHARE = 0.25  # of the current gap, that a run of epochs may leave
# Steps overshoot by this factor, which halves the epochs at a large C. Any under 2 still ascends.
OVER_RELAXATION = 1.6
_CHUNK_ENTRIES = 2**18  # 2 MB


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
        self.gradient = self.losses + scores
        risk = float(self.weights @ slacks_of(self.gradient, self.y)) / len(self.y)
        return float(w @ w), Risk(risk, risk, False)

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        tolerance, caps = GAP_SHARE * gap, self.caps.ravel()
        margin = float(np.sqrt(tolerance / caps.sum()) * self.losses.max())
        dual = Dual(
            self.alpha, self.W, np.empty(self.alpha.shape, np.uint32), np.empty(len(caps), np.int64)
        )
        reopen(dual, self.gradient, margin)
        steps = OVER_RELAXATION / np.maximum(self.norms, 1e-100)
        seeds = self.random.integers(2**62, size=MAX_EPOCHS)
        mean = epochs(self.X, steps, self.losses, caps, dual, margin, seeds, tolerance)
        return mean.ravel(), float(np.vdot(self.alpha, self.losses) - np.vdot(self.W, self.W) / 2)

    def state(self) -> State:
        return {"alpha": self.alpha * (1 - self.truth)}

    def restore(self, state: State, shrink: float) -> None:
        wrong = state["alpha"] * shrink
        self.alpha = wrong + self.truth * np.maximum(
            self.caps - wrong.sum(axis=1, keepdims=True), 0
        )
        for rows in self._chunks():
            self.W += (self.caps[rows] * self.truth[rows] - self.alpha[rows]).T @ self.X[rows]

    def _chunks(self) -> list[slice]:
        """Pieces of X that stay in cache when widened to float64."""
        step = max(_CHUNK_ENTRIES // self.X.shape[1], 64)
        return [slice(start, start + step) for start in range(0, len(self.y), step)]
