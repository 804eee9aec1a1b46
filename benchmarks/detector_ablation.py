"""Retrains the localizer without each of its parts, within the training splits."""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from harness import print_table, side_by_side

from visionstruct import Localizer
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.datasets.splits.subsets import holdout
from visionstruct.features.views import View
from visionstruct.metrics.detection import detection_metrics, match_detections, scored_classes
from visionstruct.metrics.ranking import Ranking

SETS = "pcb", "aerial", "bccd", "raccoon", "cars"
RESAMPLES = 1000
NEW_BOARDS = "00041", "92000", "44000"  # as pcb's test split is mostly of boards that are new
PARTS: dict[str, dict[str, object]] = {
    "Components": {"components": 1},
    "The overlap loss": {"loss": "zero-one"},
    "Augmentation": {"mirror": False},
}


def split(data: Path) -> tuple[Dataset, Dataset]:
    whole = open_data("localize", data).for_training()
    if data.name != "pcb":
        return holdout(whole, 0.4)
    new = [Path(image.name).name.startswith(NEW_BOARDS) for image in whole.images]
    kept, judged = (
        replace(
            whole, samples=tuple(s for s, n in zip(whole.samples, new, strict=True) if n == side)
        )
        for side in (False, True)
    )
    return kept, judged


def run(train: Dataset, judged: Dataset, **options: object) -> tuple[Localizer, list[tuple], str]:
    """The model, its raw outputs on the judged images, and its CPU time."""
    started = time.process_time()
    model = Localizer(jobs=1, **options).fit(train.images, [s.objects for s in train.samples])
    seconds, detector = time.process_time() - started, model._model.predictor
    views = map(View, model._opened(judged.images))
    return model, [(*detector.raw_outputs(view), view.size) for view in views], f"{seconds:.0f} s"


def decided(model: Localizer, outputs: list[tuple], **weights: float) -> list[Detections]:
    return [replace(model._model.predictor, **weights).decide(*raw) for raw in outputs]


def rankings(test: Dataset, found: Sequence[Detections]) -> list[Ranking]:
    matches = match_detections([sample.objects for sample in test.samples], found)
    return [match.ranking() for match in scored_classes(matches).values()]


def lead(test: Dataset, full: Sequence[Detections], other: Sequence[Detections]) -> str:
    """The lead in mean AP, with a paired bootstrap interval."""
    count = len(test.samples)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES).T
    copies = np.column_stack([np.ones(count), draws]).astype(np.uint8)
    ours, theirs = (
        np.nanmean([ranking.resampled_ap(copies) for ranking in rankings(test, found)], axis=0)
        for found in (full, other)
    )
    leads = ours - theirs
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(leads[0], *np.percentile(leads[1:], [2.5, 97.5]))


def rows(data: Path, parts: list[str]) -> Iterator[tuple[str, ...]]:
    train, judged = split(data)
    model, outputs, seconds = run(train, judged)
    full = decided(model, outputs)

    def row(part: str, found: list[Detections], seconds: str) -> tuple[str, ...]:
        score = detection_metrics([s.objects for s in judged.samples], found)["mean_ap"]
        return data.name, part, f"{score:.3f}", lead(judged, full, found), seconds

    yield row("(defaults)", full, seconds)
    yield row("The box head", decided(model, outputs, head_weight=0, delta_weight=0), "")
    usual = decided(model, outputs, head_weight=0.35, delta_weight=1)
    yield row("The search for the box head's weights", usual, "")
    for part in parts:
        model, outputs, seconds = run(train, judged, **PARTS[part])
        yield row(part, decided(model, outputs), seconds)


def table(data: Path, parts: list[str]) -> list[tuple[str, ...]]:
    return list(rows(data, parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    tables = side_by_side(partial(table, parts=given.parts), [given.data / n for n in given.only])
    found = chain.from_iterable(tables)
    print_table(("Data", "Without", "Mean AP", "What it adds", "CPU time"), found)


if __name__ == "__main__":
    main()
