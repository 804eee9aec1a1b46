"""PASCAL VOC's matching of detections to true boxes, and the figures that follow from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.ranking import Ranking, mean_over_classes

HIT_OVERLAP = 0.5  # PASCAL's overlap for a hit
_MOST_PAIRS = 250_000  # the overlaps computed at a time, to bound the memory
VALIDATION_OVERLAPS = 0.5, 0.6, 0.7, 0.8  # so that held-out AP rewards tight boxes


class Outcome(IntEnum):
    HIT = 0
    DUPLICATE = 1  # its true box went to a better detection
    FALSE = 2
    IGNORED = 3  # it lies on a difficult box, or inside a crowd


@dataclass(frozen=True, eq=False)
class Matches:
    """One class's detections, best first, each with the true box that it overlaps most.

    Nothing here depends on the overlap threshold, so one matching serves every threshold.
    """

    scores: np.ndarray  # (detections,)
    images: np.ndarray  # index of the image
    rows: np.ndarray  # index among the image's detections
    targets: np.ndarray  # index among the image's true boxes; -1 if it has none of this class
    overlaps: np.ndarray
    difficult: np.ndarray  # whether the target is a difficult box
    crowded: np.ndarray  # the largest share of the detection that a crowd of its class covers
    positives: np.ndarray  # (images,) true boxes of this class that are not difficult

    def outcomes(self, overlap: float = 0.5) -> np.ndarray:
        """Return the `Outcome` of each detection."""
        close = (self.overlaps >= overlap) & (self.targets >= 0)
        outcomes = np.full(len(close), Outcome.FALSE)
        outcomes[close & self.difficult] = Outcome.IGNORED
        claims = np.flatnonzero(close & ~self.difficult)
        outcomes[claims] = Outcome.DUPLICATE
        claimed = self.targets[claims] * len(self.positives) + self.images[claims]
        outcomes[claims[np.unique(claimed, return_index=True)[1]]] = Outcome.HIT
        in_crowd = (self.crowded >= overlap) & (self.crowded > 0)
        outcomes[in_crowd & (outcomes != Outcome.HIT)] = Outcome.IGNORED
        return outcomes

    def ranking(self, overlap: float = 0.5) -> Ranking:
        outcomes = self.outcomes(overlap)
        counted = outcomes != Outcome.IGNORED
        return Ranking(outcomes[counted] == Outcome.HIT, self.images[counted], self.positives)

    def counted(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores of the detections that are not ignored, and which of them are hits."""
        outcomes = self.outcomes()
        counted = outcomes != Outcome.IGNORED
        return self.scores[counted], outcomes[counted] == Outcome.HIT

    def top_overlaps(self) -> np.ndarray:
        """Return the overlap of each image's best-scoring detection, or 0 where it has none."""
        answered, best = np.unique(self.images, return_index=True)
        overlaps = np.zeros(len(self.positives))
        overlaps[answered] = self.overlaps[best]
        return overlaps

    def metrics(self, overlap: float = 0.5) -> dict[str, float]:
        """Compute `ap`, `ap_11point`, `corloc` and `mean_iou`. The class must have a positive."""
        ranking = self.ranking(overlap)
        top_overlaps = self.top_overlaps()[self.positives > 0]
        return {
            "ap": ranking.ap(),
            "ap_11point": ranking.ap_11point(),
            "corloc": float(np.mean(top_overlaps >= overlap)),
            "mean_iou": float(top_overlaps.mean()),
        }


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Slice a table of overlaps into blocks of rows, to bound its memory."""
    step = _MOST_PAIRS // max(columns, 1) + 1
    return [slice(start, start + step) for start in range(0, rows if columns else 0, step)]


def box_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the IoU of every pair from (n, 4) and (m, 4) boxes, as (n, m)."""
    both, own, other = _areas(first, second)
    either = own + other - both
    return np.divide(both, either, out=np.zeros_like(both), where=either > 0)


def overlaps_with(boxes: np.ndarray, truth: Objects) -> np.ndarray:
    """Return each box's IoU with each true box.

    For true points, the overlap falls from 1 with the distance, and is 0.5 at the reach.
    """
    if not truth.reach:
        return box_overlaps(boxes, truth.boxes)
    steps = np.reshape(boxes, (-1, 2, 2)).mean(axis=1)[:, None] - truth.boxes[:, :2]
    return np.maximum(1 - np.hypot(steps[..., 0], steps[..., 1]) / (2 * truth.reach), 0)


