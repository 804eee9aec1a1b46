"""How often a site's label is right, given what the classifier thought of that label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.persistence.archive import storable
from visionstruct.problems.grid import VOID_SITE
from visionstruct.sites.logits import Logits

STEPS = 40  # over the classifier's probability
PRIOR_SITES = 2  # at each step, taken at the classifier's word; more would drown a few images
SPECK = 20  # pixels that count as found, so that a surely empty image is sure


@storable("calibration/1")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Curves of (probability, share right). A figure's is not its ground's; classes share one."""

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
    """A figure's IoU, or else the share of right pixels, if the confidences (of 255) hold.

    A mean over all pixels would make an image with a small figure look sure, however wrong it is.
    """
    right = confidence.sum() / 255
    if classes > 2:
        return float(right / labels.size)
    hits = confidence.sum(where=labels > 0) / 255 + SPECK
    return float(hits / (hits + labels.size - right))


def _belief(logits: Logits, labels: np.ndarray) -> np.ndarray:
    return np.take_along_axis(logits.class_probabilities(), labels[None], 0)[0]
