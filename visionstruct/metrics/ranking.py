"""Precision, recall and PASCAL VOC's two kinds of average precision (AP)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's answers over a data set, best first. The class has at least one positive."""

    hits: np.ndarray  # (answers,) bool
    images: np.ndarray  # (answers,) the image that each answer is about
    positives: np.ndarray  # (images,) the number of positives in each image

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the recall and the precision envelope at each hit."""
        found = np.arange(1, self.hits.sum() + 1)
        precision = found / (np.flatnonzero(self.hits) + 1)
        return found / self.positives.sum(), _envelope(precision)

    def ap(self) -> float:
        """Return the area under the precision envelope, as in VOC from 2010 on."""
        _, precision = self.curve()
        return float(precision.sum() / self.positives.sum())

    def ap_11point(self) -> float:
        """Return the mean of the envelope at recall 0, 0.1, ..., 1, as in VOC 2007."""
        _, precision = self.curve()
        # In integers, because 3 * 0.1 exceeds 3 / 10 in floating point.
        found = np.arange(1, len(precision) + 1)
        reached = np.searchsorted(10 * found, np.arange(11) * self.positives.sum())
        return float(np.append(precision, 0.0)[reached].mean())

    def resampled_ap(self, copies: np.ndarray) -> np.ndarray:
        """Return the AP with image i repeated `copies[i, r]` times, for each r. NaN without
        positives.
        """
        ends = np.flatnonzero(self.hits) + 1
        answers = np.zeros((len(ends), copies.shape[1]))
        for row, (start, end) in zip(answers, pairwise([0, *ends]), strict=True):
            row[:] = copies[self.images[start:end]].sum(axis=0, dtype=np.uint32)
        hits = copies[self.images[self.hits]]
        precision = hits.cumsum(axis=0) / np.maximum(answers.cumsum(axis=0), 1)
        with np.errstate(invalid="ignore"):
            return (hits * _envelope(precision)).sum(axis=0) / (self.positives @ copies)


def mean_over_classes(figures: Iterable[float]) -> float:
    """Return the mean, or 0 where the data holds no class at all."""
    return float(np.mean(list(figures) or 0.0))


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1], axis=0)[::-1]
