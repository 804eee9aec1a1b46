"""Multiscale filters that are invariant to rotating or mirroring the picture."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.sites.pyramid import Pyramid, enlarged, halvings, padded, smooth

LEVELS = 5  # the coarsest has a cell for 16 × 16 sites, and sees about 100 sites across
LINE_REACH = 4  # a line filter's half-length in cells; a longer one misses winding cracks
CONTRAST_FLOOR = 0.005  # a camera's noise, so that normalising does not amplify it into texture
MOST_DETAILED = 4  # with more channels, only their mean gets the full set of filters

_DIRECTIONS = 8  # the orientations of the line filters


@storable("filter-bank/1")
@dataclass(frozen=True)
class FilterBank:
    colour: bool  # whether photographs add two colour differences to their brightness
    levels: int = LEVELS
    line_reach: int = LINE_REACH
    contrast_floor: float = CONTRAST_FLOOR
    most_detailed: int = MOST_DETAILED

    def picture(self, view: View, shape: Shape) -> np.ndarray:
        """Return the view as a stack of values from about 0 to 1, with brightness or the mean
        first.
        """
        stack = np.ascontiguousarray(np.moveaxis(view.channels(shape), 2, 0))
        if not view.is_photo:
            many = len(stack) > self.most_detailed
            return np.concatenate([stack.mean(axis=0, keepdims=True), stack]) if many else stack
        red, green, blue = np.broadcast_to(stack, (3, *shape))
        brightness = (red + green + blue) / 3
        differences = [red - green, (red + green) / 2 - blue] if self.colour else []
        return np.stack([brightness, *differences])

    def __call__(self, picture: np.ndarray, is_photo: bool) -> Pyramid:
        detailed = 1 if is_photo or len(picture) > self.most_detailed else len(picture)
        levels = halvings(picture, self.levels)
        planes = [[smooth(level)] for level in levels]
        for own in planes:
            own.append(shapes := shape_of(smooth(own[0])))
            _root(shapes.reshape(-1))
        for channel in range(detailed):
            for number, own in enumerate(planes):
                wider = levels[min(number + 1, len(levels) - 1)][channel]
                has_lines = number < len(levels) - 2
                own.append(self._detail(levels[number][channel], own[0][channel], wider, has_lines))
        return [np.concatenate(own) for own in planes]

    def _detail(
        self, level: np.ndarray, light: np.ndarray, wider: np.ndarray, has_lines: bool
    ) -> np.ndarray:
        """Normalise one level by its surroundings, so that dim and bright pictures look alike.

        `light` is the level smoothed, and `wider` is the next level, if there is one.
        """
        around, floor = _surroundings(wider), np.float32(self.contrast_floor)
        if wider.shape != level.shape:
            around = enlarged(around, level.shape)
        mean, spread, low, high = around
        planes, centred = np.empty((6 + 2 * has_lines, *level.shape), np.float32), level - mean
        gain = 1 / (spread + floor)
        np.log(spread + floor / 4, out=planes[0])
        np.multiply(centred, gain, out=planes[1])
        np.multiply(shape_of(light[None]), gain, out=planes[2:5])
        np.divide(light - low, high - low + floor, out=planes[5])
        if has_lines:
            np.multiply(lines_of(centred, self.line_reach), gain, out=planes[6:])
        return planes


def shape_of(stack: np.ndarray) -> np.ndarray:
    """Compute each plane's gradient length, and its Hessian's eigenvalues, which show ridges."""
    return _shapes(padded(stack, 1)).reshape(-1, *stack.shape[1:])


@njit(nogil=True, fastmath=True)
def _shapes(wide: np.ndarray) -> np.ndarray:
    count, height, width = len(wide), wide.shape[1] - 2, wide.shape[2] - 2
    shapes = np.empty((3, count, height, width), np.float32)
    for n in range(count):
        for y in range(height):
            above, own, below = wide[n, y], wide[n, y + 1], wide[n, y + 2]
            slope, high, low = shapes[0, n, y], shapes[1, n, y], shapes[2, n, y]
            for x in range(width):
                slope[x] = np.sqrt((below[x + 1] - above[x + 1]) ** 2 + (own[x + 2] - own[x]) ** 2)
            for x in range(width):
                down, across = below[x + 1] + above[x + 1], own[x + 2] + own[x]
                twist = (below[x + 2] - below[x] - above[x + 2] + above[x]) * np.float32(0.5)
                mean = down + across - np.float32(4) * own[x + 1]
                spread = np.sqrt((across - down) * (across - down) + twist * twist)
                high[x], low[x] = mean + spread, mean - spread
    return shapes


def lines_of(plane: np.ndarray, reach: int) -> np.ndarray:
    """Return the greatest and the least mean along a straight line through each cell."""
    sums = _extreme_sums(padded(plane, reach), _line_offsets(reach))
    sums /= 2 * reach + 1
    return sums


@cache
def _line_offsets(reach: int) -> np.ndarray:
    angles = np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    steps = np.multiply.outer([np.sin(angles), np.cos(angles)], np.arange(-reach, reach + 1))
    return reach + np.rint(steps).astype(int)


@njit(nogil=True, fastmath=True)
def _extreme_sums(wide: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    _, lines, length = offsets.shape
    height, width = len(wide) - length + 1, wide.shape[1] - length + 1
    extremes, total = np.empty((2, height, width), np.float32), np.empty(width, np.float32)
    for y in range(height):
        high, low = extremes[0, y], extremes[1, y]
        for line in range(lines):
            ys, xs = offsets[0, line], offsets[1, line]
            total[:] = 0
            for n in range(0, length - 2, 3):  # three at a time saves loads and stores
                a, b = wide[y + ys[n], xs[n] :], wide[y + ys[n + 1], xs[n + 1] :]
                c = wide[y + ys[n + 2], xs[n + 2] :]
                for x in range(width):
                    total[x] += a[x] + b[x] + c[x]
            for n in range(length // 3 * 3, length):
                a = wide[y + ys[n], xs[n] :]
                for x in range(width):
                    total[x] += a[x]
            for x in range(width):
                high[x] = max(high[x], total[x]) if line else total[x]
                low[x] = min(low[x], total[x]) if line else total[x]
    return extremes


def _surroundings(plane: np.ndarray) -> np.ndarray:
    """Return the local mean, standard deviation, minimum and maximum."""
    mean, square = smooth(np.stack([plane, plane * plane]), 6)
    extremes = padded(np.stack([-plane, plane]), 3)
    for _ in range(6):
        extremes = np.maximum(extremes[:, 1:], extremes[:, :-1])
        extremes = np.maximum(extremes[..., 1:], extremes[..., :-1])
    return np.stack([mean, np.sqrt(np.maximum(square - mean * mean, 0)), -extremes[0], extremes[1]])


@njit(nogil=True, fastmath=True, error_model="numpy")
def _root(values: np.ndarray) -> None:
    """Take a signed square root in place, to even out faint and strong responses."""
    for n in range(len(values)):
        values[n] /= np.sqrt(abs(values[n]) + np.float32(0.002))
