"""Prints the segmentation tables of docs/benchmarks.md: the scores, and what the structure adds."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from forest import Forest
from harness import command, evaluate, print_table, scratch
from PIL import Image
from threadpoolctl import threadpool_limits

import visionstruct
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample
from visionstruct.features.views import View
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.predictor import MaskPredictor
from visionstruct.segment.segmentation import Wanted
from visionstruct.sites.logits import Logits

CLASSES = {"cracks": None, "nuclei": None, "horses": None, "msrc21": "all"}
FOREST_STRIDES = {"horses": 2, "msrc21": 2}  # large objects: its filters then reach further
METHODS = "Forest", "Classifier", "Unaries", "Full"
RESAMPLES = 1000
LARGE_SIDE = 7072  # 50 megapixels


@dataclass
class ClassifierAlone:
    """Stands in for the grid model, and gives each site the classifier's likeliest class."""

    classes: int

    def terms(self, picture: np.ndarray, logits: Logits) -> np.ndarray:
        return logits.class_probabilities()

    def label(self, shares: np.ndarray) -> np.ndarray:
        return shares.argmax(axis=0)


def trained(data: Path, model: Path, *flags: str) -> str:
    classes = ("--classes", "all") if CLASSES[data.name] else ()
    usage = command(
        "segment", "train", data, "--model", model, *classes, *flags, cache=model.parent
    )
    return f"{usage.seconds:.0f} s, {usage.resident_gb:.1f} GB"


def scores(data: Path, model: Path) -> str:
    objects = ("--objects",) if data.name == "nuclei" else ()
    metrics = evaluate("segment", model, data, model.parent, *objects)
    names = ["foreground_iou"]
    if CLASSES[data.name]:
        names = ["mean_iou", "pixel_accuracy", "mean_class_accuracy"]
    names += ["object_f1", "relative_count_error"] if objects else []
    figures = "; ".join(f"{name} {metrics[name]:.3f}" for name in names)
    return "{} (the first: {:.3f} to {:.3f})".format(figures, *metrics["interval"])


def confusions(data: Path, full: MaskPredictor, unaries: MaskPredictor) -> np.ndarray:
    """(methods, test images, classes, classes + 1)."""
    dataset = open_data("segment", data, ReadOptions(classes=("all",) if full.legend else ()))
    values = tuple(full.legend) if full.legend else None

    def truth(sample: Sample) -> np.ndarray:
        return MaskTruth(sample.mask, values, frozenset(), 0).labels()

    training = dataset.for_training().samples
    stride = FOREST_STRIDES.get(data.name, 1)
    forest = Forest([one.image.read() for one in training], list(map(truth, training)), stride)

    def counts(sample: Sample) -> list[np.ndarray]:
        describer = cache(full.describer)  # the three models share their classifier
        models = ClassifierAlone(full.model.classes), unaries.model, full.model
        predictors = [replace(full, describer=describer, model=model) for model in models]
        found = [one.maps(Wanted(), View(sample.image))["labels"] for one in predictors]
        every = forest(sample.image.read()), *found
        return [class_confusion(truth(sample), labels, full.model.classes) for labels in every]

    with threadpool_limits(1), ThreadPoolExecutor(2) as pool:
        return np.swapaxes(list(pool.map(counts, dataset.for_evaluation().samples)), 0, 1)


def compared(counts: np.ndarray) -> list[str]:
    """Each method's IoU, then the full model's lead over the others, by a paired bootstrap."""

    def ious(images: np.ndarray) -> np.ndarray:
        totals = counts[:, images].sum(axis=1)
        binary = counts.shape[2] == 2
        return np.array(
            [class_iou(c, 1) if binary else class_metrics(c)["mean_iou"] for c in totals]
        )

    count = counts.shape[1]
    whole = ious(np.arange(count))
    draws = np.array(
        list(map(ious, np.random.default_rng(0).integers(count, size=(RESAMPLES, count))))
    )
    low, high = np.percentile(draws[:, -1:] - draws[:, :-1], [2.5, 97.5], axis=0)
    leads = map("{:+.3f} ({:+.3f} to {:+.3f})".format, whole[-1] - whole, low, high)
    rival = whole[1:3].max()
    return [*map("{:.3f}".format, whole), *leads, f"{(whole[-1] - rival) / (1 - rival):.1%}"]


def large_image(data: Path, model: Path) -> str:
    """Predicts a mosaic of one test image."""
    first = open_data("segment", data).for_evaluation().samples[0]
    tile = first.image.read()
    growth = [(0, LARGE_SIDE - side) for side in tile.shape[:2]]
    with scratch() as folder:
        Image.fromarray(np.pad(tile, [*growth, (0, 0)], "symmetric")).save(folder / "large.jpg")
        arguments = model, folder / "large.jpg", "--out", folder / "out"
        usage = command("segment", "predict", *arguments, cache=folder)
    return f"{usage.seconds / (LARGE_SIDE**2 / 1e6):.2f} s a megapixel, {usage.resident_gb:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(CLASSES)}")
    parser.add_argument("--only", nargs="+", choices=CLASSES, default=CLASSES)
    parser.add_argument("--features", default="classic", help="others get no comparison")
    parser.add_argument("--keep", type=Path, help="a folder for the models and their features")
    given = parser.parse_args()
    leads = [f"Lead over the {method.lower()}" for method in METHODS[:-1]]
    for name in given.only:
        with scratch() as folder:
            data, folder = given.data / name, given.keep or folder
            full, unaries = folder / f"{name}-{given.features}", folder / f"{name}-unaries"
            cost = trained(data, full, "--features", given.features)
            print_table(("Data", "Training", "Scores"), [(name, cost, scores(data, full))])
            if given.features != "classic":
                continue
            trained(data, unaries, "--pairwise", "none")
            predictors = (visionstruct.load(path)._model.predictor for path in (full, unaries))
            row = name, *compared(confusions(data, *predictors))
            print_table(("Data", *METHODS, *leads, "Error removed"), [row])
            if name == "cracks":
                print_table(("50 megapixels",), [(large_image(data, full),)])


if __name__ == "__main__":
    main()
