"""Choosing objects among nested regions (Arteta, Lempitsky, Noble and Zisserman 2012).

score(x, y) = Σ <W_k, x_n> + b_k, over the nodes n that stand for k = y_n > 0 objects
Δ(y_true, y) = the false objects + the missed ones, which is a sum over the nodes too
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.errors import ProblemError
from visionstruct.inference.regions import best_regions
from visionstruct.options.checks import check_count
from visionstruct.options.parameters import Parameters
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.examples import Coding, Examples
from visionstruct.ssvm.problem import Problem, for_each_example

Forest = tuple[np.ndarray, np.ndarray]  # each node's features, and its parent

_TIES = 1e-6  # the total weight of the tie-breaking terms, in objects


class RegionTruth(NamedTuple):
    """A truth in which several nested nodes may be right for the same object."""

    target: np.ndarray  # the labelling to learn, whose loss is zero
    holds: np.ndarray  # the number of true objects that each node could stand for


class _Chosen(np.ndarray):
    """A prediction that carries its forest's parents."""

    parents: np.ndarray

    def __deepcopy__(self, memo: object) -> _Chosen:
        copy = self.copy()
        copy.parents = self.parents
        return copy


@storable("regions-problem/1")
@dataclass(eq=False, repr=False)
class Regions(Parameters, Problem):
    """Chooses nodes of a forest, of which none lies inside another. Both oracles are exact.

    An input is `(features, parents)`: an array of shape (nodes, n_features), and each node's
    parent, or -1 for a root. A node comes before its parent, as in SciPy's `linkage`.

    An output has the number of objects that each node stands for, and 0 for the others. So has a
    truth, in which nested nodes may all be marked, if any one of them would be right.

    `w_` has a row for each number from 1 to `most`, of the features' weights and then a bias.

    Parameters
    ----------
    most : int, default=1
        The most objects that one node may stand for, where objects overlap.
    n_features : int or None, default=None
        Taken from the data if not given.

    Examples
    --------
    Two regions make up a third. Objects have an area near 1.

    >>> from visionstruct import StructuredSVM
    >>> def forest(a, b):
    ...     return [[abs(area - 1)] for area in (a, b, a + b)], [2, 2, -1]
    >>> X, Y = [forest(1, 1), forest(0.5, 0.5)], [[1, 1, 0], [0, 0, 1]]
    >>> StructuredSVM(Regions(), C=100).fit(X, Y).predict([forest(0.4, 0.7)])[0].tolist()
    [0, 0, 1]
    """

    most: int = 1
    n_features: int | None = None

    def __post_init__(self) -> None:
        check_count("most", self.most)

    def joint_feature(self, x: Forest, y: ArrayLike | RegionTruth) -> np.ndarray:
        counts = y.target if isinstance(y, RegionTruth) else np.asarray(y)
        chosen = np.flatnonzero(counts)
        kinds = (counts[chosen] == self._counts[:, None]).astype(float)
        return np.column_stack([kinds @ np.asarray(x[0])[chosen], kinds.sum(axis=1)]).ravel()

    def loss(self, y_true: ArrayLike | RegionTruth, y: ArrayLike | RegionTruth) -> float:
        target, holds = y_true if isinstance(y_true, RegionTruth) else (np.asarray(y_true),) * 2
        counts = y.target if isinstance(y, RegionTruth) else np.asarray(y)
        return float(target.sum() + counts.sum() - 2 * np.minimum(counts, holds).sum())

    def inference(self, x: Forest, w: np.ndarray) -> np.ndarray:
        parents = np.asarray(x[1], np.int64)
        chosen = best_regions(self.scores(x, w), parents).view(_Chosen)
        chosen.parents = parents
        return chosen

    def loss_augmented_inference(
        self, x: Forest, y_true: ArrayLike | RegionTruth, w: np.ndarray
    ) -> np.ndarray:
        holds = y_true.holds if isinstance(y_true, RegionTruth) else np.asarray(y_true)
        return best_regions(self.scores(x, w) - self._gains(holds), np.asarray(x[1], np.int64))

    def scores(self, x: Forest, w: np.ndarray) -> np.ndarray:
        """Score each node for each number of objects, as (nodes, most)."""
        rows = np.reshape(w, (self.most, -1))
        return np.reshape(x[0], (-1, rows.shape[1] - 1)) @ rows[:, :-1].T + rows[:, -1]

    def truth(
        self, parents: np.ndarray, holds: np.ndarray, preference: np.ndarray | float = 0.0
    ) -> RegionTruth:
        """Build the truth whose target finds as many objects as any labelling can.

        Among such labellings it takes the greatest sum of `preference`, which has the shape of
        `scores` or broadcasts to it, and then the outermost nodes.
        """
        preference = preference + _TIES * np.arange(len(holds))[:, None] / (len(holds) + 1)
        ties = _TIES * preference / (np.abs(preference).max(initial=0) + _TIES)
        gains = np.where(self._counts <= holds[:, None], self._counts + ties, 0)
        return RegionTruth(best_regions(gains, parents), holds)

    def _gains(self, holds: np.ndarray) -> np.ndarray:
        """Return by how much the loss falls if a node stands for each number of objects."""
        return 2 * np.minimum(self._counts, holds[:, None]) - self._counts

    @property
    def _counts(self) -> np.ndarray:
        return np.arange(1, self.most + 1)

    def read_examples(self, xs: Any, ys: Any, weights: np.ndarray, trains: bool) -> Examples:
        """Check a user's examples, and return them with a model that fits their shapes."""
        self.__post_init__()
        forests = for_each_example(self._forest, xs)
        width = next((features.shape[1] for features, _ in forests if len(features)), 0)
        fitted = replace(self, n_features=width)
        forests = for_each_example(fitted._forest, forests)
        truths = for_each_example(fitted._truth, forests, ys)
        sizes = np.array([len(parents) for _, parents in forests])
        if trains and not any(truth.target.any() for truth in truths):
            raise ProblemError("no node is marked as an object, so there is nothing to learn from")
        return Examples(fitted, fitted.coding(), forests, truths, weights, sizes)

    def fitted_to(self, xs: Sequence[Any], ys: Sequence[Any]) -> Regions:
        """Check the examples, and return a copy that knows their number of features."""
        return self.read_examples(xs, ys, np.ones(len(xs)), False).problem

    def coding(self, *_: object) -> Coding:
        return _RegionCoding(self)

    def as_plain_values(self) -> Regions:
        return self

    def _forest(self, x: Any) -> Forest:
        try:
            features, parents = (np.asarray(part, float) for part in x)
        except (TypeError, ValueError):
            raise ProblemError("an input is (features, parents), two arrays of numbers") from None
        if not (features.size or parents.size):
            features = np.zeros((0, self.n_features or 0))
        if features.ndim != 2 or parents.shape != features.shape[:1]:
            raise ProblemError(
                "features need the shape (nodes, n_features), and parents (nodes,); got "
                f"{features.shape} and {parents.shape}"
            )
        if self.n_features not in (None, features.shape[1]):
            raise ProblemError(f"a node needs {self.n_features} features; got {features.shape[1]}")
        if not np.isfinite(features).all():
            raise ProblemError("the features hold NaN or infinity")
        nodes = np.arange(len(parents))
        for node in nodes[(parents != -1) & ~((parents > nodes) & np.isin(parents, nodes))][:1]:
            raise ProblemError(
                f"node {node} has the parent {parents[node]:g}; give a later node, or -1 for a root"
            )
        return features, parents.astype(np.int64)

    def _truth(self, x: Forest, y: Any) -> RegionTruth:
        parents, holds = x[1], np.asarray(y.holds if isinstance(y, RegionTruth) else y)
        whole = holds.dtype.kind in "biuf" and (holds >= 0).all() and not (holds % 1).any()
        if holds.shape != parents.shape or not whole:
            raise ProblemError(
                f"a truth needs a number of objects, from 0, for each of the {len(parents)} nodes"
            )
        return y if isinstance(y, RegionTruth) else self.truth(parents, holds.astype(np.int64))


@dataclass(frozen=True)
class _RegionCoding(Coding):
    model: Regions

    def inputs(self, xs: Any) -> list[Forest]:
        return for_each_example(self.model._forest, xs)

    def losses(self, problem: Any, ys: Any, found: Sequence[Any]) -> list[float | None]:
        """Return each prediction's loss. Its `parents` are used to build the truth's target."""
        truths = for_each_example(lambda y, own: problem._truth((None, own.parents), y), ys, found)
        return super().losses(problem, truths, found)

    def decoded(self, y: Any) -> np.ndarray:
        return np.asarray(y)
