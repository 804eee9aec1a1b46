"""Prints the figures of networks that are fine-tuned on one core, and their speed beside ours."""

import argparse
import os
import pickle
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from default_models import SETS
from harness import peer, print_table, scratch, side_by_side

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.detection import detection_metrics
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.truth import numbered
from visionstruct.tasks.registry import TASKS

# Each network's CPU seconds of training, which are more than ours takes.
SECONDS = dict.fromkeys(SETS, 60) | {"msrc21": 120, "camvid": 120, "pcb": 120}
UNET, SHALLOW = ("U-Net", "networks.py"), ("Shallow U-Net", "shallow_unet.py")
COLUMNS, CENTERNET = ("Frozen ResNet-18", "frozen_columns.py"), ("CenterNet", "networks.py")
PEERS = {
    "scenes15": (),
    **dict.fromkeys(("cracks", "nuclei", "marrow"), (SHALLOW,)),
    **dict.fromkeys(("horses", "msrc21", "camvid"), (UNET, COLUMNS)),
    **dict.fromkeys(("pcb", "aerial", "bccd", "raccoon", "cars"), (CENTERNET,)),
}
TIMED = "cracks", "nuclei", "horses", "aerial"  # on which our prediction is timed too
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
    job = {"task": train.task, "seconds": SECONDS[train.name], "scale": SCALES.get(train.name, 1)}
    job |= {"images": [image.read() for image in train.images], "classes": count}
    job |= {"truths": plain(train, classes), "test": [image.read() for image in test.images]}
    with scratch() as folder:
        (folder / "job").write_bytes(pickle.dumps(job))
        spent = peer(python, script, folder / "job")
        found = pickle.loads((folder / "answers").read_bytes())
    if train.task == "localize" and script == SHALLOW[1]:
        return np.abs(np.subtract(found, [len(t.labels) for t in truths_of(test)])).mean(), spent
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


def own_prediction_seconds(train: Dataset, test: Dataset) -> float:
    with scratch() as cache:
        os.environ["VISIONSTRUCT_CACHE"] = str(cache)
        model = TASKS[train.task].estimator()(jobs=1)
        model.fit(train.images, truths_of(train)).predict(train.images[:1])
        started = time.process_time()
        model.predict(test.images)
        return time.process_time() - started


def rows(root: Path, python: Path, name: str) -> list[tuple[str, ...]]:
    task, folder, _, *flags = SETS[name]
    options = {"classes": "all"} if flags else {}
    data = open_data(task, root / folder, ReadOptions(classes=tuple(options.values())))
    train, test = data.for_training(), data.for_evaluation()
    if task == "classify":
        return [(name, "Frozen ResNet-18", *frozen_resnet(python, train, test), "", "")]
    megapixels = sum(np.prod(image.size) for image in test.images) / 1e6
    ours = f"{own_prediction_seconds(train, test) / megapixels:.2f} s" if name in TIMED else ""
    runs = [(title, *network(python, train, test, script)) for title, script in PEERS[name]]
    return [
        (name, title, f"{score:.3f}", f"{SECONDS[name]} s", f"{spent / megapixels:.2f} s", ours)
        for title, score, spent in runs
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("timm", type=Path, help="a Python interpreter with timm and scikit-learn")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=PEERS)
    given = parser.parse_args()
    header = "Data", "Peer", "Figure", "Training", "Predicting a megapixel", "Ours"
    tables = side_by_side(partial(rows, given.data, given.timm), given.only)
    print_table(header, chain.from_iterable(tables))


if __name__ == "__main__":
    main()
