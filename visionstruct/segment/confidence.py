"""Calibrated confidence: the chance that a site's label is right, from the classifier's
probability.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.persistence.archive import storable
from visionstruct.problems.grid import VOID_SITE
from visionstruct.sites.logits import Logits

STEPS = 40  # the bins of the classifier's probability
PRIOR_SITES = 2  # each bin's prior, in sites; a stronger one would outweigh a few images
SPECK = 20  # pixels added to the hits, so that a confidently empty image scores near 1


@storable("calibration/1")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Curves from probability to accuracy: for figure and for ground, or for all classes."""

    curves: tuple[np.ndarray, ...]

    def __call__(self, logits: Logits, labels: np.ndarray) -> np.ndarray:
        belief, confidence = _belief(logits, labels), np.empty(labels.shape, np.float32)
        for number, curve in enumerate(self.curves):
            own = labels % len(self.curves) == number
            confidence[own] = np.interp(belief[own], *curve)
        return confidence


def fit_calibration(
    outputs: Sequence[Logits],
    found: Sequence[np.ndarray],
    truths: Sequence[np.ndarray],
    site_weights: Sequence[float],
) -> Calibration:
    from sklearn.isotonic import isotonic_regression

    count = 2 if outputs[0].classes == 2 else 1
    centres = (np.arange(STEPS) + 0.5) / STEPS
    sums = PRIOR_SITES * np.tile([np.ones(STEPS), centres, centres], count)
    for logits, labels, truth, weight in zip(outputs, found, truths, site_weights, strict=True):
        known = truth != VOID_SITE
        belief = _belief(logits, labels)[known]
        steps = STEPS * (labels[known] % count).astype(int) + (belief * STEPS).astype(int).clip(
            max=STEPS - 1
        )
        for total, values in zip(sums, (None, belief, (labels == truth)[known]), strict=True):
            total += weight * np.bincount(steps, values, count * STEPS)
    return Calibration(
        tuple(
            np.stack([belief / mass, isotonic_regression(right / mass, sample_weight=mass)])
            for mass, belief, right in np.split(sums, count, axis=1)
        )
    )


def expected_score(labels: np.ndarray, confidence: np.ndarray, classes: int) -> float:
    """Return the expected IoU or, for several classes, accuracy, from confidences out of 255.

    A mean over all pixels would make an image with a small figure look sure, however wrong it is.
    """
    right = confidence.sum() / 255
    if classes > 2:
        return float(right / labels.size)
    hits = confidence.sum(where=labels > 0) / 255 + SPECK
    return float(hits / (hits + labels.size - right))


def _belief(logits: Logits, labels: np.ndarray) -> np.ndarray:
    return np.take_along_axis(logits.class_probabilities(), labels[None], 0)[0]
