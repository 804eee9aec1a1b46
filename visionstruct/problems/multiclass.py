"""One class out of several (Crammer and Singer 2001).

score(x, y) = <W_y, x> + b_y        Δ(y_true, y) = class_weight[y_true] [y ≠ y_true]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import sparse

from visionstruct.persistence.archive import storable
from visionstruct.problems.inputs import UNLABELLED, Features, feature_row
from visionstruct.problems.node_labelling import ClassWeight, JointFeature, NodeLabelling
from visionstruct.problems.stacked_rows import StackedRows, stacked
from visionstruct.ssvm.factors import ConstraintFinder
from visionstruct.ssvm.vectors import Matrix


@storable("multiclass-problem/1")
@dataclass(eq=False, repr=False)
class Multiclass(NodeLabelling):
    """The Crammer-Singer multiclass model.

    An input is a vector of features, dense or sparse, or a feature dict. An output is a label.

    `w_` is `unary_weights_` (n_features, n_states), flattened row by row, then `bias_` (n_states,).

    Parameters
    ----------
    n_states : int or None, default=None
        With a number, the labels are 0 to n_states − 1. Without, they are taken from the data,
        and may be text.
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
    >>> svm = StructuredSVM(Multiclass(3), C=100).fit([[-2.0], [0.0], [2.0]], [0, 1, 2])
    >>> svm.predict([[-3.0], [0.1]])
    [0, 1]
    """

    n_states: int | None = None
    _: KW_ONLY
    class_weight: ClassWeight = None
    n_features: int | None = None

    shard_size = 1024  # a shard takes about a millisecond

    def joint_feature(self, x: Features, y: int) -> JointFeature:
        row = self._rows(x)
        return self._feature(np.zeros(0), row, self._indicators(self._labels(y, row)))

    def inference(self, x: Features, w: np.ndarray) -> int:
        return int(self._class_scores(self._rows(x), w).argmax())

    def loss_augmented_inference(self, x: Features, y_true: int, w: np.ndarray) -> int:
        row = self._rows(x)
        truth = self._labels(y_true, row)
        values = self._class_scores(row, w) + self._losses(truth)
        return UNLABELLED if truth[0] == UNLABELLED else int(values.argmax())

    def slack_rescaled_inference(self, x: Features, y_true: int, w: np.ndarray) -> int:
        row = self._rows(x)
        truth, scores = self._labels(y_true, row), self._class_scores(row, w)
        values = self._losses(truth) * (1 + scores - scores[0, truth])
        return UNLABELLED if truth[0] == UNLABELLED else int(values.argmax())

    def batch_inference(self, xs: Sequence[Features], w: np.ndarray) -> list[int]:
        rows = self._checked_rows(xs)
        if not rows or not self._keeps_methods:
            return [self.inference(x, w) for x in xs]
        return self._class_scores(stacked(rows), w).argmax(axis=1).tolist()

    def max_marginals(self, x: Features, w: np.ndarray) -> np.ndarray:
        """Return the score of each class, as (1, classes)."""
        return self._class_scores(self._rows(x), w)

    def top_labellings(self, x: Features, w: np.ndarray, k: int) -> list[tuple[int, float]]:
        (scores,) = self.max_marginals(x, w)
        return [(int(y), float(scores[y])) for y in np.argsort(-scores, kind="stable")[:k]]

    def constraint_finder(
        self, xs: Sequence[Features], ys: Sequence[int]
    ) -> ConstraintFinder | None:
        if not self._keeps_methods:
            return None
        rows = StackedRows([self._rows(x) for x in xs], 0, self._states)
        truth = np.array(ys, np.int64)
        losses = self._losses(truth)

        def find(w: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
            found = (rows.scores(w) + losses).argmax(axis=1)
            wrong = np.flatnonzero((found != truth) & (truth != UNLABELLED))
            psi = rows.constraints(rows.swapped(wrong, truth, found))
            return losses[np.arange(len(found)), found], psi

        return ConstraintFinder(rows.factors, find)

    @property
    def has_edges(self) -> bool:
        return False

    def _rows(self, x: Features) -> Matrix:
        return feature_row(x)

    def _label_shape(self, rows: Matrix) -> tuple[int, ...]:
        return ()

    def _class_scores(self, rows: Matrix, w: np.ndarray) -> np.ndarray:
        return self._scores(rows, self._split(w, 0, rows.shape[1])[1])
