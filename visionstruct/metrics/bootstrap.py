"""95% intervals of the headline figures, by a seeded percentile bootstrap over images."""

from collections.abc import Callable, Collection

import numpy as np

from visionstruct.metrics.ranking import Ranking
from visionstruct.metrics.segmentation import class_figures, class_iou

RESAMPLES = 1000
_BATCH = 250  # resamples held in memory at once


def accuracy_interval(correct: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """Bootstrap the accuracy from whether each image was classified correctly."""
    return _interval(lambda copies: copies[correct].sum(axis=0) / len(correct), len(correct), seed)


def foreground_iou_interval(confusions: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """Bootstrap the foreground IoU from each image's confusion, as (images, 2, 2)."""
    return _interval(
        lambda copies: class_iou(np.tensordot(copies.T, confusions, 1), 1), len(confusions), seed
    )


def mean_iou_interval(confusions: np.ndarray, seed: int = 0) -> tuple[float, float]:
    """Bootstrap the mean IoU from each image's `class_confusion`.

    A class counts in the resamples that hold it.
    """

    def mean_iou(copies: np.ndarray) -> np.ndarray:
        ious = class_figures(np.tensordot(copies.T.astype(float), confusions, 1))[1]
        return np.ma.masked_invalid(ious).mean(axis=1).filled(1.0)

    return _interval(mean_iou, len(confusions), seed)


def mean_ap_interval(rankings: Collection[Ranking], seed: int = 0) -> tuple[float, float]:
    """Bootstrap the mean AP from each class's ranking.

    A class counts in the resamples that hold a positive of it.
    """
    if not rankings:
        return 0.0, 0.0

    def mean_ap(copies: np.ndarray) -> np.ndarray:
        aps = np.array([ranking.resampled_ap(copies) for ranking in rankings])
        return np.nanmean(aps[:, ~np.isnan(aps).all(axis=0)], axis=0)

    return _interval(mean_ap, len(next(iter(rankings)).positives), seed)


def _interval(
    figure: Callable[[np.ndarray], np.ndarray], images: int, seed: int
) -> tuple[float, float]:
    """Return a figure's 95% bootstrap interval.

    `figure` maps how often each image was drawn, (images, resamples), to a value a resample.
    """
    random = np.random.default_rng(seed)
    values = []
    for _ in range(RESAMPLES // _BATCH):
        copies = random.multinomial(images, np.full(images, 1 / images), _BATCH)
        values.append(figure(np.ascontiguousarray(copies.T, np.uint8)))
    low, high = np.percentile(np.concatenate(values), [2.5, 97.5])
    # Every resample of a perfect set is perfect, so use the exact binomial bound there.
    all_alike = 0.025 ** (1 / images)
    return float(all_alike if low == 1 else low), float(1 - all_alike if high == 0 else high)
