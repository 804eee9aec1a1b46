"""What a threshold adds to a report: misses, false alarms, and passing or failing whole images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.detection import match_detections
from visionstruct.report.charts import new_axes
from visionstruct.report.evaluation import Count, Evaluation, Measure
from visionstruct.report.page import Plot
from visionstruct.report.palette import BLUE, VERMILION

FIGURES = {
    "precision": Measure("Precision", "Share of the counted objects that are right."),
    "recall": Measure("Recall", "Share of the objects that are found."),
    "image_recall": Measure(
        "Images caught", "Of the images that hold an object, the share with at least one detection."
    ),
    "image_false_alarm_rate": Measure(
        "False alarms on empty images",
        "Of the images that hold no object, the share with at least one detection.",
    ),
}


def with_operating_point(
    evaluation: Evaluation,
    truths: Sequence[Objects],
    detections: Sequence[Detections],
    thresholds: Mapping[str, float],
) -> Evaluation:
    kept = [found.above(thresholds) for found in detections]
    hits = np.concatenate([[], *(m.counted()[1] for m in match_detections(truths, kept).values())])
    true, counted = np.array(
        [[np.sum(~t.difficult) for t in truths], [len(k.labels) for k in kept]]
    )
    empty, right = np.array([not truth.labels for truth in truths]), int(hits.sum())
    rates = {
        "precision": Count(right, len(hits), "points" if truths[0].reach else "boxes"),
        "recall": Count(right, int(true.sum()), "objects"),
        "image_recall": Count(
            int(np.sum((true > 0) & (counted > 0))), int(np.sum(true > 0)), "images"
        ),
        "image_false_alarm_rate": Count(
            int(np.sum(counted[empty] > 0)), int(empty.sum()), "images"
        ),
    }
    evaluation = evaluation.with_rates(rates, FIGURES)
    alarms, misses = (len(hits) - right) / len(truths), int(true.sum()) - right
    details = {
        "false_positives_per_image": alarms,
        "misses": misses,
        "thresholds": dict(thresholds),
    }

    curve, [axes] = new_axes()
    every = [match.counted() for match in match_detections(truths, detections).values()]
    scores, outcomes = map(np.concatenate, zip(*every, strict=True))
    outcomes = outcomes[np.argsort(-scores, kind="stable")]
    axes.plot(np.cumsum(~outcomes) / len(truths), np.cumsum(outcomes) / true.sum(), color=BLUE)
    axes.plot(alarms, right / true.sum(), "o", color=VERMILION)
    axes.set(
        xlabel="False alarms per image",
        ylabel="Recall",
        xlim=(0, max(4 * alarms, 1)),
        ylim=(0, 1.02),
    )
    caption = (
        f"The dot is the threshold: {misses:,} misses, and {alarms:.2f} false alarms per image."
    )
    return replace(
        evaluation,
        details=evaluation.details | details,
        plots=[
            Plot("Recall against false alarms", caption, curve),
            *evaluation.plots,
        ],
    )
