"""YOLO's predictions: a text file an image, whose rows may end in a confidence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visionstruct.datasets.formats.yolo import read_row
from visionstruct.datasets.formats.yolo_settings import Settings, nearest_settings
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.naming import match_names
from visionstruct.datasets.predictions.rows import Row, is_voc_result, unreversed
from visionstruct.datasets.records import Dataset
from visionstruct.datasets.text import MAX_SMALL_FILE_BYTES, UnusableFile, read_lines, to_number
from visionstruct.datasets.tree import File, list_files


def yolo_files(path: Path, usual_names: Sequence[str]) -> list[File]:
    """None of a folder that holds predictions in another form."""
    files = list_files(path)
    if any(file.name in usual_names or is_voc_result(file.path) for file in files):
        return []
    texts = [file for file in files if file.suffix == ".txt" and file.stem != "classes"]
    tables = [file for file in files if file.suffix in (".csv", ".json")]
    return texts if len(texts) > len(tables) else []


def read_yolo_results(
    files: Sequence[File], dataset: Dataset, source: Path, oddities: Oddities
) -> list[Row]:
    """An image with no file has no boxes."""
    by_name = {file.name.rpartition(".")[0]: file for file in files}
    settings = _settings(files[0], dataset, source)
    rows = []
    for name, place in match_names(by_name, dataset, source, oddities).items():
        image, path = dataset.samples[place].image, by_name[name].path
        lines = read_lines(path, MAX_SMALL_FILE_BYTES)
        try:
            for number, line in lines:
                fields, where = line.split(), f"line {number}"
                if len(fields) % 2:
                    oddities.add("boxes with no confidence, scored 1 (see save_conf)", path)
                    fields.append("1")
                row = read_row(fields[:-1], where, settings)
                x0, y0, x1, y1 = (np.tile(image.size, 2) * unreversed(row.box, where)).tolist()
                score = to_number(fields[-1], f"the confidence on {where}")
                rows.append(Row(name, row.label, score, (x0, y0, x1, y1)))
        except ValueError as error:
            raise UnusableFile(path, str(error)) from error
    return rows


def _settings(first: File, dataset: Dataset, source: Path) -> Settings:
    """A list among the predictions comes before the data's."""
    own = nearest_settings(first, {file.path.absolute() for file in list_files(source)})
    beside = own.source and own.source.is_relative_to(source.absolute())
    names = own.names if beside else dataset.class_numbers or own.names
    if not names and not all(name.isdecimal() for name in dataset.classes):
        raise UnusableFile(source, "numbers its classes; name them in a classes.txt in that folder")
    return Settings(names or None)
