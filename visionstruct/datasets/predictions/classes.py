"""Write and read a classifier's scores, as predictions.csv or as VOC result files."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from visionstruct.datasets.batches import in_batches
from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.predictions.naming import (
    check_labels,
    match_names,
    require_every_image,
    voc_ids,
)
from visionstruct.datasets.predictions.rows import (
    Row,
    VocResults,
    choose_files,
    is_voc_result,
    make_row,
    numerals,
    read_voc_results,
)
from visionstruct.datasets.records import MARKS, SOURCE, ClassScores, Dataset
from visionstruct.datasets.tables.sheets import GrowingTable, Sheet, read_csv
from visionstruct.errors import OptionError

FILE_NAME = "predictions.csv"
ABSTAINED = "abstained"
SCORE_COLUMNS = ("score", "confidence", "conf", "probability", "prob")


class ClassAnswer(NamedTuple):
    label: str
    score: float
    scores: np.ndarray  # one for each class
    more: Sequence[float] = ()  # its probability, and whether the model abstained


def write_class_scores(
    out: Path,
    images: Sequence[ImageSource],
    scores: ClassScores,
    format: Literal["csv", "voc"] = "csv",
) -> Path:
    """Write class scores. Returns the file, or `out` for VOC's files of one class each."""
    pairs = zip(scores.labels, scores.scores, strict=True)
    answers = (
        ClassAnswer(label, float(row[scores.classes.index(label)]), row) for label, row in pairs
    )
    return stream_class_scores(out, images, scores.classes, answers, format)


def stream_class_scores(
    out: Path,
    images: Sequence[ImageSource],
    classes: Sequence[str],
    answers: Iterable[ClassAnswer],
    format: Literal["csv", "voc"] = "csv",
    more: Sequence[str] = (),
) -> Path:
    """Write class scores as they arrive, so that an interrupted run keeps them.

    `more` names the columns of each answer's `more`.
    """
    if format == "voc":
        files = VocResults(out, "comp1_cls_test", classes)
        for batch in in_batches(zip(voc_ids(images), answers, strict=True)):
            scored = [(name, zip(classes, a.scores.tolist(), strict=True)) for name, a in batch]
            files.add([(label, (name, score)) for name, pairs in scored for label, score in pairs])
        return out
    if format != "csv":
        raise OptionError(f"class scores are written as csv or voc, not {format!r}")
    names = [image.name for image in images]
    header = ["image", "label", "score", *more, *classes]
    table = GrowingTable(out / FILE_NAME, header, images)
    for batch in in_batches(zip(names, answers, strict=True)):
        table.add([name, a.label, a.score, *a.more, *a.scores.tolist()] for name, a in batch)
    return out / FILE_NAME


def read_class_scores(path: Path, dataset: Dataset, notes: list[str] | None = None) -> ClassScores:
    """Read the class scores of each image in the data. Adds to `notes` what was ignored."""
    notes = [] if notes is None else notes
    files = choose_files(path, [FILE_NAME], "cls", dataset.split)
    if is_voc_result(files[0]):
        answers, others = read_voc_results(files, boxes=False), list[Row]()
    else:
        answers, others = _read_table(files[0], dataset, notes)
    oddities = Oddities()
    places = match_names((row.image for row in answers), dataset, path, oddities)
    require_every_image(places.values(), dataset, path)
    answers, others = ([row for row in rows if row.image in places] for rows in (answers, others))
    notes += oddities.notes() + check_labels((row.label for row in answers + others), dataset, path)

    classes = sorted({*dataset.classes, *(row.label for row in answers + others)})
    columns = {label: column for column, label in enumerate(classes)}
    scores = np.full((len(dataset.samples), len(classes)), -np.inf)
    best: dict[int, Row] = {}
    for row in answers:
        if row.score > best.setdefault(places[row.image], row).score:
            best[places[row.image]] = row
    # A class's own column overrides `score`, which may be on another scale.
    for rows in (answers, others):
        seen: dict[tuple[int, int], float] = {}
        for row in rows:
            cell = places[row.image], columns[row.label]
            if seen.setdefault(cell, row.score) != row.score:
                raise UnusableFile(path, f"gives {row.image} two scores for {row.label}")
            scores[cell] = row.score
    return ClassScores(tuple(classes), scores, tuple(best[place].label for place in sorted(best)))


def _read_table(path: Path, dataset: Dataset, notes: list[str]) -> tuple[list[Row], list[Row]]:
    """Read each row's predicted class, and the scores in the classes' own columns."""
    table = read_csv(path, ("image", "label"))
    image, label = table.column("image"), table.column("label")
    score = table.column(*SCORE_COLUMNS)
    assert image is not None and label is not None
    known = {*dataset.classes, *(class_name(cells[label]) for _, cells in table.rows)} - {""}
    by_class = class_columns(table, known, notes)
    answers, others, first = [], [], dict[str, str]()
    try:
        for line, cells in table.rows:
            given = [(cells[label], "1" if score is None else cells[score])]
            given += [(name, cells[column]) for column, name in by_class.items() if cells[column]]
            texts = numerals(table, (text for _, text in given), line)
            answer, *rest = (
                make_row(cells[image], name, text, (), f"line {line}")
                for (name, _), text in zip(given, texts, strict=True)
            )
            if score is None and first.setdefault(answer.image, answer.label) != answer.label:
                raise ValueError(f"line {line} gives {answer.image} a second class, with no score")
            answers.append(answer)
            others += rest
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return answers, others


def class_columns(table: Sheet, known: Collection[str], notes: list[str]) -> dict[int, str]:
    """Find the columns that hold a class's scores. Adds a note that names any others."""
    spellings = {name.casefold(): name for name in sorted(known)}
    own = [table.column("image"), table.column("label"), table.column(*SCORE_COLUMNS)]
    for name, last in (
        ("probability", False),
        (ABSTAINED, False),
        *((mark, True) for mark in (SOURCE, *MARKS)),
    ):
        places = [n for n, heading in enumerate(table.header) if heading == name]
        if len(places) > (name in spellings):
            own.append(places[-last])
    spare = {n: class_name(name) for n, name in enumerate(table.header) if n not in own}
    by_class = {
        column: name if name in known else spellings[name.casefold()]
        for column, name in spare.items()
        if name.casefold() in spellings
    }
    if ignored := [name for column, name in spare.items() if name and column not in by_class]:
        notes.append(f"columns that name no class of this split, ignored: {', '.join(ignored)}")
    return by_class
