"""A cache for inputs that are read from a file whenever they are converted to an array."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class RecentInput:
    """Keeps the last such input open, with a dict for values derived from it.

    An input in memory is never kept, since its owner may change it in place.
    """

    def __init__(self) -> None:
        self.kept: tuple[ArrayLike, np.ndarray, dict[Any, Any]] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return RecentInput, ()

    def open(self, x: ArrayLike) -> tuple[np.ndarray, dict[Any, Any]]:
        if isinstance(x, np.ndarray | list | tuple):
            return np.ascontiguousarray(x), {}
        kept = self.kept
        if kept is None or kept[0] is not x:
            kept = self.kept = x, np.ascontiguousarray(x), {}
        return kept[1], kept[2]
