"""The total count of many images, from a model's counts and the true counts of a random sample.

This is the ratio estimator of survey sampling (Cochran 1977, "Sampling Techniques", chapter 6). It
removes most of a model's bias, whatever the model does.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from visionstruct.metrics.operating import TAIL

FEWEST_FOR_RATIO = 10  # predicted objects in the sample; a ratio to fewer is too unsteady
# A small sample often misses the few images with large errors, and its variance is then too low.
# So an image's variance is at least this share of the mean count. With it the 95% interval holds
# where a sixth of the images are mostly missed; see benchmarks/totals.py.
LEAST_VARIANCE = 0.5
UNSEEN_OBJECTS = 3  # that a sample with none could have held, as in the "rule of three"


class Total(NamedTuple):
    estimate: float
    low: float  # of the 95% interval
    high: float


def estimate_total(true: np.ndarray, predicted: np.ndarray, unchecked: np.ndarray) -> Total:
    """Estimate the true total of the sample and the other images together.

    `true` and `predicted` are the counts of two or more sampled images, and `unchecked` the
    predicted counts of all the others.
    """
    seen, size, rest = float(true.sum()), len(true), len(unchecked)
    if not rest:
        return Total(seen, seen, seen)
    usual = np.append(predicted, unchecked).mean()
    if predicted.sum() >= FEWEST_FOR_RATIO:
        slope = seen / predicted.sum()
        # An error of the ratio weighs more where the sample's counts happen to be low.
        leverage = max(usual / predicted.mean(), 1)
    else:  # the difference estimator
        slope = leverage = 1
    errors = true - slope * predicted
    estimate = seen + max(slope * unchecked.sum() + rest * errors.mean(), 0)
    variance = max(leverage * errors.var(ddof=1), LEAST_VARIANCE * usual, UNSEEN_OBJECTS / size)
    reach = stdtrit(size - 1, 1 - TAIL) * np.sqrt(variance * rest * (size + rest) / size)
    return Total(float(estimate), float(max(estimate - reach, seen)), float(estimate + reach))
