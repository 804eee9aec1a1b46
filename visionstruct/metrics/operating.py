"""The score from which answers have a wanted precision or recall."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from visionstruct.persistence.archive import storable


class Point(NamedTuple):
    threshold: float  # answers that score this or more are kept
    precision: float
    recall: float


@storable("operating-curve/1")
@dataclass(frozen=True, eq=False)
class Curve:
    """A point for each score at which an answer is right, highest first."""

    thresholds: np.ndarray
    precisions: np.ndarray
    recalls: np.ndarray

    def at_precision(self, wanted: float) -> Point:
        """The point with most recall of those that reach it or, if none does, come nearest."""
        enough = self.precisions >= min(wanted, self.precisions.max())
        return self._point(int(np.flatnonzero(enough)[-1]))

    def at_recall(self, wanted: float) -> Point:
        """The first point that reaches it, or else the last."""
        return self._point(min(int(np.searchsorted(self.recalls, wanted)), len(self.recalls) - 1))

    def _point(self, place: int) -> Point:
        return Point(*(float(v[place]) for v in (self.thresholds, self.precisions, self.recalls)))


def curve_of(scores: np.ndarray, hits: np.ndarray, positives: int) -> Curve:
    """A threshold lies halfway to the next lower score, since new answers fall in that gap too."""
    if not hits.any():
        return Curve(np.array([np.inf]), np.zeros(1), np.zeros(1))
    levels, places = np.unique(-scores, return_inverse=True)
    new = np.bincount(places, hits)
    found, answers = new.cumsum(), np.bincount(places).cumsum()
    thresholds = -(levels + np.append(levels[1:], levels[-1])) / 2
    return Curve(thresholds[new > 0], (found / answers)[new > 0], found[new > 0] / positives)


def short_threshold(threshold: float, scores: np.ndarray) -> str:
    """The fewest decimals, from two, that keep exactly the same answers."""
    kept = scores >= threshold
    lowest, dropped = (
        scores[kept].min(initial=threshold if not kept.any() else np.inf),
        scores[~kept].max(initial=-np.inf),
    )
    for decimals in range(2, 17):
        text = f"{np.floor(lowest * 10**decimals) / 10**decimals:.{decimals}f}"
        if dropped < float(text) <= lowest:
            return text
    return repr(float(lowest))
