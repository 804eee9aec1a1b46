"""Running `total`: each class's true total, estimated from the images that a person checked."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from visionstruct.cli.inputs import check_writable, open_truth
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.files.outputs import write_output
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.draws import (
    TO_CHECK,
    TOTALS,
    Counts,
    Draw,
    read_draw,
    totals_table,
)
from visionstruct.datasets.records import Dataset
from visionstruct.errors import DataError
from visionstruct.learning.task import Task
from visionstruct.metrics.totals import ADVISED, class_totals

_LISTED = 50  # the most missing images that an error names


def total(
    task: Task, predictions: Path, root: Path | None, split: str | None, reading: ReadOptions
) -> None:
    draw = read_draw(predictions)
    check_writable(predictions, [TOTALS])
    predicted = list(dict.fromkeys(label for own in draw.counts.values() for label in own))
    true = _true_counts(task, draw, predicted, root, split, reading)
    labels = list(dict.fromkeys([*predicted, *(label for own in true.values() for label in own)]))
    if unknown := labels[len(predicted) :]:
        note(f"classes of the labels that the model does not predict: {', '.join(unknown)}")
    rows = class_totals(draw.counts, true, draw.drawn, labels)
    write_output(predictions / TOTALS, totals_table(rows))
    known, rest = len(true) - len(draw.drawn), len(draw.counts) - len(true)
    note(
        f"of {len(draw.counts):,} images, {len(draw.drawn):,} were checked, {known:,} are known "
        f"from training, and {rest:,} are estimated"
    )
    if rest and len(draw.drawn) < ADVISED:
        note(
            "the interval is unreliable with so few checked images; predict with --check "
            f"{ADVISED} or more"
        )
    for name, count, estimate, low, high, _ in rows:
        say(
            f"Total of {name}: {estimate:,} (95% interval {low:,} to {high:,}); "
            f"the model counted {count:,.0f}"
        )
    say(f"Totals: {predictions / TOTALS}")


def _true_counts(
    task: Task,
    draw: Draw,
    labels: list[str],
    root: Path | None,
    split: str | None,
    reading: ReadOptions,
) -> Counts:
    """Read the true counts of every drawn image, and of the labelled training images."""
    commands = task.commands()
    data = open_truth(task, root, commands.reading_to_count(labels, reading))
    dataset, presumed = data.check(split), data.presumed_empty
    stated = tuple(sample for sample in dataset.samples if sample.image.name not in presumed)
    dataset = replace(dataset, samples=stated)
    samples = draw.samples(dataset)
    found = commands.true_counts(samples, labels, note)
    true = {image: counts for image, counts in found.items() if counts is not None}
    if missing := [image for image in draw.drawn if image not in true]:
        raise DataError(_uncovered(missing, len(draw.drawn), dataset, found))
    named = {label for own in true.values() for label in own}
    if named and named.isdisjoint(labels) and not set(dataset.classes) & set(labels):
        raise DataError(
            f"{dataset.name} labels {', '.join(sorted(named))}, but the model predicts "
            f"{', '.join(labels)}; give the labels the model's class names"
        )
    if unlabelled := [image for image in draw.training if image not in true]:
        note(
            f"training images without whole labels in {dataset.name}, which are estimated with "
            f"the rest: {len(unlabelled):,} (first: {unlabelled[0]})"
        )
    return true


def _uncovered(
    missing: list[str], drawn: int, dataset: Dataset, partial: Mapping[str, object]
) -> str:
    """Name each drawn image that has no true count, with the cause."""

    def cause(image: str) -> str:
        if image in partial:
            return "has only strokes, and needs a whole mask"
        own = Path(image).stem
        faults = (one.cause for one in dataset.unusable if Path(one.file).stem == own)
        if any(Path(other.name).stem == own for other in dataset.images):
            return "the labelled image of that name is another file; put this one there"
        return next(faults, "has no labels")

    lines = [f"\n  {image}: {cause(image)}" for image in missing[:_LISTED]]
    lines += [f"\n  and {len(missing) - _LISTED:,} more"] * (len(missing) > _LISTED)
    return (
        f"{dataset.title} has no true labels for {len(missing):,} of the {drawn:,} images in "
        f"{TO_CHECK}. Label each of these, even if it holds no objects, and run total again:"
        f"{''.join(lines)}"
    )
