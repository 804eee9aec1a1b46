"""The values that a mask file holds, before anything says which of them are foreground."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from visionstruct.datasets.decoding import loaded, opened
from visionstruct.datasets.rasters import is_deep, read_raster, turned
from visionstruct.datasets.text import UnusableFile

COLOUR = 1 << 24  # a colour that is not grey has the value COLOUR + 0xRRGGBB
_MOST_COLOURS = 20_000


@dataclass(frozen=True, eq=False)
class MaskValues:
    values: np.ndarray  # 2-D integers
    palette: tuple[int, ...] = ()  # the colour of each, where they index a palette


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def colour_value(rgb: int) -> int:
    return rgb & 0xFF if rgb == (rgb & 0xFF) * 0x010101 else COLOUR + rgb


def voc_colour(index: int) -> int:
    """VOC deals an index's bits to red, green and blue in turn, from the highest bit down."""
    bits = [(index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8)]
    return colour_value(sum(bits))


def brightness(values: np.ndarray) -> np.ndarray:
    """The strongest channel of each colour; a grey is its own."""
    values = values.astype(np.int32)
    return np.maximum.reduce([values >> shift & 0xFF for shift in (0, 8, 16)])


def read_values(path: Path, upright: bool = True, stack: str | int | None = None) -> MaskValues:
    if is_deep(path, path):
        planes = str(stack) if isinstance(stack, int) else stack and "max"
        raster = read_raster(path, path, planes, labels=True)
        if raster.values.shape[2] == 1:
            return _deep_values(turned(raster.values, raster.orientation if upright else 1)[..., 0])
    with opened(path, path) as picture:
        lossy = picture.format in ("JPEG", "MPO")
        picture = loaded(picture, upright)
        if lossy:
            return MaskValues(_without_ringing(np.asarray(picture.convert("RGB")), path))
        if picture.mode in ("RGB", "RGBA") and picture.getcolors(_MOST_COLOURS) is None:
            raise UnusableFile(path, "has a photograph's many colours; check --images and --masks")
        return picture_values(picture)


def picture_values(picture: Image.Image) -> MaskValues:
    if picture.mode == "P":
        palette = np.reshape(picture.getpalette() or [], (-1, 3))
        # Greys, or two colours in any order, are a plain mask that was saved to be small.
        if (palette != palette[:, :1]).any() and (len(palette) > 2 or not palette[0].any()):
            colours = palette @ (1 << 16, 1 << 8, 1)
            return MaskValues(np.array(picture), tuple(map(colour_value, colours.tolist())))
    if picture.mode.startswith(("I", "F")):
        return _deep_values(np.asarray(picture))
    if picture.mode in ("1", "L"):
        return MaskValues(np.array(picture.convert("L")))
    return MaskValues(_colour_values(np.asarray(picture.convert("RGBA")).astype(np.int32)))


def _deep_values(values: np.ndarray) -> MaskValues:
    if values.dtype.kind == "f":
        return MaskValues(whole_values(values))
    values = values.astype(np.int32)
    white = values == 65535  # it means what 255 does, unless 255 may be an object's number
    return MaskValues(np.where(white, 255, values) if (white | (values < 254)).all() else values)


def whole_values(values: np.ndarray) -> np.ndarray:
    """Floats as integers, with probabilities cut at one half."""
    values = np.nan_to_num(values).clip(0, 65535)
    return (values >= 0.5 if values.max() <= 1 else np.rint(values)).astype(np.int32)


def _colour_values(rgba: np.ndarray) -> np.ndarray:
    red, green, blue, alpha = np.moveaxis(rgba, 2, 0)
    values = np.where((red == green) & (red == blue), red, COLOUR + (red << 16 | green << 8 | blue))
    visible = values[alpha > 0]
    if alpha.min() == 0 and (visible == visible[:1]).all():
        return alpha  # one paint on a transparent ground
    return np.where(alpha > 0, values, 0)


def _without_ringing(rgb: np.ndarray, path: Path) -> np.ndarray:
    levels = rgb.max(axis=2)
    peak = int(levels.max())
    if 0 < peak < 32:
        raise UnusableFile(path, "holds values too close for JPEG to keep; save masks as PNG")
    if np.mean((levels > 0.25 * peak) & (levels < 0.6 * peak)) > 0.15:
        raise UnusableFile(path, "is a JPEG of more than two levels; check --images and --masks")
    return np.where(levels > peak / 2, 255, 0).astype(np.uint8)


def flatness(path: Path) -> float:
    """The share of pixels in a picture's eight commonest levels: near 1 for a mask."""
    if is_deep(path, path):
        counts = np.sort(np.unique(read_raster(path, path).values, return_counts=True)[1])
        return float(counts[-8:].sum() / counts.sum())
    with opened(path, path) as picture:
        if picture.mode.startswith(("I", "F")):  # conversion to 8 bits would clip it flat
            counts = np.sort(np.unique(np.asarray(picture), return_counts=True)[1])
        else:
            counts = np.sort(picture.convert("L").histogram())
    return float(counts[-8:].sum() / counts.sum())
