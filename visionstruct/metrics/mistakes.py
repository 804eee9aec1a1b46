"""The kinds of a detector's mistakes, after Hoiem et al. 2012 and TIDE (Bolya et al. 2020)."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.detection import HIT_OVERLAP, Matches, Outcome, overlaps_with

LOOSE_OVERLAP = 0.1  # a box with less overlap lies on the background

Kind = Literal["hit", "loose box", "wrong class", "duplicate", "background", "ignored"]
_KINDS: dict[int, Kind] = {
    Outcome.HIT: "hit",
    Outcome.DUPLICATE: "duplicate",
    Outcome.IGNORED: "ignored",
}


class Judged(NamedTuple):
    row: int  # its index among its image's detections
    kind: Kind
    target: int  # the true box that it was meant for; -1 on the background


def judged(
    truths: Sequence[Objects],
    detections: Sequence[Detections],
    matches: Mapping[str, Matches],
    cut_offs: Mapping[str, float],
) -> list[list[Judged]]:
    """Classify each image's detections above their class's cut-off, the best of each class last."""
    images: list[list[Judged]] = [[] for _ in truths]
    for name, match in matches.items():
        outcomes = match.outcomes()
        for k in np.flatnonzero(match.scores >= cut_offs[name])[::-1]:
            image, row = match.images[k], int(match.rows[k])
            kind, target = _KINDS.get(outcomes[k]), int(match.targets[k])
            if kind is None:
                kind, target = _false(truths[image], detections[image].boxes[row], name)
            images[image].append(Judged(row, kind, target))
    return images


def _false(truth: Objects, box: np.ndarray, label: str) -> tuple[Kind, int]:
    overlaps = overlaps_with(box, truth)[0]
    own = np.array(truth.labels, str) == label
    if (overlaps * ~own).max(initial=0) >= HIT_OVERLAP:
        return "wrong class", int((overlaps * ~own).argmax())
    if (overlaps * own).max(initial=0) >= LOOSE_OVERLAP:
        return "loose box", int((overlaps * own).argmax())
    return "background", -1
