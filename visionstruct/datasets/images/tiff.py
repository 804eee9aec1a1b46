"""Read TIFF at full depth, with every channel, plane and series: plain, ImageJ, OME, GeoTIFF."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.files.text import UnusableFile, read_bytes, read_text
from visionstruct.datasets.images import tiff_metadata
from visionstruct.datasets.images.calibration import Calibration
from visionstruct.datasets.images.decoding import check_pixels, decoding
from visionstruct.datasets.images.planes import (
    MAX_BYTES,
    Meaning,
    Raster,
    check_bytes,
    flattened,
    needs_stack,
)
from visionstruct.datasets.images.tiff_series import Series, image_series, is_of_set

if TYPE_CHECKING:
    from tifffile import TiffFile

_AXES = {"Z": "a z-stack", "T": "a time series"}
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 2, 3, 5  # values of the tag PhotometricInterpretation
_PILLOW_DECODES = (*range(1, 9), 32773, 32946)  # up to deflate; then PackBits and the old deflate
_HUGE = 1e38  # larger values mean no data: tools round the usual marker, or drop its tag


def is_tiff(start: bytes) -> bool:
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_plain_picture(content: Path | bytes, name: object, meaning: Meaning) -> bool:
    """Check whether Pillow reads the file correctly: one plane, at most 8 bits, no extra band."""
    with _opened(content, name) as file:
        page, (series, *others) = file.pages.first, image_series(file, name)
        if others or series.pages.keyframe.offset != page.offset or series.pages.size != page.size:
            return False
        if page.compression not in _PILLOW_DECODES or (file.is_bigtiff and file.byteorder == ">"):
            return False
        if meaning in ("measured", "seen") and _is_shown_otherwise(series):
            return False
        shallow = page.dtype is not None and page.dtype.name in ("uint8", "bool")
        usual = page.samplesperpixel == 1 or (page.photometric >= _RGB and not page.extrasamples)
        return page.photometric == _PALETTE or (shallow and usual)


def _is_shown_otherwise(series: Series) -> bool:
    page = series.pages.keyframe
    tinted = page.photometric == _PALETTE and _is_measurement(series)
    inverted = page.photometric == _WHITE_IS_ZERO and page.bitspersample >= 8
    return tinted or inverted or bool(series.calibration.value_scale)


def _is_measurement(series: Series) -> bool:
    """Check whether this is a microscope's file, whose look-up table is only for display."""
    file = series.file
    return bool(file.is_imagej or file.is_ome or file.is_lsm)


def read_tiff(content: Path | bytes, name: object, stack: str | None, meaning: Meaning) -> Raster:
    with _opened(content, name) as file:
        every = image_series(file, name)
        count, sizes = sum(one.count for one in every), {one.plane for one in every}
        if len(sizes) > 1 and not (stack and stack.isdigit()):
            listed = ", ".join(f"{x}×{y}×{c}" for y, x, c in sorted(sizes, reverse=True)[:4])
            cause = f"holds {count} planes of different sizes ({listed}); --stack N picks one"
            raise UnusableFile(name, cause)
        if count > 1 and stack is None:
            raise needs_stack(name, f"{count} pages" if every[1:] else _described(every[0]))
        if stack and stack.isdigit() and count > 1:
            every, stack = _picked(every, int(stack), name)
        for rows, columns, _ in {one.plane for one in every}:
            check_pixels(columns, rows, name)
        check_bytes(sum(one.pages.nbytes for one in every), name)
        return _raster([(one, _planes(one, name)) for one in every], stack, name, meaning)


