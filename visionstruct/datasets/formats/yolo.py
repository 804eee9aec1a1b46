"""Read YOLO: a text file for each image, whose rows are boxes, polygons or poses."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation, LabelledBox
from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.names import without_image_suffix
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.text import MAX_SMALL_FILE_BYTES, UnusableFile, read_lines
from visionstruct.datasets.files.tree import File, split_mentioned, split_of
from visionstruct.datasets.formats.listing import Entry, Listing, Note, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.formats.yolo_rows import SAMPLED_ROWS, YoloRow, are_poses, read_row
from visionstruct.datasets.formats.yolo_settings import Settings, nearest_settings, stated_splits
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.regions import Region, polygon_region
from visionstruct.datasets.masks.shapes import Drawing, Shape

_OTHER_LABELS = (".json", ".xml", ".geojson")


def find(sources: Sources) -> Listing | None:
    return _listing(sources, lambda entry, *file: replace(entry, annotation=partial(_boxes, *file)))


def find_polygons(sources: Sources) -> Listing | None:
    return _listing(sources, lambda entry, *file: replace(entry, drawing=partial(_drawing, *file)))


def _listing(
    sources: Sources, labelled: Callable[[Entry, Path | None, Settings], Entry]
) -> Listing | None:
    images, files = sources.photographs, sources.labels
    pairing = pair(images, [file for file in files if file.suffix == ".txt"])
    if not pairing.partners:
        return None
    listed = {file.path.absolute() for file in files}
    examples = {file.path.parent: file for file in pairing.partners.values()}
    by_folder = {folder: nearest_settings(file, listed) for folder, file in examples.items()}
    settings = list(by_folder.values())
    if not any(one.keypoint_values for one in settings):
        _refuse_poses(list(pairing.partners.values()))
    stated = stated_splits(settings, images, sources.everything)
    entries = []
    for image in images:
        if image in pairing.ambiguous:
            entries.append(unpaired_entry(image, pairing, "label file"))
            continue
        labels = pairing.partners.get(image)
        implied = split_of(image.folders + (labels.folders if labels else ()))
        split = stated.by_image.get(image) or (None if implied in stated.lists else implied)
        own = by_folder[labels.path.parent] if labels else Settings()
        entries.append(
            labelled(Entry(image, split, source=labels), labels.path if labels else None, own)
        )
    spare = [f for f in pairing.spare if f.stem != "classes" and not split_mentioned(f.stem)]
    entries = _mark_unlabelled(
        entries, set(pairing.partners), [*spare, *(f for f in files if f.suffix in _OTHER_LABELS)]
    )
    notes: list[Note] = [*left_out("label files without an image", [f for f in spare if f.folders])]
    notes += _notes(settings) + stated.notes
    if unlabelled := sum(not (e.fault or e.image in pairing.partners) for e in entries):
        notes.append(f"images without a label file, taken to hold no objects: {unlabelled}")
    lists = [dict(sorted((one.names or {}).items())) for one in settings]
    names = dict.fromkeys(name for some in lists for name in some.values())
    return Listing(
        "YOLO",
        entries,
        notes,
        {name: value for value, name in enumerate(names, start=1)},
        split_lists=stated.lists,
        class_numbers=lists[0] if all(some == lists[0] for some in lists) else {},
        settings=[path for one in settings for path in (one.source, one.yaml) if path],
    )


def _refuse_poses(files: list[File]) -> None:
    rows = []
    for file in files[:: len(files) // SAMPLED_ROWS + 1]:
        with suppress(UnusableFile):  # the fault is reported when the data is checked
            rows += [line.split() for _, line in read_lines(file.path, MAX_SMALL_FILE_BYTES)]
    if are_poses(rows):
        cause = "its rows have keypoints; give their kpt_shape in data.yaml"
        raise UnusableFile(files[0].path.parent, cause)


def _mark_unlabelled(entries: list[Entry], labelled: set[File], spare: list[File]) -> list[Entry]:
    """Take an image with no label file as empty, unless its labels seem to be misnamed or
    misplaced.
    """

    def key(file: File) -> str:
        return re.sub(r"[\W_]|labels?", "", without_image_suffix(file.stem).casefold())

    splits = {entry.split for entry in entries if entry.image in labelled}
    astray = {key(file): file for file in spare}

    def checked(entry: Entry) -> Entry:
        if entry.fault or entry.image in labelled:
            return entry
        if file := astray.get(key(entry.image)):
            return replace(entry, fault=f"has no label file, but {file.name} may be meant for it")
        if entry.split and entry.split not in splits and None not in splits:
            fault = f"has no label file, nor has any image of {entry.split}"
            return replace(entry, fault=fault, unlabelled=True)
        return replace(entry, presumed_empty=True)

    return list(map(checked, entries))


def _notes(settings: list[Settings]) -> list[str]:
    files = list(dict.fromkeys(one.source for one in settings if one.source))
    notes = []
    if files:
        more = f" and {len(files) - 1} more, the nearest to each label file" if files[1:] else ""
        notes.append(f"class names are from {files[0].parent.name}/{files[0].name}{more}")
    if not all(one.source for one in settings):
        notes.append("no data.yaml or obj.names names the classes, so they go by their numbers")
    if any(one.keypoint_values for one in settings):
        notes.append("the rows have keypoints (kpt_shape), which are ignored")
    return notes


def _boxes(path: Path | None, settings: Settings) -> Annotation:
    boxes = [LabelledBox(row.label, row.box, row.place) for row in _rows(path, settings)]
    return Annotation(path, boxes, relative=True)


def _drawing(path: Path | None, settings: Settings) -> Drawing:
    return Drawing(
        path, [Shape(r.label, r.place, partial(_region, r)) for r in _rows(path, settings)]
    )


def _region(row: YoloRow, size: Size) -> Region:
    if len(row.values) == 4:
        raise ValueError(f"{row.place} is a box, not a polygon, so it gives no mask")
    return polygon_region(
        [(np.reshape(row.values, (-1, 2)) * size).ravel().tolist()], row.place, size
    )


def _rows(path: Path | None, settings: Settings) -> list[YoloRow]:
    lines = read_lines(path, MAX_SMALL_FILE_BYTES) if path else []
    try:
        rows = [read_row(line.split(), f"line {number}", settings) for number, line in lines]
        if rows and all(len(row.values) == 6 and row.values[5] == 1 for row in rows):
            raise ValueError("its rows end in a confidence and a track id, so it holds predictions")
        return rows
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
