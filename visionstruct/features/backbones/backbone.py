"""What the apps ask of a backbone. Any storable class with these members will do."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from visionstruct.features.views import View


class ViewMap(Protocol):
    """Runs a step over views, on the workers unless `here`, and shows its progress."""

    def __call__(
        self, title: str, function: Callable[[View], None], items: Sequence[View], *, here: bool
    ) -> object: ...


@runtime_checkable
class Backbone(Protocol):
    sendable: ClassVar[bool]  # whether worker processes may be given a copy

    def vector(self, view: View) -> np.ndarray:
        """One descriptor of the whole view."""

    def grid(self, view: View) -> np.ndarray:
        """(rows, columns, features), covering the view at any resolution."""

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        """Do now any work that several later steps would each repeat."""

    def relocated(self, weights: str) -> Self:
        """The same backbone, reading its weights from another place."""
