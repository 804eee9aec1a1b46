"""The losses between classes, as a matrix `costs[true, predicted]`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from visionstruct.errors import DataError, OptionError


def cost_matrix(loss: Any, classes: Sequence[Any]) -> np.ndarray:
    """Build the matrix `costs[true, predicted]`.

    `loss` is "zero-one", "hierarchical" (class names are paths such as "indoor/kitchen"), a tree as
    `{child: parent}`, or a matrix in the order of the sorted classes.
    """
    if isinstance(loss, Mapping):
        return _tree_costs([_ancestry(name, loss) for name in classes])
    if not isinstance(loss, str):
        return _checked(np.asarray(loss, float), classes)
    if loss == "zero-one":
        return 1 - np.eye(len(classes))
    if loss != "hierarchical":
        raise OptionError(f"loss must be zero-one, hierarchical, a tree or a matrix; got {loss!r}")
    paths = [str(name).split("/") for name in classes]
    if all(len(path) == 1 for path in paths):
        raise DataError("the hierarchical loss needs nested class folders, or a file with the tree")
    return _tree_costs([{tuple(path[: i + 1]) for i in range(len(path))} for path in paths])


def _ancestry(name: Any, parents: Mapping[Any, Any]) -> set[Any]:
    if name not in parents and name not in parents.values():
        raise DataError(f"the class tree does not mention the class {name!r}")
    nodes = {name}
    while parents.get(name) is not None:
        name = parents[name]
        if name in nodes:
            raise DataError(f"the class tree has a cycle through {name!r}")
        nodes.add(name)
    return nodes


def _tree_costs(ancestries: Sequence[set[Any]]) -> np.ndarray:
    """Return half the tree distance between each two classes. Top-level nodes share one root."""
    return np.array([[len(a ^ b) / 2 for b in ancestries] for a in ancestries])


def _checked(costs: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    count = len(classes)
    if costs.shape != (count, count):
        raise DataError(f"{count} classes need a {count} × {count} cost matrix; got {costs.shape}")
    if not (np.isfinite(costs) & (costs >= 0)).all() or costs.diagonal().any():
        raise DataError("costs must be finite, never negative, and zero for the true class")
    return costs
