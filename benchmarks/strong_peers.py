"""Prints the figures of networks that are fine-tuned on one core, and their speed beside ours."""

import argparse
import os
import pickle
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from default_models import SETS, SINCE_0_2
from harness import peer, print_table, scratch

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.detection import detection_metrics
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.truth import numbered
from visionstruct.tasks.registry import TASKS

SECONDS = 60  # for which each network trains
NAMES = [name for name in SETS if name not in ("tags", *SINCE_0_2)]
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


def network(python: Path, train: Dataset, test: Dataset, script: str) -> tuple[float, float]:
    """Its score, and its CPU seconds to predict."""
    classes, count = train.classes, len(train.classes) or 2
    job = {"task": train.task, "seconds": SECONDS, "scale": SCALES.get(train.name, 1)}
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


def frozen_resnet(python: Path, train: Dataset, test: Dataset) -> tuple[str, str]:
    """Its accuracy, and its CPU seconds to train."""
    job = {"images": [image.read() for image in train.images], "truths": truths_of(train)}
    job |= {"test": [image.read() for image in test.images], "test_truths": truths_of(test)}
    with scratch() as folder:
        (folder / "job").write_bytes(pickle.dumps(job))
        accuracy, seconds = peer(python, "frozen_resnet.py", folder / "job")
    return f"{accuracy:.3f}", f"{seconds:.0f} s"


def own_prediction_seconds(train: Dataset, test: Dataset, options: dict[str, str]) -> float:
    with scratch() as cache:
        os.environ["VISIONSTRUCT_CACHE"] = str(cache)
        model = TASKS[train.task].estimator()(jobs=1, **options)
        model.fit(train.images, truths_of(train)).predict(train.images[:1])
        started = time.process_time()
        model.predict(test.images)
        return time.process_time() - started


def rows(root: Path, python: Path, name: str) -> Iterator[tuple[str, ...]]:
    task, folder, _, *flags = SETS[name]
    options = {"classes": "all"} if flags else {}
    data = open_data(task, root / folder, ReadOptions(classes=tuple(options.values())))
    train, test = data.for_training(), data.for_evaluation()
    if task == "classify":
        yield name, "Frozen ResNet-18", *frozen_resnet(python, train, test), "", ""
        return
    megapixels = sum(np.prod(image.size) for image in test.images) / 1e6
    ours = f"{own_prediction_seconds(train, test, options) / megapixels:.2f} s"
    peers = {"U-Net" if task == "segment" else "CenterNet": "networks.py"}
    peers |= {"Shallow U-Net": "shallow_unet.py"} if task == "segment" and not options else {}
    for title, script in peers.items():
        score, spent = network(python, train, test, script)
        yield name, title, f"{score:.3f}", f"{SECONDS} s", f"{spent / megapixels:.2f} s", ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("timm", type=Path, help="a Python interpreter with timm and scikit-learn")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    given = parser.parse_args()
    header = "Data", "Peer", "Figure", "Training", "Predicting a megapixel", "Ours"
    print_table(header, (row for name in given.only for row in rows(given.data, given.timm, name)))


if __name__ == "__main__":
    main()
