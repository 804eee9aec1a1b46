"""An image as training sees it: whole or through a window, at some scale, plain or mirrored."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.datasets.images import ImageSource, Size, as_image
from visionstruct.features.cache import Stored
from visionstruct.features.grids import Shape
from visionstruct.persistence.archive import fingerprint

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in the image's pixels, before any mirroring

# Features read an image many times, and decoding a large one would dominate, so small pictures of
# it come from a cached copy. Stored models depend on both numbers.
_LARGE_IMAGE_PIXELS = 1_500_000
_WORKING_SIDE = 768


@dataclass(frozen=True)
class View:
    image: ImageSource
    mirrored: bool = False
    window: Window | None = None  # None: the whole image
    scale: float = 1.0

    @property
    def name(self) -> str:
        return self.image.name

    @property
    def key(self) -> str:
        """Identifies the pixels, whatever the image is called."""
        whole = self.window is None and self.scale == 1
        digest = self.image.digest
        framed = digest if whole else fingerprint((digest, self.window, self.scale))
        return framed + "m" * self.mirrored

    @property
    def size(self) -> Size:
        """The window's width and height, scaled."""
        width, height = (max(round(n * self.scale), 1) for n in self._framed().size)
        return width, height

    def mirror(self) -> "View":
        return replace(self, mirrored=not self.mirrored)

    def grid(self, long_side: int) -> Shape:
        """The grid of near-square cells that has `long_side` of them along the longer side."""
        size = self.size
        width, height = (max(round(n * long_side / max(size)), 1) for n in size)
        return height, width

    def pixels(self, shape: Shape | None = None) -> np.ndarray:
        """The picture, resampled to `shape` or else to the view's own size."""
        rows, columns = shape or self.size[::-1]
        image = self._framed()
        large = image.size[0] * image.size[1] > _LARGE_IMAGE_PIXELS
        if large and max(rows, columns) <= _WORKING_SIDE:
            key = fingerprint(("working-copy/1", _WORKING_SIDE))
            plain = View(self.image, window=self.window)
            image = as_image(np.asarray(Stored(_working_copy, key, plain)))
        pixels = image.read((columns, rows))
        return np.ascontiguousarray(pixels[:, ::-1]) if self.mirrored else pixels

    def _framed(self) -> ImageSource:
        return self.image.cropped(self.window) if self.window else self.image


Extractor = Callable[[View], np.ndarray]
GridExtractor = Callable[[View, int], np.ndarray]  # also takes the cells along the longer side


def _working_copy(view: View) -> np.ndarray:
    rows, columns = view.grid(_WORKING_SIDE)
    return view._framed().read((columns, rows))
