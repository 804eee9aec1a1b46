"""Opening a picture with Pillow: the pixel limit, the EXIF rotation and the causes of failure."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, UnidentifiedImageError

from visionstruct.datasets.text import UnusableFile
from visionstruct.errors import DataError

MAX_PIXELS = 150_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TOO_LARGE = f"has more than the limit of {MAX_PIXELS // 10**6} million pixels"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_UNDOING = {6: 8, 8: 6}  # every other orientation undoes itself


@contextmanager
def opened(content: Path | bytes, name: object) -> Iterator[Image.Image]:
    """Open a picture. Any failure to decode it inside the block becomes an UnusableFile."""
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        with warnings.catch_warnings():
            # Pillow warns of damaged EXIF, which means no rotation, and of sizes within our limit.
            warnings.filterwarnings("ignore", module=r"PIL\.")
            Image.init()
            with Image.open(source, formats=[f for f in _FORMATS if f in Image.OPEN]) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    raise UnusableFile(name, _TOO_LARGE)
                yield picture
    except DataError:
        raise
    except Image.DecompressionBombError as error:
        raise UnusableFile(name, _TOO_LARGE) from error
    except UnidentifiedImageError as error:
        empty = not (content.stat().st_size if isinstance(content, Path) else content)
        cause = "is empty" if empty else "is not an image in a supported format"
        raise UnusableFile(name, cause) from error
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        reason = getattr(error, "strerror", None)
        cause = f"cannot be read: {reason}" if reason else f"is truncated or damaged ({error})"
        raise UnusableFile(name, cause) from error


def orientation(picture: Image.Image) -> int:
    """The EXIF orientation, or 1 where it is missing or invalid."""
    try:
        value = picture.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged EXIF leaves the pixels good
        return 1
    return value if isinstance(value, int) and value in _TURNS else 1


def loaded(picture: Image.Image, upright: bool) -> Image.Image:
    """The decoded pixels, upright or as stored."""
    if picture.format == "TIFF":  # Pillow turns these itself as it loads them
        turn = 1 if upright else orientation(picture)
        turn = _UNDOING.get(turn, turn)
        picture.load()
    else:
        picture.load()
        turn = orientation(picture) if upright else 1
    return picture.transpose(_TURNS[turn]) if turn in _TURNS else picture
