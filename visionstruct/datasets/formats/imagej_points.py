"""Read ImageJ's points: Cell Counter XML, and point selections as .roi files or zips of them."""

import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from visionstruct.datasets.boxes.objects import Annotation
from visionstruct.datasets.boxes.points import point_annotation
from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.text import (
    MAX_LARGE_FILE_BYTES,
    UnusableFile,
    read_xml,
    to_coordinate,
)
from visionstruct.datasets.files.tree import File, split_of
from visionstruct.datasets.formats.attributes import UNNAMED
from visionstruct.datasets.formats.listing import Entry, Listing, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.decoding import read_start

_START_BYTES, _MOST_ROI_BYTES = 2000, 50_000_000
_AFFIXES = re.compile(r"^CellCounter_|[-_. ]?(RoiSet|rois?)$", re.IGNORECASE)

Point = tuple[str, float, float, str]


def find_markers(sources: Sources) -> Listing | None:
    def is_markers(file: File) -> bool:
        start = read_start(file.path, file.path, _START_BYTES) if file.suffix == ".xml" else b""
        return b"<CellCounter_Marker_File" in start.replace(b"\0", b"")

    return _listing("Cell Counter", list(filter(is_markers, sources.labels)), _markers, sources)


def find_rois(sources: Sources) -> Listing | None:
    files = [file for file in sources.labels if file.suffix in (".roi", ".zip")]
    return _listing("ImageJ", list(filter(_starts_with_points, files)), _rois, sources)


def _listing(
    tool: str, files: list[File], read: Callable[[Path], Iterator[Point]], sources: Sources
) -> Listing | None:
    if not files:
        return None
    plain = {_without_affixes(file): file for file in files}
    pairing, entries = pair(sources.photographs, list(plain)), []
    for image in sources.photographs:
        if not (partner := pairing.partners.get(image)):
            entries.append(unpaired_entry(image, pairing, f"file of {tool}'s points"))
            continue
        file, split = plain[partner], split_of(image.folders + partner.folders)
        annotation = partial(_annotation, read, file.path)
        entries.append(Entry(image, split, source=file, annotation=annotation))
    spare = left_out("files of points without an image", [plain[one] for one in pairing.spare])
    return Listing(f"{tool}'s points", entries, [*spare])


def _without_affixes(file: File) -> File:
    stem = _AFFIXES.sub("", file.stem) or file.stem
    name = "/".join([*file.folders, stem + file.suffix])
    return replace(file, path=file.path.with_stem(stem), name=name)


def _annotation(read: Callable[[Path], Iterator[Point]], path: Path) -> Annotation:
    try:
        return point_annotation(path, read(path))
    except UnusableFile:
        raise
    except (ValueError, TypeError, struct.error, zipfile.BadZipFile) as error:
        raise UnusableFile(path, f"cannot be read as ImageJ's points: {error}") from error


def _markers(path: Path) -> Iterator[Point]:
    for kind in read_xml(path, MAX_LARGE_FILE_BYTES).iter("Marker_Type"):
        label = (kind.findtext("Name") or "").strip() or f"Type {kind.findtext('Type', '').strip()}"
        for number, marker in enumerate(kind.iter("Marker"), 1):
            place = f"marker {number}"
            x, y = (to_coordinate(marker.findtext(f"Marker{a}"), f"{a} of {place}") for a in "XY")
            yield label, x, y, place


def _contents(path: Path) -> Iterator[bytes]:
    if path.suffix.lower() == ".roi":
        yield read_start(path, path, _MOST_ROI_BYTES)
        return
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if re.fullmatch(r"[^/]*\.roi", m.filename)]
        if sum(member.file_size for member in members) > _MOST_ROI_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_ROI_BYTES:,} bytes")
        yield from map(archive.read, members)


def _starts_with_points(file: File) -> bool:
    from roifile import ROI_TYPE

    try:
        return next(_contents(file.path))[6] == ROI_TYPE.POINT
    except (StopIteration, IndexError, ValueError, zipfile.BadZipFile):
        return False


def _rois(path: Path) -> Iterator[Point]:
    """Read point ROIs. Each counter of the Multi-point tool after the first is a class."""
    from roifile import ROI_TYPE, ImagejRoi

    for number, roi in enumerate(map(ImagejRoi.frombytes, _contents(path)), 1):
        if roi.roitype != ROI_TYPE.POINT:
            raise ValueError(f"ROI {number} is an outline; keep only the points")
        places = roi.coordinates().tolist()
        counters = [0] * len(places) if roi.counters is None else roi.counters.tolist()
        for n, ((x, y), counter) in enumerate(zip(places, counters, strict=True), 1):
            yield f"counter {counter}" if counter else UNNAMED, x, y, f"point {n} of ROI {number}"
