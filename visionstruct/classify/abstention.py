"""Selective classification: answering only where held-out images show a wanted accuracy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.errors import ModelError
from visionstruct.learning.probabilities import Sigmoids, Softmax
from visionstruct.metrics.operating import Curve, curve_of, design_effect, rate_in_words
from visionstruct.metrics.screening import Screen
from visionstruct.persistence.archive import storable


@storable("class-calibration/2")
@dataclass(frozen=True, eq=False)
class ClassCalibration:
    probabilities: Softmax | Sigmoids
    curve: Curve  # the held-out predictions, ranked by probability
    dependence: float  # the design effect: the held-out images that equal one independent image
    screens: tuple[Screen, ...]  # each class against the rest, ranked by its lead

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.probabilities(scores)

    def threshold(self, accuracy: float) -> tuple[float, str]:
        """Return the lowest probability at which to answer, and the evidence for it in words."""
        curve, held = self.curve, self.curve.objects
        chance = curve.offer("precision", accuracy, self.dependence)
        if chance is None:
            offers = curve.offers("precision", self.dependence)
            most = math.floor(100 * offers.max(initial=0)) / 100
            raise ModelError(
                f"{held:,} held-out images do not show an accuracy of {accuracy:g}, even on the "
                f"most confident predictions. The highest that they support is {most:g}. Lower "
                "--accuracy, or train on more images or with other --features"
            )
        right, answered = curve.counts_at(chance)
        return chance, (
            f"the model answers where its probability is at least {chance:.3f}; of the {held:,} "
            f"held-out images that chose it, {held - answered:,} are left to a person, and the "
            f"rest have an accuracy of {rate_in_words(right, answered, self.dependence)}"
        )


def chance_right(scores: np.ndarray, probabilities: np.ndarray, tags: bool) -> float:
    """Return the probability that one image's prediction is right. With tags, all must be right."""
    if tags:
        return float(np.where(scores > 0, probabilities, 1 - probabilities).prod())
    return float(probabilities[scores.argmax()])


def calibrated(
    probabilities: Softmax | Sigmoids, scores: np.ndarray, truths: np.ndarray, groups: Sequence[int]
) -> ClassCalibration:
    """Build the calibration from held-out scores, and their true classes or tags as
    boolean rows."""
    if tags := isinstance(probabilities, Sigmoids):
        right, leads = ((scores > 0) == truths).all(axis=1), scores
    else:
        right = scores.argmax(axis=1) == truths.argmax(axis=1)
        second, best = np.split(np.sort(scores)[:, -2:], 2, axis=1)
        leads = scores - np.where(scores == best, second, best)
    chances = np.array([chance_right(row, probabilities(row), tags) for row in scores])
    places = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(places)
    effect = np.clip(design_effect(np.bincount(places, right), sizes), 1, sizes.mean())
    screens = tuple(Screen.of(*own, groups) for own in zip(leads.T, truths.T, strict=True))
    curve = curve_of(chances, right, len(right))
    return ClassCalibration(probabilities, curve, float(effect), screens)
