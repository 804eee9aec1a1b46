"""A user's examples, checked and in the form that their problem takes."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.errors import DataError
from visionstruct.ssvm.problem import for_each_example, labelling_of, provides, require
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import check_examples, checked_weights


class Coding:
    """Converts a user's inputs and labels for a problem, and back. This base changes nothing."""

    classes: np.ndarray | None = None
    feature_names: tuple[str, ...] | None = None

    def inputs(self, xs: Any) -> Any:
        return xs

    def decoded(self, y: Any) -> Any:
        return y

    def losses(self, problem: Any, ys: Any, found: Sequence[Any]) -> list[float | None]:
        """Return each example's loss against the user's truth, or None if it has no label."""
        return losses_of(problem.loss, ys, found)


class Examples(NamedTuple):
    problem: Any  # with its shapes filled in from the data
    coding: Coding
    xs: Any
    ys: Any
    weights: np.ndarray
    labels: np.ndarray  # the number of labels in each example
    has_hidden: bool = False  # whether unlabelled nodes are joined to others


def training_examples(
    problem: Any,
    X: Any,
    Y: Any,
    sample_weight: ArrayLike | None,
    settings: Settings,
    trains: bool = True,
) -> Examples:
    """Check and convert the examples. With `trains=False`, they may all have one class."""
    xs, ys = examples_of(X), examples_of(Y)
    check_examples(problem, xs, ys, settings)
    weights = checked_weights(sample_weight, len(ys))
    if provides(problem, "read_examples"):
        return problem.read_examples(xs, ys, weights, trains)
    labels = np.array([max(y.size, 1) if isinstance(y, np.ndarray) else 1 for y in ys])
    return Examples(problem, Coding(), xs, ys, weights, labels)


def examples_of(data: Any) -> Any:
    """Turn a matrix or an iterable into an indexable sequence of examples."""
    if sparse.issparse(data):
        rows = sparse.csr_array(data)
        return [rows[[index]] for index in range(rows.shape[0])]
    if hasattr(data, "__array__"):
        return np.asarray(data)
    return list(data)


def predictions(problem: Any, xs: Any, w: Any) -> list[Any]:
    if provides(problem, "batch_inference"):
        return [labelling_of(y) for y in problem.batch_inference(xs, w)]
    require(problem, ["inference"], "prediction")
    # The problem may write its next answer into the same buffer.
    return [deepcopy(labelling_of(problem.inference(x, w))) for x in xs]


def losses_of(loss: Callable[[Any, Any], Any], ys: Any, found: Sequence[Any]) -> list[Any]:
    if len(ys) != len(found):
        raise DataError(f"got {len(found)} inputs but {len(ys)} outputs")
    return for_each_example(loss, ys, found)


def mean_loss(losses: Sequence[float | None], sample_weight: ArrayLike | None) -> float:
    """Return the weighted mean of the losses, leaving out each None."""
    scored = np.array([loss is not None for loss in losses], bool)
    weights = checked_weights(sample_weight, len(losses))[scored]
    if not weights.any():
        raise DataError("there is nothing to score: no example has a label")
    return float(np.average([loss for loss in losses if loss is not None], weights=weights))
