"""Prints the localization tables of docs/benchmarks.md: the scores, and what each part adds."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import command, peer, print_table, scratch

from visionstruct import Localizer, load
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.bootstrap import mean_ap_interval
from visionstruct.metrics.coco import coco_ap
from visionstruct.metrics.detection import detection_metrics, match_detections, scored_classes
from visionstruct.metrics.ranking import Ranking

SETS = "pcb", "aerial", "bccd", "raccoon", "cars"
ABLATIONS = {
    "The overlap loss": "--loss zero-one",
    "Components": "--components 1",
    "Dihedral augmentation": "--no-mirror",
}
RESAMPLES = 1000


def trained(data: Path, flags: str, keep: Path | None = None) -> tuple[Localizer, str]:
    with scratch() as folder:
        path = (keep or folder) / f"{data.name}.model"
        usage = command("localize", "train", data, "--model", path, *flags.split(), cache=folder)
        return load(path), f"{usage.seconds:.0f} s, {usage.resident_gb:.1f} GB"


def rankings(test: Dataset, found: Sequence[Detections]) -> list[Ranking]:
    matches = match_detections([sample.objects for sample in test.samples], found)
    return [match.ranking() for match in scored_classes(matches).values()]


def scores(test: Dataset, found: Sequence[Detections]) -> tuple[str, ...]:
    truths = [sample.objects for sample in test.samples]
    figures, interval = detection_metrics(truths, found), mean_ap_interval(rankings(test, found))
    mean_ap = "{:.3f} ({:.3f} to {:.3f})".format(figures["mean_ap"], *interval)
    return mean_ap, f"{coco_ap(truths, found):.3f}", f"{figures['mean_iou']:.3f}"


def lead(test: Dataset, full: Sequence[Detections], other: Sequence[Detections]) -> str:
    """In mean AP, with a paired bootstrap interval."""
    count = len(test.samples)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES).T
    copies = np.column_stack([np.ones(count), draws]).astype(np.uint8)
    ours, theirs = (
        np.nanmean([ranking.resampled_ap(copies) for ranking in rankings(test, found)], axis=0)
        for found in (full, other)
    )
    leads = ours - theirs
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(leads[0], *np.percentile(leads[1:], [2.5, 97.5]))


def without_box_head(model: Localizer) -> Localizer:
    """The same structured models, without the box head."""
    record = model._model
    return Localizer.from_record(
        replace(record, predictor=replace(record.predictor, box_head=None))
    )


def dlib_answers(python: Path, train: Dataset, test: Dataset) -> tuple[float, list[Detections]]:
    """A HOG detector for each class. One whose boxes dlib refuses finds nothing."""
    seconds, rows = 0.0, [[] for _ in test.samples]
    for label in train.classes:
        boxes = [sample.objects.of_classes([label]).boxes for sample in train.samples]
        job = {
            "train": [
                (str(image.content), (own - (0, 0, 1, 1)).astype(int).tolist())
                for image, own in zip(train.images, boxes, strict=True)
            ],
            "test": [str(image.content) for image in test.images],
        }
        with scratch() as folder:
            (folder / "job.json").write_text(json.dumps(job))
            spent, found = peer(python, "dlib_detector.py", folder / "job.json")
        seconds += spent
        for own, (corners, values) in zip(rows, found, strict=True):
            own += [(box, label, value) for box, value in zip(corners, values, strict=True)]
    return seconds, [
        Detections(
            np.array([row[0] for row in own], float).reshape(-1, 4),
            tuple(row[1] for row in own),
            np.array([row[2] for row in own]),
        )
        for own in rows
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(SETS)}")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--features", default="classic")
    parser.add_argument(
        "--ablate", nargs="*", choices=SETS, default=(), help="train these again without each part"
    )
    parser.add_argument(
        "--dlib", type=Path, help="a Python interpreter that has dlib: run it instead"
    )
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    given = parser.parse_args()
    header = "Data", "Training", "Mean AP", "COCO AP", "Mean IoU"
    for name in given.only:
        data = open_data("localize", given.data / name)
        test = data.for_evaluation()
        if given.dlib:
            seconds, found = dlib_answers(given.dlib, data.for_training(), test)
            print_table(header, [(name, f"{seconds:.0f} s", *scores(test, found))])
            continue
        model, cost = trained(given.data / name, f"--features {given.features}", given.keep)
        found = model.predict(test.images)
        print_table(header, [(name, cost, *scores(test, found))])
        others = {"The box head": without_box_head(model)} if given.features == "classic" else {}
        if name in given.ablate:
            others |= {
                part: trained(given.data / name, flags)[0] for part, flags in ABLATIONS.items()
            }
        leads = [
            (name, part, lead(test, found, other.predict(test.images)))
            for part, other in others.items()
        ]
        print_table(("Data", "Part", "Adds to the mean AP"), leads)


if __name__ == "__main__":
    main()
