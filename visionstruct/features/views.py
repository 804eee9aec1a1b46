"""An image as training sees it: whole or through a window, at some scale, plain or mirrored."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from visionstruct.datasets.images.intensities import as_three, unscaled
from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.features.cache import Stored
from visionstruct.features.grids import Shape, resample
from visionstruct.persistence.archive import fingerprint

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in the image's pixels, before any mirroring

# Features read an image many times, and decoding a large one would dominate, so small pictures of
# it come from a cached copy. Stored models depend on both numbers.
_LARGE_IMAGE_PIXELS = 1_500_000
# The longer side of the cached copy of a large image.
_WORKING_SIDE = 768
_SAMPLED_SIDE, _WINDOWS = 1024, 4  # a longer side is sampled in this many windows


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
        """A key for the view's pixels, whatever the image is called."""
        whole = self.window is None and self.scale == 1
        digest = self.image.digest
        if self.image.intensities or self.image.adjustment:
            digest = fingerprint((digest, self.image.intensities, self.image.adjustment))
        if self.image.fill or self.image.meaning != "seen":
            gaps = self.image.gaps and self.image.gaps.packed.hex()
            digest = fingerprint((digest, self.image.fill, gaps, self.image.meaning))
        framed = digest if whole else fingerprint((digest, self.window, self.scale))
        return framed + "m" * self.mirrored

    @property
    def size(self) -> Size:
        """The window's width and height, scaled."""
        width, height = (max(round(n * self.scale), 1) for n in self._framed().size)
        return width, height

    @property
    def is_photo(self) -> bool:
        """Whether it is read as 8-bit grey or RGB, and not by ranges that a model has learned."""
        return self.image.is_photo

    def only(self, places: tuple[int, ...]) -> "View":
        """Keep some channels, by their places in `channels()`.

        This does not apply to a photograph.
        """
        assert self.image.intensities and self.image.digest  # computed once, for the copies too
        return replace(self, image=self.image.read_as(self.image.intensities.only(places)))

    def mirror(self) -> "View":
        return replace(self, mirrored=not self.mirrored)

    def grid(self, long_side: int) -> Shape:
        """Return the shape of a grid of near-square cells, `long_side` on the longer side."""
        size = self.size
        width, height = (max(round(n * long_side / max(size)), 1) for n in size)
        return height, width

    def pixels(self, shape: Shape | None = None) -> np.ndarray:
        """Read three channels from 0 to 255, resampled to `shape` or else to the view's own size.

        They are uint8 for a photograph, and otherwise float32, mapped by `as_three`.
        """
        if not self.is_photo:
            return as_three(self.channels(shape))
        rows, columns = shape or self.size[::-1]
        copy = self._small_copy(rows, columns)
        image = self._framed() if copy is None else as_image(copy)
        return self._facing(image.read((columns, rows)))

    def channels(self, shape: Shape | None = None) -> np.ndarray:
        """Read the view as (rows, columns, channels) float32 at full depth, from about 0 to 1.

        A photograph has three, even if it is grey.
        """
        if self.is_photo:
            return self.pixels(shape) / np.float32(255)
        rows, columns = shape or self.size[::-1]
        copy = self._small_copy(rows, columns)
        if copy is None:
            return self._facing(self._framed().channels((columns, rows)))
        return self._facing(resample(copy, (rows, columns)))

    def missing(self, shape: Shape) -> np.ndarray:
        """Flag the cells of a grid that hold no data."""
        if (missing := self._framed().missing()) is None:
            return np.zeros(shape, bool)
        return self._facing(np.asarray(Image.fromarray(missing).resize(shape[::-1])))

    def _facing(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values[:, ::-1]) if self.mirrored else values

    def _small_copy(self, rows: int, columns: int) -> np.ndarray | None:
        if not has_working_copy(self._framed().size) or max(rows, columns) > _WORKING_SIDE:
            return None
        key = fingerprint(("working-copy/1", _WORKING_SIDE))
        return np.asarray(Stored(_working_copy, key, View(self.image, window=self.window)))

    def _framed(self) -> ImageSource:
        return self.image.cropped(self.window) if self.window else self.image


Extractor = Callable[[View], np.ndarray]
GridExtractor = Callable[[View, int], np.ndarray]  # also takes the cells along the longer side


def view_like(view: View, values: np.ndarray) -> View:
    """Make a view of new values, which are scaled as this view's `channels()` are."""
    if view.is_photo:
        image = as_image(np.rint(255 * values.clip(0, 1)).astype(np.uint8))
    else:
        image = as_image(values.astype(np.float32)).read_as(unscaled(values.shape[2]))
    return View(image.changed(background=view.image.background))


def is_grey(pixels: np.ndarray) -> bool:
    """Whether all the channels of (rows, columns, channels) are equal."""
    parts = pixels[::8, ::8], pixels  # a sample settles it for most colour pictures
    others = range(1, pixels.shape[2])
    return all(np.array_equal(part[..., 0], part[..., c]) for part in parts for c in others)


def has_working_copy(size: Size) -> bool:
    return size[0] * size[1] > _LARGE_IMAGE_PIXELS


def _working_copy(view: View) -> np.ndarray:
    rows, columns = view.grid(_WORKING_SIDE)
    image = view._framed()
    return image.read((columns, rows)) if view.is_photo else image.channels((columns, rows))


def sampled(image: ImageSource) -> np.ndarray:
    """Read an image's channels at full scale: whole, or as a mosaic of evenly spread windows."""
    if max(image.size) <= _SAMPLED_SIDE:
        return image.channels()
    image, (xs, ys) = image.decoded(), map(_windows, image.size)
    rows = [[image.cropped((x0, y0, x1, y1)).channels() for x0, x1 in xs] for y0, y1 in ys]
    return np.vstack([np.hstack(row) for row in rows])


def _windows(length: int) -> list[tuple[int, int]]:
    if length <= _SAMPLED_SIDE:
        return [(0, length)]
    side = _SAMPLED_SIDE // _WINDOWS
    return [(n, n + side) for n in np.linspace(0, length - side, _WINDOWS).astype(int).tolist()]
