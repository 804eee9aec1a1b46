"""TIFF at its full depth, with every channel: plain, ImageJ, OME and GeoTIFF."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
from defusedxml import ElementTree

from visionstruct.datasets.decoding import check_pixels, decoding
from visionstruct.datasets.text import UnusableFile

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

MAX_BYTES = 2_000_000_000  # of one file's values, unpacked

_AXES = {"Z": "a z-stack", "T": "a time series"}
_MOST_LAST_CHANNELS = 32  # an array's last axis is its width if it is longer
_WHITE_IS_ZERO, _RGB, _PALETTE = 0, 2, 3  # values of the tag PhotometricInterpretation


class Raster(NamedTuple):
    values: np.ndarray  # (rows, columns, channels), as stored
    names: tuple[str, ...] = ()
    orientation: int = 1
    may_be_alpha: bool = False  # whether the file calls its last channel transparency
    photo: bool = False  # whether it is one plane of 8-bit grey or RGB


def is_tiff(start: bytes) -> bool:
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_plain_picture(content: Path | bytes, name: object) -> bool:
    """Whether it is one plane of at most 8 bits with no extra band, which Pillow reads whole."""
    with _opened(content, name) as file:
        page = file.pages.first
        one_plane = not file.series or math.prod(file.series[0].shape) == math.prod(page.shape)
        shallow = page.dtype is not None and page.dtype.name in ("uint8", "bool")
        usual = page.samplesperpixel == 1 or (page.photometric >= _RGB and not page.extrasamples)
        return (page.photometric == _PALETTE and one_plane) or (one_plane and shallow and usual)


def read_tiff(content: Path | bytes, name: object, stack: str | None) -> Raster:
    """`stack` says what becomes of several planes: "max", "mean", "channels" or a number."""
    with _opened(content, name) as file:
        series, page = file.series[0], file.pages.first
        axes, shape = _axes(series.axes, series.shape, series.kind == "shaped"), series.shape
        check_pixels(shape[axes.index("X")], shape[axes.index("Y")], name)
        if math.prod(shape) * series.dtype.itemsize > MAX_BYTES:
            raise UnusableFile(name, f"unpacks to more than the limit of {MAX_BYTES // 10**9} GB")
        if series.dtype.kind not in "buif":
            raise UnusableFile(name, f"holds {series.dtype} values, not real numbers")
        outer = [n for n, axis in enumerate(axes) if axis not in "YXCS"]
        planes = math.prod(shape[n] for n in outer)
        if planes > 1 and stack is None:
            raise UnusableFile(name, _needs_stack([(axes[n], shape[n]) for n in outer]))
        inner = [n for n, axis in enumerate(axes) if axis in "CS"]
        values = _measurements(series.asarray(), page)
        values = values.transpose(*outer, axes.index("Y"), axes.index("X"), *inner)
        values = values.reshape(planes, *values.shape[len(outer) :][:2], -1)
        values = _flattened(values, stack, name) if planes > 1 else values[0]
        names = _channel_names(file)
        turn = page.tags.valueof("Orientation", 1)
        return Raster(
            values,
            names if len(names) == values.shape[2] else (),
            int(turn) if turn in range(1, 9) else 1,
            may_be_alpha=planes == 1 and bool(page.extrasamples) and page.extrasamples[-1] != 0,
            photo=values.dtype == np.uint8 and planes == 1 and page.samplesperpixel in (2, 4),
        )


@contextmanager
def _opened(content: Path | bytes, name: object) -> Iterator["TiffFile"]:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a fault is raised, and named once
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    # Each file stands alone, though OME metadata may point to others.
    with decoding(name), tifffile.TiffFile(source, _multifile=False) as file:
        yield file


def _axes(axes: str, shape: tuple[int, ...], from_array: bool) -> str:
    """tifffile saves an array of (rows, columns, channels) as a page a row, unless told."""
    narrow = len(shape) == 3 and shape[2] <= _MOST_LAST_CHANNELS and shape[2] < min(shape[:2])
    return "YXC" if from_array and axes == "QYX" and narrow else axes


def _needs_stack(axes: list[tuple[str, int]]) -> str:
    kinds = [
        f"{_AXES[axis]} of {length} planes (axis {axis})" if axis in _AXES else f"{length} pages"
        for axis, length in axes
        if length > 1
    ]
    return (
        f"holds {' and '.join(kinds)}; --stack N picks one, --stack max or mean projects them, "
        "and --stack channels reads them as channels"
    )


def _flattened(planes: np.ndarray, stack: str | None, name: object) -> np.ndarray:
    if stack == "max":
        return np.fmax.reduce(planes)
    if stack == "mean":
        return planes.mean(axis=0, dtype=np.float32)
    if stack == "channels":
        return np.concatenate(list(planes), axis=2)
    if int(str(stack)) > len(planes):
        raise UnusableFile(name, f"has {len(planes)} planes, too few for --stack {stack}")
    return planes[int(str(stack)) - 1].copy()


def _measurements(values: np.ndarray, page: "TiffPage") -> np.ndarray:
    """Brighter is greater, and GDAL's "no data" is NaN."""
    if values.dtype == bool:
        values = values * np.uint8(1)
    if "GDAL_NODATA" in page.tags and page.nodata and (missing := values == page.nodata).any():
        values = np.where(missing, np.float32("nan"), values.astype(np.float32))
    if page.photometric == _WHITE_IS_ZERO:
        white = (1 << page.bitspersample) - 1 if values.dtype.kind == "u" else 0
        values = white - values
    return values


def _channel_names(file: "TiffFile") -> tuple[str, ...]:
    if file.ome_metadata:
        try:
            pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        except (ParseError, ValueError):
            return ()
        channels = [] if pixels is None else pixels.findall("{*}Channel")
        return tuple(channel.get("Name", "") for channel in channels)
    labels = (file.imagej_metadata or {}).get("Labels")
    return tuple(map(str, labels)) if isinstance(labels, list | tuple) else ()
