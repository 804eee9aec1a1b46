"""The bound over every box, for a score Σ_b table[b, count of bin b inside the box].

An additive kernel's score has this form. Over a set of boxes, each count lies between its values
in the smallest and the largest box.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.branch_and_bound import LEAF, Found, branch_and_bound
from visionstruct.inference.boxes.goal import NO_BOX, Box, Goal, ceiling, value_of
from visionstruct.persistence.compiled_cache import njit

_SCANNED_SET = 4  # a set of at most this many boxes is scanned; a bound costs as much as two


class HistogramSearch:
    """Branch-and-bound for a score that adds a function of each bin of a box's histogram.

    `cells` holds counts, as (rows, columns, bins). `table` must reach the image's totals.
    """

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
        return Found(*_best(_Space(self.integral, self.parts, self.bias, goal)))


class _Space(NamedTuple):
    integral: np.ndarray
    parts: np.ndarray
    bias: float
    goal: Goal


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
    """Return a lower bound on the best overlap with `others`, for boxes between inner and outer."""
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


@njit(nogil=True, forceinline=True)
def _bound(space: _Space, low: Box, high: Box, best: float) -> float:
    outer, inner = (low[0], low[1], high[2], high[3]), (high[0], high[1], low[2], low[3])
    goal, empty = space.goal, outer[0] >= outer[2] or outer[1] >= outer[3]
    if empty or _least_overlap(outer, inner, goal.avoid) > goal.allowed_overlap:
        return -np.inf
    score = space.bias + _score_bound(space.integral, space.parts, outer, inner)
    return ceiling(goal, score, _least_overlap(outer, inner, goal.truths))


@njit(nogil=True, forceinline=True)
def _branch(space: _Space, low: Box, high: Box) -> int:
    widest, members = 0, 1
    for edge in range(4):
        members *= high[edge] - low[edge] + 1
        if high[edge] - low[edge] > high[widest] - low[widest]:
            widest = edge
    return LEAF if members <= _SCANNED_SET else widest


@njit(nogil=True, forceinline=True)
def _scan(space: _Space, low: Box, high: Box, best: float) -> tuple[Box, float]:
    box = NO_BOX
    for x0 in range(low[0], high[0] + 1):
        for y0 in range(low[1], high[1] + 1):
            for x1 in range(max(low[2], x0 + 1), high[2] + 1):
                for y1 in range(max(low[3], y0 + 1), high[3] + 1):
                    one = (x0, y0, x1, y1)
                    score = space.bias + _score_bound(space.integral, space.parts, one, one)
                    value = value_of(space.goal, score, one)
                    if value > best:
                        box, best = one, value
    return box, best


@njit(nogil=True)
def _best(space: _Space) -> tuple[Box, float, float]:
    height, width, goal = space.integral.shape[0] - 1, space.integral.shape[1] - 1, space.goal
    low, high = (0, 0, 1, 1), (width - 1, height - 1, width, height)
    return branch_and_bound(space, _bound, _branch, _scan, low, high, goal.floor, goal.budget)
