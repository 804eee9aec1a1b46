"""Any image file as an array of its own type, and arrays as 8-bit pictures."""

from pathlib import Path

import numpy as np
from PIL import Image

from visionstruct.datasets.decoding import opened, orientation, read_start
from visionstruct.datasets.text import UnusableFile, read_bytes
from visionstruct.datasets.tiff import Raster, is_plain_picture, is_tiff, read_tiff


def is_deep(content: Path | bytes, name: object) -> bool:
    """Whether the file holds what Pillow would lose: depth in colour, bands or planes."""
    start = read_start(content, name)
    return _is_deep_colour_png(start) or (is_tiff(start) and not is_plain_picture(content, name))


def _is_deep_colour_png(start: bytes) -> bool:
    return start.startswith(b"\x89PNG") and start[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")


def read_raster(content: Path | bytes, name: object, stack: str | None = None) -> Raster:
    start = read_start(content, name)
    if is_tiff(start) and not is_plain_picture(content, name):
        return read_tiff(content, name, stack)
    with opened(content, name) as picture:
        if _is_deep_colour_png(start):
            from imagecodecs import png_decode

            values = png_decode(content if isinstance(content, bytes) else read_bytes(content))
            return Raster(values, orientation=orientation(picture), may_be_alpha=True)
        turn = orientation(picture)
        picture.load()
        if picture.format == "TIFF":  # Pillow has turned it
            return Raster(turned(picture_array(picture), {6: 8, 8: 6}.get(turn, turn)), (), turn)
        return Raster(picture_array(picture), orientation=orientation(picture))


def picture_array(picture: Image.Image) -> np.ndarray:
    if picture.mode in ("L", "LA", "RGB", "RGBA", "F") or picture.mode.startswith("I"):
        values = np.atleast_3d(np.asarray(picture))
    else:
        values = np.atleast_3d(np.asarray(eight_bit(picture)))
    if picture.mode == "I" and picture.format in ("PPM", "PNG"):  # these have only 16 bits
        return values.astype(np.uint16)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def turned(values: np.ndarray, turn: int) -> np.ndarray:
    """Upright, for an EXIF orientation."""
    if turn > 4:
        values = values.swapaxes(0, 1)
    return values[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]


def eight_bit(picture: Image.Image) -> Image.Image:
    """As L or RGB, with transparency laid on white as a viewer shows it."""
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(paper, picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def scaled_by_type(values: np.ndarray, name: object, *, from_file: bool) -> Image.Image:
    """How a model of photographs sees other types. Stored models depend on every rule here."""
    if values.shape[2] > 4:
        raise UnusableFile(name, f"has {values.shape[2]} channels, too many for a photograph")
    if values.dtype == np.uint16 and from_file and values.shape[2] > 1:
        values = (values >> 8).astype(np.uint8)
    if values.dtype != np.uint8:
        low, high = values.min(), values.max()
        if values.dtype.kind == "f":
            white = 255 if from_file and high > 1.001 else 1
        else:
            white = 65535 if from_file or values.dtype == np.uint16 else 255
        if not -0.001 * white <= low <= high <= 1.001 * white:
            cause = f"has {values.dtype} values from {low:g} to {high:g}"
            raise UnusableFile(name, f"{cause}; for this model, scale them to 0 to {white}")
        values = np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    return eight_bit(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values))
