"""Open a picture with Pillow, with a pixel limit, EXIF rotation and clear errors."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.errors import DataError

MAX_PIXELS = 150_000_000

_Pixels = TypeVar("_Pixels", np.ndarray, Image.Image)
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} million pixels"
_STEPS = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT
_UNDOING = {6: 8, 8: 6}  # every other orientation undoes itself
_REMEDIES = {
    "HEIC": "export it as JPEG or PNG, for example with `heif-convert`",
    "DICOM": "convert it to 16-bit TIFF or PNG, for example with ImageJ or `dcmj2pnm +on2`",
}
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_START_BYTES = 132  # enough to reach DICOM's signature

# Editors write XMP blocks of many megabytes, which is above Pillow's limit of one.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Turn any failure to decode inside the block into an `UnusableFile`."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnusableFile(name, _TOO_LARGE) from error
    except Exception as error:  # decoders raise many kinds on damaged files
        reason = getattr(error, "strerror", None)
        cause = f"cannot be read: {reason}" if reason else f"is truncated or damaged ({error})"
        raise UnusableFile(name, cause) from error


@contextmanager
def opened(content: Path | bytes, name: object) -> Iterator[Image.Image]:
    """Open a picture, to be decoded inside the block."""
    # Pillow gets a stream: given a path, it maps an uncompressed TIFF and scrambles a rotated one.
    with decoding(name), warnings.catch_warnings(), _stream(content) as source:
        # Pillow warns of damaged EXIF, which means no rotation, and of sizes within our limit.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        Image.init()
        try:
            picture = Image.open(source, formats=[f for f in _FORMATS if f in Image.OPEN])
        except UnidentifiedImageError as error:
            raise UnusableFile(name, _why_no_image(read_start(content, name))) from error
        with picture:
            check_pixels(picture.width, picture.height, name)
            yield picture


def check_pixels(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS:
        raise UnusableFile(name, _TOO_LARGE)


def read_start(content: Path | bytes, name: object, count: int = _START_BYTES) -> bytes:
    """Read the first bytes of a file, which tell its format."""
    with decoding(name), _stream(content) as source:
        return source.read(count)


def _stream(content: Path | bytes) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _why_no_image(start: bytes) -> str:
    heic = start[4:8] == b"ftyp" and start[8:12] in _HEIF_BRANDS
    if kind := "HEIC" if heic else "DICOM" if start[128:] == b"DICM" else None:
        return f"is {kind}, which is not read; {_REMEDIES[kind]}"
    return "is not an image in a supported format" if start else "is empty"


def orientation(picture: Image.Image) -> int:
    """Return the EXIF orientation, or 1 if it is missing or invalid."""
    try:
        value = picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # the pixels are still good if EXIF is damaged
        return 1
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def turned(pixels: _Pixels, turn: int) -> _Pixels:
    """Rotate and flip pixels upright, given their EXIF orientation."""
    swap, down, across = turn > 4, turn in (3, 4, 7, 8), turn in (2, 3, 6, 7)
    if isinstance(pixels, np.ndarray):
        values = pixels.swapaxes(0, 1) if swap else pixels
        return values[:: -1 if down else 1, :: -1 if across else 1]
    for step in compress(_STEPS, (swap, down, across)):
        pixels = pixels.transpose(step)
    return pixels


def as_stored(picture: Image.Image) -> tuple[Image.Image, int]:
    """Return the pixels as the file stores them, and their EXIF orientation."""
    if picture.format != "TIFF":
        picture.load()
        return picture, orientation(picture)
    turn = orientation(picture)
    picture.load()  # Pillow rotates a TIFF itself, and drops the tag
    return turned(picture, _UNDOING.get(turn, turn)), turn


def loaded(picture: Image.Image, upright: bool) -> Image.Image:
    """Return the decoded pixels, upright or as stored."""
    stored, turn = as_stored(picture)
    return turned(stored, turn if upright else 1)
