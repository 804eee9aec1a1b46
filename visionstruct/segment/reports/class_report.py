"""The report on masks of several classes."""

from collections.abc import Sequence
from functools import partial
from itertools import starmap

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.records import Dataset
from visionstruct.metrics.bootstrap import mean_iou_interval
from visionstruct.metrics.segmentation import class_figures, class_metrics
from visionstruct.report import palette
from visionstruct.report.confusion import confusion_table
from visionstruct.report.evaluation import Count, Evaluation, Measure
from visionstruct.report.gallery import (
    WORST_FIRST,
    Card,
    Filters,
    ForClass,
    Gallery,
    Tag,
    build_gallery,
)
from visionstruct.report.overlays import Overlay, class_overlay, region_keys
from visionstruct.report.page import Cell, Link, Table, percent
from visionstruct.segment.reports.comparison import Labelled, class_counts
from visionstruct.segment.reports.figure_report import stroke_notes
from visionstruct.sites.truth import nearest

FIGURES = {
    "mean_iou": Measure(
        "Mean IoU",
        "Intersection over union: the overlap of the true and the predicted pixels, by class.",
        "mean overlap of the true and the predicted classes (intersection over union, IoU)",
    ),
    "pixel_accuracy": Measure("Pixel accuracy", "Share of pixels labelled right."),
    "mean_class_accuracy": Measure(
        "Mean class accuracy", "Pixel accuracy with equal weight on each class."
    ),
}
_WRONG = palette.Key("wrong class", palette.VERMILION)
# A class counts as found, or as confused with another, from these shares of its pixels in an image.
_FOUND_SHARE, _TAKEN_SHARE = 0.5, 0.005


def evaluate_classes(
    dataset: Dataset,
    predicted: Sequence[Labelled],
    commonest: str,
    without_pairwise: Sequence[Labelled] | None = None,
    gallery: Gallery | None = None,
) -> Evaluation:
    truths = [sample.mask for sample in dataset.samples if isinstance(sample.mask, Mask)]
    names = list(truths[0].legend.values())
    counts = np.array([class_counts(*pair) for pair in zip(truths, predicted, strict=True)])
    total, plain = counts.sum(axis=0), None
    if without_pairwise:
        plain = class_metrics(np.sum(list(map(class_counts, truths, without_pairwise)), axis=0))
    has_classifier = np.zeros_like(total)
    has_classifier[:, names.index(commonest) if commonest in names else -1] = total.sum(axis=1)
    per_class = {
        name: {"pixels": int(row.sum()), "accuracy": float(accuracy), "iou": float(iou)}
        for name, row, accuracy, iou in zip(names, total, *class_figures(total), strict=True)
        if row.any()
    }
    shares = np.rint(100 * total[:, :-1] / np.maximum(total.sum(axis=1, keepdims=True), 1))
    caption = "Per cent of each true class's pixels."
    return Evaluation(
        headline="mean_iou",
        figures=class_metrics(total),
        wording=FIGURES,
        interval=mean_iou_interval(counts),
        baseline=class_metrics(has_classifier),
        baseline_rule=f"always answers “{commonest}”",
        details={
            "per_class": per_class,
            "classes": names,
            "confusion": total[:, :-1].tolist(),
            "without_pairwise": plain,
        },
        counts={"pixel_accuracy": Count(total.trace(), total.sum(), "pixels")},
        plots=[],
        notes=stroke_notes(dataset),
        by_class={name: figures["iou"] for name, figures in per_class.items()},
        tables=[
            confusion_table(shares.astype(int), names, caption),
            _class_table(names, total, per_class, plain),
        ],
        gallery=gallery or _error_gallery(dataset, truths, predicted, counts),
        results=[
            {"image": image.name, **class_metrics(own)}
            for image, own in zip(dataset.images, counts, strict=True)
        ],
    )


def _class_table(
    names: list[str],
    total: np.ndarray,
    per_class: dict[str, dict[str, float]],
    plain: dict[str, float] | None,
) -> Table:
    rows: list[Sequence[Cell]] = []
    for name, figures in sorted(per_class.items(), key=lambda item: item[1]["iou"]):
        mistakes = total[names.index(name)] * (np.arange(total.shape[1]) != names.index(name))
        other = [*names, "another class"][mistakes.argmax()]
        taken_for = f"{other} ({percent(mistakes.max() / figures['pixels'])})"
        shown = percent(figures["iou"]), percent(figures["accuracy"]), f"{figures['pixels']:,}"
        rows.append((Link(name, name), *shown, taken_for if mistakes.any() else "–"))
    caption = "Lowest IoU first."
    if plain:
        caption += (
            f" Fitted anew with no pairwise terms, the mean IoU is {percent(plain['mean_iou'])}."
        )
    return Table(
        "Classes", caption, ("Class", "IoU", "Accuracy", "Pixels", "Most often taken for"), rows
    )


def _error_gallery(
    dataset: Dataset, truths: Sequence[Mask], predicted: Sequence[Labelled], counts: np.ndarray
) -> Gallery:
    keys, names = region_keys(truths[0].legend), list(truths[0].legend.values())
    accuracies = [class_metrics(own)["pixel_accuracy"] for own in counts]

    def views_of(n: int, size: Size) -> list[Overlay]:
        truth, found = (nearest(mask.labels(), size[::-1]) for mask in (truths[n], predicted[n]))
        return [
            Overlay("Image"),
            class_overlay(truth, keys, size, "Truth"),
            class_overlay(found, keys, size, "Prediction"),
            class_overlay(np.where(truth < 0, -1, truth != found), {1: _WRONG}, size, "Errors"),
        ]

    def card_of(n: int) -> Card:
        shares = counts[n, :, :-1] / np.maximum(counts[n].sum(axis=1, keepdims=True), 1)
        held = {names[k]: shares[k, k] for k in np.flatnonzero(counts[n].any(axis=1))}
        outcomes = {
            a: "found" if own >= _FOUND_SHARE else "mostly missed" for a, own in held.items()
        }
        taken = [(names[true], names[found]) for true, found in np.argwhere(shares >= _TAKEN_SHARE)]
        return Card(
            dataset.samples[n].image,
            partial(views_of, n),
            f"{percent(accuracies[n])} of pixels right",
            " · ".join(f"{name} {percent(share)}" for name, share in held.items()),
            tags=[*starmap(Tag, outcomes.items()), *(Tag(a, outcomes[a], b) for a, b in taken)],
            by_class={
                a: ForClass(share, f"{percent(share)} of {a} right") for a, share in held.items()
            },
        )

    legend = [*keys.values(), palette.VOID_PIXELS]
    caption = "The last picture of each image tints the pixels of a wrong class."
    cards = [card_of(n) for n in np.argsort(accuracies, kind="stable")]
    return build_gallery(cards, WORST_FIRST, caption, legend, Filters("True class"))