def covered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both, own, _ = _areas(first, second)
    return np.divide(both, own, out=np.zeros_like(both), where=own > 0)


def _areas(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the areas of each pair's intersection, its first box and its second."""
    a, b = np.asarray(first, float).reshape(-1, 1, 4), np.asarray(second, float).reshape(1, -1, 4)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    both = sides.clip(min=0).prod(axis=2)
    return both, (a[..., 2:] - a[..., :2]).prod(axis=2), (b[..., 2:] - b[..., :2]).prod(axis=2)


def match_detections(
    truths: Sequence[Objects], detections: Sequence[Detections]
) -> dict[str, Matches]:
    """Match the detections of every class that is true or detected somewhere, by sorted name."""
    tables: dict[str, list[np.ndarray]] = defaultdict(list)
    positives: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(truths), int))
    for image, (truth, found) in enumerate(zip(truths, detections, strict=True)):
        true_labels, found_labels = np.array(truth.labels, str), np.array(found.labels, str)
        difficult = np.asarray(truth.difficult, bool)
        # One row per detection: its score, its place in the file, and then the fields of `Matches`.
        table = np.zeros((len(found_labels), 8))
        table[:, 0], table[:, 2], table[:, 3] = found.scores, image, np.arange(len(table))
        table[:, 1] = 0 if found.order is None else found.order
        table[:, 4] = -1
        for rows in row_blocks(len(table), len(true_labels)):
            boxes, same_class = found.boxes[rows], found_labels[rows, None] == true_labels
            if truth.crowd is not None:
                crowd = np.asarray(truth.crowd, bool)
                table[rows, 7] = (covered(boxes, truth.boxes) * (same_class & crowd)).max(axis=1)
                same_class &= ~crowd
            overlaps = np.where(same_class, overlaps_with(boxes, truth), -1)
            best = overlaps.argmax(axis=1)
            table[rows, 4] = np.where(same_class.any(axis=1), best, -1)
            table[rows, 5], table[rows, 6] = overlaps.max(axis=1).clip(min=0), difficult[best]
        for name in {*truth.labels, *found.labels}:
            tables[name].append(table[found_labels == name])
            positives[name][image] = np.count_nonzero((true_labels == name) & ~difficult)
    return {name: _ranked(np.concatenate(tables[name]), positives[name]) for name in sorted(tables)}


def _ranked(table: np.ndarray, positives: np.ndarray) -> Matches:
    table = table[np.lexsort((table[:, 1], -table[:, 0]))]
    images, rows, targets = table[:, 2:5].T.astype(int)
    return Matches(
        table[:, 0], images, rows, targets, table[:, 5], table[:, 6] > 0, table[:, 7], positives
    )


def scored_classes(matches: dict[str, Matches]) -> dict[str, Matches]:
    """Keep the classes that count in the means: those with a true box that is not difficult."""
    return {name: match for name, match in matches.items() if match.positives.any()}


def mean_metrics(matches: dict[str, Matches], overlap: float = 0.5) -> dict[str, float]:
    """Average each figure of `Matches.metrics` over the classes."""
    classes = [match.metrics(overlap) for match in scored_classes(matches).values()]
    return {
        "mean_ap": mean_over_classes(figures["ap"] for figures in classes),
        "mean_ap_11point": mean_over_classes(figures["ap_11point"] for figures in classes),
        "corloc": mean_over_classes(figures["corloc"] for figures in classes),
        "mean_iou": mean_over_classes(figures["mean_iou"] for figures in classes),
    }


def detection_metrics(
    truths: Sequence[Objects], detections: Sequence[Detections], overlap: float = 0.5
) -> dict[str, float]:
    """Compute `mean_ap`, `mean_ap_11point`, `corloc` and `mean_iou`, from each image's records."""
    return mean_metrics(match_detections(truths, detections), overlap)


def ap_over_overlaps(truths: Sequence[Objects], detections: Sequence[Detections]) -> float:
    """Average AP over several overlaps. Settings are chosen by this, since AP at 0.5 often ties."""
    matches = scored_classes(match_detections(truths, detections)).values()
    return mean_over_classes(m.ranking(t).ap() for m in matches for t in VALIDATION_OVERLAPS)
