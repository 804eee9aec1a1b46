"""List the image series of a TIFF, each with its axes and calibration."""

import math
import re
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.calibration import Calibration
from visionstruct.datasets.images.tiff_metadata import Stated, members, parsed, read_calibration

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPageSeries

_MOST_LAST_CHANNELS = 32  # a longer last axis is the width
_PREVIEWS = ("thumbnail", "label", "macro", "overview")  # as slide scanners name their series


@dataclass(frozen=True)
class Series:
    file: "TiffFile"
    pages: "TiffPageSeries"
    pixels: Stated  # its element of OME's XML; empty in other files

    @cached_property
    def axes(self) -> str:
        """The axes' letters, corrected for (rows, columns, channels) saved a row to a page."""
        shape, axes = self.pages.shape, self.pages.axes.replace("S", "C")
        narrow = len(shape) == 3 and shape[2] <= _MOST_LAST_CHANNELS and shape[2] < min(shape[:2])
        return "YXC" if self.pages.kind == "shaped" and axes == "QYX" and narrow else axes

    @cached_property
    def outer(self) -> dict[str, int]:
        """The length of each axis other than rows, columns and channels."""
        return {axis: self._length(axis) for axis in self.axes if axis not in "YXC"}

    @property
    def plane(self) -> tuple[int, int, int]:
        """A plane's rows, columns and channels."""
        return self._length("Y"), self._length("X"), self._length("C")

    @property
    def count(self) -> int:
        return math.prod(self.outer.values())

    @cached_property
    def calibration(self) -> Calibration:
        return read_calibration(self.file, self.pages.keyframe, self.pixels, self.plane[2])

    def _length(self, axis: str) -> int:
        return math.prod(n for a, n in zip(self.axes, self.pages.shape, strict=True) if a == axis)


def image_series(file: "TiffFile", name: object) -> list[Series]:
    """List the file's image series, without pyramid levels, previews and transparency masks."""
    if _is_cut_off(file):
        raise UnusableFile(name, "is truncated or damaged: some of its planes are missing")
    every = _ome_series(file) or [Series(file, pages, {}) for pages in file.series]
    return [
        series
        for series in every
        if not (series.pages.keyframe.is_reduced or series.pages.keyframe.is_mask)
        and str(series.pages.name or "").casefold().removesuffix(" image") not in _PREVIEWS
    ] or every[:1]


def is_of_set(file: "TiffFile") -> bool:
    """Check whether the file's OME metadata describes other files too, or lies in another file."""
    xml = file.ome_metadata or ""
    return "MetadataFile=" in xml or len(set(re.findall('FileName="(.*?)"', xml))) > 1


def _is_cut_off(file: "TiffFile") -> bool:
    """Check for missing planes. tifffile only logs them, and returns the planes that it found."""
    if not (pages := len(file.pages)):
        return True
    file.filehandle.seek(file.pages.next_page_offset)
    (beyond,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    stated = (file.imagej_metadata or {}).get("images", 1)
    return (
        beyond >= file.filehandle.size
        or (stated > pages and file.series[0].kind == "generic")
        or (not is_of_set(file) and any(None in s.pages for s in file.series if s.kind == "ome"))
    )


def _ome_series(file: "TiffFile") -> list[Series]:
    """List the OME images that have planes in this file, which may be one file of a set."""
    root = parsed(file.ome_metadata, "OME")

    def is_here(planes: Stated) -> bool:
        uuid = planes.get("UUID", {"FileName": file.filename})
        uuid = uuid if isinstance(uuid, dict) else {"value": uuid}
        return uuid.get("FileName") == file.filename or uuid.get("value") == root.get("UUID", "")

    stated = [image.get("Pixels") or {} for image in members(root, "Image")]
    stated = [pixels for pixels in stated if any(map(is_here, members(pixels, "TiffData")))]
    found = [pages for pages in file.series if pages.kind == "ome"]
    if len(stated) != len(found):  # better no calibration than that of another series
        stated = [{}] * len(found)
    return [_own_planes(file, *pair) for pair in zip(found, stated, strict=True)]


def _own_planes(file: "TiffFile", pages: "TiffPageSeries", pixels: Stated) -> Series:
    """Return the series without the times, slices and channels that other files of its set hold."""
    from tifffile import TiffPageSeries

    held, inner = [page for page in pages if page is not None], pages.keyframe.shape
    if len(held) == len(pages):
        return Series(file, pages, pixels)
    here = np.reshape([page is not None for page in pages], pages.shape[: -len(inner)])
    kept = [np.unique(places) for places in np.nonzero(here)]
    if math.prod(map(len, kept)) > len(held):
        raise ValueError("some of its planes are missing")
    if (axis := pages.axes.find("C")) >= 0 and len(named := members(pixels, "Channel")) > 1:
        pixels = pixels | {"Channel": [named[n] for n in kept[axis]]}
    shape = *map(len, kept), *inner
    own = TiffPageSeries(held, shape, pages.dtype, pages.axes, name=pages.name, kind="ome")
    return Series(file, own, pixels)
