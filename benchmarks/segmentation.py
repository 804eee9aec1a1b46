"""Prints what the structured model adds to the segmenter's site classifier."""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from harness import command, print_table, scratch, side_by_side

from visionstruct import Segmenter, load
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample
from visionstruct.features.views import View
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.segmentation import Wanted
from visionstruct.sites.logits import Logits

CLASSES = {"cracks": None, "nuclei": None, "horses": None, "msrc21": "all"}
METHODS = "Classifier", "Unaries", "Full"
RESAMPLES = 1000


@dataclass
class ClassifierAlone:
    """Stands in for the grid model, and gives each site the classifier's likeliest class."""

    classes: int

    def terms(self, picture: np.ndarray, logits: Logits) -> np.ndarray:
        return logits.class_probabilities()

    def label(self, shares: np.ndarray) -> np.ndarray:
        return shares.argmax(axis=0)


def confusions(data: Path, model: Segmenter, without_pairs: Segmenter) -> np.ndarray:
    """(methods, test images, classes, classes + 1)."""
    full, unaries = model._model.predictor, without_pairs._model.predictor
    dataset = open_data("segment", data, ReadOptions(classes=("all",) if full.legend else ()))
    values = tuple(full.legend) if full.legend else None

    def truth(sample: Sample) -> np.ndarray:
        return MaskTruth(sample.mask, values, frozenset(), 0).labels()

    def counts(sample: Sample) -> list[np.ndarray]:
        describer = cache(full.describer)  # the three models share their classifier
        models = ClassifierAlone(full.model.classes), unaries.model, full.model
        predictors = [replace(full, describer=describer, model=one) for one in models]
        view = View(*model._opened([sample.image]))  # with the model's normalisation
        found = [one.maps(Wanted(), view)["labels"] for one in predictors]
        return [class_confusion(truth(sample), labels, full.model.classes) for labels in found]

    return np.swapaxes(list(map(counts, dataset.for_evaluation().samples)), 0, 1)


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
    rival = whole[:-1].max()
    return [*map("{:.3f}".format, whole), *leads, f"{(whole[-1] - rival) / (1 - rival):.1%}"]


def row(data: Path) -> tuple[str, ...]:
    classes = ("--classes", "all") if CLASSES[data.name] else ()
    with scratch() as folder:  # one cache, so that both models have the same site classifier
        models = []
        for name, flags in ("full", ()), ("unaries", ("--pairwise", "none")):
            options = "--model", folder / name, "--jobs", 1, *classes, *flags
            command("segment", "train", data, *options, cache=folder)
            models.append(load(folder / name))
    return data.name, *compared(confusions(data, *models))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(CLASSES)}")
    parser.add_argument("--only", nargs="+", choices=CLASSES, default=CLASSES)
    given = parser.parse_args()
    leads = [f"Lead over the {method.lower()}" for method in METHODS[:-1]]
    rows = side_by_side(row, [given.data / name for name in given.only])
    print_table(("Data", *METHODS, *leads, "Error removed"), rows)


if __name__ == "__main__":
    main()
