"""Calibrating box scores: each class's probabilities, and its precision and recall at any
threshold.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.learning.examples import Example
from visionstruct.learning.probabilities import Sigmoids, fit_sigmoids
from visionstruct.metrics.detection import match_detections
from visionstruct.metrics.operating import Curve, curve_of, design_effect, pooled
from visionstruct.metrics.screening import Screen
from visionstruct.persistence.archive import storable

FEWEST_OBJECTS = 5  # the held-out objects that a class needs for a threshold of its own
MISCOUNT = 0.1  # if the best F1 miscounts by more than this share, the count is matched instead

Answers = Sequence[tuple[Example[Objects], Detections]]  # predictions on held-out images


@storable("box-calibration/3")
@dataclass(frozen=True, eq=False)
class BoxCalibration:
    labels: tuple[str, ...]
    sigmoids: Sigmoids
    curves: tuple[Curve, ...]  # of each class's held-out boxes
    defaults: tuple[float, ...]  # the thresholds at which boxes are counted
    dependence: float  # the design effect: the held-out boxes that equal one independent box
    screen: Screen | None = None  # passes or fails whole images, by their best box

    def with_probabilities(self, found: Detections) -> Detections:
        classes = np.array([self.labels.index(label) for label in found.labels], int)
        return replace(found, probabilities=self.sigmoids(found.scores, classes))

    def best_odds(self, found: Detections) -> float:
        """Return the log odds that the likeliest box is right."""
        classes = np.array([self.labels.index(label) for label in found.labels], int)
        odds = self.sigmoids.slopes[classes] * found.scores + self.sigmoids.offsets[classes]
        return float(odds.max(initial=-np.inf))

    def together(self) -> Curve:
        """Pool the classes into one curve, whose scores are the log odds of being right."""
        maps = zip(self.curves, self.sigmoids.slopes, self.sigmoids.offsets, strict=True)
        return pooled([replace(curve, scores=a * curve.scores + b) for curve, a, b in maps])

    def thresholds_at(self, odds: float) -> list[float]:
        """Return each class's score at these log odds, but not below its lowest held-out score."""
        scores = (odds - self.sigmoids.offsets) / self.sigmoids.slopes
        return [
            float(max([score, *curve.scores[-1:]]))
            for score, curve in zip(scores, self.curves, strict=True)
        ]


def calibrate(
    labels: tuple[str, ...], answers: Answers, rule: Callable[[Curve], float] = Curve.best_f1
) -> BoxCalibration | None:
    """Fit probabilities and thresholds to held-out detections. `rule` sets the default thresholds.

    Returns None if the detections found no object.
    """
    truths, found = [e.truth for e, _ in answers], [own for _, own in answers]
    matches = match_detections(truths, found)
    scores, hits, objects = [], [], []
    for label in labels:
        match = matches.get(label)
        own_scores, own_hits = match.counted() if match else (np.zeros(0), np.zeros(0, bool))
        scores.append(own_scores)
        hits.append(own_hits)
        objects.append(int(match.positives.sum()) if match else 0)
    if not any(own.any() for own in hits):
        return None
    curves = tuple(map(curve_of, scores, hits, objects))
    rough = BoxCalibration(labels, fit_sigmoids(scores, hits), curves, (), 1.0)
    defaults = _chosen(rough, rule)
    boxes = sum(curve.counts_at(score)[1] for curve, score in zip(curves, defaults, strict=True))
    if abs(boxes / sum(objects) - 1) > MISCOUNT:
        defaults = _chosen(rough, Curve.break_even)
    dependence = _dependence(answers, dict(zip(labels, defaults, strict=True)))
    return replace(rough, defaults=defaults, dependence=dependence, screen=_screen(rough, answers))


def _screen(calibration: BoxCalibration, answers: Answers) -> Screen:
    """Build the screen of whole images. An image that was cut up fails if any piece does."""
    pieces = defaultdict(list)
    for example, found in answers:
        truth = example.truth
        if not truth.labels or not truth.difficult.all():
            row = calibration.best_odds(found), bool(truth.labels), example.group
            pieces[example.number].append(row)
    odds, holds, groups = np.transpose([np.max(own, axis=0) for own in pieces.values()])
    return Screen.of(odds, holds > 0, groups.tolist())


def _chosen(calibration: BoxCalibration, rule: Callable[[Curve], float]) -> tuple[float, ...]:
    shared = calibration.thresholds_at(rule(calibration.together()))
    return tuple(
        rule(curve) if curve.objects >= FEWEST_OBJECTS and curve.hits.any() else other
        for curve, other in zip(calibration.curves, shared, strict=True)
    )


def _dependence(answers: Answers, thresholds: dict[str, float]) -> float:
    """Estimate the design effect of copies and frames, which repeat their hits and mistakes."""
    kept = [found.above(thresholds) for _, found in answers]
    groups = np.unique([example.group for example, _ in answers], return_inverse=True)[1]
    hits, boxes, objects = np.zeros((3, groups.max() + 1))
    for match in match_detections([example.truth for example, _ in answers], kept).values():
        ranking = match.ranking()
        np.add.at(hits, groups[ranking.images], ranking.hits)
        np.add.at(boxes, groups[ranking.images], 1)
        np.add.at(objects, groups, match.positives)
    effect = max(design_effect(hits, boxes), design_effect(hits, objects))
    return float(np.clip(effect, 1, len(groups) / len(hits)))
