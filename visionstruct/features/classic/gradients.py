"""Histograms of gradient orientation, for dense SIFT, with any cell size and number of bins.

`oriented` bins gradients too, but in one compiled pass over fixed cells and with an approximate
arctangent, for the localizer's speed. Stored models depend on the exact outputs of each.
"""

import numpy as np

from visionstruct.features.grids import Shape
from visionstruct.features.views import View, is_grey
from visionstruct.persistence.compiled_cache import njit


class Gradients:
    """Each pixel's gradient, in the colour channel where it is strongest."""

    def __init__(self, pixels: np.ndarray) -> None:
        dy, dx = _strongest(pixels[..., :1].copy() if is_grey(pixels) else pixels)
        self.magnitude = np.sqrt(dx * dx + dy * dy) / np.float32(255)
        self.turns = np.arctan2(dy, dx) / np.float32(2 * np.pi) + np.float32(1)

    @classmethod
    def of(cls, view: View, shape: Shape) -> "Gradients":
        return cls(view.pixels(shape) if view.is_photo else view.channels(shape) * np.float32(255))

    def cells(self, shape: Shape, bins: int) -> np.ndarray:
        """Pool the gradients into (rows, columns, bins) mean magnitudes, by interpolation."""
        sums = _binned(self.magnitude, self.turns, *shape, bins)
        return sums * np.float32(shape[0] * shape[1] / self.magnitude.size)


def root_sift(cells: np.ndarray) -> np.ndarray:
    """Compute root-SIFT from each block of 4×4 cells. Flat regions stay near zero."""
    return _root_blocks(np.ascontiguousarray(np.moveaxis(cells, 2, 1), np.float32))


@njit(nogil=True, fastmath=True, error_model="numpy")
def _root_blocks(cells: np.ndarray) -> np.ndarray:
    """Compute `root_sift` from cells that are laid out as (rows, bins, columns)."""
    rows, bins, columns = cells.shape[0] - 3, cells.shape[1], cells.shape[2] - 3
    blocks, roots = np.empty((rows, columns, 16 * bins), np.float32), np.sqrt(cells)
    totals = np.empty(columns + 3, np.float32)
    for y in range(rows):
        totals[:] = 0
        for down in range(4):
            for k in range(bins):
                for x in range(columns + 3):
                    totals[x] += cells[y + down, k, x]
        for x in range(columns):
            total = totals[x] + totals[x + 1] + totals[x + 2] + totals[x + 3] + np.float32(0.05)
            gain = np.float32(1) / np.sqrt(total)
            for k in range(bins):
                for down in range(4):
                    for across in range(4):
                        value = gain * roots[y + down, k, x + across]
                        blocks[y, x, 16 * k + 4 * down + across] = value
    return blocks


@njit(nogil=True)
def _strongest(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width, channels = pixels.shape
    dy, dx = np.zeros((height, width), np.float32), np.zeros((height, width), np.float32)
    for y in range(height):
        above, below = pixels[max(y - 1, 0)], pixels[min(y + 1, height - 1)]
        for x in range(width):
            left, right, strongest = max(x - 1, 0), min(x + 1, width - 1), np.float32(0)
            for c in range(channels):
                down = np.float32(below[x, c]) - np.float32(above[x, c])
                across = np.float32(pixels[y, right, c]) - np.float32(pixels[y, left, c])
                if down * down + across * across > strongest:
                    dy[y, x], dx[y, x], strongest = down, across, down * down + across * across
    return dy, dx


@njit(nogil=True, fastmath=True)
def _binned(
    magnitude: np.ndarray, turns: np.ndarray, rows: int, columns: int, bins: int
) -> np.ndarray:
    height, width = magnitude.shape
    sums = np.zeros((rows + 2, columns + 2, bins), np.float32)
    line = np.empty((columns + 2, bins), np.float32)
    for y in range(height):
        line[:] = 0
        for x in range(width):
            place, angle = (x + 0.5) * (columns / width) + 0.5, turns[y, x] * bins
            j, k = int(place), int(angle)
            second = magnitude[y, x] * (angle - k)
            first, right = magnitude[y, x] - second, place - j
            k = k - bins if k >= bins else k
            following = k + 1 if k + 1 < bins else 0
            line[j, k] += first * (1 - right)
            line[j, following] += second * (1 - right)
            line[j + 1, k] += first * right
            line[j + 1, following] += second * right
        place = (y + 0.5) * (rows / height) + 0.5
        i = int(place)
        for j in range(columns + 2):
            for k in range(bins):
                sums[i, j, k] += line[j, k] * (i + 1 - place)
                sums[i + 1, j, k] += line[j, k] * (place - i)
    return sums[1:-1, 1:-1].copy()
