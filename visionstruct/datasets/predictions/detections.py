"""Scored boxes, as detections.csv, VOC result files, COCO result JSON or VOC XML."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np

from visionstruct.datasets.boxes import to_voc
from visionstruct.datasets.formats.voc import CORNERS
from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.outputs import Outputs
from visionstruct.datasets.predictions.coco_results import read_coco_results, write_coco_results
from visionstruct.datasets.predictions.naming import (
    check_labels,
    match_names,
    output_stems,
)
from visionstruct.datasets.predictions.rows import (
    Row,
    choose_files,
    is_voc_result,
    make_row,
    numerals,
    read_voc_results,
    write_voc_result,
)
from visionstruct.datasets.predictions.voc_xml import voc_xml
from visionstruct.datasets.records import CocoIds, Dataset, Detections
from visionstruct.datasets.tables import read_csv, write_csv
from visionstruct.datasets.text import UnusableFile
from visionstruct.errors import OptionError

CSV_NAME, JSON_NAME, XML_FOLDER = "detections.csv", "detections.json", "annotations"
_COLUMNS = ("image", "label", "score", *CORNERS)


def write_detections(
    out: Path,
    images: Sequence[ImageSource],
    detections: Sequence[Detections],
    format: Literal["csv", "voc", "coco", "voc-xml"] = "csv",
    *,
    threshold: float = 0.0,
    classes: Sequence[str] = (),
    coco_ids: CocoIds | None = None,
) -> Path:
    """Returns the file or folder written.

    VOC XML has no scores, so it alone keeps only the boxes that reach `threshold`. `classes`, the
    model's, gives VOC a file and COCO a stable id for each, whether or not it was found.
    """
    if format == "voc-xml":
        _write_annotations(out / XML_FOLDER, images, detections, threshold)
        return out / XML_FOLDER
    names = output_stems(images) if format == "voc" else [image.name for image in images]
    rows = [
        Row(name, label, score, tuple(box))
        for name, found in zip(names, detections, strict=True)
        for label, score, box in zip(
            found.labels, found.scores.tolist(), found.boxes.tolist(), strict=True
        )
    ]
    classes = sorted({*classes, *(row.label for row in rows)})
    if format == "csv":
        cells = ([row.image, row.label, row.score, *to_voc(row.box or ())] for row in rows)
        write_csv(out / CSV_NAME, _COLUMNS, cells)
        return out / CSV_NAME
    if format == "coco":
        write_coco_results(out / JSON_NAME, rows, classes, coco_ids)
        return out / JSON_NAME
    if format != "voc":
        raise OptionError(f"boxes are written as csv, voc, coco or voc-xml, not {format!r}")
    for label in classes:
        lines = ([r.image, r.score, *to_voc(r.box or ())] for r in rows if r.label == label)
        write_voc_result(out, "comp3_det_test", label, lines)
    return out


def _write_annotations(
    folder: Path, images: Sequence[ImageSource], detections: Sequence[Detections], threshold: float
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
    """The boxes of each of the data's images, unclipped. What was ignored is added to `notes`."""
    files = choose_files(path, [CSV_NAME, JSON_NAME], "det", dataset.split)
    if is_voc_result(files[0]):
        rows = read_voc_results(files, boxes=True)
    elif files[0].suffix.lower() == ".json":
        rows = read_coco_results(files[0], dataset)
    else:
        rows = _read_table(files[0])
    oddities = Oddities()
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


def _read_table(path: Path) -> list[Row]:
    table = read_csv(path, _COLUMNS)
    columns = [table.column(name) or 0 for name in _COLUMNS]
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
