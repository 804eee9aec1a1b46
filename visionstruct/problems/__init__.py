"""Structured models: each defines a joint feature, a loss and its oracles.

`Multiclass`, `Chain`, `MultiLabel`, `Graph` and `Regions` are public, and import on first use. The
first four share `node_labelling`, and `coding` reads their dicts and text labels. The apps use
`grid`, `class_grid`, `box` and `parts`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from visionstruct.inference.graphs import grid_edges as grid_edges
    from visionstruct.problems.chain import Chain as Chain
    from visionstruct.problems.graph import Graph as Graph
    from visionstruct.problems.multiclass import Multiclass as Multiclass
    from visionstruct.problems.multilabel import MultiLabel as MultiLabel
    from visionstruct.problems.regions import Regions as Regions

_HOMES = {
    "Chain": "problems.chain",
    "Graph": "problems.graph",
    "MultiLabel": "problems.multilabel",
    "Multiclass": "problems.multiclass",
    "Regions": "problems.regions",
    "grid_edges": "inference.graphs",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'visionstruct.problems' has no attribute {name!r}")
    return getattr(import_module(f"visionstruct.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
