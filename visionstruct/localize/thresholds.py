"""Each class's threshold, from the held-out boxes, and the evidence for it in words."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.localize.calibration import BoxCalibration
from visionstruct.metrics.operating import Curve, Measure, rate_in_words

# The multiples of the held-out set tried, to say how many more objects are needed.
_GROWTHS = 1.1 ** np.arange(1, 100)


def thresholds_for(
    calibration: BoxCalibration, measure: Measure, wanted: float
) -> dict[str, float]:
    """Choose thresholds for a precision or a recall, at one probability for all classes.

    Raises an error if the held-out objects are too few to show that rate.
    """
    curve = calibration.together()
    odds = curve.offer(measure, wanted, calibration.dependence)
    if odds is None:
        raise ModelError(_refusal(curve, calibration.dependence, measure, wanted))
    return dict(zip(calibration.labels, calibration.thresholds_at(odds), strict=True))


def thresholds_for_images(
    calibration: BoxCalibration, recall: float
) -> tuple[dict[str, float], str]:
    """Choose thresholds that catch this share of the images with any object, and word
    the evidence."""
    if calibration.screen is None:
        raise ModelError(
            "this model is from a release that did not store its held-out predictions; train it "
            "again"
        )
    odds, words = calibration.screen.threshold(recall, "images with objects")
    return dict(zip(calibration.labels, calibration.thresholds_at(odds), strict=True)), words


def evidence(
    calibration: BoxCalibration, thresholds: Mapping[str, float], answers: str
) -> list[str]:
    """Word the held-out counts for each class, and for all. `answers` is "boxes" or "points"."""
    lines = [f"on the held-out {answers} that chose the thresholds:"]
    counts = [
        (*curve.counts_at(thresholds[label]), curve.objects)
        for label, curve in zip(calibration.labels, calibration.curves, strict=True)
    ]
    for label, (hits, boxes, objects) in zip(calibration.labels, counts, strict=True):
        lines.append(
            f"{label}: from a score of {thresholds[label]:.3f}, {hits:,} of {boxes:,} {answers} "
            f"are right, and {hits:,} of {objects:,} objects are found"
        )
    hits, boxes, objects = map(sum, zip(*counts, strict=True))
    if boxes and objects:
        precision, recall = (
            rate_in_words(hits, n, calibration.dependence) for n in (boxes, objects)
        )
        lines.append(f"all classes: precision {precision}, recall {recall}")
    return lines


def _refusal(curve: Curve, dependence: float, measure: Measure, wanted: float) -> str:
    if not len(curve.rises):
        return f"this model kept too few held-out objects to offer a {measure}; train it again"
    hits, totals = curve.hits[curve.rises], curve.totals(measure)[curve.rises]
    offers = partial(curve.offers, measure, dependence)
    best = int(offers(1).argmax())
    most = math.floor(100 * offers(1)[best]) / 100
    seen = rate_in_words(hits[best], totals[best], dependence)
    instead = f"Ask for at most --{measure} {most:g}, where the held-out {measure} is {seen}"
    growth = next((growth for growth in _GROWTHS if offers(growth).max() >= wanted), None)
    if wanted == 1:
        return f"no number of held-out objects can show a {measure} of 1. {instead}"
    if growth is None:
        return (
            f"this model cannot reach a {measure} of {wanted:g} on held-out images. {instead}. "
            "Or train on more objects, or with other --features"
        )
    more = float(f"{math.ceil((growth - 1) * curve.objects):.2g}")
    return (
        f"{curve.objects:,} held-out objects are too few to show a {measure} of {wanted:g}: that "
        f"needs about {more:,.0f} more objects. {instead}. Or train on more images, or evaluate "
        "on more and take a threshold from the report"
    )
