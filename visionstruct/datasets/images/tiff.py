"""TIFF at its full depth, with every channel, plane and series: plain, ImageJ, OME and GeoTIFF."""

import io
import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images import tiff_metadata
from visionstruct.datasets.images.decoding import check_pixels, decoding
from visionstruct.datasets.images.planes import Raster, check_bytes, flattened, needs_stack

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

_AXES = {"Z": "a z-stack", "T": "a time series"}
_MOST_LAST_CHANNELS = 32  # an array's last axis is its width if it is longer
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 2, 3, 5  # values of the tag PhotometricInterpretation
_PREVIEWS = ("thumbnail", "label", "macro", "overview")  # as slide scanners name their series
_HUGE = 1e38  # no measurement: tools round the usual no-data value of floats, or drop its tag


def is_tiff(start: bytes) -> bool:
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_plain_picture(content: Path | bytes, name: object) -> bool:
    """Whether it is one plane of at most 8 bits with no extra band, which Pillow reads whole."""
    with _opened(content, name) as file:
        page, (series, *others) = file.pages.first, _series(file, name)
        if others or series.keyframe.offset != page.offset or series.size != page.size:
            return False
        shallow = page.dtype is not None and page.dtype.name in ("uint8", "bool")
        usual = page.samplesperpixel == 1 or (page.photometric >= _RGB and not page.extrasamples)
        return page.photometric == _PALETTE or (shallow and usual)


def read_pixel_size(content: Path | bytes, name: object) -> float | None:
    with _opened(content, name) as file:
        return tiff_metadata.pixel_size(file)


def read_tiff(
    content: Path | bytes, name: object, stack: str | None, labels: bool = False
) -> Raster:
    """With `labels`, a palette or an inverting look-up table leaves the values as stored."""
    with _opened(content, name) as file:
        series = _series(file, name)
        layouts = [_layout(one) for one in series]
        count = sum(math.prod(outer.values()) for outer, _ in layouts)
        sizes = {inner for _, inner in layouts}
        if len(sizes) > 1 and not (stack and stack.isdigit()):
            listed = ", ".join(f"{x}×{y}×{c}" for y, x, c in sorted(sizes, reverse=True)[:4])
            cause = f"holds {count} planes of different sizes ({listed}); --stack N picks one"
            raise UnusableFile(name, cause)
        if count > 1 and stack is None:
            raise needs_stack(name, f"{count} pages" if series[1:] else _described(layouts[0][0]))
        for rows, columns, _ in sizes:
            check_pixels(columns, rows, name)
        check_bytes(sum(one.size * one.dtype.itemsize for one in series), name)
        read = [_planes(one, name, labels) for one in series]
        planes = [plane for some, _ in read for plane in some] if read[1:] else read[0][0]
        values = flattened(planes, stack, name) if stack and count > 1 else planes[0]
        page, names = series[0].keyframe, tiff_metadata.channel_names(file)
        dtype = next((dtype for _, dtype in read if dtype is not None), None)
        turn = page.tags.valueof("Orientation", 1)
        alpha = count == 1 and bool(page.extrasamples) and page.extrasamples[-1] != 0
        return Raster(
            values,
            names if len(names) == values.shape[2] else (),
            int(turn) if turn in range(1, 9) else 1,
            may_be_alpha=alpha,
            photo=alpha and page.dtype == np.uint8 and page.samplesperpixel in (2, 4),
            no_data=tiff_metadata.no_data(page),
            dtype=None if stack == "mean" and count > 1 else dtype,
        )


@contextmanager
def _opened(content: Path | bytes, name: object) -> Iterator["TiffFile"]:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a fault is raised, and named once
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    # Each file stands alone, though OME metadata may point to others.
    with decoding(name), tifffile.TiffFile(source, _multifile=False) as file:
        yield file


