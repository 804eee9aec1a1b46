"""Feature dicts and named labels, as the numbers that the ready models work on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from visionstruct.errors import OptionError, ProblemError
from visionstruct.problems.inputs import UNLABELLED, whole_numbers
from visionstruct.ssvm.examples import Coding, losses_of
from visionstruct.ssvm.problem import for_each_example

if TYPE_CHECKING:
    from visionstruct.problems.node_labelling import NodeLabelling

_LISTS = list, tuple, set, frozenset


class NodeCoding(Coding):
    """The coding of a ready model. State k is `classes[k]`, and column j is `feature_names[j]`."""

    classes: np.ndarray

    def __init__(
        self, model: NodeLabelling, classes: np.ndarray, feature_names: Sequence[str] | None
    ) -> None:
        self.model, self.classes = copy(model), classes
        self.states = {label: state for state, label in enumerate(classes.tolist())}
        self.is_numbered = list(self.states) == list(range(len(classes)))
        self.feature_names = None if feature_names is None else tuple(feature_names)
        self.columns = {name: column for column, name in enumerate(feature_names or ())}

    def inputs(self, xs: Any) -> Any:
        """Convert feature dicts to sparse rows, dropping any feature not seen in training."""
        if self.feature_names is None:
            return xs
        entries = for_each_example(lambda x: _entries(self.model.nodes_of(x), self.columns), xs)
        return _with_rows(self.model, xs, entries, len(self.columns))

    def outputs(self, ys: Any) -> Any:
        if self.is_numbered and not _holds_objects(ys):
            return ys
        return for_each_example(self._states_of, ys)

    def decoded(self, y: Any) -> Any:
        if self.is_numbered and self.classes.dtype != bool:
            return y
        labels = self.classes[y]
        return labels.tolist() if labels.ndim == 0 or labels.dtype.kind == "U" else labels

    def losses(self, problem: Any, ys: Any, found: Sequence[Any]) -> list[float | None]:
        """Return each example's loss. A true label that training did not see costs 1."""

        def loss(y: Any, answer: Any) -> float | None:
            truth = whole_numbers(y, "the labels")
            unseen = (truth >= len(self.classes)) & (
                self.model.given_states is None or ys is not given
            )
            known = problem.loss(np.where(unseen, UNLABELLED, truth), answer)
            return known + unseen.sum() if (truth != UNLABELLED).any() else None

        given, ys = ys, self.outputs(ys)
        return losses_of(loss, ys, found)

    def named(self, parameter: str, label: Any) -> int:
        """Return the state of a label that was named in a parameter."""
        if label not in self.states:
            raise OptionError(
                f"{parameter} names the label {label!r}, which no training example has; "
                f"the labels are {', '.join(map(repr, self.states)):.200}"
            )
        return self.states[label]

    def _states_of(self, y: Any) -> np.ndarray:
        labels = _objects(y)
        states = [self._state_of(label) for label in labels.ravel().tolist()]
        return whole_numbers(states, "the labels").reshape(labels.shape)

    def _state_of(self, label: Any) -> Any:
        if _is_missing(label) and label not in self.states:
            return UNLABELLED
        if isinstance(label, str) != (self.classes.dtype.kind == "U"):
            raise ProblemError(
                f"the label {label!r} is not of the same kind as the classes, such as "
                f"{self.classes[0].item()!r}"
            )
        return self.states.get(label, label if self.is_numbered else len(self.classes))


def learn_coding(model: NodeLabelling, xs: Any, ys: Any) -> tuple[NodeCoding, Any]:
    """Learn the coding of the training examples, and return it with their inputs as arrays."""
    classes = _classes(model.given_states, ys)
    if not _is_named(_first_node(model, xs)):
        return NodeCoding(model, classes, None), xs
    columns: dict[str, int] = {}
    entries = for_each_example(lambda x: _entries(model.nodes_of(x), columns, grow=True), xs)
    return NodeCoding(model, classes, list(columns)), _with_rows(model, xs, entries, len(columns))


