"""The report on foreground and background masks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.records import Dataset, MaskSource, Sample
from visionstruct.metrics.baselines import baseline_mask
from visionstruct.metrics.bootstrap import foreground_iou_interval
from visionstruct.metrics.segmentation import class_iou, confusion, segmentation_metrics
from visionstruct.report import palette
from visionstruct.report.evaluation import (
    Count,
    Evaluation,
    Measure,
    ReportContext,
)
from visionstruct.report.gallery import (
    WORST_FIRST,
    Card,
    Gallery,
    Tag,
    build_gallery,
)
from visionstruct.report.labels import is_strokes, label_views
from visionstruct.report.overlays import Overlay, error_overlay, mask_overlay
from visionstruct.report.page import Plot, Table, percent
from visionstruct.report.plots import plot_iou

_MODEL, _UNARY, _BASELINE = "prediction", "no pairwise terms", "baseline"
FIGURES = {
    "foreground_iou": Measure(
        "Foreground IoU",
        "Intersection over union: the pixels in both the true and the predicted foreground, as a "
        "share of those in either.",
        "overlap of the true and the predicted foreground (intersection over union, IoU)",
    ),
    "pixel_accuracy": Measure("Pixel accuracy", "Share of pixels labelled right."),
    "mean_iou": Measure("Mean IoU", "Mean of the foreground's and the background's IoU."),
}
# The IoUs below and above which the gallery calls an image poor or good.
_POOR, _GOOD = 0.5, 0.8


def evaluate_figures(
    dataset: Dataset,
    masks: Sequence[MaskSource],
    context: ReportContext,
    without_pairwise: Sequence[MaskSource] | None = None,
    gallery: Gallery | None = None,
) -> Evaluation:
    assert isinstance(context.baseline, np.ndarray)
    predictors = {_MODEL: masks} | ({_UNARY: without_pairwise} if without_pairwise else {})
    counts = _confusions(dataset, predictors, context.baseline)
    pooled = {name: segmentation_metrics(each.sum(axis=0)) for name, each in counts.items()}
    ious = {name: class_iou(each, 1) for name, each in counts.items()}
    total = counts[_MODEL].sum(axis=0)
    return Evaluation(
        headline="foreground_iou",
        figures=pooled[_MODEL],
        wording=FIGURES,
        interval=foreground_iou_interval(counts[_MODEL]),
        baseline=pooled[_BASELINE],
        baseline_rule="always answers the mean mask",
        details={
            "per_class": {
                name: {"pixels": int(total[label].sum()), "iou": float(class_iou(total, label))}
                for label, name in enumerate(["background", "foreground"])
            },
            "confusion": total.tolist(),
            "without_pairwise": pooled.get(_UNARY),
        },
        counts={
            "foreground_iou": Count(total[1, 1], total.sum() - total[0, 0], "pixels"),
            "pixel_accuracy": Count(total.trace(), total.sum(), "pixels"),
        },
        notes=stroke_notes(dataset),
        plots=[Plot("IoU per image", "Each line is sorted on its own.", plot_iou(ious))],
        tables=[_comparison(pooled, ious)],
        gallery=gallery or _error_gallery(dataset, predictors, counts[_MODEL], ious),
        results=[
            {
                "image": sample.image.name,
                **segmentation_metrics(counts[_MODEL][n]),
                "false_pixels": int(counts[_MODEL][n, 0, 1]),
                "missed_pixels": int(counts[_MODEL][n, 1, 0]),
                **({"iou_without_pairwise": float(ious[_UNARY][n])} if _UNARY in ious else {}),
            }
            for n, sample in enumerate(dataset.samples)
        ],
    )


def stroke_notes(dataset: Dataset) -> tuple[str, ...]:
    if not (count := sum(is_strokes(sample.mask) for sample in dataset.samples)):
        return ()
    some = f", in {count} of {len(dataset.samples)} images" * (count < len(dataset.samples))
    return (
        f"Only painted pixels are scored{some}. Strokes avoid boundaries, so whole masks would "
        "score less.",
    )


def _true_mask(sample: Sample) -> np.ndarray:
    assert sample.mask is not None
    return sample.mask.read()


def _confusions(
    dataset: Dataset, predictors: dict[str, Sequence[MaskSource]], mean_mask: np.ndarray
) -> dict[str, np.ndarray]:
    """Count each predictor's confusions as (images, 2, 2), holding one image at a time."""
    counts = defaultdict(list)
    for n, sample in enumerate(dataset.samples):
        truth = _true_mask(sample)
        for name, masks in predictors.items():
            counts[name].append(confusion(truth, masks[n].read()))
        size = truth.shape[1], truth.shape[0]
        counts[_BASELINE].append(confusion(truth, baseline_mask(mean_mask, size)))
    return {name: np.array(each) for name, each in counts.items()}


def _comparison(pooled: dict[str, dict[str, float]], ious: dict[str, np.ndarray]) -> Table:
    rows = [
        (FIGURES[key].name, *(percent(figures[key]) for figures in pooled.values()))
        for key in FIGURES
    ]
    rows.append(("IoU of the median image", *(percent(np.median(v)) for v in ious.values())))
    rows.append((f"Images under {_POOR:.0%} IoU", *(f"{sum(v < _POOR):,}" for v in ious.values())))
    caption = "The baseline ignores the image."
    if _UNARY in pooled:
        caption += " The model with no pairwise terms was fitted anew, and labels each site alone."
    return Table("Comparison", caption, ["Figure", *map(str.capitalize, pooled)], rows)


def _grade(iou: float) -> str:
    if iou < _POOR:
        return f"poor: IoU under {_POOR:.0%}"
    return f"good: IoU from {_GOOD:.0%}" if iou >= _GOOD else f"middling: IoU under {_GOOD:.0%}"


def _error_gallery(
    dataset: Dataset,
    predictors: dict[str, Sequence[MaskSource]],
    counts: np.ndarray,
    ious: dict[str, np.ndarray],
) -> Gallery:
    def views_of(n: int, size: Size) -> list[Overlay]:
        sample = dataset.samples[n]
        truth, predicted = _true_mask(sample), predictors[_MODEL][n].read()
        painted = is_strokes(sample.mask)
        views = [
            Overlay("Image"),
            replace(label_views(sample, {}, size)[-1], title="Strokes" if painted else "Truth"),
            mask_overlay(predicted, size, "Prediction"),
            error_overlay(truth, predicted, size, "Errors"),
        ]
        if _UNARY in predictors:
            views.append(mask_overlay(predictors[_UNARY][n].read(), size, _UNARY.capitalize()))
        return views

    def card_of(n: int) -> Card:
        iou, shares = ious[_MODEL][n], counts[n] / max(counts[n].sum(), 1)
        detail = f"{percent(shares[0, 1])} of pixels false, {percent(shares[1, 0])} missed"
        if _UNARY in predictors:
            detail += f" · IoU {percent(ious[_UNARY][n])} with {_UNARY}"
        wrong = True if iou < _POOR else False if iou >= _GOOD else None
        image, tags = dataset.samples[n].image, [Tag("", _grade(iou))]
        return Card(image, partial(views_of, n), f"IoU {percent(iou)}", detail, wrong, tags)

    legend = palette.FOREGROUND, palette.FALSE_PIXELS, palette.MISSED_PIXELS, palette.VOID_PIXELS
    cards = [card_of(n) for n in np.argsort(ious[_MODEL], kind="stable")]
    return build_gallery(cards, WORST_FIRST, "", legend)
