"""A table with a row a box."""

from dataclasses import dataclass, replace
from functools import partial

from visionstruct.datasets.boxes import (
    Annotation,
    Box,
    LabelledBox,
    from_coco,
    from_voc,
    stated_size,
)
from visionstruct.datasets.formats.image_tables import (
    LABEL_COLUMNS,
    ImageTable,
    Rows,
    read_image_table,
    table_files,
)
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.text import UnusableFile, to_coordinate, to_number
from visionstruct.datasets.tree import File

_CORNERS, _SIZES, _CENTRES = (
    "corners",
    "the top left corner and the size",
    "the centre and the size",
)
_FORMS = {
    ("xmin", "ymin", "xmax", "ymax"): _CORNERS,
    ("x1", "y1", "x2", "y2"): _CORNERS,
    ("x0", "y0", "x1", "y1"): _CORNERS,
    ("left", "top", "right", "bottom"): _CORNERS,
    ("bbox x", "bbox y", "bbox width", "bbox height"): _SIZES,
    **{
        (*place, *size): _CENTRES if "c" in place[0] else _SIZES
        for size in (("w", "h"), ("width", "height"))
        for place in (
            ("x", "y"),
            ("xmin", "ymin"),
            ("left", "top"),
            ("x center", "y center"),
            ("cx", "cy"),
        )
    },
}


@dataclass(frozen=True)
class Columns:
    box: tuple[int, ...]
    form: str
    label: int | None
    from_one: bool = False  # as in our own detections.csv, which has VOC's corners
    relative: bool = False


def find(sources: Sources) -> Listing | None:
    images = NamedImages(sources.photographs)
    by_file, notes = {}, []
    for file in table_files(sources):
        if (table := read_image_table(file, images)) and (columns := box_columns(table)):
            columns = replace(columns, relative=_are_fractions(table, columns))
            by_file[file] = _entries(table, columns, images)
            unit = "fractions" if columns.relative else f"pixels from {int(columns.from_one)}"
            notes.append(f"the boxes of {file.name} are read as {columns.form}, in {unit}")
            if columns.from_one:
                notes.append(f"every row of {file.name} is a true box, whatever its score")
    if not by_file:
        return None
    entries = merged(by_file)
    return Listing("a table of boxes", entries, notes + images.unlisted(entries, "table"))


def box_columns(table: ImageTable) -> Columns | None:
    sheet = table.sheet
    if not any(sheet.header):  # RetinaNet's: image, four corners, class
        fits = table.image == 0 and len(sheet.header) == 6
        return Columns((1, 2, 3, 4), _CORNERS, 5) if fits else None
    for names, form in _FORMS.items():
        found = tuple(n for name in names if (n := sheet.column(name)) is not None)
        if len(found) == 4:
            label = sheet.column(*LABEL_COLUMNS, "name", "object", "type")
            ours = names[2] == "xmax" and sheet.column("score") is not None
            return Columns(found, form, None if label == table.image else label, ours)
    return None


def _are_fractions(table: ImageTable, columns: Columns) -> bool:
    largest = 0.0
    for _, row in table.sheet.rows:
        try:
            largest = max(
                largest, *(to_number(table.sheet.numeral(row[n]), "") for n in columns.box)
            )
        except ValueError:
            continue  # named when its image is checked
    return 0 < largest <= 1.01 and not columns.from_one


def _entries(table: ImageTable, columns: Columns, images: NamedImages) -> list[Entry]:
    groups: dict[tuple[File, str | None, str | None], tuple[Entry, Rows]] = {}
    for line, row, name, split in table.named_rows():
        entry = images.entry(name, table.file, split)
        key = entry.image, entry.split, entry.fault
        groups.setdefault(key, (entry, []))[1].append((line, row))
    return [
        replace(entry, annotation=partial(_annotation, table, columns, rows))
        for entry, rows in groups.values()
    ]


def _annotation(table: ImageTable, columns: Columns, rows: Rows) -> Annotation:
    sheet, boxes = table.sheet, []
    for line, row in rows:
        cells = [row[n] for n in columns.box]
        if not any(cells):  # an image with no objects
            continue
        label = "object" if columns.label is None else row[columns.label]
        try:
            values = [to_coordinate(sheet.numeral(cell), "a coordinate") for cell in cells]
            if not label:
                raise ValueError("there is no class")
        except ValueError as error:
            raise UnusableFile(table.file.path, f"on line {line}, {error}") from error
        boxes.append(LabelledBox(label, _box(values, columns), f"line {line}"))
    sides = [sheet.column(f"image {side}", side) for side in ("width", "height")]
    stated = [None if n is None or n in columns.box else rows[0][1][n] for n in sides]
    return Annotation(table.file.path, boxes, stated_size(*stated), columns.relative)


def _box(values: list[float], columns: Columns) -> Box:
    a, b, c, d = values
    if columns.form == _CORNERS:
        return from_voc(values) if columns.from_one else (a, b, c, d)
    return from_coco(values if columns.form == _SIZES else (a - c / 2, b - d / 2, c, d))
