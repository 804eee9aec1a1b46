"""Prints one row of the first table of docs/benchmarks.md: a default model on one core, and a
network that is fine-tuned for as long."""

import argparse
import os
import pickle
import resource
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from harness import peer, print_table, scratch

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.detection import detection_metrics
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.truth import numbered
from visionstruct.tasks.registry import TASKS

# By which the network's images are scaled, so that its crops of 128 pixels hold whole objects; or
# the pixels along their longer side.
SCALES = {"horses": 1.25, "msrc21": 0.6, "camvid": 0.8, "aerial": 0.5, "bccd": 0.35, "cars": 0.75}
SCALES["raccoon"] = 128


def truths_of(part: Dataset) -> list[Any]:
    return [one.mask or one.objects or one.label for one in part.samples]


def plain(part: Dataset, classes: Sequence[str]) -> list[np.ndarray]:
    """The truths as the network takes them."""
    if part.task == "localize":
        return [np.c_[t.boxes, list(map(classes.index, t.labels))] for t in truths_of(part)]
    if not classes:
        return [numbered(mask.read().astype(int), (0, 1)) for mask in truths_of(part)]
    return [numbered(mask.labels(), list(mask.legend)) for mask in truths_of(part)]


def network(
    python: Path, train: Dataset, test: Dataset, seconds: float, script: str = "networks.py"
) -> tuple[float, float]:
    """Its score, and its CPU seconds to predict."""
    classes, count = train.classes, len(train.classes) or 2
    job = {"task": train.task, "seconds": seconds, "scale": SCALES.get(train.name, 1)}
    job |= {"images": [image.read() for image in train.images], "classes": count}
    job |= {"truths": plain(train, classes), "test": [image.read() for image in test.images]}
    with scratch() as folder:
        (folder / "job").write_bytes(pickle.dumps(job))
        spent = peer(python, script, folder / "job")
        found = pickle.loads((folder / "answers").read_bytes())
    if train.task == "localize":
        boxes = [
            Detections(a[:, :4], tuple(classes[int(k)] for k in a[:, 4]), a[:, 5]) for a in found
        ]
        return detection_metrics(truths_of(test), boxes)["mean_ap"], spent
    pairs = zip(plain(test, classes), found, strict=True)
    counts = np.sum([class_confusion(*pair, count) for pair in pairs], axis=0)
    return class_metrics(counts)["mean_iou"] if classes else class_iou(counts, 1), spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, help="one data set's folder")
    parser.add_argument("--classes", action="store_true", help="keep the masks' classes apart")
    parser.add_argument("--features", default="classic")
    parser.add_argument("--timm", type=Path, help="a Python interpreter that has timm")
    parser.add_argument("--keep", type=Path, help="a folder for the model")
    given = parser.parse_args()
    data = open_data(given.task, given.data, ReadOptions(classes=("all",) * given.classes))
    train, test = data.for_training(), data.for_evaluation()
    options = {"features": given.features} | ({"classes": "all"} if given.classes else {})
    model = TASKS[given.task].estimator()(jobs=1, **options)
    with scratch() as cache:
        os.environ["VISIONSTRUCT_CACHE"] = str(cache)
        model.fit(train.images, truths_of(train))
        seconds, score = time.process_time(), model.score(test.images, truths_of(test))
    megapixels = sum(np.prod(image.size) for image in test.images) / 1e6
    row = [given.data.name, f"{score:.3f}", f"{seconds:.0f} s"]
    row += [f"{(time.process_time() - seconds) / megapixels:.2f} s"]
    row += [f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"]
    header = ["Data", "Score", "CPU time to train", "To predict a megapixel", "Memory"]
    if given.keep:
        model.save(
            given.keep / f"{given.data.name}{f'-{given.features}'.removesuffix('-classic')}.model"
        )
    if given.timm:
        score, spent = network(given.timm, train, test, seconds)
        header += ["The network's score", "To predict a megapixel"]
        row += [f"{score:.3f}", f"{spent / megapixels:.2f} s"]
    print_table(header, [row])


if __name__ == "__main__":
    main()