def read_tiff_frames(
    path: Path, every: int, stack: str | None
) -> Iterator[tuple[int, int, Raster]]:
    """Yield each `every`-th frame as (number, total, raster). `stack` reduces a z-stack."""
    with _opened(path, path) as file:
        found = image_series(file, path)
        lengths = [one.outer.get("T", one.count) for one in found]
        for place, (series, length) in enumerate(zip(found, lengths, strict=True)):
            check_pixels(series.plane[1], series.plane[0], path)
            if series.count > length and stack is None:
                cause = "has a z-stack at each time; train with --stack max to read such frames"
                raise UnusableFile(path, cause)
            planes = _planes(series, path, lazily=True)
            for step, number in enumerate(range(sum(lengths[:place]), sum(lengths[: place + 1]))):
                if number % every == 0:
                    own = planes[step] if "T" in series.outer else _flat(planes, series)[step]
                    yield number, sum(lengths), _raster([(series, own)], stack, path, "seen")


def read_plain_tags(path: Path) -> tuple[Calibration, float | None, np.ndarray | None]:
    """Read what Pillow leaves out: the calibration, the no-data value and the gaps."""
    with _opened(path, path) as file:
        series = image_series(file, path)[0]
        return series.calibration, tiff_metadata.no_data(series.pages.keyframe), _masked(series)


@contextmanager
def _opened(content: Path | bytes, name: object) -> Iterator["TiffFile"]:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # we report the fault ourselves
    source = io.BytesIO(content) if isinstance(content, bytes) else content
    # Read each file alone, though its OME metadata may point to others.
    with decoding(name), tifffile.TiffFile(source, _multifile=False) as file:
        if not is_of_set(file):
            yield file
            return
        # Given bytes, tifffile lays out the whole set without opening its other files.
        held = content if isinstance(content, bytes) else read_bytes(content, MAX_BYTES)
        xml = _metadata_of_set(file, content)
        with tifffile.TiffFile(io.BytesIO(held), name=file.filename, omexml=xml) as member:
            yield member


def _metadata_of_set(file: "TiffFile", content: Path | bytes) -> str:
    """Read the file's OME metadata, or that of the companion file that it names."""
    import tifffile

    root = tiff_metadata.parsed(file.ome_metadata, "OME")
    if "BinaryOnly" not in root:
        return file.ome_metadata
    named = Path(root["BinaryOnly"]["MetadataFile"]).name
    if isinstance(content, bytes) or not (path := content.with_name(named)).is_file():
        raise UnusableFile(file.filename, f"has its axes in {named}; keep that file beside it")
    xml = tifffile.tiffcomment(path) if ".tif" in path.suffix.lower() else read_text(path)
    return re.sub(r' UUID="[^"]*"', "", xml, count=1)  # without a UUID, planes match by file name


def _picked(every: list[Series], number: int, name: object) -> tuple[list[Series], str]:
    """Find the series that holds the file's plane of this number, and the plane's number there."""
    before = 0
    for series in every:
        if number <= before + series.count:
            return [series], str(number - before)
        before += series.count
    raise UnusableFile(name, f"has {before} planes, too few for --stack {number}")


def _described(series: Series) -> str:
    return " and ".join(
        f"{_AXES[axis]} of {length} planes (axis {axis})" if axis in _AXES else f"{length} pages"
        for axis, length in series.outer.items()
        if length > 1
    )


def _planes(series: Series, name: object, lazily: bool = False) -> np.ndarray:
    """Read the stored values, with time as the first axis and rows, columns and channels last."""
    if series.pages.dtype.kind not in "buif":
        raise UnusableFile(name, f"holds {series.pages.dtype} values, not real numbers")
    first = "T" if lazily else ""
    ranks = [-2 if axis == first else "YXC".find(axis) for axis in series.axes]
    values = series.pages.asarray(out="memmap" if lazily else None).reshape(series.pages.shape)
    return values.transpose(np.argsort(ranks, kind="stable"))


def _flat(planes: np.ndarray, series: Series) -> np.ndarray:
    return planes.reshape(-1, *series.plane)


