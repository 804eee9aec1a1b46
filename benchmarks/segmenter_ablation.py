"""Retrains the segmenter without each of its parts, within the training splits.

The site classifier's parts are compared at the usual C and the Hamming loss.
"""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest import mock

import numpy as np
from harness import print_table, scratch, side_by_side

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.splits.subsets import holdout
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment import pipelines
from visionstruct.segment.grid.truth import numbered
from visionstruct.sites import cascade, context

PLAIN = {"C": 1000, "loss": "hamming"}
SETTINGS = {
    "The search for the class weights": {"loss": "hamming"},
}
PARTS = {
    "cracks": ["The second stage"],
    "horses": [
        "The second stage",
        "Scene features",
        "Colour models",
        "The search for position",
    ],
    "msrc21": ["The second stage", "The gist"],
}


def changed(**changes: object) -> Iterator[AbstractContextManager[object]]:
    for name in ("OBJECTS", "SCENES", "TILES", "THIN"):
        usual = getattr(pipelines, name)
        own = {key: new(usual) if callable(new) else new for key, new in changes.items()}
        yield mock.patch.object(pipelines, name, replace(usual, **own))


def without(part: str) -> Iterator[AbstractContextManager[object]]:
    if part == "The second stage":  # the first gets its epochs
        yield from changed(
            network=lambda p: p.network._replace(stages=1, epochs=2 * p.network.epochs)
        )
    elif part == "The gist":
        yield from changed(gist=False)
    elif part == "The search for position":
        yield from changed(positions=(False,))
    elif part == "Scene features":
        yield from changed(positions=(False,))
        yield mock.patch("visionstruct.sites.scene.SceneFeatures.__call__", lambda *_: [])
    elif part == "Colour models":
        yield mock.patch.object(cascade.ColourModel, "log_ratio", lambda _, side, __: 0 * side)
        yield mock.patch.object(context, "_by_colour", lambda shares, _: shares[:0])
        yield mock.patch.object(context, "_nearness", lambda sides, *_: sides[:0])


def score(counts: np.ndarray) -> float:
    total = counts.sum(axis=0)
    return float(class_iou(total, 1)) if len(total) == 2 else class_metrics(total)["mean_iou"]


def lead(full: np.ndarray, other: np.ndarray) -> str:
    draws = np.random.default_rng(0).integers(len(full), size=(1000, len(full)))
    low, high = np.percentile([score(full[d]) - score(other[d]) for d in draws], (2.5, 97.5))
    return f"{score(full) - score(other):+.3f} ({low:+.3f} to {high:+.3f})"


def rows(data: Path) -> Iterator[tuple[str, ...]]:
    classes = "all" if data.name == "msrc21" else None
    reading = ReadOptions(classes=("all",) if classes else ())
    train, judged = holdout(open_data("segment", data, reading).for_training(), 0.4)
    values = list(judged.samples[0].mask.legend)

    def confusions(cache: Path, **options: object) -> tuple[np.ndarray, str]:
        os.environ["VISIONSTRUCT_CACHE"], started = str(cache), time.process_time()
        model = Segmenter(classes=classes, jobs=1, **options)
        model.fit(train.images, [sample.mask for sample in train.samples])
        seconds, counts = time.process_time() - started, []
        for sample, found in zip(judged.samples, model.predict(judged.images), strict=True):
            truth = sample.mask.labels() if classes else sample.mask.read()
            pair = (
                numbered(mask.astype(int), values if classes else (0, 1)) for mask in (truth, found)
            )
            counts.append(class_confusion(*pair, len(values) if classes else 2))
        return np.array(counts), f"{seconds:.0f} s"

    with scratch() as cache:  # these share one site classifier
        plain, seconds = confusions(cache, **PLAIN)
        yield data.name, "(usual C, Hamming loss)", f"{score(plain):.3f}", "", seconds
        full = confusions(cache)[0]
        yield data.name, "(defaults)", f"{score(full):.3f}", lead(full, plain), ""
        for name, options in SETTINGS.items():
            other = confusions(cache, **options)[0]
            yield data.name, name, f"{score(other):.3f}", lead(full, other), ""
    for part in PARTS[data.name]:
        with scratch() as cache, ExitStack() as stack:
            for patch in without(part):
                stack.enter_context(patch)
            other, seconds = confusions(cache, **PLAIN)
        yield data.name, part, f"{score(other):.3f}", lead(plain, other), seconds


def table(data: Path) -> list[tuple[str, ...]]:
    return list(rows(data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(PARTS)}")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    found = chain.from_iterable(side_by_side(table, [given.data / name for name in given.only]))
    print_table(("Data", "Without", "IoU", "What it adds", "CPU time"), found)


if __name__ == "__main__":
    main()
