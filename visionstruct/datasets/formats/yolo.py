"""YOLO: a text file an image, whose rows are boxes, polygons, or boxes with keypoints."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.boxes import Annotation, Box, LabelledBox
from visionstruct.datasets.formats.listing import Entry, Listing, spare_notes, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.formats.yolo_settings import Settings, nearest_settings, stated_splits
from visionstruct.datasets.images import Size
from visionstruct.datasets.pairing import pair
from visionstruct.datasets.shapes import Drawing, Region, Shape, polygon_region
from visionstruct.datasets.text import MAX_SMALL_FILE_BYTES, UnusableFile, read_lines, to_number
from visionstruct.datasets.tree import split_mentioned, split_of

_LARGEST_FRACTION = 2  # a box may overhang its image, but more than this is in pixels
_KITTI_FIELDS = (15, 16)


class YoloRow(NamedTuple):
    label: str
    values: list[float]  # fractions: a centre and a size, or a polygon
    place: str

    @property
    def box(self) -> Box:
        if len(self.values) == 4:
            x, y, width, height = self.values
            return x - width / 2, y - height / 2, x + width / 2, y + height / 2
        across, down = self.values[::2], self.values[1::2]
        return min(across), min(down), max(across), max(down)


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
        entries.append(labelled(Entry(image, split), labels.path if labels else None, own))
    spare = [f for f in pairing.spare if f.stem != "classes" and not split_mentioned(f.stem)]
    notes = spare_notes("label files without an image", [f for f in spare if f.folders])
    notes += _notes(settings) + stated.notes
    if unlabelled := len(images) - len(pairing.partners) - len(pairing.ambiguous):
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
    )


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
        return [read_row(line.split(), f"line {number}", settings) for number, line in lines]
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error


def read_row(fields: list[str], place: str, settings: Settings) -> YoloRow:
    if len(fields) in _KITTI_FIELDS and fields[0][0].isalpha():
        raise ValueError(
            f"{place} is in KITTI's format, which is not read; put its fields 1 and 5 to 8 in a "
            "table with the columns image, class, xmin, ymin, xmax and ymax"
        )
    if settings.keypoint_values:
        if len(fields) not in (5, 5 + settings.keypoint_values):
            expected = f"the {5 + settings.keypoint_values} that kpt_shape implies"
            raise ValueError(f"{place} has {len(fields)} fields, not {expected}")
        fields = fields[:5]
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(f"{place} has {len(fields)} fields, not class, x, y, width and height")
    number, *values = (to_number(field, f"a value on {place}") for field in fields)
    names = settings.names
    if not number.is_integer() or number < 0 or (names is not None and number not in names):
        known = f"the {len(names)} named classes" if names is not None else "0, 1, 2, …"
        raise ValueError(f"{place} has class {fields[0]}, which is not among {known}")
    if max(map(abs, values)) > _LARGEST_FRACTION:
        raise ValueError(f"{place} is in pixels, but YOLO takes fractions of the image's size")
    if len(values) > 4 and values[6::3] and set(values[6::3]) <= {0, 1, 2} and 2 in values[6::3]:
        raise ValueError(f"{place} has keypoints; give their kpt_shape in data.yaml")
    return YoloRow(names[int(number)] if names else str(int(number)), values, place)
