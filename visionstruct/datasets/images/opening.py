"""Open a file, an array or a Pillow image, and find its size, channels, calibration and gaps."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.bands import Bands, measure, photo_bands
from visionstruct.datasets.images.calibration import UNCALIBRATED
from visionstruct.datasets.images.decoding import (
    MAX_PIXELS,
    as_stored,
    loaded,
    opened,
    read_start,
    turned,
)
from visionstruct.datasets.images.gaps import gaps_of, transparent
from visionstruct.datasets.images.planes import Meaning, Raster
from visionstruct.datasets.images.rasters import eight_bit, is_deep, picture_array, read_raster
from visionstruct.datasets.images.source import ImageSource, Size, same_aspect
from visionstruct.datasets.images.tiff import is_tiff, read_plain_tags
from visionstruct.datasets.options import Exif
from visionstruct.errors import DataError

ImageLike: TypeAlias = ImageSource | str | os.PathLike[str] | np.ndarray | Image.Image


def as_image(
    image: ImageLike, exif: Exif = "auto", stack: str | None = None, name: str = "image"
) -> ImageSource:
    """Wrap a path, a Pillow image, or an array of (height, width) or (height, width, channels).

    `name` identifies the image in messages. An image from a file takes the file's name instead.
    """
    if isinstance(image, ImageSource):
        return image
    if isinstance(image, str | os.PathLike):
        return open_image(Path(image), Path(image).name, exif, stack=stack)
    given, gaps = cast(object, image), None
    if isinstance(image, Image.Image):
        name = Path(str(getattr(image, "filename", ""))).name or name
        try:
            picture = loaded(image, upright=exif != "ignore")
        except (OSError, ValueError) as error:
            raise UnusableFile(name, f"cannot be decoded ({error})") from error
        given = _deep_picture(picture) if _is_deep_mode(picture) else eight_bit(picture)
        gaps = None if _is_deep_mode(picture) else gaps_of(_clear(picture))
    values = _checked_array(given, name)
    size = values.shape[1], values.shape[0]
    if values.dtype == np.uint8 and values.shape[2] in (1, 3):
        colour = values.shape[2] == 3
        content = np.array(values if colour else values[..., 0], order="C")
        return ImageSource(name, content, size, bands=photo_bands(colour), gaps=gaps)
    return _described(Raster(values, may_be_alpha=True, photo=True), name)


def _is_deep_mode(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def _deep_picture(picture: Image.Image) -> np.ndarray:
    """Convert a picture of mode I, usually 16 bits, or mode F, often 8-bit levels as floats."""
    values = picture_array(picture)
    if picture.mode == "I" and 0 <= values.min() <= values.max() <= 65535:
        return values.astype(np.uint16)
    return (
        values / np.float32(255) if picture.mode == "F" and 1.001 < values.max() < 256 else values
    )


def _checked_array(array: object, name: str) -> np.ndarray:
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise DataError(f"{name} needs rows of one length: {error}") from error
    shape = values.shape
    channels_first = len(shape) == 3 and shape[2] > 4 and shape[0] < min(shape[1:]) / 2
    if values.dtype.kind not in "buif" or len(shape) not in (2, 3) or channels_first or 0 in shape:
        raise DataError(
            "an image is a path, a Pillow image or an array of numbers shaped (height, width) or "
            f"(height, width, channels); {name} is {values.dtype} shaped {shape}"
        )
    if shape[0] * shape[1] > MAX_PIXELS:
        raise DataError(f"an image needs 1 to {MAX_PIXELS:,} pixels; {name} has the shape {shape}")
    if values.dtype.kind == "f" and not np.isfinite(values).any():
        raise DataError(f"{name} holds only nan or infinity")
    values = values * np.uint8(255) if values.dtype == bool else values
    return np.atleast_3d(values.astype(values.dtype.newbyteorder("="), copy=False))


def open_image(
    path: Path,
    name: str,
    exif: Exif = "auto",
    labelled_size: Size | None = None,
    stack: str | int | None = None,
    meaning: Meaning = "seen",
) -> ImageSource:
    """Check that a file decodes, measure its channels, and decide its rotation.

    Under "auto" the rotation is applied unless `labelled_size`, the size that its mask or
    annotation has, fits only the stored pixels.
    """
    found = None if is_deep(path, path, meaning) else _open_photo(path, name)
    if found is None:
        planes = None if stack is None else str(stack)
        raster = read_raster(path, path, planes, meaning)
        found = replace(_described(raster, name), content=path, stack=planes), raster.orientation
    image, turn = found
    upright, on_side = exif != "ignore", image.size[::-1] if turn > 4 else image.size
    if exif == "auto" and labelled_size:
        upright = same_aspect(labelled_size, on_side) or not same_aspect(labelled_size, image.size)
    if upright and turn > 1:
        gaps, pixel = (
            image.gaps and gaps_of(turned(image.gaps.read(), turn)),
            image.calibration.pixel,
        )
        calibration = replace(image.calibration, pixel=pixel[::-1] if turn > 4 else pixel)
        image = replace(image, size=on_side, gaps=gaps, calibration=calibration)
    return replace(image, upright=upright, meaning=meaning)


def frame_image(raster: Raster, name: str) -> ImageSource:
    """Make an upright, in-memory image of one frame of a time series."""
    values = turned(raster.values, raster.orientation)
    gaps = None if raster.gaps is None else turned(raster.gaps, raster.orientation)
    image = _described(raster._replace(values=values, gaps=gaps), name)
    return replace(image, content=np.nan_to_num(values).astype(np.uint8)) if raster.photo else image


def _described(raster: Raster, name: str) -> ImageSource:
    values, bands = raster.values, _bands(raster)
    unknown = (
        np.isnan(values[..., : bands.opaque]).all(axis=2) if values.dtype.kind == "f" else None
    )
    gaps = gaps_of(raster.gaps, unknown, transparent(values[..., -1]) if bands.alpha else None)
    size = values.shape[1], values.shape[0]
    return ImageSource(name, values, size, bands=bands, calibration=raster.calibration, gaps=gaps)


def _bands(raster: Raster) -> Bands:
    names, count = raster.calibration.channels, raster.values.shape[2]
    if raster.photo and count in (1, 3) and (raster.dtype or raster.values.dtype) == np.uint8:
        return photo_bands(count == 3)
    bands = measure(raster.filled(), names, may_be_alpha=raster.may_be_alpha, photo=raster.photo)
    if raster.dtype is None:
        return bands
    known = measure(raster.values)  # leave missing pixels out of the range
    return replace(bands, low=known.low, high=known.high)


def _open_photo(path: Path, name: str) -> tuple[ImageSource, int] | None:
    """Open an 8-bit image, and return it with its orientation. Returns None for deeper files."""
    calibration, no_data, masked = UNCALIBRATED, None, None
    if is_tiff(read_start(path, path)):
        calibration, no_data, masked = read_plain_tags(path)
    with opened(path, path) as picture:
        if _is_deep_mode(picture):
            return None
        size = picture.size
        bands = photo_bands(picture.mode not in ("L", "LA"), picture.mode in ("LA", "RGBA"))
        drafted = picture.draft(None, (1, 1))  # decodes small, but still checks the whole JPEG
        stored, turn = as_stored(picture)
        unknown = None if no_data is None else (picture_array(stored) == no_data).all(axis=2)
        gaps, size = gaps_of(masked, unknown, _clear(stored)), size if drafted else stored.size
        return ImageSource(name, path, size, bands=bands, calibration=calibration, gaps=gaps), turn


def _clear(picture: Image.Image) -> np.ndarray | None:
    if not picture.has_transparency_data:
        return None
    return transparent(np.asarray(picture.convert("RGBA").getchannel("A")))
