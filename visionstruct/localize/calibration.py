"""What a score means for each class: its probability, and the precision and recall above it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.learning.examples import Example
from visionstruct.learning.probabilities import Sigmoids, fit_sigmoids
from visionstruct.metrics.detection import match_detections
from visionstruct.metrics.operating import Curve, curve_of
from visionstruct.persistence.archive import storable

FEWEST_OBJECTS = 5  # held out of a class, for it to have its own thresholds

Answers = Sequence[tuple[Example[Objects], Detections]]  # on images that a model had not seen


@storable("box-calibration/1")
@dataclass(frozen=True, eq=False)
class BoxCalibration:
    labels: tuple[str, ...]
    sigmoids: Sigmoids
    curves: tuple[Curve, ...]

    def with_probabilities(self, found: Detections) -> Detections:
        classes = np.array([self.labels.index(label) for label in found.labels], int)
        return replace(found, probabilities=self.sigmoids(found.scores, classes))


def calibrate(labels: tuple[str, ...], answers: Answers) -> BoxCalibration | None:
    """From the answers on held-out images, if they hold any object."""
    matches = match_detections([e.truth for e, _ in answers], [found for _, found in answers])
    scores, hits, objects = [], [], []
    for label in labels:
        match = matches.get(label)
        own_scores, own_hits = match.counted() if match else (np.zeros(0), np.zeros(0, bool))
        scores.append(own_scores)
        hits.append(own_hits)
        objects.append(int(match.positives.sum()) if match else 0)
    if not sum(objects):
        return None
    together = curve_of(np.concatenate(scores), np.concatenate(hits), sum(objects))
    curves = tuple(
        curve_of(*own) if own[2] >= FEWEST_OBJECTS else together
        for own in zip(scores, hits, objects, strict=True)
    )
    return BoxCalibration(labels, fit_sigmoids(scores, hits), curves)
