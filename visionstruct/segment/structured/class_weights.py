"""Choosing the classes' weights from the site classifier's out-of-fold logits, with no new fit."""

import numpy as np

from visionstruct.learning.examples import Example
from visionstruct.segment.structured.patches import JUDGED_SIDE, JUDGED_SITES, Patch, Patches

THRESHOLDS = np.linspace(-5, 2, 36)  # the thresholds on the log odds that are tried
LARGEST_WEIGHT = 30  # the cap on the foreground's class weight
# With several classes, a class's weight is its share to the power of minus this.
POWERS = (0, 0.25, 0.5)


def best_figure_weight(patches: Patches) -> float:
    """Return the weight of a missed site, relative to a false one, that maximises the IoU.

    The best labelling takes each site whose odds exceed the IoU that it reaches, so the weight is
    one over that IoU. The logits' best threshold estimates it, however they are calibrated.
    """
    counts = np.zeros((2, len(THRESHOLDS) + 1))
    for patch in _judged(patches):
        labels, odds = patch.truth.sites.labels, patches.logits(patch).log_odds[0]
        known = labels >= 0
        steps = len(THRESHOLDS) - np.searchsorted(THRESHOLDS, odds[known])
        own = np.bincount(labels[known] * counts.shape[1] + steps, minlength=counts.size)
        counts += patch.weight * own.reshape(counts.shape) / own.sum()
    false, hits = counts.cumsum(axis=1)[:, :-1]
    ious = hits / np.maximum(counts[1].sum() + false, 1e-9)
    return float(f"{1 / max(ious.max(), 1 / LARGEST_WEIGHT):.2g}")


def best_power(patches: Patches, shares: np.ndarray) -> float:
    """Return the one of `POWERS` that gives the highest mean IoU."""
    judged = _judged(patches)
    odds = [patches.logits(patch).log_odds for patch in judged]

    def score(power: float) -> float:
        shift = (power * np.log(shares)).astype(np.float32)[:, None, None]
        return patches.score(judged, [(own - shift).argmax(axis=0) for own in odds])

    return max(POWERS, key=score)


def _judged(patches: Patches) -> list[Example[Patch]]:
    return patches.some({window.number for window in patches.windows}, JUDGED_SIDE, JUDGED_SITES)