def _series(file: "TiffFile", name: object) -> list["TiffPageSeries"]:
    """All but the pyramid levels, thumbnails and transparency masks."""
    if _is_cut_off(file):
        raise UnusableFile(name, "is truncated or damaged: some of its planes are missing")
    return [
        series
        for series in file.series
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and (series.name or "").casefold() not in _PREVIEWS
    ] or file.series[:1]


def _is_cut_off(file: "TiffFile") -> bool:
    """tifffile only logs these faults, and goes on with the planes that it found."""
    if not (pages := len(file.pages)):
        return True
    file.filehandle.seek(file.pages.next_page_offset)
    (beyond,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    stated = (file.imagej_metadata or {}).get("images", 1)
    return (
        beyond >= file.filehandle.size
        or (stated > pages and file.series[0].kind == "generic")
        or any(series.kind == "ome" and None in series.pages for series in file.series)
    )


def _axes(series: "TiffPageSeries") -> str:
    """tifffile saves an array of (rows, columns, channels) as a page a row, unless told."""
    shape = series.shape
    narrow = len(shape) == 3 and shape[2] <= _MOST_LAST_CHANNELS and shape[2] < min(shape[:2])
    return "YXC" if series.kind == "shaped" and series.axes == "QYX" and narrow else series.axes


def _layout(series: "TiffPageSeries") -> tuple[dict[str, int], tuple[int, int, int]]:
    """The length of each axis along which it has planes; a plane's rows, columns and channels."""
    lengths: dict[str, int] = {}
    for axis, length in zip(_axes(series).replace("S", "C"), series.shape, strict=True):
        lengths[axis] = lengths.get(axis, 1) * length
    inner = lengths.pop("Y"), lengths.pop("X"), lengths.pop("C", 1)
    return lengths, inner


def _described(outer: dict[str, int]) -> str:
    return " and ".join(
        f"{_AXES[axis]} of {length} planes (axis {axis})" if axis in _AXES else f"{length} pages"
        for axis, length in outer.items()
        if length > 1
    )


def _planes(
    series: "TiffPageSeries", name: object, labels: bool
) -> tuple[np.ndarray, np.dtype | None]:
    """(planes, rows, columns, channels); and their own type, if NaN stands for missing pixels."""
    if series.dtype.kind not in "buif":
        raise UnusableFile(name, f"holds {series.dtype} values, not real numbers")
    axes = _axes(series)
    order = sorted(range(len(axes)), key=lambda n: "YXC".find(axes[n].replace("S", "C")))
    values = series.asarray().reshape(series.shape).transpose(order)
    values = values.reshape(-1, *_layout(series)[1])
    values = values * np.uint8(1) if values.dtype == bool else values
    missing = _missing(values, tiff_metadata.no_data(series.keyframe))
    values = values if labels else _as_shown(values, series)
    if not missing.any():
        return values, None
    return np.where(missing, np.float32("nan"), values), values.dtype


def _missing(values: np.ndarray, no_data: float | None) -> np.ndarray:
    missing = np.zeros((), bool)
    if values.dtype.kind == "f":
        missing = (values > np.float32(_HUGE)) | (values < -np.float32(_HUGE))
    if no_data is not None and abs(no_data) < _HUGE:
        missing = missing | (values == no_data)
    return missing


def _as_shown(values: np.ndarray, series: "TiffPageSeries") -> np.ndarray:
    """Brighter is greater, and a picture's colours are red, green and blue."""
    page = series.keyframe
    if page.photometric == _WHITE_IS_ZERO:
        return ((1 << page.bitspersample) - 1 if values.dtype.kind == "u" else 0) - values
    if page.photometric == _CMYK and values.dtype == np.uint8 and values.shape[3] == 4:
        light = 255 - values
        return np.rint(light[..., :3] * (light[..., 3:] / np.float32(255))).astype(np.uint8)
    # In a microscope's file, a palette only tints the measurements.
    if page.photometric == _PALETTE and series.kind in ("generic", "uniform"):
        pairs = zip(series.pages, values[..., 0], strict=True)
        return np.array([(one.aspage().colormap.T >> 8)[plane] for one, plane in pairs], np.uint8)
    return values
