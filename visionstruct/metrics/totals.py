"""The total count of many images, from a model's counts and the true counts of a random sample.

This is the ratio estimator of survey sampling (Cochran 1977, "Sampling Techniques", chapter 6). It
removes most of a model's bias, whatever the model does.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from visionstruct.metrics.operating import TAIL

Counts = Mapping[str, Mapping[str, float]]  # by image, then by class

ALL_CLASSES = "all classes"
ADVISED = 20  # the number of images to check, at which the coverage was measured
FEWEST_FOR_RATIO = 10  # with fewer predicted objects in the sample, a ratio is too unstable
# A small sample often misses the few images with large errors, and its variance is then too low.
# So an image's variance is at least this share of the mean count. With it the 95% interval holds
# where a sixth of the images are mostly missed; see benchmarks/totals.py.
LEAST_VARIANCE = 0.5
UNSEEN_OBJECTS = 3  # a sample with no objects may hide this many, by the rule of three


class Total(NamedTuple):
    estimate: float
    low: float  # of the 95% interval
    high: float


class ClassTotal(NamedTuple):
    """A row of totals.csv."""

    label: str
    predicted: float
    estimate: int
    low: int
    high: int
    checked: int


def class_totals(
    predicted: Counts, true: Counts, drawn: Sequence[str], labels: Sequence[str]
) -> list[ClassTotal]:
    """Estimate each class's total and, if there are several, that of all together.

    `true` has the images that were `drawn` at random, and any others whose counts are known.
    """
    groups = [(label, [label]) for label in labels] + [(ALL_CLASSES, [*labels])] * (len(labels) > 1)
    known, unchecked = true.keys() - set(drawn), [image for image in predicted if image not in true]
    rows = []
    for name, own in groups:
        sample = _counts(true, drawn, own), _counts(predicted, drawn, own)
        found = estimate_total(*sample, _counts(predicted, unchecked, own))
        estimate, low, high = np.add(found, _counts(true, known, own).sum()).tolist()
        counted = float(_counts(predicted, predicted, own).sum())
        rounded = round(estimate), math.floor(low), math.ceil(high)
        rows.append(ClassTotal(name, counted, *rounded, len(drawn)))
    return rows


def _counts(source: Counts, images: Iterable[str], labels: Sequence[str]) -> np.ndarray:
    return np.array([sum(source[image].get(label, 0) for label in labels) for image in images])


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
