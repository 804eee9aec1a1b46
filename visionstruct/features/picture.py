"""Reading many small regions of one image, each at any scale, from a single decoding."""

import math
from functools import partial

import numpy as np
from PIL import Image

from visionstruct.datasets.images.decoded import kept_in_training
from visionstruct.features.grids import Shape
from visionstruct.features.views import View, is_grey

HELD_PIXELS = 4_000_000  # a larger image is converted a region at a time
_FILTER = Image.Resampling.BILINEAR  # saved models depend on it


class Picture:
    def __init__(self, view: View) -> None:
        self.view, self.size = view, view.size
        self._image = view.image.cropped(view.window or (0, 0, *view.image.size))
        self._copies: dict[int, np.ndarray] = {}

    def region(self, box: np.ndarray, shape: Shape) -> np.ndarray:
        """Resample a box to (channels, rows, columns) float32, from about 0 to 1. The edge is
        extended.

        A grey photograph has one channel.
        """
        shrink = min((box[2] - box[0]) / shape[1], (box[3] - box[1]) / shape[0])
        factor = 2 ** max(math.floor(math.log2(shrink)), 0)
        width, height = (max(side // factor, 1) for side in self.size)
        x0, y0, x1, y1 = box * (2 * [width / self.size[0], height / self.size[1]])
        pad = math.ceil(max((x1 - x0) / shape[1], (y1 - y0) / shape[0], 1))  # the filter's reach
        left, top = math.floor(x0) - pad, math.floor(y0) - pad
        x, beyond_x = _clipped(left, math.ceil(x1) + pad, width)
        y, beyond_y = _clipped(top, math.ceil(y1) + pad, height)
        values = self._window(factor, (width, height), (x[0], y[0], x[1], y[1]))
        if any(beyond_x + beyond_y):
            values = np.pad(values, [beyond_y, beyond_x, (0, 0)][: values.ndim], "edge")
        inner = x0 - left, y0 - top, x1 - left, y1 - top

        def resized(plane: np.ndarray) -> np.ndarray:
            return np.asarray(Image.fromarray(plane).resize(shape[::-1], _FILTER, inner))

        if not self.view.is_photo:
            return np.stack([resized(plane) for plane in np.moveaxis(values, 2, 0)])
        planes = np.moveaxis(np.atleast_3d(resized(values)), 2, 0)
        return np.multiply(planes, np.float32(1 / 255), order="C")

    def _window(
        self, factor: int, size: tuple[int, int], window: tuple[int, int, int, int]
    ) -> np.ndarray:
        if factor == 1 and size[0] * size[1] > HELD_PIXELS:
            part = self._image.cropped(window)
            return part.read() if self.view.is_photo else part.channels()
        if factor not in self._copies:
            make = partial(self._copy, size)
            self._copies[factor] = (
                make() if factor == 1 else kept_in_training((self.view, size), make)
            )
        return self._copies[factor][window[1] : window[3], window[0] : window[2]]

    def _copy(self, size: tuple[int, int]) -> np.ndarray:
        copy = self._image.read(size) if self.view.is_photo else self._image.channels(size)
        return np.ascontiguousarray(copy[..., 0]) if self.view.is_photo and is_grey(copy) else copy


def _clipped(start: int, stop: int, length: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Clip a span to an axis, keeping a pixel at least. Return it, and the padding that it lost."""
    first, end = min(max(start, 0), length - 1), max(min(stop, length), 1)
    missing = stop - start - (end - first)
    before = min(max(-start, 0), missing)
    return (first, end), (before, missing - before)
