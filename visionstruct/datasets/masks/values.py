"""Read the raw values of a mask file, before their meaning is decided."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.decoding import loaded, opened
from visionstruct.datasets.images.rasters import is_deep, read_raster, turned

COLOUR = 1 << 24  # a colour that is not grey has the value COLOUR + 0xRRGGBB
_MOST_COLOURS = 20_000  # a file with more is a photograph
_PHOTOMETRIC, _GDAL_NODATA = 262, 42113  # TIFF tags
_INVERTING_LUT = np.repeat(np.arange(256)[::-1], 3).tolist()


@dataclass(frozen=True, eq=False)
class MaskValues:
    values: np.ndarray  # 2-D integers
    palette: tuple[int, ...] = ()  # the colour of each value, in a palette image
    no_data: int | None = None  # 0 or 255, if declared as no data; any other such value becomes -1


def value_name(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def colour_value(rgb: int) -> int:
    return rgb & 0xFF if rgb == (rgb & 0xFF) * 0x010101 else COLOUR + rgb


def voc_colour(index: int) -> int:
    """Return VOC's colour for a class index, whose bits go to red, green and blue in turn."""
    bits = [(index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8)]
    return colour_value(sum(bits))


def brightness(values: np.ndarray) -> np.ndarray:
    """Return the strongest channel of each colour. A grey is unchanged."""
    values = values.astype(np.int32)
    return np.maximum.reduce([values >> shift & 0xFF for shift in (0, 8, 16)])


def read_values(path: Path, upright: bool = True, stack: str | int | None = None) -> MaskValues:
    if is_deep(path, path):
        planes = str(stack) if isinstance(stack, int) else stack and "max"
        raster = read_raster(path, path, planes, "stored")
        raster = raster._replace(values=turned(raster.values, raster.orientation if upright else 1))
        values, bands = raster.filled(), raster.values.shape[2]
        if bands in (1, 3) and np.array_equal(values, values[..., [0] * bands], equal_nan=True):
            missing = np.isnan(raster.values[..., 0])
            return _with_no_data(_deep_values(values[..., 0]), missing, raster.no_data)
        if not (
            bands in (2, 3, 4)
            and raster.colour
            and values.dtype.kind == "u"
            and (raster.photo or values.max() >= 255)
        ):
            cause = (
                f"has {bands} bands or channels; save it with one, in which each class is a value"
            )
            raise UnusableFile(path, cause)
        if values.dtype == np.uint8:  # Pillow would give the first frame, or lacks the codec
            return picture_values(Image.fromarray(values))
    with opened(path, path) as picture:
        lossy, tags = picture.format in ("JPEG", "MPO"), dict(getattr(picture, "tag_v2", {}))
        # GDAL writes a PNG's no-data value as its transparent grey.
        stated = tags.get(_GDAL_NODATA) or (
            picture.mode in ("L", "I;16") and picture.info.get("transparency")
        )
        picture = loaded(picture, upright)
        if lossy:
            return MaskValues(_without_ringing(np.asarray(picture.convert("RGB")), path))
        if picture.mode in ("RGB", "RGBA") and picture.getcolors(_MOST_COLOURS) is None:
            raise UnusableFile(path, "has a photograph's many colours; check --images and --masks")
        mask = picture_values(picture)
        if tags.get(_PHOTOMETRIC) == 0:  # Pillow inverts white-is-zero, but labels are as stored
            mask = MaskValues(255 - mask.values)
        if not stated:
            return mask
        stored = np.asarray(picture) if picture.mode == "I;16" else mask.values
        return _with_no_data(mask, stored == float(stated), float(stated))


def _with_no_data(mask: MaskValues, missing: np.ndarray, value: float | None) -> MaskValues:
    """Mark the declared no-data value as void, unless it is 0 or 255.

    Tools also declare the background or the foreground as no data, so the survey decides those.
    """
    if value is not None and value in (0, 255):
        return replace(mask, values=np.where(missing, int(value), mask.values), no_data=int(value))
    if not missing.any():
        return mask
    return replace(mask, values=np.where(missing, np.int32(-1), mask.values))


def picture_values(picture: Image.Image) -> MaskValues:
    # Fiji's inverting look-up table.
    if picture.mode == "P" and picture.getpalette() == _INVERTING_LUT:
        return MaskValues(np.array(picture))
    if picture.mode == "P":
        palette = np.reshape(picture.getpalette() or [], (-1, 3))
        # A palette of greys, or of two colours, is a plain mask that was saved compactly.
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
    white = values == 65535  # read as 255, unless 255 may be an object's number
    return MaskValues(np.where(white, 255, values) if (white | (values < 254)).all() else values)


def whole_values(values: np.ndarray) -> np.ndarray:
    """Convert floats to integers. Probabilities are cut at 0.5, and NaN and negatives become -1."""
    known = np.nan_to_num(values).clip(0, 65535)
    whole = (known >= 0.5 if known.max() <= 1 else np.rint(known)).astype(np.int32)
    return np.where(values > -0.5, whole, np.int32(-1))


def _colour_values(rgba: np.ndarray) -> np.ndarray:
    red, green, blue, alpha = np.moveaxis(rgba, 2, 0)
    values = np.where((red == green) & (red == blue), red, COLOUR + (red << 16 | green << 8 | blue))
    visible = values[alpha > 0]
    if alpha.min() == 0 and (visible == visible[:1]).all():
        return alpha  # one colour on a transparent background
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
    """Return the share of pixels in a picture's eight commonest levels. It is near 1 for a mask."""
    if is_deep(path, path):
        counts = np.sort(np.unique(read_raster(path, path).values, return_counts=True)[1])
        return float(counts[-8:].sum() / counts.sum())
    with opened(path, path) as picture:
        if picture.mode.startswith(("I", "F")):  # conversion to 8 bits would clip it flat
            counts = np.sort(np.unique(np.asarray(picture), return_counts=True)[1])
        else:
            counts = np.sort(picture.convert("L").histogram())
    return float(counts[-8:].sum() / counts.sum())


def is_photograph(path: Path) -> bool:
    """Check whether a picture has more colours than a mask, even one with blurred edges."""
    if is_deep(path, path):
        return False
    with opened(path, path) as picture:
        colourful = picture.mode in ("RGB", "RGBA") and picture.getcolors(256) is None
    return colourful and flatness(path) < 0.8
