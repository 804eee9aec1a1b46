"""Draw the random sample of `predict --check`, and match it with its true labels."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visionstruct.datasets.files.outputs import write_output
from visionstruct.datasets.files.text import UnusableFile, class_name, read_lines, to_number
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.detections import COUNTS_NAME
from visionstruct.datasets.predictions.naming import sample_index
from visionstruct.datasets.predictions.rows import numerals
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.tables.sheets import csv_bytes, read_csv, rows_of, write_csv
from visionstruct.errors import DataError

TO_CHECK, DRAW, TOTALS = "to-check.txt", "draw.csv", "totals.csv"
_TOTALS_COLUMNS = "label", "predicted", "estimate", "low", "high", "checked"
_DRAW_COLUMNS = "image", "role", "sha256"
_DRAWN, _TRAINING = "to check", "training"

Counts = dict[str, dict[str, float]]  # by image, then by class


def shuffled(images: Sequence[ImageSource], training: Collection[str]) -> list[ImageSource]:
    """Shuffle the images whose digests are not in `training`.

    The order comes from each image's hash, so a second run draws the same images, and a larger draw
    contains the smaller.
    """
    new = (image for image in images if image.digest not in training)
    return sorted(new, key=lambda i: hashlib.sha256(ascii((i.name, i.digest)).encode()).digest())


def write_draw(
    out: Path, images: Sequence[ImageSource], training: Collection[str], size: int
) -> dict[str, str]:
    """Write the first `size` images of `shuffled` as the draw. Returns file names by title."""
    known = [image for image in images if image.digest in training]
    drawn = shuffled(images, training)[:size]
    roles = [(image, _DRAWN) for image in drawn] + [(image, _TRAINING) for image in known]
    write_csv(out / DRAW, _DRAW_COLUMNS, [(i.name, role, _file_hash(i)) for i, role in roles])
    lines = "".join(f"{image.name}\n" for image in drawn)
    write_output(out / TO_CHECK, lines.encode(errors="backslashreplace"))
    return {"Images to check": TO_CHECK, "Record of the draw": DRAW}


def totals_table(rows: Sequence[Sequence[Any]]) -> bytes:
    plain = rows_of(dict(zip(_TOTALS_COLUMNS, zip(*rows, strict=True), strict=True)))
    return csv_bytes(_TOTALS_COLUMNS, [list(row.values()) for row in plain])


@dataclass(frozen=True)
class Draw:
    """The counts and the random sample that `predict --check` wrote."""

    counts: Counts  # as predicted
    drawn: list[str]
    training: list[str]  # the predicted images that the model was trained on
    hashes: dict[str, str]  # of the drawn and the training images' files

    def samples(self, dataset: Dataset) -> dict[str, Sample]:
        """Match the drawn and the training images with the data's samples, where they have one."""
        index, found = sample_index(dataset), dict[str, Sample]()
        owners: dict[Sample, str] = {}
        for name in [*self.drawn, *self.training]:
            fits = [dataset.samples[place] for place in index.find(name)[0]]
            if name in self.hashes:  # another folder or split may use the same names
                fits = [one for one in fits if _file_hash(one.image) == self.hashes[name]]
            if len(fits) > 1:
                raise DataError(
                    f"{name} may be {fits[0].image.name} or {fits[1].image.name} in "
                    f"{dataset.name}; choose with --split, or give the folder that holds one"
                )
            if fits and owners.setdefault(fits[0], name) == name:
                found[name] = fits[0]
        return found


def read_draw(folder: Path) -> Draw:
    if missing := [name for name in (TO_CHECK, COUNTS_NAME) if not (folder / name).is_file()]:
        raise DataError(
            f"{folder} has no {missing[0]}; give the --out of a `predict --check N` that finished"
        )
    counts, roles, hashes = read_counts(folder / COUNTS_NAME), {}, {}
    if (folder / DRAW).exists():
        table = read_csv(folder / DRAW, _DRAW_COLUMNS)
        for _, row in table.rows:
            image, role, digest = (row[table.column(name) or 0] for name in _DRAW_COLUMNS)
            roles[image], hashes[image] = role, digest
    spelled = {image.strip(): image for image in counts}  # reading a line strips its outer spaces
    drawn = list(dict.fromkeys(spelled.get(one, one) for _, one in read_lines(folder / TO_CHECK)))
    training = [image for image, role in roles.items() if role == _TRAINING]
    for image in (image for image in [*drawn, *training] if image not in counts):
        raise UnusableFile(folder / COUNTS_NAME, f"has no row for {image}; run predict again")
    recorded = roles.keys() - set(training)
    if set(drawn) < recorded:
        raise UnusableFile(
            folder / TO_CHECK,
            f"lacks {min(recorded - set(drawn))}, which was drawn, so the rest are no random "
            "sample; put it back, or delete the file and run predict with a smaller --check",
        )
    drawn = [image for image in drawn if roles.get(image) != _TRAINING]
    if len(drawn) < min(2, len(counts) - len(training)):
        cause = "lists too few images for an interval; run predict again with --check 20"
        raise UnusableFile(folder / TO_CHECK, cause)
    return Draw(counts, drawn, training, hashes)


def read_counts(path: Path) -> Counts:
    names, counts = ("image", "label", "count"), Counts()
    table = read_csv(path, names)
    columns = [table.column(name) or 0 for name in names]
    table.refuse_thousands(columns[2:], path, "far too low a count")
    try:
        for line, row in table.rows:
            image, label, count = (row[column] for column in columns)
            own, label = counts.setdefault(image, {}), class_name(label)
            if label in own:
                raise ValueError(f"line {line} counts {label} in {image} a second time")
            own[label] = to_number(numerals(table, [count], line)[0], f"the count on line {line}")
            if own[label] < 0 or not (image and label):
                raise ValueError(f"line {line} needs an image, a label and a count of 0 or more")
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    if not counts:
        raise UnusableFile(path, "has no rows; run predict again")
    return counts


def _file_hash(image: ImageSource) -> str:
    """Hash the image's file. Unlike the digest, this does not depend on the reading options."""
    assert isinstance(image.content, Path)
    with image.content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
