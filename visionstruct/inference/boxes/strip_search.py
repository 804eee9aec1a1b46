"""The bound over every box, where a box scores the sum of its cells.

It branches on the top and bottom edges only. A set of strips is bounded, score and overlap
together, by one maximum-subarray pass, and a single strip that survives is scanned.
"""

import math
from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.branch_and_bound import LEAF, Found, branch_and_bound
from visionstruct.inference.boxes.goal import (
    NO_BOX,
    OVERLAP_LOSS,
    Box,
    Goal,
    ceiling,
    value_of,
)
from visionstruct.persistence.compiled_cache import njit

_FORBIDDEN = -1e30
Strips = tuple[int, int, int, int]  # first and last top edge, first and last bottom edge


class StripSearch:
    def __init__(self, cell_scores: np.ndarray, bias: float) -> None:
        signed = np.stack([np.maximum(cell_scores, 0), np.minimum(cell_scores, 0)])
        self.sums = np.zeros((2, len(cell_scores) + 1, cell_scores.shape[1]))
        self.sums[:, 1:], self.bias = signed.cumsum(axis=1, dtype=float), float(bias)

    def best(self, goal: Goal) -> Found:
        columns, reach = np.empty((2, self.sums.shape[2]))
        return Found(*_best(_Space(self.sums, self.bias, goal, columns, reach)))


class _Space(NamedTuple):
    sums: np.ndarray  # cumulative down each column: of the positive cells, and of the negative
    bias: float
    goal: Goal
    columns: np.ndarray  # set by `_bound`: each column's largest sum
    reach: np.ndarray  # set by `_bound`: a bound for each left edge


@njit(nogil=True, forceinline=True)
def _fill_columns(sums: np.ndarray, strips: Strips, goal: Goal, columns: np.ndarray) -> None:
    """Set `columns` to each column's largest sum in any of the strips."""
    top_min, top_max, bottom_min, bottom_max = strips
    inner_bottom = max(bottom_min, top_max)
    for x in range(len(columns)):
        gain = sums[0, bottom_max, x] - sums[0, top_min, x]
        columns[x] = gain + (sums[1, inner_bottom, x] - sums[1, top_max, x])
    if goal.allowed_overlap == 0:
        for i in range(len(goal.avoid)):
            if top_max < goal.avoid[i, 3] and bottom_min > goal.avoid[i, 1]:
                columns[goal.avoid[i, 0] : goal.avoid[i, 2]] = _FORBIDDEN


@njit(nogil=True, forceinline=True, error_model="numpy")
def _overlap_rates(
    strips: Strips, truths: np.ndarray, i: int, columns: int
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Return two pairs (a, b) such that overlap >= a × columns inside the truth − b × columns
    outside.

    The first is tight near the true box. The second charges for the widest possible box, and
    prunes where the scores are flat.
    """
    top_min, top_max, bottom_min, bottom_max = strips
    shared = max(min(bottom_min, truths[i, 3]) - max(top_max, truths[i, 1]), 0)
    outside = max(truths[i, 1] - top_min, 0) + max(bottom_max - truths[i, 3], 0)
    width = truths[i, 2] - truths[i, 0]
    area = width * (truths[i, 3] - truths[i, 1])
    union, height = area + outside * width, shared + outside
    rate = shared / union
    return (rate, rate * width * height / area), (
        shared / (union + height * (columns - width)),
        0.0,
    )


@njit(nogil=True, forceinline=True)
def _reach(
    columns: np.ndarray, left: int, right: int, rates: tuple[float, float], reach: np.ndarray
) -> float:
    """Lower `reach` to the best sum from each left edge, less the overlap bound. Return its
    maximum.
    """
    running, best = 0.0, -np.inf
    for x in range(len(columns) - 1, -1, -1):
        term = columns[x] + (-rates[0] if left <= x < right else rates[1])
        running = max(running + term, term)
        reach[x] = min(reach[x], running)
        best = max(best, reach[x])
    return best


@njit(nogil=True)
def _bound(space: _Space, low: Box, high: Box, best: float) -> float:
    sums, bias, goal, columns, reach = space
    if low[1] >= high[3]:
        return -np.inf
    strips = low[1], min(high[1], high[3] - 1), max(low[3], low[1] + 1), high[3]
    _fill_columns(sums, strips, goal, columns)
    reach[:] = np.inf
    bound = ceiling(goal, bias + _reach(columns, 0, 0, (0.0, 0.0), reach), 0.0)
    if goal.loss == OVERLAP_LOSS and math.isnan(goal.margin):
        for i in range(len(goal.truths)):
            left, right = goal.truths[i, 0], goal.truths[i, 2]
            for rates in _overlap_rates(strips, goal.truths, i, len(columns)):
                if bound > best and rates[0] > 0:
                    bound = ceiling(goal, bias + _reach(columns, left, right, rates, reach), 0.0)
    return bound


@njit(nogil=True, forceinline=True)
def _branch(space: _Space, low: Box, high: Box) -> int:
    tops, bottoms = high[1] - low[1], high[3] - low[3]
    return 3 if bottoms > tops else 1 if tops else LEAF


@njit(nogil=True)
def _scan(space: _Space, low: Box, high: Box, best: float) -> tuple[Box, float]:
    _bound(space, low, high, best)
    (_, bias, goal, columns, reach), box = space, NO_BOX
    for left in range(len(columns)):
        if ceiling(goal, bias + reach[left], 0.0) > best:
            score = bias
            for right in range(left + 1, len(columns) + 1):
                score += columns[right - 1]
                if ceiling(goal, score, 0.0) > best:
                    value = value_of(goal, score, (left, low[1], right, low[3]))
                    if value > best:
                        box, best = (left, low[1], right, low[3]), value
    return box, best


@njit(nogil=True)
def _best(space: _Space) -> tuple[Box, float, float]:
    height, width, goal = space.sums.shape[1] - 1, space.sums.shape[2], space.goal
    low, high = (0, 0, 1, 1), (width - 1, height - 1, width, height)
    return branch_and_bound(space, _bound, _branch, _scan, low, high, goal.floor, goal.budget)
