"""An image of any common kind: a photograph as 8-bit RGB, or other data at its full depth."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import read_bytes
from visionstruct.datasets.images.bands import PHOTO, Bands, photo_bands
from visionstruct.datasets.images.calibration import UNCALIBRATED, Calibration
from visionstruct.datasets.images.decoded import decoded_once
from visionstruct.datasets.images.decoding import check_pixels, decoding, loaded, opened, turned
from visionstruct.datasets.images.gaps import Gaps
from visionstruct.datasets.images.intensities import Intensities, as_three
from visionstruct.datasets.images.planes import Meaning
from visionstruct.datasets.images.rasters import eight_bit, is_deep, read_raster, scaled_by_type

Size: TypeAlias = tuple[int, int]  # width, height
_Decoded = TypeVar("_Decoded", np.ndarray, Image.Image)

# A JPEG larger than this is decoded at a fraction of its size when a small picture is asked for.
_DRAFT_PIXELS = 4_000_000
_FILTER = Image.Resampling.BICUBIC  # saved models depend on it


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An image that is decoded when needed, so that a data set need not fit in memory."""

    name: str  # the path relative to the folder given, with forward slashes
    content: Path | bytes | np.ndarray
    size: tuple[int, int]  # width and height of what `read` returns at full size
    upright: bool = True  # whether the EXIF rotation is applied
    crop: tuple[int, int, int, int] | None = None
    bands: Bands = PHOTO
    stack: str | None = None  # how a file's several planes are reduced
    intensities: Intensities | None = None  # None: it is read as a photograph
    calibration: Calibration = UNCALIBRATED
    meaning: Meaning = "seen"  # which values are read from a file with a look-up table
    gaps: Gaps | None = None
    fill: tuple[float, ...] | None = None  # the channels' values in the gaps; None: as decoded
    # The background level in `channels`, once a model has found one.
    background: tuple[float, ...] | None = None
    noise: tuple[float, ...] | None = None  # the background's noise, if it set the image's gain
    zoom: float = 1.0  # the scale of `size` and `crop`, relative to the file's pixels
    unzoomed: tuple[int, int] | None = None  # its size before zooming
    adjustment: tuple[float, float] | None = None  # a photograph's gain and offset, on 0 to 1
    # Whether it is unlike the model's training images; None until checked.
    unfamiliar: bool | None = None
    rescaled: bool = False  # whether the model corrected its exposure
    # The origin of this image's result, in the labelling page's outputs.
    source: Literal["labelled", "corrected", "predicted"] | None = None

    @property
    def is_photo(self) -> bool:
        """Whether it is read as 8-bit grey or RGB."""
        return not self.intensities or self.adjustment is not None

    def read(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Read the picture as (height, width, 3) uint8, at `size` (width, height) if given."""
        size = size or self.size
        if self.intensities:
            picture = Image.fromarray(np.rint(as_three(self._scaled(size))).astype(np.uint8))
        else:
            picture = self._filled(self._photo(size))
        if self.adjustment:
            gain, offset = self.adjustment
            table = np.rint(gain * np.arange(256) + 255 * offset).clip(0, 255).astype(int)
            picture = picture.point(table.tolist() * len(picture.mode))
        picture = picture if picture.size == size else picture.resize(size, _FILTER)
        return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))

    def channels(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """Read the image as (height, width, channels) float32, from about 0 to 1.

        A photograph has three.
        """
        if self.is_photo:
            return self.read(size) / np.float32(255)
        return self._scaled(size or self.size)

    def values(self, meaning: Meaning = "measured") -> np.ndarray:
        """Read (height, width, channels) as the file has them, without a model's scaling."""
        plain = replace(self, intensities=None, adjustment=None, fill=None, meaning=meaning)
        content, photo = self.content, self.bands.is_photo and not self.stack
        if (
            photo
            and not isinstance(content, np.ndarray)
            and not is_deep(content, self.name, meaning)
        ):
            return plain.read()[..., : self.bands.opaque]
        return _window(plain._values(), self._region)[..., : -1 if self.bands.alpha else None]

    def channels_of(self, values: np.ndarray) -> tuple[float, ...]:
        """Return what `channels` gives for a pixel that has these `values`."""
        pixel = np.resize(values, len(self.bands.names))[None, None]
        if not self.intensities:
            pixel = np.rint(pixel[..., : self.bands.opaque]).astype(np.uint8)
        one = replace(self, content=pixel, size=(1, 1), crop=None, gaps=None)
        return tuple(one.channels().ravel().tolist())

    def missing(self) -> np.ndarray | None:
        """Return a map of the pixels that hold no data, or None if there are none."""
        return _window(self.gaps.read()[..., None], self._region)[..., 0] if self.gaps else None

    def _scaled(self, size: Size) -> np.ndarray:
        assert self.intensities
        values = _window(self._values(), self._region)
        if self.fill and (missing := self.missing()) is not None:
            values = np.where(
                missing[..., None], np.resize(self.fill, values.shape[2]).astype(np.float32), values
            )
        channels = np.empty((size[1], size[0], len(self.intensities.picks)), np.float32)
        for place in range(channels.shape[2]):
            plane = Image.fromarray(self.intensities.scaled(values, self.bands, place))
            channels[..., place] = np.asarray(plane.resize(size, _FILTER))
        return channels

    def read_as(self, intensities: Intensities | None) -> "ImageSource":
        """Return the same image, to be read with these channels and ranges, or as a photograph."""
        content = self.content
        if not intensities and isinstance(content, np.ndarray) and not self.bands.names[0]:
            picture = scaled_by_type(content, self.name, from_file=False)
            bands = photo_bands(picture.mode != "L")
            return replace(self, content=np.asarray(picture), bands=bands, intensities=None)
        return self if intensities == self.intensities else self.changed(intensities=intensities)

    def zoomed(self, zoom: float) -> "ImageSource":
        width, height = (max(round(side * zoom), 1) for side in self.size)
        check_pixels(width, height, f"{self.name}, at the model's magnification,")
        return replace(self, size=(width, height), zoom=zoom, unzoomed=self.size)

    def decoded(self) -> "ImageSource":
        """Return a copy that holds its pixels, so that many windows can be cut without decoding
        again.
        """
        if isinstance(content := self.content, np.ndarray):
            return self
        values = self._values() if self.intensities else self._decoded_photo(content, None)
        return replace(self, content=np.asarray(values))

    def changed(self, **changes: Any) -> "ImageSource":
        """Return the same content with other settings, keeping its cached digest."""
        image = replace(self, **changes)
        if "digest" in vars(self):
            vars(image)["digest"] = self.digest
        return image

    @cached_property
    def digest(self) -> str:
        """A hash of the picture's content, independent of its name."""
        content = self.portable().content
        data = content.tobytes() if isinstance(content, np.ndarray) else content
        assert isinstance(data, bytes)
        view = repr((self.size, self.upright, self.crop)) + (self.stack or "")
        if isinstance(content, np.ndarray) and content.dtype != np.uint8:
            view += content.dtype.name
        digest = hashlib.sha256(view.encode())
        digest.update(data)
        return digest.hexdigest()[:24]

    def cropped(self, box: tuple[int, int, int, int]) -> "ImageSource":
        left, top = self.crop[:2] if self.crop else (0, 0)
        x0, y0, x1, y1 = box
        crop = left + x0, top + y0, left + x1, top + y1
        return replace(self, size=(x1 - x0, y1 - y0), crop=crop)

    def portable(self) -> "ImageSource":
        """Return the same image with its bytes inside, for a machine that cannot see the file."""
        if isinstance(self.content, Path):
            return replace(self, content=read_bytes(self.content))
        return self

    @property
    def _region(self) -> tuple[int, int, int, int] | None:
        """The crop in the file's own pixels."""
        if not self.crop:
            return None
        x0, y0, x1, y1 = (round(edge / self.zoom) for edge in self.crop)
        return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)

    def _photo(self, size: Size) -> Image.Image:
        """Decode the crop to 8 bits, at no less than `size`."""
        content = self.content
        if isinstance(content, np.ndarray):
            window = _window(np.atleast_3d(content), self._region)
            return scaled_by_type(window, self.name, from_file=False)
        if self.crop:
            whole = self._kept("photo", lambda: self._decoded_photo(content, None))
            return whole if self._region == (0, 0, *whole.size) else whole.crop(self._region)
        if math.prod(self.unzoomed or self.size) <= _DRAFT_PIXELS:  # features read it many times
            return self._kept("photo", lambda: self._decoded_photo(content, None))
        return self._decoded_photo(content, size)

    def _filled(self, picture: Image.Image) -> Image.Image:
        if not self.fill or (missing := self.missing()) is None:
            return picture
        colour = tuple(np.rint(np.resize(self.fill[: self.bands.opaque], 3)).astype(int).tolist())
        paper = Image.new("RGB", picture.size, colour)
        return Image.composite(paper, picture, Image.fromarray(missing).resize(picture.size))

    def _decoded_photo(self, content: Path | bytes, size: Size | None) -> Image.Image:
        if not self.bands.is_photo or is_deep(content, self.name, self.meaning):
            return scaled_by_type(self._values(filled=True), self.name, from_file=True)
        with opened(content, self.name) as picture:
            if size and picture.width * picture.height > _DRAFT_PIXELS:
                scale = 2 * max(size[0] / self.size[0], size[1] / self.size[1])
                picture.draft(None, (int(picture.width * scale), int(picture.height * scale)))
            return eight_bit(loaded(picture, self.upright))

    def _values(self, filled: bool = False) -> np.ndarray:
        """Decode the values. Missing pixels are NaN or, if `filled`, zero."""
        content = self.content
        if isinstance(content, np.ndarray):
            return np.atleast_3d(content)

        def decode() -> np.ndarray:
            raster = read_raster(content, self.name, self.stack, self.meaning)
            values = raster.filled() if filled else raster.values
            return turned(values, raster.orientation if self.upright else 1)

        return self._kept("filled" if filled else "values", decode)

    def _kept(self, form: str, decode: Callable[[], _Decoded]) -> _Decoded:
        file: object = self.content
        if isinstance(file, Path):
            with decoding(self.name):
                status = file.stat()
            file = file, status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
        return decoded_once((form, file, self.upright, self.stack, self.meaning), decode)


def _window(values: np.ndarray, crop: tuple[int, int, int, int] | None) -> np.ndarray:
    """Crop an array, padding with zeros beyond the image as Pillow does."""
    if crop is None:
        return values
    (x0, y0, x1, y1), (height, width) = crop, values.shape[:2]
    inside = values[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
    margins = [(max(-y0, 0), max(y1 - height, 0)), (max(-x0, 0), max(x1 - width, 0)), (0, 0)]
    return np.pad(inside, margins) if np.any(margins) else inside


def same_aspect(first: Size, second: Size) -> bool:
    """Check whether two sizes have the same aspect ratio, to 1% or to rounding."""
    small, large = sorted((first, second), key=lambda size: size[0] * size[1])
    ratio = (small[0] * large[1]) / (small[1] * large[0])
    return abs(ratio - 1) <= max(0.01, min(0.05, 1 / min(small)))
