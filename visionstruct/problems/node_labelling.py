"""What the built-in models share: nodes that each take a state, and a count of the wrong ones.

The weights are the pairwise part, then a matrix with a row for each feature and one for the bias.
An unlabelled node is left out of its example, with its edges. The training oracles leave it out of
their answers too, so it adds nothing to the loss or to either joint feature.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.errors import OptionError, ProblemError
from visionstruct.options.checks import check_count
from visionstruct.options.parameters import Parameters
from visionstruct.problems import inputs
from visionstruct.problems.inputs import UNLABELLED
from visionstruct.ssvm.problem import Problem, for_each_example
from visionstruct.ssvm.vectors import Matrix

ClassWeight = ArrayLike | Mapping[int, float] | str | None
JointFeature: TypeAlias = np.ndarray | sparse.coo_array


class NodeLabelling(Parameters, Problem):
    """Subclasses are dataclasses. An input `x` has the form that each of them documents."""

    class_weight: ClassWeight
    n_features: int | None

    @property
    def _states(self) -> int:
        raise NotImplementedError

    @property
    def _columns(self) -> int:
        """Of the matrix of weights."""
        return self._states

    def _rows(self, x: Any) -> Matrix:
        """An input's features, a row for each node."""
        raise NotImplementedError

    def _label_shape(self, rows: Matrix) -> tuple[int, ...]:
        return (rows.shape[0],)

    def _learned(self, xs: Sequence[Any], labels: list[np.ndarray]) -> dict[str, Any]:
        """More parameters that the training data settle."""
        return {}

    def __post_init__(self) -> None:
        if self.n_features is not None:
            check_count("n_features", self.n_features, 0)
        self._costs()

    def fitted_to(self, xs: Sequence[Any], ys: Sequence[ArrayLike]) -> Self:
        """Check the examples, and return a copy with whatever they settle filled in."""
        self.__post_init__()
        rows = self._checked_rows(xs)
        labels = for_each_example(self._labels, ys, rows)
        every = np.concatenate(labels)
        counts = np.bincount(every[every != UNLABELLED], minlength=self._states)
        if not counts.any():
            raise ProblemError("every label is -1, so there is nothing to learn from")
        settled = {"n_features": rows[0].shape[1]} | self._learned(xs, labels)
        if isinstance(self.class_weight, str):
            mean = counts.sum() / np.count_nonzero(counts)
            settled["class_weight"] = mean / np.where(counts, counts, mean)
        elif self.class_weight is not None:
            settled["class_weight"] = self._costs()[:-1]
        fitted = copy(self)
        for name, value in settled.items():
            setattr(fitted, name, value)
        return fitted

    def as_plain_values(self) -> Self:
        """A copy for a model file, in which a range or a pandas column has become an array."""
        plain = copy(self)
        for name, value in self.get_params().items():
            if not (value is None or isinstance(value, str | int | Mapping)):
                setattr(plain, name, np.asarray(value)[()])
        return plain

    def named_weights(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The unary weights, the bias and the pairwise weights, once `n_features` is known."""
        features = self.n_features or 0
        pairwise, matrix = self._split(w, len(w) - (features + 1) * self._columns, features)
        return matrix[:-1], matrix[-1], self._shaped(pairwise)

    def _shaped(self, pairwise: np.ndarray) -> np.ndarray:
        return pairwise

    def loss(self, y_true: ArrayLike, y: ArrayLike) -> float:
        truth, found = (inputs.states_of(labels, None, self._states) for labels in (y_true, y))
        if truth.shape != found.shape:
            raise ProblemError(f"there are {len(truth)} true labels for {len(found)} nodes")
        return float(self._costs()[truth] @ (truth != found))

    def comparable(self, y: ArrayLike, y_true: ArrayLike | None) -> ArrayLike:
        """y as an oracle could answer: unlabelled just where `y_true` is, or with None nowhere."""
        complete = np.maximum(np.asarray(y, int), 0)
        return complete if y_true is None else np.where(np.equal(y_true, UNLABELLED), -1, complete)

    def _costs(self) -> np.ndarray:
        """Of a mistake at a node of each true state. The last entry is for an unlabelled node."""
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
        """(nodes, states): what each choice adds to the loss."""
        return self._costs()[truth][..., None] * (truth[..., None] != np.arange(self._states))

    def _labels(self, y: ArrayLike, rows: Matrix) -> np.ndarray:
        return inputs.states_of(y, self._label_shape(rows), self._states)

    def _checked_rows(self, xs: Sequence[Any]) -> list[Matrix]:
        expected = self.n_features

        def read(x: Any) -> Matrix:
            nonlocal expected
            rows = self._rows(x)
            expected = rows.shape[1] if expected is None else expected
            if rows.shape[1] != expected:
                raise ProblemError(f"it has {rows.shape[1]} features, and the model has {expected}")
            inputs.check_finite(rows, "the features")
            return rows

        return for_each_example(read, xs)

    def _split(self, w: ArrayLike, pairwise: int, features: int) -> tuple[np.ndarray, np.ndarray]:
        """The pairwise weights, and the matrix."""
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
        return (labels[:, None] == np.arange(self._states)).astype(float)

    def _feature(self, pairwise: np.ndarray, rows: Matrix, shares: np.ndarray) -> JointFeature:
        """Row p of `rows` goes to column k of the matrix with the factor `shares[p, k]`."""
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

    def _keeps_methods_of(self, model: type) -> bool:
        """A subclass that changes one of these must not be bypassed by the compiled forms."""
        methods = "joint_feature", "loss", "inference", "loss_augmented_inference"
        return all(
            getattr(getattr(self, name), "__func__", None) is getattr(model, name)
            for name in methods
        )
