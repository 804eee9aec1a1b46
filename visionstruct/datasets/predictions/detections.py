"""Write and read scored boxes, as detections.csv, VOC results, COCO JSON, YOLO or VOC XML."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visionstruct.datasets.batches import in_batches
from visionstruct.datasets.boxes.objects import to_voc
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.formats.box_table import refuse_rotations
from visionstruct.datasets.formats.voc import CORNERS
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.coco_results import CocoResults, read_coco_results
from visionstruct.datasets.predictions.naming import (
    check_labels,
    match_names,
    output_stems,
    voc_ids,
)
from visionstruct.datasets.predictions.points import read_points
from visionstruct.datasets.predictions.rows import (
    Row,
    VocResults,
    choose_files,
    is_voc_result,
    make_row,
    numerals,
    read_voc_results,
)
from visionstruct.datasets.predictions.voc_xml import voc_xml
from visionstruct.datasets.predictions.yolo_results import (
    read_yolo_results,
    write_yolo_results,
    yolo_files,
)
from visionstruct.datasets.records import MARKS, SOURCE, CocoIds, Dataset, Detections
from visionstruct.datasets.tables.sheets import GrowingTable, read_csv
from visionstruct.errors import OptionError

CSV_NAME, JSON_NAME, XML_FOLDER = "detections.csv", "detections.json", "annotations"
COUNTS_NAME = "counts.csv"
_COLUMNS = ("image", "label", "score", *CORNERS)


def write_detections(
    out: Path,
    images: Sequence[ImageSource],
    detections: Iterable[Detections],
    format: Literal["csv", "voc", "coco", "voc-xml", "yolo"] = "csv",
    *,
    threshold: float = 0.0,
    classes: Sequence[str] = (),
    coco_ids: CocoIds | None = None,
    probabilities: bool = False,
) -> Path:
    """Write each image's boxes as they arrive. Returns the file or folder written.

    VOC XML has no scores, so it keeps only the boxes that reach `threshold`. Each of the model's
    `classes` gets a VOC file and a stable COCO id, whether or not it was found.
    """
    if format == "voc-xml":
        _write_annotations(out / XML_FOLDER, images, detections, threshold)
        return out / XML_FOLDER
    if format == "yolo":
        return write_yolo_results(out, images, detections, classes)
    if not classes or isinstance(detections, Sequence):
        detections = list(detections)
        classes = [*classes, *(label for found in detections for label in found.labels)]
    names = voc_ids(images) if format == "voc" else [image.name for image in images]
    path, add = _open(out, format, images, sorted(set(classes)), coco_ids, probabilities)
    for batch in in_batches(zip(names, detections, strict=True)):
        add([row for name, found in batch for row in _rows(name, found, probabilities)])
    return path


def counting(
    out: Path,
    images: Sequence[ImageSource],
    detections: Iterable[Detections],
    thresholds: Mapping[str, float],
) -> Iterator[Detections]:
    """Yield the detections unchanged, while writing their counts to counts.csv."""
    names = [image.name for image in images]
    table = GrowingTable(out / COUNTS_NAME, ("image", "label", "count"), images, thresholds)

    def passing() -> Iterator[Detections]:
        for batch in in_batches(zip(names, detections, strict=True)):
            counts = [(name, Counter(found.above(thresholds).labels)) for name, found in batch]
            table.add((name, label, own[label]) for name, own in counts for label in thresholds)
            yield from (found for _, found in batch)

    return passing()


def detection_rows(found: Detections, probabilities: bool) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of detections.csv, without the image column."""
    rows = [_cells(row, probabilities)[1:] for row in _rows("", found, probabilities)]
    return [*_COLUMNS[1:], *["probability"] * probabilities], rows


def _cells(row: Row, probabilities: bool) -> list[Any]:
    chance = [row.probability] * probabilities
    return [row.image, row.label, row.score, *to_voc(row.box or ()), *chance]


def _rows(name: str, found: Detections, probabilities: bool) -> Iterator[Row]:
    chances = found.probabilities if probabilities else None
    for n, label in enumerate(found.labels):
        chance = None if chances is None else float(chances[n])
        yield Row(name, label, float(found.scores[n]), tuple(found.boxes[n].tolist()), chance)


