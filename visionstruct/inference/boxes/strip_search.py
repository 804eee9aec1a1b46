"""Branch-and-bound over every box, where a box scores the sum of its cells.

It branches on the top and bottom edges only. A set of strips is bounded, score and overlap
together, by one maximum-subarray pass, and a single strip that survives is scanned.
"""

import heapq
import math

import numpy as np

from visionstruct.inference.boxes.goal import (
    NO_BOX,
    OVERLAP_LOSS,
    Box,
    BoxSearch,
    Found,
    Goal,
    ceiling,
    value_of,
)
from visionstruct.persistence.compiled_cache import njit

_FORBIDDEN = -1e30
Strips = tuple[int, int, int, int]  # first and last top edge, first and last bottom edge


class StripSearch(BoxSearch):
    def __init__(self, cell_scores: np.ndarray, bias: float) -> None:
        self.sums, self.bias = _column_sums(np.ascontiguousarray(cell_scores, float)), float(bias)

    def best(self, goal: Goal) -> Found:
        return Found(*_branch_and_bound(self.sums, self.bias, goal))

    def scan(self, goal: Goal) -> Found:
        """The same answer by visiting every box."""
        return Found(*_scan_all(self.sums, self.bias, goal))


@njit(nogil=True)
def _column_sums(scores: np.ndarray) -> np.ndarray:
    """Running sums down each column, of the positive cells and of the negative ones."""
    sums = np.zeros((2, scores.shape[0] + 1, scores.shape[1]))
    for y in range(scores.shape[0]):
        for x in range(scores.shape[1]):
            sums[0, y + 1, x] = sums[0, y, x] + max(scores[y, x], 0.0)
            sums[1, y + 1, x] = sums[1, y, x] + min(scores[y, x], 0.0)
    return sums


@njit(nogil=True, forceinline=True)
def _fill_columns(sums: np.ndarray, strips: Strips, goal: Goal, columns: np.ndarray) -> None:
    """Each column's largest sum in any of the strips."""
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
    """Two pairs (a, b) such that overlap >= a × columns inside the truth − b × columns outside.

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
    """The best sum from each left edge, less the overlap bound; lowers `reach` to it."""
    running, best = 0.0, -np.inf
    for x in range(len(columns) - 1, -1, -1):
        term = columns[x] + (-rates[0] if left <= x < right else rates[1])
        running = max(running + term, term)
        reach[x] = min(reach[x], running)
        best = max(best, reach[x])
    return best


@njit(nogil=True)
def _bound(
    sums: np.ndarray, bias: float, strips: Strips, goal: Goal, best: float, work: np.ndarray
) -> float:
    """Leaves the columns in `work[0]`, and a bound for each left edge in `work[1]`."""
    columns, reach = work[0], work[1]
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


@njit(nogil=True)
def _scan_strip(
    work: np.ndarray, bias: float, top: int, bottom: int, goal: Goal, box: Box, best: float
) -> tuple[Box, float]:
    columns, reach = work[0], work[1]
    for left in range(len(columns)):
        if ceiling(goal, bias + reach[left], 0.0) > best:
            score = bias
            for right in range(left + 1, len(columns) + 1):
                score += columns[right - 1]
                if ceiling(goal, score, 0.0) > best:
                    value = value_of(goal, score, (left, top, right, bottom))
                    if value > best:
                        box, best = (left, top, right, bottom), value
    return box, best


@njit(nogil=True)
def _branch_and_bound(sums: np.ndarray, bias: float, goal: Goal) -> tuple[Box, float, float]:
    height = sums.shape[1] - 1
    work = np.empty((2, sums.shape[2]))
    box, best = NO_BOX, goal.floor
    heap = [(-np.inf, (0, height - 1, 1, height))]
    opened = 0
    while heap and -heap[0][0] > best:
        top_min, top_max, bottom_min, bottom_max = heap[0][1]
        opened += 1
        if opened > goal.budget or (top_min == top_max and bottom_min == bottom_max):
            top = (top_min + top_max) // 2
            bottom = max((bottom_min + bottom_max) // 2, top + 1)
            _bound(sums, bias, (top, top, bottom, bottom), goal, best, work)
            box, best = _scan_strip(work, bias, top, bottom, goal, box, best)
            if opened > goal.budget:
                return box, best, max(best, -heap[0][0])
            heapq.heappop(heap)
            continue
        heapq.heappop(heap)
        if top_max - top_min >= bottom_max - bottom_min:
            middle = (top_min + top_max) // 2
            upper = (top_min, middle, bottom_min, bottom_max)
            lower = (middle + 1, top_max, max(bottom_min, middle + 2), bottom_max)
        else:
            middle = (bottom_min + bottom_max) // 2
            upper = (top_min, min(top_max, middle - 1), bottom_min, middle)
            lower = (top_min, top_max, middle + 1, bottom_max)
        for strips in (upper, lower):
            bound = _bound(sums, bias, strips, goal, best, work)
            if bound > best:
                heapq.heappush(heap, (-bound, strips))
    return box, best, best


@njit(nogil=True)
def _scan_all(sums: np.ndarray, bias: float, goal: Goal) -> tuple[Box, float, float]:
    work = np.full((2, sums.shape[2]), np.inf)
    box, best = NO_BOX, goal.floor
    for top in range(sums.shape[1] - 1):
        for bottom in range(top + 1, sums.shape[1]):
            _fill_columns(sums, (top, top, bottom, bottom), goal, work[0])
            box, best = _scan_strip(work, bias, top, bottom, goal, box, best)
    return box, best, best
