"""Operating points: the threshold for a wanted precision or recall, and its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from visionstruct.persistence.archive import storable

TAIL = 0.025  # the probability beyond each end of a 95% interval
SHORTFALL = 0.05  # a rate is offered if its lower bound is at most this far below it
EXCESS = 0.5  # or by this share of 1 − rate, if that is less

Measure = Literal["precision", "recall"]


@storable("operating-curve/2")
@dataclass(frozen=True, eq=False)
class Curve:
    """An operating curve: for each score, highest first, the detections that reach it and their
    hits.
    """

    scores: np.ndarray
    hits: np.ndarray
    answers: np.ndarray
    objects: int

    @property
    def thresholds(self) -> np.ndarray:
        """Each threshold lies halfway to the next lower score, since new scores fall in that gap
        too.
        """
        return (self.scores + np.append(self.scores[1:], self.scores[-1:])) / 2

    @property
    def rises(self) -> np.ndarray:
        """The places at which a hit is gained. A threshold anywhere else only adds mistakes."""
        return np.flatnonzero(np.diff(self.hits, prepend=0))

    def totals(self, measure: Measure) -> np.ndarray:
        """Return the denominators of a precision or a recall."""
        return self.answers if measure == "precision" else np.full(len(self.hits), self.objects)

    def counts_at(self, threshold: float) -> tuple[int, int]:
        """Return the numbers of hits and of detections that reach a threshold."""
        kept = self.scores >= threshold
        return int(self.hits[kept].max(initial=0)), int(self.answers[kept].max(initial=0))

    def offers(self, measure: Measure, dependence: float, growth: float = 1) -> np.ndarray:
        """Return the rate to offer at each of the `rises`, on `growth` times the cases."""
        return supported(*growth * self._independent(measure, dependence))

    def offer(self, measure: Measure, wanted: float, dependence: float) -> float | None:
        """Return the threshold with this rate and the most of the other, or None if none supports
        it.
        """
        offered = self.offers(measure, dependence) >= wanted
        if not offered.any():
            return None
        # The lower bound must reach the rate, or else be as near to it as any.
        low = interval(*self._independent(measure, dependence))[0]
        places = self.rises[offered & (low >= min(wanted, low[offered].max()))]
        return float(self.thresholds[places[-1 if measure == "precision" else 0]])

    def _independent(self, measure: Measure, dependence: float) -> np.ndarray:
        return np.array([self.hits, self.totals(measure)])[:, self.rises] / dependence

    def best_f1(self) -> float:
        """Return the threshold with the best F1."""
        return float(self.thresholds[np.argmax(self.hits / (self.answers + self.objects))])

    def break_even(self) -> float:
        """Return the threshold that keeps as many detections as there are objects."""
        return float(np.interp(self.objects, self.answers, self.thresholds))


def curve_of(
    scores: np.ndarray, hits: np.ndarray, objects: int, answers: np.ndarray | None = None
) -> Curve:
    """Build a curve from scores and hits. A score is one detection, or as many as `answers`."""
    levels, places = np.unique(-scores, return_inverse=True)
    found, given = (np.bincount(places, own).cumsum().astype(int) for own in (hits, answers))
    return Curve(-levels, found, given, objects)


def pooled(curves: Sequence[Curve]) -> Curve:
    """Merge curves into that of all their detections together."""
    steps = [(c.scores, *np.diff([c.hits, c.answers], prepend=0)) for c in curves]
    scores, hits, answers = np.hstack([np.zeros((3, 0)), *steps])
    return curve_of(scores, hits, sum(curve.objects for curve in curves), answers)


def interval(count: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Clopper-Pearson interval of a share. The counts need not be whole."""
    low, rest = (
        np.where(n > 0, betaincinv(n, total - n + 1, TAIL), 0) for n in (count, total - count)
    )
    return low, 1 - rest


def rate_in_words(count: int, total: int, dependence: float) -> str:
    low, high = interval(np.array(count / dependence), np.array(total / dependence))
    return f"{count / total:.3f} ({count:,} of {total:,}; 95% interval {low:.2f} to {high:.2f})"


def supported(count: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Return the highest rate that may be offered: one that was reached, and is near its lower
    bound.
    """
    low = interval(count, total)[0]
    return np.min([count / total, low + SHORTFALL, 1 - (1 - low) / (1 + EXCESS)], axis=0)


def design_effect(counts: np.ndarray, totals: np.ndarray) -> float:
    """Return Kish's design effect: a share's variance over clusters, over that of independent
    cases.

    It is infinite where they cannot show it.
    """
    count, total = counts.sum(), totals.sum()
    if len(counts) < 2 or not 0 < count < total:
        return np.inf
    share = count / total
    spread = ((counts - share * totals) ** 2).sum() * len(counts) / (len(counts) - 1)
    return float(spread / (count * (1 - share)))


def short_threshold(threshold: float, scores: np.ndarray) -> str:
    """Round a threshold to the fewest decimals, from two, that keep the same detections."""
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
