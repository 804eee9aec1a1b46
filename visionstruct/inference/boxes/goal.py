"""What a box search maximises. A box is (x0, y0, x1, y1) in cells, 0-based and half-open."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from visionstruct.inference.boxes.branch_and_bound import UNLIMITED, Found
from visionstruct.persistence.compiled_cache import njit

Box = tuple[int, int, int, int]
NO_BOX: Box = (0, 0, 0, 0)
NO_LOSS, OVERLAP_LOSS, ZERO_ONE_LOSS = 0, 1, 2


class Goal(NamedTuple):
    """Maximise score + Δ or, when `margin` is a number, Δ (margin + score)."""

    loss: int
    truths: np.ndarray  # Δ is measured against the true box that overlaps most
    margin: float
    avoid: np.ndarray  # a box may overlap each of these by at most `allowed_overlap`
    allowed_overlap: float
    floor: float  # only a box with a higher value is returned
    budget: int  # the most nodes to open


class BoxSearch(Protocol):
    """The boxes of one image, scored by one set of weights."""

    def best(self, goal: Goal) -> Found: ...


def make_goal(
    loss: int = NO_LOSS,
    truths: Sequence[Box] = (),
    *,
    margin: float = math.nan,
    avoid: Sequence[Box] = (),
    allowed_overlap: float = 0.0,
    floor: float = -math.inf,
    budget: int | None = None,
) -> Goal:
    truth_rows, avoid_rows = (np.array(boxes, np.int64).reshape(-1, 4) for boxes in (truths, avoid))
    limit = UNLIMITED if budget is None else int(budget)
    return Goal(loss, truth_rows, float(margin), avoid_rows, allowed_overlap, float(floor), limit)


@njit(nogil=True, forceinline=True, error_model="numpy")
def best_overlap(box: Box, others: np.ndarray) -> float:
    x0, y0, x1, y1 = box
    best = 0.0
    for i in range(len(others)):
        width = min(x1, others[i, 2]) - max(x0, others[i, 0])
        height = min(y1, others[i, 3]) - max(y0, others[i, 1])
        if width > 0 and height > 0:
            area = (others[i, 2] - others[i, 0]) * (others[i, 3] - others[i, 1])
            best = max(best, width * height / ((x1 - x0) * (y1 - y0) + area - width * height))
    return best


@njit(nogil=True, forceinline=True)
def combine(goal: Goal, score: float, overlap: float) -> float:
    """Return the value of a box with this score and this overlap with the truth."""
    if goal.loss == NO_LOSS:
        return score
    loss = 1.0 - overlap if goal.loss == OVERLAP_LOSS else 1.0 * (overlap < 1)
    return score + loss if math.isnan(goal.margin) else loss * (goal.margin + score)


@njit(nogil=True, forceinline=True)
def ceiling(goal: Goal, score: float, overlap: float) -> float:
    """Bound the value, from an upper bound on the score and a lower bound on the overlap."""
    bound = combine(goal, score, overlap)
    return bound if math.isnan(goal.margin) else max(bound, 0.0)


@njit(nogil=True, forceinline=True)
def value_of(goal: Goal, score: float, box: Box) -> float:
    if best_overlap(box, goal.avoid) > goal.allowed_overlap:
        return -np.inf
    return combine(goal, score, best_overlap(box, goal.truths))
