"""Read a table with a row for each box or point."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from visionstruct.datasets.boxes.objects import (
    Annotation,
    Box,
    LabelledBox,
    from_coco,
    from_voc,
    stated_size,
)
from visionstruct.datasets.files.text import Unclear, UnusableFile, to_coordinate, to_number
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.attributes import (
    CROWD,
    DIFFICULT,
    NO_COLUMN,
    OBJECT_COLUMNS,
    UNNAMED,
    class_field,
)
from visionstruct.datasets.formats.image_tables import (
    MISSING,
    ImageTable,
    Rows,
    is_set,
    read_image_table,
    table_files,
)
from visionstruct.datasets.formats.listing import Entry, Listing, Note
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.tables.sheets import Sheet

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
_POINT = "x and y"
_POINT_FORMS = ("x", "y"), ("cx", "cy"), ("x center", "y center"), ("xm", "ym"), ("col", "row")
_SCORE_COLUMNS = "score", "confidence", "conf", "probability"
_IMAGE_SIZE = ("image width", "width", "image height", "height", "img width", "img height")


@dataclass(frozen=True)
class Columns:
    box: tuple[int, ...]
    form: str
    from_one: bool = False  # whether pixels count from 1, as in VOC and our detections.csv
    relative: bool = False
    difficult: int | None = None
    crowd: int | None = None
    name_of: Callable[[list[str]], str] = lambda _: UNNAMED
    is_weak: Callable[[list[str]], bool] = lambda _: False  # whether a row scores below --min-score


def find(sources: Sources) -> Listing | None:
    images = NamedImages(sources.photographs)
    by_file, notes = {}, list[Note]()
    for file in table_files(sources):
        if (table := read_image_table(file, images)) and (columns := box_columns(table)):
            columns, unread = _completed(table, columns, sources.options.label_column)
            columns = _with_score_cut(table, columns, sources.options.min_score)
            notes += table.unread(unread)
            by_file[file] = _entries(table, columns, images)
            unit = "fractions" if columns.relative else f"pixels from {int(columns.from_one)}"
            kind = "points" if columns.form == _POINT else "boxes"
            notes.append(f"the {kind} of {file.name} are read as {columns.form}, in {unit}")
    if not by_file:
        return None
    entries = merged(by_file)
    return Listing(f"a table of {kind}", entries, notes + images.unlisted(entries, "table"))


def box_columns(table: ImageTable) -> Columns | None:
    sheet = table.sheet
    if not any(sheet.header):  # RetinaNet's format: image, four corners, class
        fits = table.image == 0 and len(sheet.header) == 6
        return Columns((1, 2, 3, 4), _CORNERS) if fits else None
    for names, form in _FORMS.items():
        found = tuple(n for name in names if (n := sheet.column(name)) is not None)
        if len(found) == 4:
            ours = names[2] == "xmax" and sheet.column("score") is not None
            return Columns(found, form, from_one=ours)
    sized = sheet.column("w", "h", "width", "height") is not None
    for pair in _POINT_FORMS:
        found = tuple(n for name in pair if (n := sheet.column(name)) is not None)
        # A width without a height more likely means boxes with a column missing.
        if len(found) == 2 and not (sized and None in map(sheet.column, ("width", "height"))):
            return Columns(found * 2, _POINT)
    return None


def _completed(
    table: ImageTable, columns: Columns, chosen: str | None
) -> tuple[Columns, list[int]]:
    """Identify a box table's remaining columns. Also returns those that have no meaning."""
    sheet, path = table.sheet, table.file.path
    sheet.refuse_thousands(columns.box, path)
    boxes = _numbers(table, columns.box)
    if 0 < boxes.max(initial=0) <= 1.01:
        columns = replace(columns, relative=True, from_one=False)
        overhang = (boxes[:, :2] + boxes[:, 2:]).max() > 1.05
        if columns.form == _SIZES and overhang and (2 * boxes[:, :2] > boxes[:, 2:] - 0.02).all():
            raise Unclear(
                f"{path}: its boxes fit their images only if x and y are their centres; "
                "if so, head them x_center and y_center"
            )
    if not any(sheet.header):
        if len(_numbers(table, range(1, 6))) == len(boxes) > 0:
            raise Unclear(
                f"{path} has five columns of numbers and no header; "
                "add one, such as image,xmin,ymin,xmax,ymax,class"
            )
        return replace(columns, name_of=table.class_names(len(sheet.header) - 1)), []
    refuse_rotations(sheet, path)
    names = [chosen] if chosen else OBJECT_COLUMNS
    found = {
        sheet.header[n]: n for n in map(sheet.column, names) if n is not None and n != table.image
    }
    label = found.get(class_field(found, None, path, names) or "")
    if chosen and chosen != NO_COLUMN and label is None:
        raise Unclear(f"{path} has no column {chosen}; it has {', '.join(sheet.header)}")
    difficult, crowd = sheet.column(*sorted(DIFFICULT)), sheet.column(*sorted(CROWD))
    rest = table.others([*columns.box, label, difficult, crowd, *map(sheet.column, _IMAGE_SIZE)])
    if rest and label is None and not chosen:
        raise Unclear(
            f"{path}: the class may be in the column {' or '.join(sheet.header[n] for n in rest)}; "
            "name it with --label-column, or give --label-column none for one class"
        )
    if not chosen:
        table.refuse_flags(rest, label)
    columns = columns if label is None else replace(columns, name_of=table.class_names(label))
    return replace(columns, difficult=difficult, crowd=crowd), rest


