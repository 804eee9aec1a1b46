"""The base of the ready models: nodes that each take a state, under a weighted Hamming loss.

The weights are the pairwise part, then a matrix with a row for each feature and one for the bias.

An unlabelled node is a hidden variable. Training first leaves it out of its example, with its
edges, and the oracles leave it out of their answers. After that the truth is `Filled`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.errors import OptionError, ProblemError
from visionstruct.options.checks import check_count
from visionstruct.options.parameters import Parameters
from visionstruct.problems import inputs
from visionstruct.problems.coding import NodeCoding, learn_coding
from visionstruct.problems.inputs import UNLABELLED
from visionstruct.problems.learnable import check_learnable
from visionstruct.ssvm.examples import Examples
from visionstruct.ssvm.problem import Problem, for_each_example
from visionstruct.ssvm.vectors import Matrix

ClassWeight = ArrayLike | Mapping[Any, float] | str | None
JointFeature: TypeAlias = np.ndarray | sparse.coo_array


@dataclass(frozen=True, eq=False)
class Filled:
    """A truth whose unlabelled nodes hold a guess. A mistake at one of those costs nothing."""

    given: np.ndarray
    labels: np.ndarray


Truth: TypeAlias = ArrayLike | Filled


class NodeLabelling(Parameters, Problem):
    """A model that labels nodes. Subclasses are dataclasses, and each documents its input `x`."""

    class_weight: ClassWeight
    n_features: int | None

    @property
    def given_states(self) -> int | None:
        """The number of states, or None if it is to be taken from the data."""
        return getattr(self, "n_states", 2)

    @property
    def _states(self) -> int:
        if self.given_states is None:
            raise ProblemError(
                "the model does not know its number of states; give n_states, or use the fitted "
                "model in svm.problem_"
            )
        return self.given_states

    @property
    def _columns(self) -> int:
        """The number of columns in the matrix of weights."""
        return self._states

    def _rows(self, x: Any) -> Matrix:
        """Return an input's features, with a row for each node."""
        raise NotImplementedError

    def nodes_of(self, x: Any) -> Any:
        """Return the part of an input that lists its nodes' features."""
        return [x]

    def with_nodes(self, x: Any, rows: Matrix) -> Any:
        """Return the input with its nodes' features replaced by `rows`."""
        return rows

    def _best_with(self, x: Any, given: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return the best labelling that keeps the given labels."""
        raise NotImplementedError

    def _label_shape(self, rows: Matrix) -> tuple[int, ...]:
        return (rows.shape[0],)

    def _learned(self, xs: Sequence[Any], labels: list[np.ndarray]) -> dict[str, Any]:
        """Return any further parameters that are learned from the training data."""
        return {}

    def _in_states(self, coding: NodeCoding) -> dict[str, Any]:
        """Return the parameters that name labels, with the labels converted to states."""
        settled: dict[str, Any] = {} if self.given_states else {"n_states": len(coding.classes)}
        if isinstance(self.class_weight, Mapping) and not coding.is_numbered:
            weights = self.class_weight.items()
            settled["class_weight"] = {coding.named("class_weight", k): v for k, v in weights}
        return settled

    @property
    def has_edges(self) -> bool:
        """Whether one node's state can affect another's."""
        return True

    def __post_init__(self) -> None:
        if self.n_features is not None:
            check_count("n_features", self.n_features, 0)
        if self.given_states is not None:
            check_count("n_states", self.given_states)
            weights = self.class_weight
            if not (isinstance(weights, Mapping) and all(isinstance(k, str) for k in weights)):
                self._costs()

    def coding(self, classes: np.ndarray, feature_names: Sequence[str] | None) -> NodeCoding:
        return NodeCoding(self, classes, feature_names)

    def read_examples(self, xs: Any, ys: Any, weights: np.ndarray, trains: bool) -> Examples:
        """Check a user's examples. Return them as numbers, with a model of their shapes."""
        self.__post_init__()
        coding, xs = learn_coding(self, xs, ys)
        if not len(coding.classes):
            raise ProblemError("no example has a label, so there is nothing to learn from")
        ys = coding.outputs(ys)
        fitted, labels = copy(self).set_params(**self._in_states(coding))._fitted(xs, ys)
        sizes, every = np.array([len(own) for own in labels]), np.concatenate(labels)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        if trains:
            check_learnable(coding, every, (fitted._costs()[every] > 0) & (weights[owners] > 0))
        counts = np.bincount(owners[every != UNLABELLED], minlength=len(sizes))
        partly = (weights > 0) & (counts > 0) & (counts < sizes)
        has_hidden = bool(partly.any()) and fitted.has_edges and fitted._keeps_methods
        return Examples(fitted, coding, xs, ys, weights, counts, has_hidden)

    def fitted_to(self, xs: Sequence[Any], ys: Sequence[ArrayLike]) -> Self:
        """Check the examples, and return a copy of the model with their shapes filled in."""
        return self._fitted(xs, ys)[0]

    def _fitted(self, xs: Sequence[Any], ys: Sequence[ArrayLike]) -> tuple[Self, list[np.ndarray]]:
        self.__post_init__()
        rows = self._checked_rows(xs)
        labels = for_each_example(self._labels, ys, rows)
        every = np.concatenate(labels)
        counts = np.bincount(every[every != UNLABELLED], minlength=self._states)
        if not counts.any():
            raise ProblemError("every label is -1, so there is nothing to learn from")
        features = next(part.shape[1] for part in rows if part.shape[0])
        settled = {"n_features": features} | self._learned(xs, labels)
        if isinstance(self.class_weight, str):
            mean = counts.sum() / np.count_nonzero(counts)
            settled["class_weight"] = mean / np.where(counts, counts, mean)
        elif self.class_weight is not None:
            settled["class_weight"] = self._costs()[:-1]
        return copy(self).set_params(**settled), labels

    def completed(self, x: Any, truth: Truth, w: np.ndarray) -> Truth:
        """Return the truth with the best states at its unlabelled nodes."""
        given = self._given(truth)
        if not 0 < np.count_nonzero(given == UNLABELLED) < len(given):
            return truth
        labels = self._best_with(x, given, w)
        same = isinstance(truth, Filled) and np.array_equal(labels, truth.labels)
        return truth if same else Filled(given, labels)

    def as_plain_values(self) -> Self:
        """Return a storable copy, in which a range or a pandas column has become an array."""
        plain = copy(self)
        for name, value in self.get_params().items():
            if not (value is None or isinstance(value, str | int | Mapping)):
                setattr(
                    plain, name, np.asarray(sorted(value) if isinstance(value, Set) else value)[()]
                )
        return plain

    def named_weights(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split w into the unary weights, the bias and the pairwise weights."""
        features = self.n_features or 0
        pairwise, matrix = self._split(w, len(w) - (features + 1) * self._columns, features)
        return matrix[:-1], matrix[-1], self._shaped(pairwise)

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise

    def loss(self, y_true: Truth, y: ArrayLike) -> float:
        truth, found = self._given(y_true), inputs.states_of(y, None, self._states)
        if truth.shape != found.shape:
            raise ProblemError(f"there are {len(truth)} true labels for {len(found)} nodes")
        return float(self._costs()[truth] @ (truth != found))

    def comparable(self, y: ArrayLike, y_true: ArrayLike | None) -> ArrayLike:
        """Make y comparable with an oracle's answer: unlabelled exactly where `y_true` is."""
        complete = np.maximum(np.asarray(y, int), 0)
        return complete if y_true is None else np.where(np.equal(y_true, UNLABELLED), -1, complete)

    def _costs(self) -> np.ndarray:
        """Return the cost of a mistake at a node of each true state.

        The last entry is for an unlabelled node.
        """
        given, costs = self.class_weight, np.ones(self._states + 1)
        costs[UNLABELLED] = 0
        if given is None or (isinstance(given, str) and given == "balanced"):
            return costs
        try:
            if isinstance(given, Mapping) and set(given) <= set(range(self._states)):
                given = [given.get(state, 1) for state in range(self._states)]
            values = np.asarray(given, float)
        except (TypeError, ValueError):
            values = np.zeros(0)
        if values.shape != (self._states,) or not (np.isfinite(values) & (values >= 0)).all():
            raise OptionError(
                f'class_weight must be "balanced", or give the states 0 to {self._states - 1} '
                f"weights that are finite and not negative; got {self.class_weight!r}"
            )
        costs[:-1] = values
        return costs

    def _losses(self, truth: np.ndarray) -> np.ndarray:
        """Return what each choice adds to the loss, as (nodes, states)."""
        return self._costs()[truth][..., None] * (truth[..., None] != np.arange(self._states))

    def _labels(self, y: Truth, rows: Matrix) -> np.ndarray:
        """Return each node's state, including the guesses of a `Filled` truth."""
        if isinstance(y, Filled):
            return y.labels
        return inputs.states_of(y, self._label_shape(rows), self._states)

    def _given(self, y: Truth, labels: np.ndarray | None = None) -> np.ndarray:
        """Return each node's state as the user gave it. Passing `labels` from `_labels` saves a
        check.
        """
        if isinstance(y, Filled):
            return y.given
        return inputs.states_of(y, None, self._states) if labels is None else labels

    def _truths(self, ys: Sequence[Truth], parts: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        """Return all the nodes' labels, and what a mistake costs at each."""
        labels = [self._labels(*pair) for pair in zip(ys, parts, strict=True)]
        given = np.concatenate([self._given(*pair) for pair in zip(ys, labels, strict=True)])
        return np.concatenate(labels), self._costs()[given]

    def _checked_rows(self, xs: Sequence[Any]) -> list[Matrix]:
        expected = self.n_features

        def read(x: Any) -> Matrix:
            nonlocal expected
            rows = self._rows(x)
            if not rows.shape[0]:
                return rows
            expected = rows.shape[1] if expected is None else expected
            if rows.shape[1] != expected:
                raise ProblemError(f"it has {rows.shape[1]} features, and the model has {expected}")
            inputs.check_finite(rows, "the features")
            return rows

        return for_each_example(read, xs)

    def _split(self, w: ArrayLike, pairwise: int, features: int) -> tuple[np.ndarray, np.ndarray]:
        """Split w into the pairwise weights and the matrix of unary weights."""
        if self.n_features not in (None, features):
            raise ProblemError(f"it has {features} features, and the model has {self.n_features}")
        w, size = np.require(w, float, ["C", "W"]), pairwise + (features + 1) * self._columns
        if w.shape != (size,):
            raise ProblemError(f"this input needs {size} weights; got the shape {w.shape}")
        inputs.check_finite(w[:pairwise], "the weights")
        return w[:pairwise], w[pairwise:].reshape(features + 1, self._columns)

    def _scores(self, rows: Matrix, matrix: np.ndarray) -> np.ndarray:
        scores = np.ascontiguousarray(rows @ matrix[:-1] + matrix[-1])
        inputs.check_finite(scores, "the features or the weights")
        return scores

    def _indicators(self, labels: np.ndarray) -> np.ndarray:
        indicators = np.zeros((len(labels), self._states))
        indicators[np.arange(len(labels)), labels] = labels != UNLABELLED
        return indicators

    def _feature(self, pairwise: np.ndarray, rows: Matrix, shares: np.ndarray) -> JointFeature:
        """Assemble φ. Row p of `rows` is added to column k of the matrix, times `shares[p, k]`."""
        if isinstance(rows, np.ndarray):
            return np.concatenate([pairwise, (rows.T @ shares).ravel(), shares.sum(axis=0)])
        size = len(pairwise) + (rows.shape[1] + 1) * self._columns
        sums, ends = (
            sparse.coo_array(sparse.csr_array(shares.T) @ rows),
            np.append(pairwise, shares.sum(axis=0)),
        )
        places = np.append(np.arange(len(pairwise)), np.arange(size - self._columns, size))
        inner = len(pairwise) + sums.col.astype(np.int64) * self._columns + sums.row
        used = ends != 0
        return sparse.coo_array(
            (np.append(ends[used], sums.data), (np.append(places[used], inner),)), shape=(size,)
        )

    @property
    def _keeps_methods(self) -> bool:
        """Whether the compiled fast paths apply: not if a subclass overrides these methods."""
        model = next(kind for kind in type(self).__mro__ if NodeLabelling in kind.__bases__)
        methods = "joint_feature", "loss", "inference", "loss_augmented_inference"
        return all(
            getattr(getattr(self, name), "__func__", None) is getattr(model, name)
            for name in methods
        )