def _raster(
    read: list[tuple[Series, np.ndarray]], stack: str | None, name: object, meaning: Meaning
) -> Raster:
    """Assemble one image from the stored planes of some series."""
    (first, _), dtype, planes = read[0], None, list[np.ndarray]()
    for series, stored in read:
        stored = _flat(np.asarray(stored, stored.dtype.newbyteorder("=")), series)
        values = _converted(
            stored * np.uint8(1) if stored.dtype == bool else stored, series, meaning
        )
        missing = _missing(stored, tiff_metadata.no_data(series.pages.keyframe))
        if series.pages.keyframe.photometric == _RGB and meaning != "displayed" and missing.ndim:
            # All three must be missing, since pure red has two zeros.
            missing = np.asarray(missing[..., :3].all(axis=3, keepdims=True))
        if missing.any():
            values, dtype = np.where(missing, np.float32("nan"), values), values.dtype
        planes += list(values)
    page, single = first.pages.keyframe, len(planes) == 1
    turn, eight_bit = page.tags.valueof("Orientation", 1), (dtype or planes[0].dtype) == np.uint8
    alpha = single and bool(page.extrasamples) and page.extrasamples[-1] != 0
    picture = alpha or (first.plane[2] == page.samplesperpixel and not page.extrasamples)
    values = planes[0] if single else flattened(planes, str(stack), name)
    return Raster(
        values,
        _shared([series.calibration for series, _ in read], values.shape[2]),
        int(turn) if turn in range(1, 9) else 1,
        may_be_alpha=alpha,
        photo=first.count == single == len(read) and eight_bit and picture,
        no_data=tiff_metadata.no_data(page),
        dtype=None if stack == "mean" and not single else dtype,
        colour=alpha or page.photometric >= _RGB,
        gaps=_masked(first),
    )


def _shared(calibrations: list[Calibration], channels: int) -> Calibration:
    """Return the calibration that these series have in common."""
    first, *others = calibrations
    if any((one.pixel, one.unit) != (first.pixel, first.unit) for one in others):
        first = replace(first, pixel=(1, 1), unit="pixel", fault="its series differ in pixel size")
    named = len(first.channels) == channels and all(
        one.channels == first.channels for one in others
    )
    return first if named else replace(first, channels=())


def _masked(series: Series) -> np.ndarray | None:
    """Return the pixels that the file's GDAL transparency mask marks as having no data."""
    masks = (one.keyframe for one in series.file.series if one.keyframe.is_mask)
    return next(
        (~mask.asarray().astype(bool) for mask in masks if mask.shape == series.plane[:2]), None
    )


def _missing(values: np.ndarray, no_data: float | None) -> np.ndarray:
    missing = np.zeros((), bool)
    if values.dtype.kind == "f":
        missing = (values > np.float32(_HUGE)) | (values < -np.float32(_HUGE))
    if no_data is not None and abs(no_data) < _HUGE:
        missing = missing | (values == no_data)
    return missing


def _converted(values: np.ndarray, series: Series, meaning: Meaning) -> np.ndarray:
    """Convert stored planes as `meaning` asks. A picture's colours become red, green and blue."""
    page, displayed = series.pages.keyframe, meaning == "displayed"
    if meaning == "stored":
        return values
    if page.photometric == _WHITE_IS_ZERO and (
        displayed or (meaning == "seen" and not _is_measurement(series))
    ):
        return ((1 << page.bitspersample) - 1 if values.dtype.kind == "u" else 0) - values
    if page.photometric == _CMYK and values.dtype == np.uint8 and values.shape[3] == 4:
        light = 255 - values
        return np.rint(light[..., :3] * (light[..., 3:] / np.float32(255))).astype(np.uint8)
    if page.photometric == _PALETTE and series.pages.kind in ("generic", "uniform"):
        colours = [one.aspage().colormap.T >> 8 for one in series.pages]
        pairs = zip(colours, values[..., 0], strict=False)
        return np.array([palette[plane] for palette, plane in pairs], np.uint8)
    return values if displayed else series.calibration.scaled(values)
