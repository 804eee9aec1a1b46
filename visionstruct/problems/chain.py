"""A state for each position of a sequence, with Viterbi's algorithm as the oracle.

score(x, y) = Σ_t (<W_y_t, x_t> + b_y_t) + Σ_t T[y_t, y_t+1]
Δ(y_true, y) = Σ_t class_weight[y_true_t] [y_t ≠ y_true_t]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.inference.chains import best_paths
from visionstruct.options.checks import check_count
from visionstruct.persistence.archive import storable
from visionstruct.problems.inputs import UNLABELLED, Features, feature_rows
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling
from visionstruct.problems.stacked_rows import StackedRows, stacked, swaps
from visionstruct.ssvm.factors import ConstraintFinder
from visionstruct.ssvm.vectors import Matrix


@storable("chain-problem/1")
@dataclass(eq=False, repr=False)
class Chain(NodeLabelling):
    """An input is (length, features), dense or sparse. An output is (length,), of states or -1.

    `w_` is `pairwise_weights_` (n_states, n_states), from the row's state to the column's, then
    `unary_weights_` (n_features, n_states) and `bias_` (n_states,), each flattened row by row.

    Parameters
    ----------
    n_states : int
    class_weight : array of shape (n_states,), dict, "balanced" or None, default=None
        What a mistake costs at a node of each true state. "balanced" gives each state of the
        training data the same total.
    n_features : int or None, default=None
        Taken from the data if not given.

    Attributes
    ----------
    shard_size : int
        How many examples go to a worker together.

    Examples
    --------
    >>> from visionstruct import StructuredSVM
    >>> X, Y = [[[1], [0], [0]], [[-1], [0]]], [[0, 1, 0], [1, 0]]
    >>> svm = StructuredSVM(Chain(2), C=100).fit(X, Y)
    >>> svm.predict([[[1], [0], [0], [0], [0]]])
    [array([0, 1, 0, 1, 0])]
    """

    n_states: int
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_features: int | None = None

    shard_size = 256  # a shard of words or sentences takes about a millisecond

    def __post_init__(self) -> None:
        check_count("n_states", self.n_states)
        super().__post_init__()

    def joint_feature(self, x: Features, y: ArrayLike) -> JointFeature:
        rows = self._rows(x)
        indicators = self._indicators(self._labels(y, rows))
        return self._feature((indicators[:-1].T @ indicators[1:]).ravel(), rows, indicators)

    def inference(self, x: Features, w: np.ndarray) -> np.ndarray:
        return self._decode([self._rows(x)], w)[0]

    def loss_augmented_inference(self, x: Features, y_true: ArrayLike, w: np.ndarray) -> np.ndarray:
        rows = self._rows(x)
        truth, (transitions, matrix) = self._labels(y_true, rows), self._weights(w, rows.shape[1])
        scores = self._scores(rows, matrix) + self._losses(truth)
        found = best_paths(scores, transitions, _links(np.zeros(len(truth)), truth))
        return np.where(truth == UNLABELLED, UNLABELLED, found)

    def batch_inference(self, xs: Sequence[Features], w: np.ndarray) -> list[np.ndarray]:
        rows = self._checked_rows(xs)
        if not self._keeps_methods_of(Chain):
            return [self.inference(x, w) for x in xs]
        groups = (rows[n : n + self.shard_size] for n in range(0, len(rows), self.shard_size))
        return [labels for group in groups for labels in self._decode(group, w)]

    def constraint_finder(
        self, xs: Sequence[Features], ys: Sequence[ArrayLike]
    ) -> ConstraintFinder | None:
        if not self._keeps_methods_of(Chain):
            return None
        parts, states = [self._rows(x) for x in xs], self.n_states
        truth = np.concatenate([self._labels(*pair) for pair in zip(ys, parts, strict=True)])
        rows, owners = StackedRows(parts, states**2, states), _owners(parts)
        linked, costs, positions = (
            _links(owners, truth),
            self._costs()[truth],
            np.arange(len(truth)),
        )

        def find(w: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
            transitions, scores = self._weights(w, rows.features)[0], rows.scores(w)
            scores[positions, truth] -= costs  # the loss, less a constant at each position
            found = best_paths(scores, transitions, linked)
            differs = (found != truth) & (truth != UNLABELLED)
            ends = 1 + np.flatnonzero(linked[1:] & (differs[1:] | differs[:-1]))
            unary = rows.swapped(np.flatnonzero(differs), truth, found)
            pairs = swaps(owners[ends], *(y[ends - 1] * states + y[ends] for y in (truth, found)))
            return np.bincount(owners, costs * differs), rows.constraints(pairs, unary)

        return ConstraintFinder(rows.factors, find)

    @property
    def _states(self) -> int:
        return self.n_states

    def _rows(self, x: Features) -> Matrix:
        return feature_rows(x, "position")

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise.reshape(self.n_states, self.n_states)

    def _weights(self, w: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray]:
        transitions, matrix = self._split(w, self.n_states**2, features)
        return transitions.reshape(self.n_states, -1), matrix

    def _decode(self, parts: list[Matrix], w: np.ndarray) -> list[np.ndarray]:
        transitions, matrix = self._weights(w, parts[0].shape[1])
        linked = np.diff(_owners(parts), prepend=-1) == 0
        found = best_paths(self._scores(stacked(parts), matrix), transitions, linked)
        return np.split(found, np.flatnonzero(~linked)[1:])


def _owners(parts: list[Matrix]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])


def _links(owners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Whether each position follows the one before. An unlabelled one breaks its chain in two."""
    known = truth != UNLABELLED
    return np.append(False, (owners[1:] == owners[:-1]) & known[1:] & known[:-1])