def _with_score_cut(table: ImageTable, columns: Columns, least: float | None) -> Columns:
    """Mark the rows that score under `least` as non-objects. A table with scores requires it."""
    column = table.sheet.column(*_SCORE_COLUMNS)
    if (
        column is None
        or not len(scores := np.unique(_numbers(table, [column])))
        or table.is_flag(column)
    ):
        return columns
    if least is None:
        raise Unclear(
            f"{table.file.path} has boxes with scores from {scores[0]:.3g} to {scores[-1]:.3g}, so "
            "its weak rows may be no objects; give --min-score with the lowest score of a true box "
            "(--min-score=-inf keeps all, as after predict --threshold auto)"
        )

    def is_weak(row: list[str]) -> bool:
        return (
            bool(row[column]) and to_number(table.sheet.numeral(row[column]), "the score") < least
        )

    return replace(columns, is_weak=is_weak)


def refuse_rotations(sheet: Sheet, path: Path) -> None:
    """Refuse rotated boxes, since tools differ in an angle's unit, direction and pivot."""
    for name in ("rotation", "angle", "theta", "x3", "x4"):
        if (n := sheet.column(name)) is not None and any(
            row[n].strip("-0.,") for _, row in sheet.rows
        ):
            raise Unclear(
                f"{path} has turned boxes (the column {sheet.header[n]}), which a table cannot "
                "give; list their upright hulls"
            )


def _numbers(table: ImageTable, columns: Sequence[int]) -> np.ndarray:
    """Parse the columns as numbers. A faulty row is skipped here, and reported with its image."""
    found = []
    for _, row in table.sheet.rows:
        with suppress(ValueError):
            found.append([to_number(table.sheet.numeral(row[n]), "") for n in columns])
    return np.reshape(found, (-1, len(columns)))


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
        label = columns.name_of(row)
        try:
            if MISSING.issuperset(filter(None, cells)) or table.denies(row) or columns.is_weak(row):
                continue  # the row describes no object
            values = [to_coordinate(sheet.numeral(cell), "a coordinate") for cell in cells]
            if not label:
                raise ValueError("there is no class")
        except ValueError as error:
            raise UnusableFile(table.file.path, f"on line {line}, {error}") from error
        hard, crowd = (n is not None and is_set(row[n]) for n in (columns.difficult, columns.crowd))
        boxes.append(
            LabelledBox(label, _box(values, columns), f"line {line}", hard or crowd, crowd)
        )
    sides = [sheet.column(f"image {side}", f"img {side}", side) for side in ("width", "height")]
    stated = [None if n is None or n in columns.box else rows[0][1][n] for n in sides]
    return Annotation(
        table.file.path,
        boxes,
        stated_size(*stated),
        columns.relative,
        points=columns.form == _POINT,
    )


def _box(values: list[float], columns: Columns) -> Box:
    a, b, c, d = values
    if columns.form in (_CORNERS, _POINT):
        return from_voc(values) if columns.from_one else (a, b, c, d)
    return from_coco(values if columns.form == _SIZES else (a - c / 2, b - d / 2, c, d))