def _classes(count: int | None, ys: Any) -> np.ndarray:
    if count is not None and not _holds_objects(ys):
        return np.arange(count)
    each = for_each_example(_distinct, ys)
    seen = set().union(*each)
    if count is None and seen == {-1, 1}:
        return np.array([-1, 1])
    labels = {label for label in seen if not _is_missing(label)}
    names = {label for label in labels if isinstance(label, str)}
    if names and names != labels:
        example = next(n for n, own in enumerate(each) if own & names)
        raise ProblemError(
            f"example {example}: it has the label {min(each[example] & names)!r}, but some labels "
            f"are numbers, such as {next(iter(labels - names))!r}; give all text or all numbers"
        )
    if names and count not in (None, len(names)):
        raise ProblemError(
            f"the model has {count} states, but there are {len(names)} labels. Give no n_states, "
            "or for MultiLabel give rows of 0 and 1, as MultiLabelBinarizer makes"
        )
    if not names and count is not None:
        return np.arange(count)
    classes = np.array(sorted(labels))
    return classes if classes.dtype.kind in "Ub" else whole_numbers(classes, "the labels")


def _distinct(y: Any) -> set[Any]:
    labels = _objects(y).ravel().tolist()
    for label in labels:
        if not (label is None or isinstance(label, str | Real | np.bool_)):
            raise ProblemError(f"a label must be text, a whole number or None; got {label!r}")
    return set(labels)


def _objects(y: Any) -> np.ndarray:
    return np.asarray(y.toarray() if sparse.issparse(y) else y, object)


def _holds_objects(ys: Any) -> bool:
    """Whether any label is text or None."""
    if isinstance(ys, np.ndarray) and ys.dtype != object:
        return ys.dtype.kind in "US"
    arrays = (y if isinstance(y, np.ndarray) else _objects(y) for y in ys)
    return any(
        array.dtype.kind in "US"
        or (array.dtype == object and any(v is None or isinstance(v, str) for v in array.flat))
        for array in arrays
    )


def _is_missing(label: Any) -> bool:
    # Pandas stores missing text as NaN.
    return label is None or label == UNLABELLED or label != label


def _first_node(model: NodeLabelling, xs: Any) -> Any:
    """Return the first node that has features, or None if the inputs are not lists of nodes."""
    for nodes in map(model.nodes_of, xs):
        if not (
            isinstance(nodes, list | tuple) or getattr(nodes, "dtype", None) == np.dtype(object)
        ):
            break
        for node in nodes:
            if not isinstance(node, _LISTS) or node:
                return node
    return None


def _is_named(node: Any) -> bool:
    if isinstance(node, _LISTS):
        return all(isinstance(name, str) for name in node)
    return isinstance(node, Mapping)


Entries = tuple[list[float], list[int], list[int]]  # a CSR array's values, columns and row starts


def _entries(nodes: Any, columns: dict[str, int], grow: bool = False) -> Entries:
    if not isinstance(nodes, list | tuple | np.ndarray):
        raise ProblemError(
            f"the input must be a list with a feature dict for each node; got {nodes!r:.60}"
        )
    values: list[float] = []
    places, starts = [], [0]
    for node in nodes:
        if not _is_named(node):
            raise ProblemError(
                f"the model takes a dict, or a list of names, for each node; got {node!r:.60}"
            )
        for name, value in _features(node, ""):
            place = columns.setdefault(name, len(columns)) if grow else columns.get(name)
            if place is not None and value:
                values.append(value)
                places.append(place)
        starts.append(len(places))
    return values, places, starts


def _features(node: Any, prefix: str) -> Iterator[tuple[str, float]]:
    """Yield a node's features as (name, value).

    A number is a feature's value. Text is part of its name, and has the value 1.
    """
    if not isinstance(node, Mapping):
        yield from ((f"{prefix}{name}", 1.0) for name in node)
        return
    for key, value in node.items():
        if isinstance(value, str):
            yield f"{prefix}{key}={value}", 1.0
        elif isinstance(value, float | int | np.number | np.bool_):
            yield f"{prefix}{key}", float(value)
        elif _is_named(value):
            yield from _features(value, f"{prefix}{key}=")
        elif value is not None:
            raise ProblemError(
                f"the feature {key!r} must be a number, text, a list of text or a dict; "
                f"got {value!r:.60}"
            )


def _with_rows(model: NodeLabelling, xs: Any, entries: list[Entries], width: int) -> list[Any]:
    def rows(values: list[float], places: list[int], starts: list[int]) -> sparse.csr_array:
        parts = np.array(values, float), np.array(places, np.int32), np.array(starts, np.int32)
        return sparse.csr_array(parts, shape=(len(starts) - 1, width))

    return [model.with_nodes(x, rows(*own)) for x, own in zip(xs, entries, strict=True)]
