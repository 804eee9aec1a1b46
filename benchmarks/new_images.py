"""Prints the tables of docs/benchmarks.md on `nuclei` at other exposures, and on empty fields."""

import argparse
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from harness import print_table
from PIL import Image

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.records import Dataset, Sample, TaskName
from visionstruct.datasets.splits.subsets import holdout
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.segment.segmentation import Wanted

CROP, DRAWS = 64, 3  # the side of an empty field; draws of eight training images
COUNTS_PER_LEVEL, OFFSET, READ_NOISE = 20, 100, 3  # of a simulated camera

Change = Callable[[np.ndarray], np.ndarray]


def camera(gain: float = 1, offset: float = OFFSET, noisy: bool = False) -> Change:
    def exposed(picture: np.ndarray) -> np.ndarray:
        signal = picture.mean(axis=2) * COUNTS_PER_LEVEL * gain
        if noisy:
            random = np.random.default_rng(0)
            signal = random.poisson(signal) + random.normal(0, READ_NOISE, signal.shape)
        return np.rint(signal + offset).astype(np.uint16)

    return exposed


def doubled(picture: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(picture).resize((2 * picture.shape[1], 2 * len(picture))))


CHANGES: dict[str, dict[str, Change]] = {
    "16 bits": {
        "None": camera(),
        **{f"Gain {gain}": camera(gain) for gain in (0.1, 0.25, 3)},
        "Offset 2,000": camera(offset=2000),
        "Gain 0.25, with shot noise": camera(0.25, noisy=True),
        "No objects: noise alone": lambda p: camera(noisy=True)(np.full_like(p, 10)),
        "Inverted": lambda picture: camera()(255 - picture),
        "Twice the magnification": lambda picture: camera()(doubled(picture)),
    },
    "8 bits": {
        "None": np.array,
        **{f"Gain {g}": lambda p, g=g: np.rint(p * g).astype(np.uint8) for g in (0.25, 0.5)},
    },
}


def splits(data: Path, task: TaskName, validation: bool) -> tuple[Dataset, Dataset]:
    opened = open_data(task, data)
    train = opened.for_training()
    return holdout(train, 0.4) if validation else (train, opened.for_evaluation())


def segmenter(samples: Sequence[Sample], change: Change = np.array) -> Segmenter:
    images = [change(sample.image.read()) for sample in samples]
    return Segmenter().fit(images, [sample.mask for sample in samples])


def exposure_rows(models: dict[str, Segmenter], test: Dataset) -> Iterator[tuple[object, ...]]:
    pictures = [image.read() for image in test.images]
    for depth, model in models.items():
        usual = 0
        for name, change in CHANGES[depth].items():
            images = list(map(change, pictures))
            found = list(model.segmentations(images, Wanted(objects=True)))
            count = sum(len(one.object_classes) for one in found)
            usual, iou = usual or count, ""
            if images[0].shape[:2] == pictures[0].shape[:2] and count:
                truths = (sample.mask.read() for sample in test.samples)
                iou = f"{pooled_iou(truths, (one.labels.read() for one in found)):.3f}"
            marked = f"{sum(model.unfamiliar(images))} of {len(images)}"
            yield depth, name, count, f"{count / usual - 1:+.1%}", iou, marked


def empty_crops(test: Dataset, count: int = 100, seed: int = 0) -> list[np.ndarray]:
    random, crops = np.random.default_rng(seed), []
    while len(crops) < count:
        sample = test.samples[random.integers(len(test.samples))]
        x, y = (random.integers(side - CROP + 1) for side in sample.image.size)
        if not sample.mask.read()[y : y + CROP, x : x + CROP].any():
            crops.append(sample.image.read()[y : y + CROP, x : x + CROP])
    return crops


def as_jpeg(picture: np.ndarray) -> np.ndarray:
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG")
    return np.asarray(Image.open(file))


FORMS: dict[str, Change] = {
    "As they are": np.array,
    "As JPEG": as_jpeg,
    "With zeros on one side": lambda p: np.pad(p, [(0, 0), (0, CROP // 2), (0, 0)]),
    "With zeros all around": lambda p: np.pad(p, [(CROP // 4,) * 2] * 2 + [(0, 0)]),
}


def empty_row(model: Segmenter, crops: list[np.ndarray]) -> list[int]:
    """For each form, the crops in which the model finds anything."""
    return [sum(mask.any() for mask in model.predict(map(form, crops))) for form in FORMS.values()]


def few(train: Dataset, count: int, seed: int) -> list[Sample]:
    return [
        train.samples[n]
        for n in np.random.default_rng(seed).permutation(len(train.samples))[:count]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds nuclei")
    parser.add_argument("--validation", action="store_true", help="use the training split alone")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", ".*unlike all the training images")
    train, test = splits(given.data / "nuclei", "segment", given.validation)
    models = {depth: segmenter(train.samples, own["None"]) for depth, own in CHANGES.items()}
    header = "Images", "Change", "Objects", "Against no change", "IoU", "Marked unfamiliar"
    print_table(header, exposure_rows(models, test))
    small = {f"8, draw {seed + 1}": segmenter(few(train, 8, seed)) for seed in range(DRAWS)}
    crops, trained = empty_crops(test), small | {"All": models["8 bits"]}
    rows = ((name, *empty_row(model, crops)) for name, model in trained.items())
    print_table(("Training images", *FORMS), rows)


if __name__ == "__main__":
    main()
