"""Suspected label errors: where held-out detections and the training boxes most disagree."""

from collections.abc import Iterator

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.learning.examples import Example
from visionstruct.localize.calibration import Answers, BoxCalibration
from visionstruct.metrics.detection import overlaps_with
from visionstruct.summary import Doubt

LIKELY = 0.5  # an unlabelled box is reported from this probability
# Boxes match from the first overlap, and are unrelated under the second.
SAME_OBJECT, APART = 0.5, 0.3
UNFOUND_STRENGTH = 0.6  # the rank of a missed label, below a confident extra box; misses are common


def suspected_label_errors(answers: Answers, calibration: BoxCalibration) -> Iterator[Doubt]:
    for example, plain in answers:
        truth, found = example.truth, calibration.with_probabilities(plain)
        assert found.probabilities is not None
        overlaps = overlaps_with(found.boxes, truth)
        noun = "point" if truth.reach else "box"
        same = np.array(found.labels, str)[:, None] == np.array(truth.labels, str)
        unmatched = (overlaps * same).max(axis=1, initial=0) < APART
        for row in np.flatnonzero(unmatched & (found.probabilities > LIKELY)):
            reason = f"may lack a {noun} of {found.labels[row]}"
            if overlaps[row].max(initial=0) >= SAME_OBJECT:
                given = truth.labels[overlaps[row].argmax()]
                reason = f"labelled {given}, but looks like {found.labels[row]}"
            yield _suspect(example, found.probabilities[row], reason, found.boxes[row])
        for row in np.flatnonzero(~truth.difficult & (overlaps.max(axis=0, initial=0) < APART)):
            reason = f"a {noun} of {truth.labels[row]} seems to hold nothing"
            yield _suspect(example, UNFOUND_STRENGTH, reason, truth.boxes[row])


def _suspect(example: Example[Objects], strength: float, reason: str, box: np.ndarray) -> Doubt:
    view = example.view
    corner = (view.window or (0, 0))[:2]
    return Doubt(
        view.name, view.image.digest, float(strength), reason, tuple((box + 2 * corner).tolist())
    )
