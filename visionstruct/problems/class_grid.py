"""Labelling a grid with several classes, under Potts terms between eight neighbours.

An input is one array (channels, rows, columns): the contrasts, as for `GridProblem`, then for each
kind of unary feature a plane for each class. φ is the mean over sites of, in order:

    −Σ [y_p ≠ y_q]  and  −Σ contrast_pq [y_p ≠ y_q]      with weights that stay non-negative
    Σ x_p[kind, y_p]                                     one per kind, which all classes share
    Σ [y_p = k]                                          each class's own bias

Δ is the mean over sites of the true class's weight where the label is wrong.
"""

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.inference.expansion import alpha_expansion, potts_score
from visionstruct.inference.graphs import GRID_STEPS, grid_edges
from visionstruct.inference.message_passing import potts_bound
from visionstruct.problems import grid_sums
from visionstruct.problems.grid import VOID_SITE
from visionstruct.problems.lazy_input import RecentInput
from visionstruct.ssvm.problem import Bracket, Problem

# Message passing stops within this gap per site, which barely affects the certificate.
BOUND_SLACK = 1e-3
BOUND_ROUNDS = 12  # the limit on rounds of message passing


class ClassGridProblem(Problem):
    shard_size = 4

    def __init__(self, class_weights: np.ndarray, contrasts: int, pairwise: bool = True) -> None:
        self.class_weights, self.contrasts, self.pairwise = class_weights, contrasts, pairwise
        self.nonnegative = range(1 + contrasts)
        self._recent = RecentInput()

    def loss(self, y_true: np.ndarray, y: np.ndarray) -> float:
        valid = y_true != VOID_SITE
        return float(self.class_weights[y_true[valid & (y != y_true)]].sum() / max(valid.sum(), 1))

    def joint_feature(self, x: ArrayLike, y: np.ndarray) -> np.ndarray:
        contrasts, unaries = self._parts(x)
        edges = grid_sums.edge_features(contrasts, y.astype(float), None)[2:] * self.pairwise
        sites = np.flatnonzero(y != VOID_SITE)
        labels = y.ravel()[sites]
        counts = np.bincount(labels, minlength=len(self.class_weights))
        parts = edges, unaries[:, labels, sites].sum(axis=1, dtype=float), counts
        return np.concatenate(parts) / max(len(sites), 1)

    def inference(self, x: ArrayLike, w: np.ndarray) -> np.ndarray:
        valid = np.ones(self._parts(x)[0].shape[2:], bool)
        return alpha_expansion(*self._graph(x, w, valid)).reshape(valid.shape).astype(np.int16)

    def loss_augmented_inference(
        self, x: ArrayLike, y_true: np.ndarray, w: np.ndarray, stakes: np.ndarray | float = 1.0
    ) -> np.ndarray | Bracket:
        """Find the most violated labelling.

        `stakes` multiplies what a mistake costs at each site.
        """
        valid = y_true != VOID_SITE
        scores, edges, costs = self._graph(x, w, valid)
        truth, class_weights = y_true[valid], (stakes * self.class_weights[y_true])[valid]
        scores += class_weights[:, None] * (np.arange(len(self.class_weights)) != truth[:, None])
        found = np.full_like(y_true, VOID_SITE)
        if not len(truth):
            return found
        found[valid] = labels = alpha_expansion(scores, edges, costs)
        if not len(edges):
            return found
        bound = potts_bound(scores, edges, costs, BOUND_ROUNDS, BOUND_SLACK * len(truth))
        if bound.score > potts_score(scores, edges, costs, labels):
            found[valid] = bound.labels
        return Bracket(found, bound.upper / len(truth))

    def _graph(
        self, x: ArrayLike, w: np.ndarray, valid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Build the Potts graph: the valid sites' scores, and the edges with a positive cost."""
        contrasts, unaries = self._parts(x)
        potts, shared, biases = np.split(w, np.cumsum([1 + self.contrasts, len(unaries)]))
        scores = np.einsum("fks,f->sk", unaries, shared) + biases
        edge_weights = np.append([0, 0], potts * self.pairwise)
        costs = grid_sums.edge_terms(contrasts, edge_weights, valid, np.zeros(valid.shape))
        edges = (np.cumsum(valid) - 1)[grid_edges(valid.shape, 8)[costs > 0]]
        return scores[valid.ravel()], edges, costs[costs > 0]

    def _parts(self, x: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Split an input into (directions, contrasts, rows, columns) and (kinds,
        classes, sites)."""
        channels, count = self._recent.open(x)[0], len(GRID_STEPS) * self.contrasts
        return (
            channels[:count].reshape(len(GRID_STEPS), self.contrasts, *channels.shape[1:]),
            channels[count:].reshape(-1, len(self.class_weights), channels[0].size),
        )
