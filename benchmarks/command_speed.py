"""Whole commands, each from an empty feature cache."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Usage, command, evaluate, peer, scratch
from PIL import Image
from solver_speed import Row, compared, missing

from visionstruct import load
from visionstruct.datasets.demo.scenes import horse_scenes
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Dataset, Detections
from visionstruct.metrics.detection import detection_metrics


def train(task: str, data: Path, *options: object) -> tuple[Usage, float]:
    """Also gives the seconds that the final fits spent in the solver."""
    with scratch() as folder:
        usage = command(task, "train", data, "--model", folder / "model", *options, cache=folder)
        return usage, sum(fit.certificate.seconds for fit in load(folder / "model").training_.fits)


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


def detector(data: Path, dlib: Path | None) -> Iterator[Row]:
    work = "`localize train -C 100 --jobs 1 --no-review` on `cars`"
    if dlib is None:
        yield missing(work, "dlib's HOG trainer", "1×")
        return
    cars = open_data("localize", data / "cars")
    with scratch() as folder:
        flags = "--model", folder / "model", "-C", 100, "--jobs", 1, "--no-review"
        ours = command("localize", "train", data / "cars", *flags, cache=folder)
        own_ap = evaluate("localize", folder / "model", data / "cars", folder)["mean_ap"]
    test = cars.for_evaluation()
    theirs, found = dlib_answers(dlib, cars.for_training(), test)
    their_ap = detection_metrics([sample.objects for sample in test.samples], found)["mean_ap"]
    against = f"dlib's HOG trainer (AP {their_ap:.3f})"
    yield compared(f"{work} (AP {own_ap:.3f})", against, ours.seconds, theirs, "1×")


def jobs(data: Path) -> Iterator[Row]:
    for task, name in (
        ("classify", "scenes15"),
        ("segment", "horses"),
        ("localize", "bccd"),
    ):
        two, one = (train(task, data / name, "--jobs", count) for count in (2, 1))
        work = f"`{task} train --jobs 2` on `{name}`"
        yield compared(work, "`--jobs 1`", two[0].seconds, one[0].seconds, "1.7×")
        yield compared("The same, its final solve alone", "`--jobs 1`", two[1], one[1], "1.7×")


def scale() -> Iterator[Row]:
    usages = []
    for count in (300, 3000):
        with scratch() as folder:
            for name, pictures in zip(("images", "masks"), horse_scenes(count), strict=True):
                (folder / name).mkdir()
                for n, picture in enumerate(pictures):
                    Image.fromarray(picture).save(folder / name / f"{n}.png")
            usages.append(train("segment", folder, "-C", 1000, "--no-mirror", "--jobs", 2)[0])
    few, many = usages
    work, times = (
        "`segment train --jobs 2`, 3,000 synthetic images",
        f"{many.seconds:.0f} s against {few.seconds:.0f} s",
    )
    yield work, "300 images", times, f"{many.seconds / few.seconds:.1f}× the time", "at most 12×"
    yield "The same, peak private memory", "", f"{many.private_gb:.2f} GB", "", "under 2 GB"
