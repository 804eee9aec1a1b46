"""COCO's AP: over overlaps from 0.5 to 0.95, at 101 recalls, by its own rules of matching."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.detection import box_overlaps, covered
from visionstruct.metrics.ranking import mean_over_classes

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MOST_DETECTIONS = 100  # COCO's limit for one class in an image


def coco_ap(truths: Sequence[Objects], detections: Sequence[Detections]) -> float:
    """Compute COCO's AP.

    A difficult box is ignored, as a crowd is, but it excuses only one detection.
    """
    answers: dict[str, list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = defaultdict(list)
    positives: dict[str, int] = defaultdict(int)
    for truth, found in zip(truths, detections, strict=True):
        true_labels, labels = np.array(truth.labels, str), np.array(found.labels, str)
        crowd = np.zeros(len(true_labels), bool) if truth.crowd is None else np.asarray(truth.crowd)
        for name in {*truth.labels, *found.labels}:
            own, rows = true_labels == name, np.flatnonzero(labels == name)
            rows = rows[np.argsort(-found.scores[rows], kind="stable")[:MOST_DETECTIONS]]
            ignored = np.asarray(truth.difficult, bool)[own]
            positives[name] += int(np.count_nonzero(~ignored))
            outcomes = _match(found.boxes[rows], truth.boxes[own], ignored, crowd[own])
            answers[name].append((found.scores[rows], *outcomes))
    return mean_over_classes(
        _ap(count, *map(np.concatenate, zip(*answers[name], strict=True)))
        for name, count in sorted(positives.items())
        if count
    )


def _match(
    boxes: np.ndarray, true: np.ndarray, ignored: np.ndarray, crowd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Match boxes as COCO does. Returns whether each is a hit, and whether it counts, at each
    overlap.

    Each takes the best true box that is still free, and an ignored one only if there is no other.
    """
    overlaps = np.where(crowd, covered(boxes, true), box_overlaps(boxes, true))
    hits = np.zeros((len(boxes), len(OVERLAPS)), bool)
    counted, free = ~hits, np.ones((len(OVERLAPS), len(true)), bool)
    for row in np.flatnonzero((overlaps >= OVERLAPS[0]).any(axis=1)):
        merits = np.where(free & (overlaps[row] >= OVERLAPS[:, None]), overlaps[row] + ~ignored, 0)
        taken, best = merits.any(axis=1), len(true) - 1 - merits[:, ::-1].argmax(axis=1)
        hits[row], counted[row] = taken & ~ignored[best], ~(taken & ignored[best])
        free[taken, best[taken]] = crowd[best[taken]]
    return hits, counted


def _ap(positives: int, scores: np.ndarray, hits: np.ndarray, counted: np.ndarray) -> float:
    order, means = np.argsort(-scores, kind="stable"), []
    for own, counts in zip(hits[order].T, counted[order].T, strict=True):
        found = own[counts].cumsum()
        precision = np.append(found / np.arange(1, len(found) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        means.append(envelope[np.searchsorted(found / positives, RECALLS)].mean())
    return float(np.mean(means))
