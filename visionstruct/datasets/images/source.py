"""Images of any common kind: photographs as 8-bit RGB, and other data at its full depth."""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile, read_bytes
from visionstruct.datasets.images.bands import PHOTO, Bands, measure, photo_bands
from visionstruct.datasets.images.decoding import (
    MAX_PIXELS,
    as_stored,
    check_pixels,
    decoding,
    loaded,
    opened,
    read_start,
    turned,
)
from visionstruct.datasets.images.intensities import Intensities, as_three
from visionstruct.datasets.images.planes import Raster
from visionstruct.datasets.images.rasters import (
    eight_bit,
    is_deep,
    picture_array,
    read_raster,
    scaled_by_type,
)
from visionstruct.datasets.images.tiff import is_tiff, read_pixel_size
from visionstruct.datasets.options import Exif
from visionstruct.errors import DataError

Size: TypeAlias = tuple[int, int]  # width, height
_Decoded = TypeVar("_Decoded")

# A JPEG larger than this is decoded at a fraction of its size when a small picture is asked for.
_DRAFT_PIXELS = 4_000_000
_FILTER = Image.Resampling.BICUBIC  # saved models depend on it

_last: list[tuple[object, object]] = []  # the file decoded last, for its next window


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An image that is decoded when needed, so that a data set need not fit in memory."""

    name: str  # the path relative to the folder given, with forward slashes
    content: Path | bytes | np.ndarray
    size: tuple[int, int]  # width and height of what `read` returns at full size
    upright: bool = True  # whether the EXIF rotation is applied
    crop: tuple[int, int, int, int] | None = None
    bands: Bands = PHOTO
    stack: str | None = None  # what becomes of a file's several planes
    intensities: Intensities | None = None  # None: it is read as a photograph
    pixel_size: float | None = None  # in micrometres, where the file is calibrated
    zoom: float = 1.0  # `size` and `crop` count pixels that are so many times finer than the file's
    unzoomed: tuple[int, int] | None = None  # its size before that
    adjustment: tuple[float, float] | None = None  # a photograph's gain and offset, on 0 to 1
    unfamiliar: bool | None = None  # to the model that reads it; None until one has looked

    @property
    def is_photo(self) -> bool:
        """Whether it is read as 8-bit grey or RGB."""
        return not self.intensities or self.adjustment is not None

    def read(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """The picture as (height, width, 3) uint8, resampled to `size` (width, height) if given."""
        size = size or self.size
        if self.intensities:
            picture = Image.fromarray(np.rint(as_three(self._scaled(size))).astype(np.uint8))
        else:
            picture = self._photo(size)
        if self.adjustment:
            gain, offset = self.adjustment
            table = np.rint(gain * np.arange(256) + 255 * offset).clip(0, 255).astype(int)
            picture = picture.point(table.tolist() * len(picture.mode))
        return np.array(picture.resize(size, _FILTER).convert("RGB"))

    def channels(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """(height, width, channels) float32, from about 0 to 1. A photograph has three."""
        if self.is_photo:
            return self.read(size) / np.float32(255)
        return self._scaled(size or self.size)

    def values(self) -> np.ndarray:
        """(height, width, channels) as the file has them, whatever a model makes of them."""
        plain = replace(self, intensities=None, adjustment=None)
        if self.bands.is_photo and not isinstance(self.content, np.ndarray) and not self.stack:
            return plain.read()[..., : self.bands.opaque]
        return _window(self._values(), self._region)[..., : self.bands.opaque]

    def _scaled(self, size: Size) -> np.ndarray:
        assert self.intensities
        values = _window(self._values(), self._region)
        channels = np.empty((size[1], size[0], len(self.intensities.picks)), np.float32)
        for place in range(channels.shape[2]):
            plane = Image.fromarray(self.intensities.scaled(values, self.bands, place))
            channels[..., place] = np.asarray(plane.resize(size, _FILTER))
        return channels

    def read_as(self, intensities: Intensities | None) -> "ImageSource":
        """The same image, to be read with these channels and ranges, or as a photograph."""
        content = self.content
        if not intensities and isinstance(content, np.ndarray) and not self.bands.names[0]:
            picture = scaled_by_type(content, self.name, from_file=False)
            bands = photo_bands(picture.mode != "L")
            return replace(self, content=np.asarray(picture), bands=bands, intensities=None)
        return self if intensities == self.intensities else self._seen(intensities=intensities)

    def adjusted(self, gain: float, offset: float) -> "ImageSource":
        return self._seen(adjustment=(gain, offset))

    def marked(self, unfamiliar: bool) -> "ImageSource":
        return self._seen(unfamiliar=unfamiliar)

    def zoomed(self, zoom: float) -> "ImageSource":
        width, height = (max(round(side * zoom), 1) for side in self.size)
        check_pixels(width, height, f"{self.name}, at the model's magnification,")
        return replace(self, size=(width, height), zoom=zoom, unzoomed=self.size)

    def decoded(self) -> "ImageSource":
        """With its pixels inside, for many windows while other threads read other files."""
        if isinstance(content := self.content, np.ndarray):
            return self
        values = self._values() if self.intensities else self._decoded_photo(content, None)
        return replace(self, content=np.asarray(values))

    def _seen(self, **changes: Any) -> "ImageSource":
        """The same content, which keeps its digest."""
        image = replace(self, **changes)
        if "digest" in vars(self):
            vars(image)["digest"] = self.digest
        return image

    @cached_property
    def digest(self) -> str:
        """Identifies the picture by its content, whatever its name."""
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
        """The same image with its bytes inside, for a machine that cannot see the file."""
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
        """The crop, in 8 bits and at no less than `size`."""
        content = self.content
        if isinstance(content, np.ndarray):
            window = _window(np.atleast_3d(content), self._region)
            return scaled_by_type(window, self.name, from_file=False)
        if self.crop:
            return self._kept("photo", lambda: self._decoded_photo(content, None)).crop(
                self._region
            )
        if math.prod(self.unzoomed or self.size) <= _DRAFT_PIXELS:  # features read it many times
            return self._kept("photo", lambda: self._decoded_photo(content, None))
        return self._decoded_photo(content, size)

    def _decoded_photo(self, content: Path | bytes, size: Size | None) -> Image.Image:
        if not self.bands.is_photo or is_deep(content, self.name):
            return scaled_by_type(self._values(filled=True), self.name, from_file=True)
        with opened(content, self.name) as picture:
            if size and picture.width * picture.height > _DRAFT_PIXELS:
                scale = 2 * max(size[0] / self.size[0], size[1] / self.size[1])
                picture.draft(None, (int(picture.width * scale), int(picture.height * scale)))
            return eight_bit(loaded(picture, self.upright))

    def _values(self, filled: bool = False) -> np.ndarray:
        """Missing pixels are NaN or, if `filled`, zero."""
        content = self.content
        if isinstance(content, np.ndarray):
            return np.atleast_3d(content)

        def decode() -> np.ndarray:
            raster = read_raster(content, self.name, self.stack)
            values = raster.filled() if filled else raster.values
            return turned(values, raster.orientation if self.upright else 1)

        return self._kept("filled" if filled else "values", decode)

    def _kept(self, form: str, decode: Callable[[], _Decoded]) -> _Decoded:
        file: object = self.content
        if isinstance(file, Path):
            with decoding(self.name):
                status = file.stat()
            file = file, status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size
        key = form, file, self.upright, self.stack
        for known, decoded in _last[:]:
            if known == key:
                return cast(_Decoded, decoded)
        decoded = None
        _last.clear()  # first, so that two large images are never held at once
        fresh = decode()
        _last[:] = [(key, fresh)]
        return fresh


def _window(values: np.ndarray, crop: tuple[int, int, int, int] | None) -> np.ndarray:
    """What lies beyond the image is zero, as in Pillow's crops."""
    if crop is None:
        return values
    (x0, y0, x1, y1), (height, width) = crop, values.shape[:2]
    inside = values[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
    margins = [(max(-y0, 0), max(y1 - height, 0)), (max(-x0, 0), max(x1 - width, 0)), (0, 0)]
    return np.pad(inside, margins) if np.any(margins) else inside


ImageLike: TypeAlias = ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image


def as_image(image: ImageLike, exif: Exif = "auto", stack: str | None = None) -> ImageSource:
    """Take a path, a Pillow image, or an array of (height, width) or (height, width, channels)."""
    if isinstance(image, ImageSource):
        return image
    if isinstance(image, str | os.PathLike):
        return open_image(Path(image), Path(image).name, exif, stack=stack)
    name, given = "array", cast(object, image)
    if isinstance(image, Image.Image):
        name = Path(str(getattr(image, "filename", ""))).name or "image"
        try:
            picture = loaded(image, upright=exif != "ignore")
        except (OSError, ValueError) as error:
            raise UnusableFile(name, f"cannot be decoded ({error})") from error
        given = _deep_picture(picture) if _is_deep_mode(picture) else eight_bit(picture)
    values = _checked_array(given)
    size = values.shape[1], values.shape[0]
    if values.dtype == np.uint8 and values.shape[2] in (1, 3):
        colour = values.shape[2] == 3
        content = np.array(values if colour else values[..., 0], order="C")
        return ImageSource(name, content, size, bands=photo_bands(colour))
    return ImageSource(name, values, size, bands=measure(values, may_be_alpha=True, photo=True))


def _is_deep_mode(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def _deep_picture(picture: Image.Image) -> np.ndarray:
    """Pillow's mode I mostly holds 16 bits, and its mode F an 8-bit picture's levels."""
    values = picture_array(picture)
    if picture.mode == "I" and 0 <= values.min() <= values.max() <= 65535:
        return values.astype(np.uint16)
    return (
        values / np.float32(255) if picture.mode == "F" and 1.001 < values.max() < 256 else values
    )


def _checked_array(array: object) -> np.ndarray:
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise DataError(f"an image array needs rows of one length: {error}") from error
    shape = values.shape
    channels_first = len(shape) == 3 and shape[2] > 4 and shape[0] < min(shape[1:]) / 2
    if values.dtype.kind not in "buif" or len(shape) not in (2, 3) or channels_first or 0 in shape:
        raise DataError(
            "an image is a path, a Pillow image or an array of numbers shaped (height, width) or "
            f"(height, width, channels); got {values.dtype} shaped {shape}"
        )
    if shape[0] * shape[1] > MAX_PIXELS:
        raise DataError(f"an image needs 1 to {MAX_PIXELS:,} pixels; got the shape {shape}")
    if values.dtype.kind == "f" and not np.isfinite(values).any():
        raise DataError("an image array holds only nan or infinity")
    values = values * np.uint8(255) if values.dtype == bool else values
    return np.atleast_3d(values.astype(values.dtype.newbyteorder("="), copy=False))


def open_image(
    path: Path,
    name: str,
    exif: Exif = "auto",
    labelled_size: Size | None = None,
    stack: str | int | None = None,
) -> ImageSource:
    """Check that a file decodes, measure its channels, and settle its rotation.

    Under "auto" the rotation is applied unless `labelled_size`, the size that its mask or
    annotation has, fits only the stored pixels.
    """
    planes = None if stack is None else str(stack)
    found = None if is_deep(path, path) else _open_photo(path)
    if found:
        (stored, turn, bands), planes = found, None
    else:
        raster = read_raster(path, path, planes)
        stored = raster.values.shape[1], raster.values.shape[0]
        turn, bands = raster.orientation, _bands(raster)
    turned_size = (stored[1], stored[0]) if turn > 4 else stored
    upright = exif != "ignore"
    if exif == "auto" and labelled_size:
        upright = same_aspect(labelled_size, turned_size) or not same_aspect(labelled_size, stored)
    pixel_size = read_pixel_size(path, path) if is_tiff(read_start(path, path)) else None
    size = turned_size if upright else stored
    return ImageSource(name, path, size, upright, None, bands, planes, pixel_size=pixel_size)


def _bands(raster: Raster) -> Bands:
    bands = measure(
        raster.filled(), raster.names, may_be_alpha=raster.may_be_alpha, photo=raster.photo
    )
    if raster.dtype is None:
        return bands
    known = measure(raster.values)  # missing pixels are no part of the range
    return replace(bands, low=known.low, high=known.high)


def _open_photo(path: Path) -> tuple[Size, int, Bands] | None:
    """Its stored size, its orientation and its channels; None if it has more than 8 bits."""
    with opened(path, path) as picture:
        if _is_deep_mode(picture):
            return None
        size = picture.size
        bands = photo_bands(picture.mode not in ("L", "LA"), picture.mode in ("LA", "RGBA"))
        drafted = picture.draft(None, (1, 1))  # still reads a JPEG to its end
        stored, turn = as_stored(picture)
        return size if drafted else stored.size, turn, bands


def same_aspect(first: Size, second: Size) -> bool:
    """Whether one size is the other rescaled, to 1% or to the rounding of the smaller."""
    small, large = sorted((first, second), key=lambda size: size[0] * size[1])
    ratio = (small[0] * large[1]) / (small[1] * large[0])
    return abs(ratio - 1) <= max(0.01, min(0.05, 1 / min(small)))
