"""Any subset of some labels. With s_l = y_l − ½:

score(x, y) = Σ_l s_l (<W_l, x> + b_l) + Σ_(l, m) 2 v_lm s_l s_m
Δ(y_true, y) = Σ_l class_weight[y_true_l] [y_l ≠ y_true_l]
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import xlogy

from visionstruct.errors import OptionError, ProblemError
from visionstruct.inference.graphs import forest_ranks
from visionstruct.inference.marginals import max_marginals
from visionstruct.inference.message_passing import Bounded
from visionstruct.inference.pairwise import all_labellings, best_with_tables
from visionstruct.options.checks import check_choice, check_count
from visionstruct.persistence.archive import storable
from visionstruct.problems.inputs import UNLABELLED, Features, feature_row, whole_numbers
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling, Truth
from visionstruct.problems.stacked_rows import StackedRows, Terms, stacked
from visionstruct.ssvm.factors import ConstraintFinder
from visionstruct.ssvm.problem import Bracket, labelling_of
from visionstruct.ssvm.vectors import Matrix

# The most labels for enumeration, which then costs as much as message passing.
MAX_LISTED_LABELS = 14
_LISTED_AT_ONCE = 2**18  # the scores computed at a time, so that they stay in cache
_AGREEMENT = np.array([[[0.5, -0.5], [-0.5, 0.5]]])


@storable("multilabel-problem/1")
@dataclass(eq=False, repr=False)
class MultiLabel(NodeLabelling):
    """A multi-label model, with pairwise terms between the labels.

    An input is a vector of features, dense or sparse, or a feature dict. An output has a 0 or a 1
    for each label, or -1 if it is not known.

    The oracles are exact for up to 14 labels, and for any number if the edges form no cycle.
    Otherwise they may return a `Bracket`. Slack rescaling needs at most 14 labels.

    `w_` is a weight for each pair of labels, then `unary_weights_` (n_features, n_labels) row by
    row, then `bias_` (n_labels,). `pairwise_weights_` holds the first as a symmetric matrix.

    Parameters
    ----------
    n_labels : int
    edges : {"full", "tree", "none"} or array of shape (pairs, 2), default="full"
        The pairs of labels whose agreement is scored. "tree" is the Chow-Liu tree of the training
        labels, which keeps the most mutual information.
    class_weight : (absent, present), dict, "balanced" or None, default=None
        What a false label costs, and what a missed one does.
    n_features : int or None, default=None
        Taken from the data if not given.
    tree : array of shape (pairs, 2) or None, default=None
        With `edges="tree"`, a fit puts the tree here in its `problem_`. There is a weight for
        every pair, and those off the tree stay at zero.

    Attributes
    ----------
    shard_size : int
        How many examples go to a worker together.

    Examples
    --------
    >>> from visionstruct import StructuredSVM
    >>> X, Y = [[1, 0], [0, 1], [1, 1], [0, 0]], [[1, 0], [0, 1], [1, 1], [0, 0]]
    >>> StructuredSVM(MultiLabel(2), C=100).fit(X, Y).predict([[0.9, 0.1]])
    [array([1, 0])]
    """

    n_labels: int
    edges: str | ArrayLike = "full"
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_features: int | None = None
    tree: np.ndarray | None = None

    shard_size = 256  # a shard takes about a millisecond

    def __post_init__(self) -> None:
        check_count("n_labels", self.n_labels)
        self._pairs()
        super().__post_init__()

    def joint_feature(self, x: Features, y: Truth) -> JointFeature:
        row, (pairs, used) = self._rows(x), self._pairs()
        spins = _spins(self._labels(y, row))[None]
        return self._feature(used * _agreements(spins, pairs)[0], row, spins)

    def inference(self, x: Features, w: np.ndarray) -> np.ndarray | Bracket:
        return _best(*self._terms(self._rows(x), w), None)[0]

    def loss_augmented_inference(
        self, x: Features, y_true: Truth, w: np.ndarray
    ) -> np.ndarray | Bracket:
        row = self._rows(x)
        truth, (gains, pairs, strengths) = self._labels(y_true, row)[None], self._terms(row, w)
        losses = self._losses(self._given(y_true, truth[0])[None])
        (found,) = _best(
            gains + losses[..., 1] - losses[..., 0], pairs, strengths, truth != UNLABELLED
        )
        if isinstance(found, Bracket):  # the gains hold the loss only up to a constant
            return Bracket(found.labelling, found.upper_bound + losses.sum() / 2)
        return found

    @property
    def slack_rescaled_inference(
        self,
    ) -> Callable[[Features, ArrayLike, np.ndarray], np.ndarray] | None:
        return self._slack_rescaled if self.n_labels <= MAX_LISTED_LABELS else None

    def batch_inference(self, xs: Sequence[Features], w: np.ndarray) -> list[np.ndarray | Bracket]:
        rows = self._checked_rows(xs)
        if not rows or not self._keeps_methods:
            return [self.inference(x, w) for x in xs]
        return list(_best(*self._terms(stacked(rows), w), None))

    def constraint_finder(
        self, xs: Sequence[Features], ys: Sequence[Truth]
    ) -> ConstraintFinder | None:
        pairs, used = self._pairs()
        columns, pairs, weights = np.flatnonzero(used), pairs[used], len(pairs)
        exact = self.n_labels <= MAX_LISTED_LABELS or forest_ranks(self.n_labels, pairs) is not None
        if not (exact and self._keeps_methods):
            return None
        parts = [self._rows(x) for x in xs]
        truth, costs = (part.reshape(len(parts), -1) for part in self._truths(ys, parts))
        rows, spins = StackedRows(parts, weights, self.n_labels), _spins(truth)
        agreements = _agreements(spins, pairs)

        def find(w: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
            strengths = self._split(w, weights, rows.features)[0][columns]
            gains = rows.scores(w) - 2 * spins * costs
            found = _spins(np.asarray(_best(gains, pairs, strengths, truth != UNLABELLED)))
            unary = rows.unary_terms(*_terms_of(spins - found))
            pairwise = _terms_of(agreements - _agreements(found, pairs))
            psi = rows.constraints(pairwise._replace(columns=columns[pairwise.columns]), unary)
            return (costs * (found != spins)).sum(axis=1), psi

        return ConstraintFinder(rows.factors, find)

    def max_marginals(self, x: Features, w: np.ndarray) -> np.ndarray:
        """Return the best score with each label absent, and with it present, as (labels, 2).

        Where the oracles are not exact, each is the score of the prediction with that one changed.
        """
        gains, pairs, strengths = self._terms(self._rows(x), w)
        labels = labelling_of(_best(gains, pairs, strengths, None)[0])
        spins = _spins(labels)[None]
        score = float(spins[0] @ gains[0] + _agreements(spins, pairs)[0] @ strengths)
        graph = np.outer(gains, [-0.5, 0.5]), pairs, strengths[:, None], _AGREEMENT
        listed = self.n_labels <= MAX_LISTED_LABELS
        return max_marginals(*graph, Bounded(labels, score, score), listed)

    def _best_with(self, x: Features, given: np.ndarray, w: np.ndarray) -> np.ndarray:
        gains, pairs, strengths = self._terms(self._rows(x), w)
        # Fold each known label into its neighbours' gains, and take it out of the problem.
        spins, hidden = _spins(given), given == UNLABELLED
        for own, other in (pairs.T, pairs.T[::-1]):
            gains += np.bincount(own, 2 * strengths * spins[other], self.n_labels)
        return np.where(
            hidden, labelling_of(_best(gains, pairs, strengths, hidden[None])[0]), given
        )

    def _slack_rescaled(self, x: Features, y_true: Truth, w: np.ndarray) -> np.ndarray:
        row = self._rows(x)
        truth, (gains, pairs, strengths) = self._labels(y_true, row), self._terms(row, w)
        listed = np.where(truth == UNLABELLED, UNLABELLED, all_labellings(self.n_labels, 2))
        spins = _spins(np.vstack([listed, truth]))
        scores = spins @ gains[0] + _agreements(spins, pairs) @ strengths
        losses = (listed != truth) @ self._costs()[self._given(y_true, truth)]
        return listed[np.argmax(losses * (1 + scores[:-1] - scores[-1]))]

    def _terms(self, rows: Matrix, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pairs, used = self._pairs()
        strengths, matrix = self._split(w, len(pairs), rows.shape[1])
        return self._scores(rows, matrix), pairs[used], strengths[used]

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        matrix = np.zeros((self.n_labels, self.n_labels))
        np.add.at(matrix, tuple(self._pairs()[0].T), pairwise)
        return matrix + matrix.T

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs that have a weight, and a mask of those in use."""
        if not isinstance(self.edges, str):
            pairs = _checked_pairs(self.edges, self.n_labels)
            return pairs, np.ones(len(pairs), bool)
        check_choice("edges", self.edges, ("full", "tree", "none"))
        pairs = _all_pairs(self.n_labels * (self.edges != "none"))
        if self.edges != "tree" or self.tree is None:
            return pairs, np.ones(len(pairs), bool)
        low, high = np.sort(_checked_pairs(self.tree, self.n_labels)).T
        used = np.zeros(len(pairs), bool)
        used[low * self.n_labels - low * (low + 1) // 2 + high - low - 1] = True
        return pairs, used

    def _learned(self, xs: Sequence[Features], labels: list[np.ndarray]) -> dict[str, np.ndarray]:
        if not isinstance(self.edges, str):
            return {"edges": self._pairs()[0]}
        return (
            {"tree": chow_liu_tree(np.array(labels))}
            if self.edges == "tree" and self.tree is None
            else {}
        )

    @property
    def has_edges(self) -> bool:
        return bool(self._pairs()[1].any())

    @property
    def _columns(self) -> int:
        return self.n_labels

    def _rows(self, x: Features) -> Matrix:
        return feature_row(x)

    def _label_shape(self, rows: Matrix) -> tuple[int, ...]:
        return (self.n_labels,)


def chow_liu_tree(labels: np.ndarray) -> np.ndarray:
    """Build the tree of most mutual information, from (examples, labels) of 0, 1 and -1."""
    states = [(labels == state).astype(float) for state in (0, 1)]
    joint = np.array([[a.T @ b for b in states] for a in states])
    joint /= np.maximum(joint.sum(axis=(0, 1)), 1)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    information = (xlogy(joint, joint) - xlogy(joint, independent)).sum(axis=(0, 1))
    # The information is under 1, and scipy takes a length of zero for no edge.
    return np.column_stack(
        sparse.csgraph.minimum_spanning_tree(np.triu(1 - information, 1)).nonzero()
    )


@lru_cache(maxsize=4)
def _all_pairs(labels: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(labels, 1))


def _checked_pairs(given: ArrayLike, labels: int) -> np.ndarray:
    try:
        pairs = whole_numbers(given, "edges")
    except ProblemError as error:
        raise OptionError(str(error)) from None
    pairs = pairs if pairs.size else pairs.reshape(0, 2)
    if (
        pairs.shape[1:] != (2,)
        or ((pairs < 0) | (pairs >= labels) | (pairs == pairs[:, ::-1])).any()
    ):
        raise OptionError(f"edges must be pairs of two different labels, from 0 to {labels - 1}")
    return pairs


def _spins(labels: np.ndarray) -> np.ndarray:
    return (labels != UNLABELLED) * (labels - 0.5)


def _agreements(spins: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return 2 * spins[:, pairs[:, 0]] * spins[:, pairs[:, 1]]


def _terms_of(amounts: np.ndarray) -> Terms:
    examples, columns = np.nonzero(amounts)
    return Terms(examples, columns, amounts[examples, columns])


def _best(
    gains: np.ndarray, pairs: np.ndarray, strengths: np.ndarray, known: np.ndarray | None
) -> np.ndarray | list[np.ndarray | Bracket]:
    """Maximise Σ s_l gain_l plus the pairwise terms, over the known labels of each row."""
    known = np.ones(gains.shape, bool) if known is None else known
    pairs, strengths = pairs[strengths != 0], strengths[strengths != 0]
    if not len(pairs):
        return np.where(known, gains > 0, UNLABELLED)
    if gains.shape[1] > MAX_LISTED_LABELS:
        if forest_ranks(gains.shape[1], pairs) is not None:  # all the rows' trees are one forest
            every = (pairs + gains.shape[1] * np.arange(len(gains))[:, None, None]).reshape(-1, 2)
            labels = _by_graph(gains.ravel(), known.ravel(), every, np.tile(strengths, len(gains)))
            return np.reshape(labelling_of(labels), gains.shape)
        return [_by_graph(*example, pairs, strengths) for example in zip(gains, known, strict=True)]
    listed = all_labellings(gains.shape[1], 2)
    spins, found = listed - 0.5, np.empty(gains.shape, np.int64)
    patterns = known @ 2 ** np.arange(gains.shape[1])
    for pattern in np.unique(patterns):
        examples = np.flatnonzero(patterns == pattern)
        present, couplings = known[examples[0]], np.zeros((gains.shape[1],) * 2)
        np.add.at(couplings, tuple(pairs.T), 2 * strengths * present[pairs].all(axis=1))
        shared = np.einsum("il,il->i", spins @ couplings, spins)
        for some in np.array_split(examples, len(examples) * len(listed) // _LISTED_AT_ONCE + 1):
            found[some] = listed[(gains[some] @ spins.T + shared).argmax(axis=1)]
    return np.where(known, found, UNLABELLED)


def _by_graph(
    gains: np.ndarray, known: np.ndarray, pairs: np.ndarray, strengths: np.ndarray
) -> np.ndarray | Bracket:
    kept = known[pairs].all(axis=1)
    scores = np.outer(gains * known, [-0.5, 0.5])
    found = best_with_tables(scores, pairs[kept], strengths[kept, None], _AGREEMENT)
    labels = np.where(known, found.labels, UNLABELLED)
    return Bracket(labels, found.upper) if found.upper > found.score else labels
