"""Passing or failing whole images: the score that catches a wanted share of the bad ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.special import betaincinv

from visionstruct.errors import ModelError
from visionstruct.metrics.operating import design_effect, rate_in_words, supported
from visionstruct.persistence.archive import storable

# The confidence that the true recall reaches the wanted one. A higher one rests on the hardest
# image or two, and multiplies the false alarms; see benchmarks/pass_or_fail.py.
CONFIDENCE = 0.9


@storable("screen/1")
@dataclass(frozen=True, eq=False)
class Screen:
    """The held-out images' scores, from which a pass-or-fail threshold is chosen."""

    scores: np.ndarray  # of the positive images, highest first; -inf where nothing was found
    alarms: np.ndarray  # the number of negative images that reach each of those scores
    negatives: int
    dependence: float  # the design effect: the held-out images that equal one independent image

    @classmethod
    def of(cls, scores: np.ndarray, positive: np.ndarray, groups: Sequence[int]) -> "Screen":
        """Build the curve from each held-out image's score, truth and group."""
        own, others = scores[positive], np.sort(scores[~positive])
        # Copies and frames are caught or missed together. Measure that on the weakest quarter.
        caught = own > np.sort(own)[len(own) // 4 :][:1]
        places = np.unique(np.asarray(groups)[positive], return_inverse=True)[1]
        sizes = np.bincount(places)
        most = len(own) / len(sizes) if len(own) else 1
        effect = np.clip(design_effect(np.bincount(places, caught), sizes), 1, most)
        own = np.sort(own)[::-1].astype(float)
        return cls(own, len(others) - np.searchsorted(others, own), len(others), float(effect))

    def threshold(self, recall: float, images: str) -> tuple[float, str]:
        """Return the highest score that catches this share of the `images`, and the evidence in
        words.
        """
        total = len(self.scores)
        caught = np.arange(1, np.isfinite(self.scores).sum() + 1)
        hits, trials = caught / self.dependence, np.array(total / self.dependence)
        offers = supported(hits, trials)
        if not (offers >= recall).any():
            raise ModelError(self._refusal(recall, offers.max(initial=0), images))
        low = betaincinv(hits, trials - hits + 1, 1 - CONFIDENCE)
        place = int(np.argmax((offers >= recall) & (low >= min(recall, low[-1]))))
        found = rate_in_words(
            int(np.sum(self.scores >= self.scores[place])), total, self.dependence
        )
        alarms = "unknown, since none of the others was held out"
        if self.negatives:
            alarms = rate_in_words(int(self.alarms[place]), self.negatives, self.dependence)
        return float(self.scores[place]), (
            f"on the held-out training images that chose the threshold, the recall of {images} is "
            f"{found}, and the false alarm rate is {alarms}"
        )

    def _refusal(self, recall: float, most: float, images: str) -> str:
        total, missed = len(self.scores), int(np.isinf(self.scores).sum())
        shown = (
            f"{total:,} held-out {images} do not show a recall of {recall:g}; the most that they "
            f"show is {math.floor(100 * most) / 100:g}"
        )
        if recall == 1:
            return f"{shown}, and no number of images can show 1. Ask for less"
        if missed:
            return f"{shown}, since {missed:,} got no answer at all. Train on more of them"
        sizes = (math.ceil(1.05**step) for step in count())
        needed = next(n for n in sizes if supported(*np.full(2, n / self.dependence)) >= recall)
        return f"{shown}. Train on about {needed:,} of them, or ask for less"
