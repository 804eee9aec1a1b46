"""A state for each position of a sequence, with Viterbi's algorithm as the oracle.

score(x, y) = Σ_t (<W_y_t, x_t> + b_y_t) + Σ_t T[y_t, y_t+1]
Δ(y_true, y) = Σ_t class_weight[y_true_t] [y_t ≠ y_true_t]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.errors import OptionError, ProblemError
from visionstruct.inference.chains import RULED_OUT, best_paths, max_marginals, top_paths
from visionstruct.persistence.archive import storable
from visionstruct.problems.coding import NodeCoding
from visionstruct.problems.inputs import UNLABELLED, Features, feature_rows
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling, Truth
from visionstruct.problems.stacked_rows import StackedRows, stacked, swaps
from visionstruct.ssvm.factors import ConstraintFinder
from visionstruct.ssvm.problem import for_each_example
from visionstruct.ssvm.vectors import Matrix


@storable("chain-problem/2")
@dataclass(eq=False, repr=False)
class Chain(NodeLabelling):
    """A linear-chain model, which labels each position of a sequence.

    An input is (length, features), dense or sparse, or a list of feature dicts. An output has a
    label for each position, where -1 or None is unlabelled.

    `w_` is `pairwise_weights_` (n_states, n_states), from the row's state to the column's, then
    `unary_weights_` (n_features, n_states) and `bias_` (n_states,), each flattened row by row.

    Parameters
    ----------
    n_states : int or None, default=None
        With a number, the labels are 0 to n_states − 1. Without, they are taken from the data,
        and may be text.
    class_weight : array of shape (n_states,), dict, "balanced" or None, default=None
        What a mistake costs at a node of each true state. "balanced" gives each state of the
        training data the same total.
    forbidden : sequence of (label, next label) or None, default=None
        Transitions that are never predicted.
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

    n_states: int | None = None
    _: KW_ONLY
    class_weight: ClassWeight = None
    forbidden: Any = None
    n_features: int | None = None

    shard_size = 256  # a shard of words or sentences takes about a millisecond

    def joint_feature(self, x: Features, y: Truth) -> JointFeature:
        rows = self._rows(x)
        indicators = self._indicators(self._labels(y, rows))
        return self._feature((indicators[:-1].T @ indicators[1:]).ravel(), rows, indicators)

    def inference(self, x: Features, w: np.ndarray) -> np.ndarray:
        return self._decode([self._rows(x)], w)[0]

    def loss_augmented_inference(self, x: Features, y_true: Truth, w: np.ndarray) -> np.ndarray:
        rows = self._rows(x)
        truth, (scores, transitions) = self._labels(y_true, rows), self._terms(rows, w)
        scores += self._losses(self._given(y_true, truth))
        found = best_paths(scores, transitions, _links(np.zeros(len(truth)), truth))
        return np.where(truth == UNLABELLED, UNLABELLED, found)

    def batch_inference(self, xs: Sequence[Features], w: np.ndarray) -> list[np.ndarray]:
        rows = self._checked_rows(xs)
        if not self._keeps_methods:
            return [self.inference(x, w) for x in xs]
        groups = (rows[n : n + self.shard_size] for n in range(0, len(rows), self.shard_size))
        found = [labels for group in groups for labels in self._decode(group, w)]
        return found if self.forbidden is None else for_each_example(self._allowed, found)

    def max_marginals(self, x: Features, w: np.ndarray) -> np.ndarray:
        """Return (length, states) max-marginals.

        A state that is forbidden there scores minus infinity.
        """
        return max_marginals(*self._terms(self._rows(x), w))

    def top_labellings(self, x: Features, w: np.ndarray, k: int) -> list[tuple[np.ndarray, float]]:
        return top_paths(*self._terms(self._rows(x), w), k)

    def allows(self, y: ArrayLike) -> bool:
        """Whether a labelling has no forbidden transition."""
        return not len(self._broken(np.asarray(y, int)))

    def constraint_finder(
        self, xs: Sequence[Features], ys: Sequence[Truth]
    ) -> ConstraintFinder | None:
        if not self._keeps_methods:
            return None
        parts, states = [self._rows(x) for x in xs], self._states
        rows, (truth, costs) = StackedRows(parts, states**2, states), self._truths(ys, parts)
        linked = _links(rows.owners, truth)

        def find(w: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
            transitions, scores = self._weights(w, rows.features)[0], rows.scores(w)
            scores[np.arange(len(truth)), truth] -= costs  # the loss, less a constant
            found = best_paths(scores, transitions, linked)
            differs = (found != truth) & (truth != UNLABELLED)
            ends = 1 + np.flatnonzero(linked[1:] & (differs[1:] | differs[:-1]))
            unary = rows.swapped(np.flatnonzero(differs), truth, found)
            cells = (y[ends - 1] * states + y[ends] for y in (truth, found))
            pairs = swaps(rows.owners[ends], *cells)
            losses = np.bincount(rows.owners, costs * differs, len(parts))
            return losses, rows.constraints(pairs, unary)

        return ConstraintFinder(rows.factors, find)

    def nodes_of(self, x: Any) -> Any:
        return x

    def _rows(self, x: Features) -> Matrix:
        return feature_rows(x, "position", self.n_features or 0)

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise.reshape(self._states, self._states)

    def _in_states(self, coding: NodeCoding) -> dict[str, Any]:
        if self.forbidden is None:
            return super()._in_states(coding)
        pairs = [[coding.named("forbidden", label) for label in pair] for pair in self._pairs()]
        return super()._in_states(coding) | {"forbidden": np.array(pairs, int).reshape(-1, 2)}

    def _learned(self, xs: Sequence[Features], labels: list[np.ndarray]) -> dict[str, Any]:
        for example, truth in enumerate(labels if self.forbidden is not None else ()):
            if len(broken := self._broken(truth)):
                raise ProblemError(
                    f"example {example}: its labels at the positions {broken[0]} and "
                    f"{broken[0] + 1} are a forbidden transition; correct them, or allow it"
                )
        return {}

    def _best_with(self, x: Features, given: np.ndarray, w: np.ndarray) -> np.ndarray:
        scores, transitions = self._terms(self._rows(x), w)
        scores[(given != UNLABELLED)[:, None] & (self._indicators(given) == 0)] = RULED_OUT
        found = best_paths(scores, transitions, np.arange(len(given)) > 0)
        if not (self.allows(found) and ((found == given) | (given == UNLABELLED)).all()):
            raise ProblemError(
                "the unlabelled positions of an example cannot be filled without a forbidden "
                "transition; correct its labels, or allow the transition"
            )
        return found

    def _pairs(self) -> list[tuple[Any, ...]]:
        given = () if self.forbidden is None else self.forbidden
        pairs = [tuple(pair) if np.ndim(pair) == 1 else () for pair in given]
        if any(len(pair) != 2 for pair in pairs):
            raise OptionError(
                f'forbidden must be a list of pairs, such as [("O", "I-PER")]; got {given!r:.80}'
            )
        return pairs

    def _is_forbidden(self) -> np.ndarray:
        """Tabulate the forbidden transitions by state and next state.

        The last row and column are for an unlabelled position.
        """
        table = np.zeros((self._states + 1,) * 2, bool)
        pairs = self.forbidden if isinstance(self.forbidden, np.ndarray) else self._pairs()
        table[tuple(np.array(pairs, int).reshape(-1, 2).T)] = True
        return table

    def _broken(self, labels: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self._is_forbidden()[labels[:-1], labels[1:]])

    def _allowed(self, labels: np.ndarray) -> np.ndarray:
        if not self.allows(labels):
            raise ProblemError(
                f"every labelling of length {len(labels)} has a forbidden transition"
            )
        return labels

    def _weights(self, w: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray]:
        pairwise, matrix = self._split(w, self._states**2, features)
        if self.forbidden is None:
            return self._shaped(pairwise), matrix
        return np.where(self._is_forbidden()[:-1, :-1], RULED_OUT, self._shaped(pairwise)), matrix

    def _terms(self, rows: Matrix, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (positions, states) scores and the transition scores."""
        transitions, matrix = self._weights(w, rows.shape[1])
        return self._scores(rows, matrix), transitions

    def _decode(self, parts: list[Matrix], w: np.ndarray) -> list[np.ndarray]:
        lengths = [part.shape[0] for part in parts]
        linked = np.diff(np.repeat(np.arange(len(parts)), lengths), prepend=-1) == 0
        found = best_paths(*self._terms(stacked(parts), w), linked)
        return np.split(found, np.cumsum(lengths[:-1], dtype=int))


def _links(owners: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Flag each position that is linked to the one before. An unlabelled one breaks a chain."""
    known = truth != UNLABELLED
    return np.append(False, (owners[1:] == owners[:-1]) & known[1:] & known[:-1])
