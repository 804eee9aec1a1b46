"""Whole masks among strokes, as a user who corrects a prediction leaves them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import Mask

Key = TypeVar("Key", bound=Hashable)

_MANY_OBJECTS = 5  # few people paint so many classes, each with one stroke
_SLENDER = 6  # times the area of the largest disc inside it: a stroke, and no blob


@dataclass(frozen=True, eq=False)
class WholeMask(Mask):
    """In the strokes' own values, with every pixel painted."""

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


def find_whole(keys: Iterable[Key], read: Callable[[Key], np.ndarray], classes: bool) -> set[Key]:
    """Those that hold 0 and 255 or number objects, where the strokes of the others do not."""
    held, deep, counted = {}, {}, {}
    for key in keys:
        values = read(key)
        if painted := set(np.unique(values[values > 0]).tolist()):
            held[key], deep[key] = painted, values.dtype != np.uint8
            if len(painted) >= 0.9 * max(painted) and (shape := _slenderness(values)) is not None:
                counted[key] = shape
    binary = {key for key in held if held[key] == {255}}
    others = held.keys() - binary
    shallow = any(not deep[key] for key in others)
    # `predict` numbers objects in 16 bits, which marks them even where there are only one or two.
    numbered = {key for key in counted if deep[key] and shallow and counted[key] < _SLENDER}
    known = {1, 2}.union(*(held[k] for k in others if k not in counted or max(held[k]) < 3))
    for key, slenderness in counted.items():
        many, blobs = len(held[key]) >= _MANY_OBJECTS, slenderness < _SLENDER
        if not held[key] <= known and ((many and blobs) if classes else (many or blobs)):
            numbered.add(key)
    if numbered == others and (classes or all(len(held[key]) < _MANY_OBJECTS for key in others)):
        numbered = set()  # with no other strokes, these are dabs of several classes
    strokes = others - numbered
    if not others or any(255 in held[key] for key in strokes):  # 255 is one of the paints
        return numbered
    return numbered | binary


def is_whole(values: np.ndarray) -> bool:
    """Of a label image that stands alone."""
    painted = set(np.unique(values[values > 0]).tolist())
    numbers = values.dtype != np.uint8 or len(painted) > 2
    return painted <= {255} or (numbers and (_slenderness(values) or np.inf) < _SLENDER)


def _slenderness(values: np.ndarray) -> float | None:
    """Of the typical object. None unless the values lie in one piece each, and 1 is like them."""
    from scipy.ndimage import distance_transform_edt, find_objects, label

    pieces, shapes = [], []
    for number, place in enumerate(find_objects(values.astype(np.int32).clip(0, 65535)), 1):
        if place:
            own = np.pad(values[place] == number, 1)
            pieces.append(label(own, np.ones((3, 3)))[1])
            shapes.append(own.sum() / np.pi / distance_transform_edt(own).max() ** 2)
    typical = float(np.median(shapes))
    if (
        np.mean(np.equal(pieces, 1)) < 0.8
        or pieces[0] > 1
        or shapes[0] > max(3 * typical, _SLENDER)
    ):
        return None
    return typical
