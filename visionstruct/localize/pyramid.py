"""The levels at which an image is searched, and which sizes each class is looked for at."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import correlate1d

from visionstruct.datasets.images.source import Size
from visionstruct.features.grids import Shape
from visionstruct.localize.cells import ImageCells
from visionstruct.persistence.archive import storable

# The levels searched beyond the training sizes; a finer one costs double.
FINER_LEVELS, COARSER_LEVELS = 1, 2
UNSEEN_PENALTY = 0.15  # the score lost per such level, where false boxes are likelier
SMALLEST_CELL = 1.4  # in pixels; a smaller cell shows nothing new
_TILE = 128  # the most cells along a tile's side
_MARGIN = 2  # cells that normalising and smoothing read around a region

Span = tuple[int, int, int, int]  # x0, y0, x1, y1 in a level's cells


def cell_side(level: float) -> float:
    """Return the side of a level's cell, in cells of level 0. There are two levels to an octave."""
    return 2 ** (level / 2)


def level_with(side: float) -> float:
    return 2 * math.log2(side)


class Level(NamedTuple):
    number: int
    shape: Shape
    cell: np.ndarray  # its width, height, width and height in pixels, to multiply a box by

    def tiles(self) -> Iterator[Span]:
        ys, xs = (np.linspace(0, n, math.ceil(n / _TILE) + 1).astype(int) for n in self.shape)
        for i in range(len(ys) - 1):
            for j in range(len(xs) - 1):
                yield int(xs[j]), int(ys[i]), int(xs[j + 1]), int(ys[i + 1])


@storable("class-scale/1")
@dataclass(frozen=True)
class ClassScale:
    side: float  # the cells that √area of a box spans, at the level that suits it
    levels: tuple[int, int]  # the first and the last level that the training boxes need
    log_sizes: tuple[float, float, float]  # small, median and large boxes, in cells of level 0
    log_aspect: float  # the largest departure from a square

    def terms(self, sizes: np.ndarray, level: int) -> np.ndarray:
        """Return the features of the size prior, which is flat beyond the training boxes."""
        low, usual, high = self.log_sizes
        logs = np.log(sizes)
        size = np.clip(logs.mean(axis=1) + math.log(cell_side(level)), low, high)
        size, aspect = size - usual, (logs[:, 0] - logs[:, 1]) / max(self.log_aspect, 1)
        terms = [np.full_like(size, 2), size, size**2, aspect, aspect**2]
        return np.stack(terms, axis=1, dtype=np.float32)


@storable("pyramid/1")
@dataclass(frozen=True)
class Pyramid:
    """The levels of the search.

    Lengths are in pixels or, where sizes follow the image's, in 1/`grid` of its longer side.
    """

    grid: int | None
    capped: bool  # whether no level is finer than 0
    lengths: tuple[int, int]  # the least and the greatest longer side of the training images
    cell: float = 1.0  # the side of a cell of level 0
    smoothing: float = 0.0  # the weight of each neighbouring cell, where parts lie cells apart
    beyond: tuple[int, int] = FINER_LEVELS, COARSER_LEVELS
    penalty: float = UNSEEN_PENALTY
    smallest_cell: float = SMALLEST_CELL

    def unit(self, size: Size) -> float:
        """Return the width of a cell of level 0, in pixels."""
        return self.cell * (max(size) / self.grid if self.grid else 1)

    def describe_cell(self) -> str:
        """Describe the size of a cell of level 0, in words."""
        if self.grid:
            return f"{self.grid / self.cell:.0f} along an image's longer side"
        return f"{self.cell:.1f} pixels wide"

    def level(self, size: Size, number: int) -> Level:
        side = self.unit(size) * cell_side(number)
        columns, rows = (max(round(n / side), 1) for n in size)
        return Level(number, (rows, columns), np.array([size[0] / columns, size[1] / rows] * 2))

    def penalties(self, scale: ClassScale, size: Size, finer: bool = True) -> dict[int, float]:
        """Map each level to search for a class to the penalty on its boxes' scores.

        An image of a new length may show more of a scene, or the same one at another resolution.
        """
        first, last = scale.levels
        stretch = 1 if self.grid else max(size) / np.clip(max(size), *self.lengths)
        shift = round(level_with(stretch))
        lowest = first + min(shift, 0) - self.beyond[0] * finer
        finest = level_with(self.smallest_cell / self.unit(size))
        lowest = 0 if self.capped and lowest < 0 else min(max(lowest, math.ceil(finest)), first)
        # A box of up to twice the image's length may still be cut to a true one.
        widest = level_with(2 * max(size) / self.unit(size) / scale.side)
        highest = max(min(last + max(shift, 0) + self.beyond[1], math.floor(widest)), lowest)

        def distance(number: int) -> int:
            return max(first - number, number - last, 0)

        return {
            number: self.penalty * min(distance(number), 1 + distance(number - shift))
            for number in range(lowest, highest + 1)
        }

    def describe(self, image: ImageCells, level: Level, span: Span) -> np.ndarray:
        """Compute the cells of a span, which may extend beyond the image."""
        x0, y0, x1, y1 = span
        rows, columns = level.shape
        read = np.clip(
            np.add(span, [-_MARGIN] * 2 + [_MARGIN] * 2), -1, (columns + 1, rows + 1) * 2
        )
        left, top, right, bottom = read
        cells = image.describe((read * level.cell)[None], (bottom - top, right - left))[0]
        for axis in (0, 1) if self.smoothing else ():
            kernel = self.smoothing, 1 - 2 * self.smoothing, self.smoothing
            cells = correlate1d(cells, kernel, axis, mode="constant")
        cells = cells[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
        out = np.zeros((y1 - y0, x1 - x0, cells.shape[2]), np.float32)
        out[max(top - y0, 0) :, max(left - x0, 0) :][: len(cells), : cells.shape[1]] = cells
        return out
