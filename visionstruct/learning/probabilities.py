"""Maps from scores to probabilities, fitted on images that the model had not seen.

Answers that are each right or wrong (tags, boxes) get Platt's sigmoids, and classes that exclude
each other a softmax. Pixels are so many that `segment.confidence` can fit a curve of any shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import expit, log_softmax, softmax

from visionstruct.persistence.archive import storable

PULL = 0.5  # the prior that pulls a class's sigmoid towards that of all classes
LEAST_SLOPE = 0.01  # keeps the sigmoid rising, so that probabilities rank as the scores do
_STEEPNESS = -7, 7  # the logs of the flattest and the steepest softmax


@storable("sigmoids/1")
@dataclass(frozen=True, eq=False)
class Sigmoids:
    """Platt scaling: for each class, the probability that a prediction with some score is right."""

    slopes: np.ndarray
    offsets: np.ndarray

    def __call__(self, scores: np.ndarray, classes: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        return expit(self.slopes[classes] * scores + self.offsets[classes])


@storable("softmax/1")
@dataclass(frozen=True)
class Softmax:
    steepness: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.steepness * scores.astype(float), axis=-1)


def fit_sigmoids(scores: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> Sigmoids:
    """Fit a sigmoid to each class's held-out scores, by Platt's method."""
    shared = _platt(np.concatenate(scores), np.concatenate(right), np.array([3.0, 0.0]), 1e-3)
    curves = np.array([_platt(*own, shared, PULL) for own in zip(scores, right, strict=True)])
    return Sigmoids(curves[:, 0], curves[:, 1])


def fit_softmax(scores: np.ndarray, truths: np.ndarray) -> Softmax:
    """Fit a softmax's temperature to held-out scores.

    One more answer, counted as a guess, keeps a faultless sample from giving certainty.
    """
    doubt = 1 / (len(truths) + 2)
    targets = (1 - doubt) * np.eye(scores.shape[1])[truths] + doubt / scores.shape[1]

    def loss(log_steepness: float) -> float:
        return -float((targets * log_softmax(np.exp(log_steepness) * scores, axis=1)).sum())

    return Softmax(
        float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=_STEEPNESS, method="bounded").x))
    )


def _platt(scores: np.ndarray, right: np.ndarray, start: np.ndarray, pull: float) -> np.ndarray:
    hits = right.sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (len(right) - hits + 2))
    inputs = np.column_stack([scores, np.ones(len(scores))])

    def loss(curve: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = inputs @ curve, curve - start
        value = (np.logaddexp(0, odds) - targets * odds).sum() + pull * away @ away / 2
        return value, (expit(odds) - targets) @ inputs + pull * away

    return scipy.optimize.minimize(
        loss, start, jac=True, bounds=[(LEAST_SLOPE, None), (None, None)]
    ).x
