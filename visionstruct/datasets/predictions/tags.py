"""Read predicted tags, from a table or from VOC's result files."""

from pathlib import Path

import numpy as np

from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.classes import FILE_NAME, SCORE_COLUMNS, class_columns
from visionstruct.datasets.predictions.naming import check_labels, match_names, require_every_image
from visionstruct.datasets.predictions.rows import (
    Row,
    choose_files,
    is_voc_result,
    make_row,
    numerals,
    read_voc_results,
)
from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.tables.sheets import read_csv
from visionstruct.datasets.tables.tags import joined, splitter


def read_tag_scores(path: Path, dataset: Dataset, notes: list[str]) -> ClassScores:
    """Read predicted tags.

    Each label holds an image's tags, joined. A tag without scores gets 1 where given, and else 0.
    """
    files = choose_files(path, [FILE_NAME], "cls", dataset.split)
    if is_voc_result(files[0]):
        rows = read_voc_results(files, boxes=False)
        given = _above_cut(rows, notes)
    else:
        given, rows = _read_table(files[0], dataset, notes)
    oddities = Oddities()
    places = match_names(given, dataset, path, oddities)
    require_every_image(places.values(), dataset, path)
    named = sorted(
        {*(row.label for row in rows), *(tag for tags in given.values() for tag in tags)}
    )
    notes += oddities.notes() + check_labels(named, dataset, path)
    tags: list[set[str]] = [set() for _ in dataset.samples]
    for image, place in places.items():
        tags[place] |= given[image]
    scores = np.array([[float(name in own) for name in named] for own in tags])
    scores[:, np.isin(named, [row.label for row in rows])] = -np.inf
    for row in (row for row in rows if row.image in places):
        scores[places[row.image], named.index(row.label)] = row.score
    return ClassScores(tuple(named), scores, tuple(joined(sorted(own)) for own in tags))


def _above_cut(rows: list[Row], notes: list[str]) -> dict[str, set[str]]:
    cut = 0.5 if all(0 <= row.score <= 1 for row in rows) else 0
    notes.append(f"the results are only scores, so a tag is given where it scores above {cut}")
    given: dict[str, set[str]] = {row.image: set() for row in rows}
    for row in (row for row in rows if row.score > cut):
        given[row.image].add(row.label)
    return given


def _read_table(
    path: Path, dataset: Dataset, notes: list[str]
) -> tuple[dict[str, set[str]], list[Row]]:
    table = read_csv(path, ("image", "label"))
    image, label = table.column("image") or 0, table.column("label") or 0
    split = splitter([cells[label] for _, cells in table.rows], dataset.classes)[0]
    given: dict[str, set[str]] = {}
    for _, cells in table.rows:
        given.setdefault(cells[image], set()).update(map(class_name, split(cells[label])))
    columns, rows = class_columns(table, set(dataset.classes).union(*given.values()), notes), []
    score = table.column(*SCORE_COLUMNS)
    try:
        if score is not None and not columns and len(given) < len(table.rows):  # a row for each tag
            for line, cells in table.rows:
                [text] = numerals(table, [cells[score]], line)
                rows.append(make_row(cells[image], cells[label], text, (), f"line {line}"))
            return _above_cut(rows, notes), rows
        for line, cells in table.rows:
            filled = [column for column in columns if cells[column]]
            texts = zip(
                filled, numerals(table, (cells[column] for column in filled), line), strict=True
            )
            rows += [
                make_row(cells[image], columns[n], text, (), f"line {line}") for n, text in texts
            ]
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return given, rows
