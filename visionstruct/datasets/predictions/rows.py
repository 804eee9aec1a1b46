"""Predictions as rows of image, class, score and box, from any kind of file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from visionstruct.datasets.boxes.objects import Box, from_voc
from visionstruct.datasets.files.outputs import GrowingFile, Outputs
from visionstruct.datasets.files.text import (
    UnusableFile,
    class_name,
    read_lines,
    to_coordinate,
    to_number,
)
from visionstruct.datasets.files.tree import list_files
from visionstruct.datasets.tables.sheets import Sheet
from visionstruct.errors import DataError

_VOC_NAME = re.compile(r"comp\d+_(?:[^_]+_)??(?:cls|det)_(?P<split>[^_]+)_(?P<label>.+)\.txt")


@dataclass(frozen=True)
class Row:
    image: str
    label: str
    score: float
    box: Box | None = None
    probability: float | None = None


def make_row(image: str, label: str, score: str, corners: Sequence[str], place: str) -> Row:
    """Parse a row from text. A box is given by VOC's corners."""
    if not image or not label:
        raise ValueError(f"{place} has no {'label' if image else 'image'}")
    box = from_voc([to_coordinate(c, f"a corner on {place}") for c in corners]) if corners else None
    # A classifier may rule a class out with -inf.
    value = float(score) if score == "-inf" else to_number(score, f"the score on {place}")
    return Row(image, class_name(label), value, box and unreversed(box, place))


def unreversed(box: Box, place: str) -> Box:
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box on {place} has reversed corners")
    return box


def numerals(table: Sheet, cells: Iterable[str], line: int) -> list[str]:
    try:
        return [table.numeral(cell) for cell in cells]
    except ValueError as error:
        raise ValueError(f"on line {line}, {error}") from error


def choose_files(
    path: Path, usual_names: Sequence[str], kind: str, split: str | None
) -> list[Path]:
    """Choose the prediction files at a path.

    In a folder, our own file comes first, then VOC result files, then the only file that fits.
    """
    files = [file.path for file in list_files(path)]
    if path.is_file():
        return files
    for name in usual_names:
        if path / name in files:
            return [path / name]
    by_split: dict[str, list[Path]] = {}
    for file in files:
        if (parts := _VOC_NAME.fullmatch(file.name)) and f"_{kind}_" in file.name:
            by_split.setdefault(parts["split"], []).append(file)
    if split in by_split or len(by_split) == 1:
        return by_split.get(str(split)) or next(iter(by_split.values()))
    suffixes = {Path(name).suffix for name in usual_names}
    others = [file for file in files if file.suffix.lower() in suffixes]
    if len(others) != 1 or by_split:
        raise DataError(
            f"{path} holds no {' or '.join(usual_names)}, and no VOC result files "
            f"(comp*_{kind}_{split or '<set>'}_<class>.txt); name the file to score"
        )
    return others


def is_voc_result(path: Path) -> bool:
    return _VOC_NAME.fullmatch(path.name) is not None


def read_voc_results(paths: Sequence[Path], *, boxes: bool) -> list[Row]:
    fields = ["id", "score", *(["left", "top", "right", "bottom"] if boxes else [])]
    rows = []
    for path in paths:
        parts = _VOC_NAME.fullmatch(path.name)
        assert parts
        label = unquote(parts["label"])
        try:
            for number, line in read_lines(path):
                values = line.rsplit(maxsplit=len(fields) - 1)  # an id may hold spaces
                if len(values) != len(fields):
                    raise ValueError(f"line {number} needs {', '.join(fields)}, between spaces")
                rows.append(make_row(values[0], label, values[1], values[2:], f"line {number}"))
        except UnusableFile:
            raise
        except ValueError as error:
            raise UnusableFile(path, str(error)) from error
    return rows


class VocResults:
    """VOC result files, one for each class, that grow as lines are added."""

    def __init__(self, out: Path, prefix: str, classes: Sequence[str]) -> None:
        outputs = Outputs(out)
        self._files = {c: GrowingFile(outputs, f"{prefix}_{_file_safe(c)}.txt") for c in classes}

    def add(self, lines: Sequence[tuple[str, Sequence[object]]]) -> None:
        """Append each (class, line) to its class's file."""
        for label, file in self._files.items():
            text = "".join(f"{' '.join(map(str, line))}\n" for own, line in lines if own == label)
            file.add(text.encode(errors="backslashreplace"))


def _file_safe(label: str) -> str:
    return re.sub(r'[\0-\x1f/\\:*?"<>|%]', lambda found: quote(found[0], safe=""), label)
