"""The constraints that strokes or boxes put on a window's mask."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from visionstruct.problems.grid import VOID_SITE
from visionstruct.segment.weak.truth import distances, ellipses, spans

CORE = 0.5  # the first guess at the figure is an ellipse of this share of a box's sides
LOOSENESS = 0.05  # the share of a box's side that may be empty at each end
_CERTAIN = 1000.0  # log-odds that no edge can outweigh


class Hints(NamedTuple):
    """What was drawn on one window."""

    labels: np.ndarray  # the strokes' classes, or the first guess at the boxes' insides
    boxes: np.ndarray | None = None  # in sites
    classes: np.ndarray | None = None


def box_hints(shape: tuple[int, int], boxes: np.ndarray, classes: np.ndarray) -> Hints:
    seen = (boxes[:, 2:] > 0).all(axis=1) & (boxes[:, :2] < np.subtract(shape[::-1], 0.5)).all(
        axis=1
    )
    boxes, classes = boxes[seen], classes[seen]
    labels = np.zeros(shape, np.int16)
    for box in boxes:
        labels[spans(box, shape)] = VOID_SITE
    cores = ellipses(shape, boxes, classes, CORE)
    return Hints(np.where(cores > 0, cores, labels), boxes, classes)


def constrained(odds: np.ndarray, hints: Hints) -> tuple[np.ndarray, np.ndarray]:
    """Change the odds in place, so that the best labelling agrees with what was drawn.

    Returns them, and a mask of the sites that stay unknown. The object must cross each row and
    column of its box.
    """
    shape = hints.labels.shape
    unknown = np.zeros(shape, bool)
    if hints.boxes is None or hints.classes is None:
        y, x = np.nonzero(hints.labels != VOID_SITE)
        odds[hints.labels[y, x], y, x] += _CERTAIN
        return odds, unknown
    allowed, forced = np.zeros((2, *odds.shape), bool)
    allowed[0] = True
    for box, k in zip(hints.boxes, hints.classes, strict=True):
        place = spans(box, shape)
        if k == VOID_SITE:
            unknown[place] = True
            continue
        allowed[k][place] = True
        forced[k][place] |= _anchors(odds[k][place] - odds[0][place], box, shape)
    odds += _CERTAIN * (forced.astype(np.float32) - ~allowed)
    return odds, unknown


def choices_of(labels: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the class of the box around each site whose label is latent, and 0 elsewhere.

    Known are the ground outside the boxes, and enough figure to reach each box's four sides.
    """
    choices, known = np.zeros_like(labels), labels == VOID_SITE
    for box, k in zip(boxes[classes > 0], classes[classes > 0], strict=True):
        place = spans(box, labels.shape)
        choices[place] = np.where(labels[place] > 0, labels[place], k)
        depth = distance_transform_edt(np.pad(labels[place] == k, 1))[1:-1, 1:-1]
        known[place] |= _anchors(depth, box, labels.shape) & (depth > 0)
    return choices * ~known


def _anchors(lead: np.ndarray, box: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Mark the likeliest site in each row and column of a box, if the window holds all of it."""
    anchors = np.zeros(lead.shape, bool)
    if (box[:2] > -1).all() and (box[2:] < np.add(shape[::-1], 1)).all():
        lead = lead - distances(box, spans(box, shape))
        for own, values in ((anchors, lead), (anchors.T, lead.T)):
            ends = int(LOOSENESS * len(values) + 0.5)
            lines = np.arange(ends, len(values) - ends)
            own[lines, values[lines].argmax(axis=1)] = True
    return anchors


def owners_of(labels: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Assign each figure site to the box of its class whose middle is nearest."""
    owners, nearest = np.zeros(labels.shape, np.int32), np.full(labels.shape, np.inf)
    for number, (box, k) in enumerate(zip(boxes, classes, strict=True), 1):
        place = spans(box, labels.shape)
        distance = distances(box, place)
        own = (labels[place] == k) & (k > 0) & (distance < nearest[place])
        owners[place][own], nearest[place][own] = number, distance[own]
    return owners
