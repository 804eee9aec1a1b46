"""Many small regions of one image, each at any scale, for the cost of decoding it once."""

import math

import numpy as np
from PIL import Image

from visionstruct.features.grids import Shape
from visionstruct.features.views import View

HELD_PIXELS = 4_000_000  # a larger image is converted a region at a time
_FILTER = Image.Resampling.BILINEAR  # saved models depend on it


class Picture:
    def __init__(self, view: View) -> None:
        self.view, self.size = view, view.size
        self._image = view.image.cropped(view.window or (0, 0, *view.image.size))
        self._copies: dict[int, np.ndarray] = {}

    def region(self, box: np.ndarray, shape: Shape) -> np.ndarray:
        """(channels, rows, columns) float32, from about 0 to 1. Past the image, its edge goes on.

        A grey photograph has one channel.
        """
        shrink = min((box[2] - box[0]) / shape[1], (box[3] - box[1]) / shape[0])
        factor = 2 ** max(math.floor(math.log2(shrink)), 0)
        width, height = (max(side // factor, 1) for side in self.size)
        x0, y0, x1, y1 = box * (2 * [width / self.size[0], height / self.size[1]])
        pad = math.ceil(max((x1 - x0) / shape[1], (y1 - y0) / shape[0], 1))  # the filter's
        left, top = math.floor(x0) - pad, math.floor(y0) - pad
        rows = np.arange(top, math.ceil(y1) + pad).clip(0, height - 1)
        columns = np.arange(left, math.ceil(x1) + pad).clip(0, width - 1)
        window = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
        values = self._window(factor, (width, height), window)
        if values.shape[:2] != (len(rows), len(columns)):
            values = values.take(rows - rows[0], axis=0).take(columns - columns[0], axis=1)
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
            copy = self._image.read(size) if self.view.is_photo else self._image.channels(size)
            grey = self.view.is_photo and all(
                np.array_equal(copy[..., 0], copy[..., c]) for c in (1, 2)
            )
            self._copies[factor] = np.ascontiguousarray(copy[..., 0]) if grey else copy
        return self._copies[factor][window[1] : window[3], window[0] : window[2]]
