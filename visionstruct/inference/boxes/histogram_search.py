"""Branch-and-bound over every box, for a score Σ_b table[b, count of bin b inside the box].

An additive kernel's score has this form. Over a set of boxes, each count lies between its values
in the smallest and the largest box.
"""

import heapq

import numpy as np

from visionstruct.inference.boxes.goal import NO_BOX, Box, BoxSearch, Found, Goal, ceiling, value_of
from visionstruct.persistence.compiled_cache import njit

_SCANNED_SET = 4  # boxes; a bound costs as much as two of them


class HistogramSearch(BoxSearch):
    """`cells` holds counts, as (rows, columns, bins). `table` must reach the image's totals."""

    def __init__(self, cells: np.ndarray, table: np.ndarray, bias: float) -> None:
        self.integral = np.zeros((cells.shape[0] + 1, cells.shape[1] + 1, cells.shape[2]), np.int32)
        self.integral[1:, 1:] = cells.astype(np.int32).cumsum(axis=0).cumsum(axis=1)
        totals = self.integral[-1, -1]
        if totals.max() >= table.shape[1]:
            raise ValueError("the score table is shorter than the image's histogram")
        present = totals > 0
        self.bias = float(bias + table[~present, 0].sum())
        self.integral = np.ascontiguousarray(self.integral[..., present])
        table = table[present, : totals.max() + 1]
        # table = rises + falls, where rises never decreases with the count and falls never grows.
        rises = np.maximum(np.diff(table, axis=1, prepend=table[:, :1]), 0).cumsum(axis=1)
        self.parts = np.stack([rises, table - rises], axis=-1)

    def best(self, goal: Goal) -> Found:
        return Found(*_branch_and_bound(self.integral, self.parts, self.bias, goal))


@njit(nogil=True, fastmath=True)
def _score_bound(integral: np.ndarray, parts: np.ndarray, outer: Box, inner: Box) -> float:
    x0, y0, x1, y1 = outer
    u0, v0, u1, v1 = inner
    u1, v1 = max(u0, u1), max(v0, v1)
    total = 0.0
    for b in range(integral.shape[2]):
        most = integral[y1, x1, b] - integral[y0, x1, b] - integral[y1, x0, b] + integral[y0, x0, b]
        least = (
            integral[v1, u1, b] - integral[v0, u1, b] - integral[v1, u0, b] + integral[v0, u0, b]
        )
        total += parts[b, np.uint32(most), 0] + parts[b, np.uint32(least), 1]
    return total


@njit(nogil=True)
def _least_overlap(outer: Box, inner: Box, others: np.ndarray) -> float:
    """A lower bound on the best overlap with `others` of any box between the two."""
    least, area = 0.0, (outer[2] - outer[0]) * (outer[3] - outer[1])
    for i in range(len(others)):
        x0, y0, x1, y1 = others[i, 0], others[i, 1], others[i, 2], others[i, 3]
        width, height = min(inner[2], x1) - max(inner[0], x0), min(inner[3], y1) - max(inner[1], y0)
        if width > 0 and height > 0:
            shared = (min(outer[2], x1) - max(outer[0], x0)) * (
                min(outer[3], y1) - max(outer[1], y0)
            )
            least = max(least, width * height / (area + (x1 - x0) * (y1 - y0) - shared))
    return least


@njit(nogil=True)
def _with_edge(box: Box, edge: int, place: int) -> Box:
    return (
        place if edge == 0 else box[0],
        place if edge == 1 else box[1],
        place if edge == 2 else box[2],
        place if edge == 3 else box[3],
    )


@njit(nogil=True)
def _scan(
    integral: np.ndarray,
    parts: np.ndarray,
    bias: float,
    goal: Goal,
    boxes: tuple[Box, Box],
    box: Box,
    best: float,
) -> tuple[Box, float]:
    outer, inner = boxes
    for x0 in range(outer[0], inner[0] + 1):
        for y0 in range(outer[1], inner[1] + 1):
            for x1 in range(max(inner[2], x0 + 1), outer[2] + 1):
                for y1 in range(max(inner[3], y0 + 1), outer[3] + 1):
                    one = (x0, y0, x1, y1)
                    value = value_of(goal, bias + _score_bound(integral, parts, one, one), one)
                    if value > best:
                        box, best = one, value
    return box, best


@njit(nogil=True)
def _branch_and_bound(
    integral: np.ndarray, parts: np.ndarray, bias: float, goal: Goal
) -> tuple[Box, float, float]:
    """A set holds every box whose edges lie between those of an outer and an inner box."""
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    box, best = NO_BOX, goal.floor
    heap = [(-np.inf, (0, 0, width, height), (width - 1, height - 1, 1, 1))]
    opened = 0
    while heap and -heap[0][0] > best:
        negated, outer, inner = heapq.heappop(heap)
        opened += 1
        if opened > goal.budget:
            box, best = _scan(integral, parts, bias, goal, (outer, outer), box, best)
            return box, best, max(best, -negated)
        edge, members = 0, 1
        for e in range(4):
            members *= abs(outer[e] - inner[e]) + 1
            if abs(outer[e] - inner[e]) > abs(outer[edge] - inner[edge]):
                edge = e
        if members <= _SCANNED_SET:
            box, best = _scan(integral, parts, bias, goal, (outer, inner), box, best)
            continue
        middle = (outer[edge] + inner[edge]) // 2
        near, far = (middle, middle + 1) if edge < 2 else (middle + 1, middle)
        for large, small in (
            (outer, _with_edge(inner, edge, near)),
            (_with_edge(outer, edge, far), inner),
        ):
            empty = large[0] >= large[2] or large[1] >= large[3]
            if not empty and _least_overlap(large, small, goal.avoid) <= goal.allowed_overlap:
                score = bias + _score_bound(integral, parts, large, small)
                bound = ceiling(goal, score, _least_overlap(large, small, goal.truths))
                if bound > best:
                    heapq.heappush(heap, (-bound, large, small))
    return box, best, best
