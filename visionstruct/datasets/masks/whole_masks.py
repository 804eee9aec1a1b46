"""Recognise complete masks among strokes, such as predictions that the user has corrected."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from visionstruct.datasets.files.text import Unclear, UnusableFile
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.masks.survey import count_pieces

Key = TypeVar("Key", bound=Hashable)

_MANY_OBJECTS = 5  # this many values, each in one piece, are objects and not classes of strokes


@dataclass(frozen=True, eq=False)
class WholeMask(Mask):
    """A complete mask among strokes. It has the strokes' values, with every pixel painted."""

    mask: Mask
    convention: MaskConvention
    ground: int
    figure: int

    def values(self) -> np.ndarray:
        values = self.mask.values()
        return np.select([values < 0, values == 0], [-1, self.ground], self.figure).astype(np.int32)

    def instances(self) -> np.ndarray | None:
        values = self.mask.values()
        return values.clip(0).astype(np.int32) if len(np.unique(values[values > 0])) > 1 else None


def as_whole(mask: Mask, convention: MaskConvention, painted: Iterable[int], name: object) -> Mask:
    values = sorted(set(painted) - set(convention.void))
    figures = [value for value in values if value in (convention.foreground or values[1:])]
    if convention.legend and len(convention.legend) > 2:
        raise UnusableFile(
            name,
            "is a whole mask that gives no classes; paint it in the strokes' values",
        )
    ground = next((value for value in values if value not in figures), -1)
    return WholeMask(mask, convention, ground, figures[0])


def find_whole(keys: Iterable[Key], read: Callable[[Key], np.ndarray], named: bool) -> set[Key]:
    """Find the complete masks among strokes: those that alone hold 0 and 255, or number objects.

    `named` says whether the user has stated that further values are classes of strokes.
    """
    held, deep, counted = {}, set(), set()
    for key in keys:
        values = read(key)
        if painted := set(np.unique(values[values > 0]).tolist()):
            held[key] = painted
            deep |= {key} if values.dtype != np.uint8 else set()
            counted |= {key} if _counts_up(values) else set()
    binary = {key for key in held if held[key] == {255}}
    others = held.keys() - binary
    # `predict` numbers objects in 16 bits, which identifies such a mask even with one or two
    # objects.
    numbered = counted & deep if others - deep else set()
    known = {1, 2}.union(*(held[key] for key in others - counted))
    beyond = [] if named else [k for k in held if k in counted - numbered and held[k] - known]
    numbered |= {key for key in beyond if len(held[key]) >= _MANY_OBJECTS}
    if (unclear := [key for key in beyond if key not in numbered]) and others - set(unclear):
        name = unclear[0] if isinstance(unclear[0], Path) else "a label image"
        raise Unclear(
            f"{name} holds the values 1 "
            f"to {max(held[unclear[0]])} in one piece each, as numbered objects and strokes of "
            "more classes both do; save objects in 16 bits, or "
            "name the strokes with --foreground or --classes"
        )
    if not others or any(255 in held[key] for key in others - numbered):  # 255 is a stroke value
        return numbered
    return numbered | binary


def is_whole(values: np.ndarray) -> bool:
    """Check whether a label image, taken alone, is a complete mask and not strokes."""
    painted = set(np.unique(values[values > 0]).tolist())
    numbers = values.dtype != np.uint8 or len(painted) >= _MANY_OBJECTS
    return painted <= {255} or (numbers and _counts_up(values))


def _counts_up(values: np.ndarray) -> bool:
    """Check whether the values run 1, 2, 3, …, each in one piece, as numbered objects do."""
    pieces = count_pieces(values)
    return len(pieces) >= 0.9 * values.max() and bool(np.mean(np.equal(pieces, 1)) >= 0.8)