def _open(
    out: Path,
    format: str,
    images: Sequence[ImageSource],
    classes: Sequence[str],
    ids: CocoIds | None,
    probabilities: bool,
) -> tuple[Path, Callable[[Sequence[Row]], None]]:
    if format == "csv":
        header = [*_COLUMNS, *["probability"] * probabilities]
        table = GrowingTable(out / CSV_NAME, header, images, classes)
        return out / CSV_NAME, lambda rows: table.add(_cells(row, probabilities) for row in rows)
    if format == "coco":
        return out / JSON_NAME, CocoResults(out / JSON_NAME, classes, ids).add
    if format != "voc":
        raise OptionError(f"boxes are written as csv, voc, coco or voc-xml, not {format!r}")
    files = VocResults(out, "comp3_det_test", classes)
    return out, lambda rows: files.add(
        [(row.label, [row.image, row.score, *to_voc(row.box or ())]) for row in rows]
    )


def _write_annotations(
    folder: Path, images: Sequence[ImageSource], detections: Iterable[Detections], threshold: float
) -> None:
    outputs, names = (
        Outputs(folder.parent),
        [f"{folder.name}/{s}.xml" for s in output_stems(images)],
    )
    outputs.check(names)
    for name, image, found in zip(names, images, detections, strict=True):
        kept = found.scores >= threshold
        outputs.write(name, voc_xml(image, list(compress(found.labels, kept)), found.boxes[kept]))


def read_detections(
    path: Path, dataset: Dataset, notes: list[str] | None = None
) -> list[Detections]:
    """Read the unclipped boxes of each image in the data. Adds to `notes` what was ignored."""
    oddities = Oddities()
    rows = read_points(path) if dataset.has_points else _read_rows(path, dataset, oddities)
    corners = np.reshape([row.box or () for row in rows], (-1, 4))
    if rows and corners.max() <= 1.01 and (len(rows) > 4 or corners.min() < 0):
        raise UnusableFile(path, "its boxes are fractions of the image's size, not pixels")
    places = match_names((row.image for row in rows), dataset, path, oddities)
    orders: list[list[int]] = [[] for _ in dataset.samples]
    for order, row in enumerate(rows):
        if row.image in places:
            orders[places[row.image]].append(order)
    unknown = check_labels((row.label for row in rows), dataset, path)
    if notes is not None:
        notes += oddities.notes() + unknown + ([] if rows else [f"{path.name} holds no boxes"])
    return [
        Detections(
            np.array([rows[n].box for n in order], dtype=float).reshape(-1, 4),
            tuple(rows[n].label for n in order),
            np.array([rows[n].score for n in order], dtype=float),
            np.array(order, dtype=int),
        )
        for order in orders
    ]


def _read_rows(path: Path, dataset: Dataset, oddities: Oddities) -> list[Row]:
    if texts := yolo_files(path, [CSV_NAME, JSON_NAME]) if path.is_dir() else []:
        return read_yolo_results(texts, dataset, path, oddities)
    files = choose_files(path, [CSV_NAME, JSON_NAME], "det", dataset.split)
    if is_voc_result(files[0]):
        return read_voc_results(files, boxes=True)
    if files[0].suffix.lower() == ".json":
        return read_coco_results(files[0], dataset)
    return _read_table(files[0], oddities)


def _read_table(path: Path, oddities: Oddities) -> list[Row]:
    table = read_csv(path, _COLUMNS)
    columns = [table.column(name) or 0 for name in _COLUMNS]
    refuse_rotations(table, path)
    table.refuse_thousands(columns[3:], path)
    for n, name in enumerate(table.header):
        if name and n not in columns and name not in ("probability", SOURCE, *MARKS):
            oddities.add("columns that are not read", name)
    rows = []
    try:
        for line, cells in table.rows:
            image, label, *numbers = (cells[column] for column in columns)
            if label or any(numbers):  # some tools give an image with no boxes an empty row
                score, *corners = numerals(table, numbers, line)
                rows.append(make_row(image, label, score, corners, f"line {line}"))
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return rows
