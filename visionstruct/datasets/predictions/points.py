"""Write and read points.csv. Its x and y are in pixels from 0, as in a table of labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from visionstruct.datasets.batches import in_batches
from visionstruct.datasets.files.text import UnusableFile, class_name, to_coordinate, to_number
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.rows import Row, numerals
from visionstruct.datasets.records import Detections
from visionstruct.datasets.tables.sheets import GrowingTable, read_csv

POINTS_NAME = "points.csv"
_COLUMNS = "image", "label", "score", "x", "y"


def write_points(
    out: Path,
    images: Sequence[ImageSource],
    detections: Iterable[Detections],
    classes: Sequence[str],
    probabilities: bool,
) -> Path:
    header = [*_COLUMNS, *["probability"] * probabilities]
    table = GrowingTable(out / POINTS_NAME, header, images, classes)
    for batch in in_batches(zip(images, detections, strict=True)):
        table.add([i.name, *row] for i, own in batch for row in point_rows(own, probabilities)[1])
    return out / POINTS_NAME


def point_rows(found: Detections, probabilities: bool) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of points.csv, without the image column."""
    columns = [found.scores, *found.points.round(2).T]
    columns += [found.probabilities] if probabilities and found.probabilities is not None else []
    rows = zip(found.labels, *(column.tolist() for column in columns), strict=True)
    return [*_COLUMNS[1:], *["probability"] * probabilities], list(map(list, rows))


def read_points(path: Path) -> list[Row]:
    """Read predicted points from a file, or from the folder that holds it."""
    path = path / POINTS_NAME if path.is_dir() else path
    if not path.is_file():
        raise UnusableFile(path, f"does not exist; points need a table of {','.join(_COLUMNS)}")
    table, rows = read_csv(path, _COLUMNS), []
    columns = [table.column(name) or 0 for name in _COLUMNS]
    table.refuse_thousands(columns[3:], path, "a point at the image's edge")
    try:
        for line, cells in table.rows:
            image, label, *numbers = (cells[column] for column in columns)
            if label or any(numbers):  # some tools give an image with no points an empty row
                if not (image and label):
                    raise ValueError(f"line {line} has no {'label' if image else 'image'}")
                score, *place = numerals(table, numbers, line)
                x, y = (to_coordinate(value, f"a coordinate on line {line}") for value in place)
                sure = to_number(score, f"the score on line {line}")
                rows.append(Row(image, class_name(label), sure, (x, y, x, y)))
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return rows
