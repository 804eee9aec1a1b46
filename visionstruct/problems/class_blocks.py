"""The classifiers' problem: φ puts the features in the block of class y, and Δ is a matrix."""

from typing import Any

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.problem import Problem
from visionstruct.ssvm.vectors import SparseVector


class _Classes(Problem):
    """A classification problem. Labellings are class numbers, and `costs[true, predicted]` is Δ."""

    def __init__(self, costs: np.ndarray, shard_size: int) -> None:
        self.costs, self.shard_size = costs, shard_size

    def scores(self, xs: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Score each class, as (examples, classes)."""
        raise NotImplementedError

    def prepare(self, xs: Any) -> np.ndarray:
        return np.asarray(xs)

    def loss(self, y_true: int, y: int) -> float:
        return float(self.costs[y_true, y])

    def batch_loss(self, ys: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.costs[ys, predicted]

    def inference(self, x: Any, w: np.ndarray) -> int:
        return int(self._scores_of(x, w).argmax())

    def loss_augmented_inference(self, x: Any, y_true: int, w: np.ndarray) -> int:
        return int((self._scores_of(x, w) + self.costs[y_true]).argmax())

    def slack_rescaled_inference(self, x: Any, y_true: int, w: np.ndarray) -> int:
        scores = self._scores_of(x, w)
        return int((self.costs[y_true] * (1 + scores - scores[y_true])).argmax())

    def batch_loss_augmented_inference(self, xs: Any, ys: np.ndarray, w: np.ndarray) -> np.ndarray:
        return (self.scores(xs, w) + self.costs.take(ys, axis=0)).argmax(axis=1)

    def _scores_of(self, x: Any, w: np.ndarray) -> np.ndarray:
        return self.scores(np.asarray(x)[None], w)[0]


class MulticlassProblem(_Classes):
    """The linear multiclass problem, whose inputs are feature vectors."""

    def __init__(self, costs: np.ndarray, shard_size: int = 1024) -> None:
        super().__init__(costs, shard_size)

    def scores(self, xs: np.ndarray, w: np.ndarray) -> np.ndarray:
        return xs @ np.ascontiguousarray(w.reshape(len(self.costs), -1).T)

    def joint_feature(self, x: np.ndarray, y: int) -> SparseVector:
        columns = np.arange(y * len(x), (y + 1) * len(x))
        return SparseVector(columns, np.asarray(x, float), len(self.costs) * len(x))

    def batch_joint_feature(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        return _class_sums(xs, np.asarray(ys), np.ones(len(ys)), len(self.costs)).ravel()

    def weighted_joint_feature(
        self, xs: np.ndarray, ys: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return _class_sums(xs, np.asarray(ys), weights, len(self.costs)).ravel()


@njit(nogil=True, fastmath=True)
def _class_sums(xs: np.ndarray, ys: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    sums = np.zeros((classes, xs.shape[1]))
    for n in range(len(xs)):
        for d in range(xs.shape[1]):
            sums[ys[n], d] += weights[n] * xs[n, d]
    return sums


class KernelMulticlassProblem(_Classes):
    """The multiclass problem with the joint kernel k(x, x') [y = y'].

    Its atoms are (class, example), and its inputs are example numbers.
    """

    def __init__(self, costs: np.ndarray, examples: int) -> None:
        super().__init__(costs, examples)
        self.examples = examples
        self.size = len(costs) * examples

    def scores(self, xs: np.ndarray, w: np.ndarray) -> np.ndarray:
        return w.reshape(len(self.costs), -1).T[xs]

    def joint_feature(self, x: int, y: int) -> SparseVector:
        return SparseVector(np.array([y * self.examples + x]), np.ones(1), self.size)

    def batch_joint_feature(self, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
        return np.bincount(ys * self.examples + xs, minlength=self.size).astype(float)

    def weighted_joint_feature(
        self, xs: np.ndarray, ys: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return np.bincount(ys * self.examples + xs, weights, self.size)
