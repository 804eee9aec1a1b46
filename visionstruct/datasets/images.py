"""Images of any common kind, as 8-bit RGB arrays."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import Image

from visionstruct.datasets.decoding import MAX_PIXELS, loaded, opened, orientation
from visionstruct.datasets.options import Exif
from visionstruct.datasets.text import UnusableFile, read_bytes
from visionstruct.errors import DataError

Size: TypeAlias = tuple[int, int]  # width, height

# A JPEG larger than this is decoded at a fraction of its size when a small picture is asked for.
_DRAFT_PIXELS = 4_000_000


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An image that is decoded when needed, so that a data set need not fit in memory."""

    name: str  # the path relative to the folder given, with forward slashes
    content: Path | bytes | np.ndarray
    size: tuple[int, int]  # width and height of what `read` returns at full size
    upright: bool = True  # whether the EXIF rotation is applied
    crop: tuple[int, int, int, int] | None = None

    def read(self, size: tuple[int, int] | None = None) -> np.ndarray:
        """The picture as (height, width, 3) uint8, resampled to `size` (width, height) if given."""
        size = size or self.size
        if isinstance(self.content, np.ndarray):
            return self._resampled(Image.fromarray(self.content), size)
        with opened(self.content, self.name) as picture:
            if self.crop is None and picture.width * picture.height > _DRAFT_PIXELS:
                scale = 2 * max(size[0] / self.size[0], size[1] / self.size[1])
                picture.draft(None, (int(picture.width * scale), int(picture.height * scale)))
            return self._resampled(loaded(picture, self.upright), size)

    def _resampled(self, picture: Image.Image, size: Size) -> np.ndarray:
        picture = _eight_bit(picture, self.name)
        if self.crop:
            picture = picture.crop(self.crop)
        # Saved models depend on this filter.
        return np.array(picture.resize(size, Image.Resampling.BICUBIC).convert("RGB"))

    @cached_property
    def digest(self) -> str:
        """Identifies the picture by its content, whatever its name."""
        content = self.portable().content
        data = content.tobytes() if isinstance(content, np.ndarray) else content
        assert isinstance(data, bytes)
        view = repr((self.size, self.upright, self.crop)).encode()
        return hashlib.sha256(view + data).hexdigest()[:24]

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


ImageLike: TypeAlias = ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image


def as_image(image: ImageLike) -> ImageSource:
    """Take a path, an array or a Pillow image.

    An array is (height, width) or has 1 to 4 channels last. Floats run from 0 to 1, uint16 from 0
    to 65535, and other integers from 0 to 255.
    """
    if isinstance(image, ImageSource):
        return image
    if isinstance(image, str | os.PathLike):
        return open_image(Path(image), Path(image).name)
    if isinstance(image, Image.Image):
        name = Path(str(getattr(image, "filename", ""))).name or "image"
        try:
            picture = loaded(image, upright=True)
        except (OSError, ValueError) as error:
            raise UnusableFile(name, f"cannot be decoded ({error})") from error
    else:
        name, picture = "array", _from_array(image)
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise DataError(f"an image needs 1 to {MAX_PIXELS:,} pixels; got the size {picture.size}")
    return ImageSource(name, np.asarray(_eight_bit(picture, name)), picture.size)


def open_image(
    path: Path, name: str, exif: Exif = "auto", labelled_size: Size | None = None
) -> ImageSource:
    """Check that a file decodes, and settle its rotation.

    Under "auto" the rotation is applied unless `labelled_size`, the size that its mask or
    annotation has, fits only the stored pixels.
    """
    with opened(path, path) as picture:
        width, height = picture.size
        if picture.format == "TIFF":  # Pillow reports its upright size
            sideways = orientation(picture) > 4
            stored = (height, width) if sideways else (width, height)
            picture.load()
        else:
            picture.draft(None, (1, 1))  # still reads a JPEG to its end
            picture.load()
            sideways, stored = orientation(picture) > 4, (width, height)
        if picture.mode in ("I", "F"):
            _eight_bit(picture, path)
    turned = (stored[1], stored[0]) if sideways else stored
    upright = exif != "ignore"
    if exif == "auto" and labelled_size:
        upright = same_aspect(labelled_size, turned) or not same_aspect(labelled_size, stored)
    return ImageSource(name, path, turned if upright else stored, upright)


def same_aspect(first: Size, second: Size) -> bool:
    """Whether one size is the other rescaled, to 1% or to the rounding of the smaller."""
    small, large = sorted((first, second), key=lambda size: size[0] * size[1])
    ratio = (small[0] * large[1]) / (small[1] * large[0])
    return abs(ratio - 1) <= max(0.01, min(0.05, 1 / min(small)))


def _eight_bit(picture: Image.Image, name: object) -> Image.Image:
    """Any mode as L or RGB, with transparency laid on white as a viewer shows it."""
    if picture.mode.startswith(("I", "F")):
        values = np.asarray(picture)
        white = 65535 if picture.mode != "F" else 1 if values.max() <= 1.001 else 255
        return Image.fromarray(_scaled(values, white, name))
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(paper, picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _scaled(values: np.ndarray, white: int, name: object) -> np.ndarray:
    low, high = values.min(), values.max()
    if not -0.001 * white <= low <= high <= 1.001 * white:
        raise UnusableFile(name, f"has values from {low:g} to {high:g}; scale them to 0 to {white}")
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def _from_array(array: object) -> Image.Image:
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise DataError(f"an image array needs rows of one length: {error}") from error
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    shaped = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if values.dtype.kind not in "buif" or not shaped or not values.size:
        raise DataError(
            "an image is a path, a Pillow image or an array of numbers shaped (height, width) or "
            f"(height, width, 1 to 4 channels); got {values.dtype} shaped {values.shape}"
        )
    if values.dtype != np.uint8:
        sixteen_bit = values.dtype.kind == "u" and values.dtype.itemsize == 2
        white = 1 if values.dtype.kind in "bf" else 65535 if sixteen_bit else 255
        values = _scaled(values, white, f"{values.dtype} image array")
    return Image.fromarray(values)
