"""Prints the table of docs/benchmarks.md on new images of `nuclei` that differ from the old."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import print_table
from PIL import Image
from scipy.stats import spearmanr

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.splits.subsets import holdout
from visionstruct.metrics.segmentation import class_iou, confusion
from visionstruct.segment.segmentation import Wanted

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


def rows(data: Path, validation: bool) -> Iterator[tuple[object, ...]]:
    opened = open_data("segment", data / "nuclei")
    train = opened.for_training()
    train, test = holdout(train, 0.4) if validation else (train, opened.for_evaluation())
    pictures = [image.read() for image in test.images]
    for depth, changes in CHANGES.items():
        known = [changes["None"](image.read()) for image in train.images]
        model = Segmenter().fit(known, [sample.mask for sample in train.samples])
        usual = 0
        for name, change in changes.items():
            images = list(map(change, pictures))
            found = list(model.segmentations(images, Wanted(objects=True, expected_score=True)))
            count = sum(len(one.object_classes) for one in found)
            usual = usual or count
            marked = f"{sum(model.unfamiliar(images))} of {len(images)}"
            yield depth, name, count, f"{count / usual - 1:+.1%}", marked
            if name == "None":
                pairs = zip(test.samples, found, strict=True)
                counts = np.array([confusion(s.mask.read(), f.labels.read()) for s, f in pairs])
                ious, expected = class_iou(counts, 1), [one.expected_score for one in found]
                place = np.argsort(expected).tolist().index(ious.argmin()) + 1
                chosen = model._model.preprocessing.exposure.normalisation
                print(
                    f"IoU {class_iou(counts.sum(axis=0), 1):.3f} with the normalisation "
                    f"{chosen}; the confidence has a rank "
                    f"correlation of {spearmanr(ious, expected)[0]:.2f} with each image's IoU, and "
                    f"puts the worst ({ious.min():.2f}) in place {place}"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds nuclei")
    parser.add_argument("--validation", action="store_true", help="use the training split alone")
    given = parser.parse_args()
    header = "Images", "Change", "Objects", "Against no change", "Marked unfamiliar"
    print_table(header, rows(given.data, given.validation))


if __name__ == "__main__":
    main()
