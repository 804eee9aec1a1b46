"""The protocol of a backbone. Any storable class with these members will do."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from visionstruct.features.views import View

# Runs a step over views, on threads of this process, and shows its progress under a title.
ViewMap = Callable[[str, Callable[[View], None], Sequence[View]], object]


@runtime_checkable
class Backbone(Protocol):
    sendable: ClassVar[bool]  # whether worker processes may be given a copy

    def vector(self, view: View) -> np.ndarray:
        """Compute one descriptor of the whole view."""

    def grid(self, view: View) -> np.ndarray:
        """Compute (rows, columns, features), covering the view at any resolution."""

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        """Do now any work that several later steps would each repeat."""

    def relocated(self, weights: str) -> Self:
        """Return the same backbone, with its weights read from another place."""
