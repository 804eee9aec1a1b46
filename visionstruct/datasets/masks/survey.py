"""Collect statistics over all the masks of a data set, from which their meaning is decided."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from visionstruct.datasets.masks.values import COLOUR, MaskValues, brightness, value_name

_TRACED_MASKS = 24  # masks whose pieces are counted; enough to tell objects from classes
_TRACED_SIDE = 1024  # pixels; a larger mask is subsampled, to bound the time
_NEARLY_ALL = 0.9  # an object may be cut in two by another, and a number skipped by an edit
_MANY_OBJECTS = 5  # with so many values, each in one piece, a mask holds objects and not classes


@dataclass
class Survey:
    pixels: Counter[int] = field(default_factory=Counter)  # pixel counts by value
    frame: Counter[int] = field(default_factory=Counter)  # the same, along the masks' borders
    palette: tuple[int, ...] = ()  # the colour of each index, where the masks have one
    no_data: set[int] = field(default_factory=set)  # 0 or 255, if the files declare it as no data
    with_255_alone: int = 0  # masks in which 255 is the only value but 0
    with_255_and_more: int = 0
    # Each mask's number of values other than 0 and 255, if any.
    ids: list[int] = field(default_factory=list)
    counted_up: int = 0  # masks whose values run 1, 2, 3, … with hardly a gap
    # The connected pieces of each value, in the first few masks.
    pieces: list[int] = field(default_factory=list)
    dots: int = 0  # isolated foreground pixels

    @classmethod
    def of(cls, masks: Iterable[MaskValues]) -> "Survey":
        survey = cls()
        for mask in masks:
            values = mask.values
            counts = _counts(values)
            survey.pixels.update(counts)
            survey.frame.update(_counts(np.concatenate([*values[[0, -1]], *values.T[[0, -1]]])))
            survey.palette = survey.palette or mask.palette
            survey.no_data |= set() if mask.no_data is None else {mask.no_data}
            survey.dots += _dots(values) if 4 * counts.get(0, 0) > 3 * values.size else 0
            ids = counts.keys() - {0, 255}
            if 255 in counts:
                survey.with_255_and_more += bool(ids)
                survey.with_255_alone += not ids
            if ids:
                survey.ids.append(len(ids))
                survey.counted_up += len(ids) >= _NEARLY_ALL * max(ids)
            if len(ids) > 1 and sum(n > 1 for n in survey.ids) <= _TRACED_MASKS:
                survey.pieces += count_pieces(values)
        return survey

    @property
    def indexed(self) -> bool:
        return bool(self.palette)

    @property
    def soft(self) -> bool:
        """Whether the masks are binary, with blurred edges that add many values."""
        if self.indexed or len(self.pixels) <= 8 or self.numbered:
            return False
        levels = brightness(np.array(list(self.pixels)))
        counts = np.array(list(self.pixels.values()))
        blurred = ((levels >= 128) & (levels < 255)).any()
        return bool(blurred and counts[levels >= 224].sum() > counts[levels >= 32].sum() / 2)

    @property
    def dotted(self) -> bool:
        """Whether the masks mark each object with one pixel."""
        return self.dots > _NEARLY_ALL * (self.pixels.total() - self.pixels[0])

    @property
    def shaded(self) -> bool:
        """Whether the values are probabilities: many grey levels, each in many pieces."""
        greys = not self.indexed and len(self.pixels) > 64 and max(self.pixels) < 256
        return greys and max(self.ids) > 64 and float(np.mean(self.pieces)) > 2

    @property
    def numbered(self) -> bool:
        """Whether each value is one object.

        A class may lie in many pieces, and keeps its value from mask to mask. Objects are either
        numbered from 1 in each mask, or never share a value.
        """
        if not self.pieces or np.mean(np.equal(self.pieces, 1)) < 2 * _NEARLY_ALL - 1:
            return False
        most, distinct = max(self.ids), len(self.pixels) - 1
        varied = most >= _MANY_OBJECTS or len(set(self.ids)) > 2
        if self.counted_up >= _NEARLY_ALL * len(self.ids):
            return varied
        deep = 255 < max(self.pixels) < COLOUR
        return deep or (distinct > 4 * _MANY_OBJECTS and distinct > _NEARLY_ALL * sum(self.ids))

    @property
    def counts_past_255(self) -> bool:
        """Whether 255 is just one of many object numbers."""
        return {253, 254} <= self.pixels.keys() or any(255 < v < 65535 for v in self.pixels)

    @property
    def border_value(self) -> int | None:
        return max(self.frame, key=self.frame.__getitem__, default=None)

    def listing(self) -> str:
        values = sorted(self.pixels)
        return ", ".join(map(value_name, values[:12])) + (", …" if len(values) > 12 else "")


def _counts(values: np.ndarray) -> dict[int, int]:
    """Count the pixels of each value. Negative values are always void, and are left out."""
    if values.dtype == np.uint8:  # far quicker than sorting
        return {v: n for v, n in enumerate(np.bincount(values.ravel()).tolist()) if n}
    levels, counts = np.unique(values, return_counts=True)
    return {v: n for v, n in zip(levels.tolist(), counts.tolist(), strict=True) if v >= 0}


def _dots(values: np.ndarray) -> int:
    figure = np.pad(values > 0, 1)
    places, (width, flat) = np.flatnonzero(figure), (figure.shape[1], figure.ravel())
    steps = (1, width - 1, width, width + 1)
    return int(np.sum(~np.any([flat[places + n] | flat[places - n] for n in steps], axis=0)))


def count_pieces(values: np.ndarray) -> list[int]:
    """Count the connected pieces of each value."""
    from skimage.measure import label

    step = max(values.shape) // _TRACED_SIDE + 1
    values = np.where(values[::step, ::step] == 255, 0, values[::step, ::step]).clip(0)
    pieces, count = label(values, return_num=True)
    owners = np.zeros(count + 1, np.int64)
    owners[pieces] = values
    return np.unique(owners[1:], return_counts=True)[1].tolist()
