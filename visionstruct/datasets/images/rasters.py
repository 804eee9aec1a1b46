"""Decode any image file to an array of its own type, and convert arrays to 8-bit pictures."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageSequence, PpmImagePlugin

from visionstruct.datasets.files.text import UnusableFile, read_bytes
from visionstruct.datasets.images.decoding import as_stored, opened, orientation, read_start
from visionstruct.datasets.images.decoding import turned as turned
from visionstruct.datasets.images.planes import Meaning, Raster, check_bytes, flattened, needs_stack
from visionstruct.datasets.images.tiff import is_plain_picture, is_tiff, read_tiff, read_tiff_frames

# Not JPEG, whose extra pictures are previews and depth maps.
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
_CODECS = {"PNG": "png", "JPEG2000": "jpeg2k", "AVIF": "avif"}


def is_deep(content: Path | bytes, name: object, meaning: Meaning = "stored") -> bool:
    """Check whether Pillow would lose part of the file: deep colour, bands, planes or frames."""
    if is_tiff(read_start(content, name)):
        return not is_plain_picture(content, name, meaning)
    with opened(content, name) as picture:
        return _frames(picture) > 1 or _colour_bits(picture, content) > 8


def read_raster(
    content: Path | bytes, name: object, stack: str | None = None, meaning: Meaning = "seen"
) -> Raster:
    """Decode a file to an array.

    `stack` says what becomes of several planes: "max", "mean", "channels" or a number.
    """
    if is_tiff(read_start(content, name)) and not is_plain_picture(content, name, meaning):
        return read_tiff(content, name, stack, meaning)
    frames, turn, deep = _picture_frames(content, name, stack is not None)
    values = flattened(frames, str(stack), name) if len(frames) > 1 else frames[0]
    whole = len(frames) == 1 or stack != "channels"
    photo = whole and values.dtype == np.uint8
    return Raster(values, orientation=turn, may_be_alpha=whole and deep, photo=photo)


def read_planes(path: Path, every: int, stack: str | None) -> Iterator[tuple[int, int, Raster]]:
    """Yield each `every`-th plane or frame of an image file as (number, total, raster)."""
    if is_tiff(read_start(path, path)):
        yield from read_tiff_frames(path, every, stack)
        return
    frames, turn, _ = _picture_frames(path, path, True)
    for number in range(0, len(frames), every):
        values = frames[number]
        raster = Raster(values, orientation=turn, may_be_alpha=True, photo=values.dtype == np.uint8)
        yield number, len(frames), raster


def _picture_frames(
    content: Path | bytes, name: object, several: bool
) -> tuple[np.ndarray, int, bool]:
    """Decode a picture: its frames, its orientation, and whether it has deep colour."""
    with opened(content, name) as picture:
        count, bits = _frames(picture), _colour_bits(picture, content)
        if count > 1 and not several:
            raise needs_stack(name, f"{count} frames")
        check_bytes(count * picture.width * picture.height * (8 if bits > 8 else 3), name)
        if bits > 8:
            return _deep_frames(picture, content, bits), orientation(picture), True
        first, turn = as_stored(picture)
        if count == 1:
            return picture_array(first)[None], turn, False
        return np.array([*map(_frame_array, ImageSequence.Iterator(picture))]), turn, False


def _frames(picture: Image.Image) -> int:
    return getattr(picture, "n_frames", 1) if picture.format in _ANIMATED else 1


def _frame_array(frame: Image.Image) -> np.ndarray:
    """Convert a frame to an array. A GIF's frames differ in mode, so all become RGB."""
    deep = frame.mode.startswith("I")
    return picture_array(frame if deep else eight_bit(frame).convert("RGB"))


def _colour_bits(picture: Any, content: Path | bytes) -> int:
    """Read the bit depth from the header, since Pillow silently cuts colour to 8 bits."""
    if picture.mode.startswith(("I", "F", "1")):
        return 8
    if picture.format == "PNG":
        return 16 if ";16" in picture.tile[0][3] else 8
    if picture.format == "PPM":
        decoder, *_, arguments = picture.tile[0]
        return 16 if decoder != "raw" and arguments[1] > 255 else 8
    if picture.format == "JPEG2000":  # Ssiz, in the codestream's SIZ segment
        return (_bytes(content).partition(b"\xff\x4f\xff\x51")[2][38] & 0x7F) + 1
    if picture.format == "AVIF":  # high_bitdepth and twelve_bit, in the codec's configuration
        flags = _bytes(content).partition(b"av1C")[2][2]
        return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10
    return 8


def _deep_frames(picture: Any, content: Path | bytes, bits: int) -> np.ndarray:
    """Decode deep colour as (frames, rows, columns, channels), scaled to 16 bits like Pillow's
    greys.
    """
    import imagecodecs

    data, (width, height) = _bytes(content), picture.size
    # Imagecodecs lacks PPM; read it as a wide PGM, whose depth Pillow keeps.
    if picture.format == "PPM":
        decoder, _, start, (_, white) = picture.tile[0]
        kind = 2 if decoder == "ppm_plain" else 5
        header = b"P%d %d %d %d\n" % (kind, width * len(picture.getbands()), height, white)
        values = picture_array(PpmImagePlugin.PpmImageFile(io.BytesIO(header + data[start:])))
    else:
        codec = (
            "apng" if picture.format == "PNG" and _frames(picture) > 1 else _CODECS[picture.format]
        )
        values = imagecodecs.imread(data, codec) << max(16 - bits, 0)
    return values.reshape(_frames(picture), height, width, -1)


def _bytes(content: Path | bytes) -> bytes:
    return content if isinstance(content, bytes) else read_bytes(content)


def picture_array(picture: Image.Image) -> np.ndarray:
    if picture.mode in ("L", "LA", "RGB", "RGBA", "F") or picture.mode.startswith("I"):
        values = np.atleast_3d(np.asarray(picture))
    else:
        values = np.atleast_3d(np.asarray(eight_bit(picture)))
    if picture.mode == "I" and picture.format in ("PPM", "PNG"):  # these have only 16 bits
        return values.astype(np.uint16)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def eight_bit(picture: Image.Image) -> Image.Image:
    """Convert to L or RGB, with transparency laid on white as a viewer shows it."""
    if picture.has_transparency_data:
        paper = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(paper, picture.convert("RGBA")).convert("RGB")
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def scaled_by_type(values: np.ndarray, name: object, *, from_file: bool) -> Image.Image:
    """Scale any type to an 8-bit picture, for a model of photographs.

    Stored models depend on every rule here.
    """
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
