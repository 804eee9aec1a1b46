"""Branch-and-bound over every position of a list of box sizes, where a box is a grid of bins.

The bins' sums telescope into one integral map per bin corner, so the scores of one size are a few
dozen additions of contiguous memory. That is cheaper than any bound on them that prunes, so the
scores are tabulated, and the search branches on size and then row to spare the overlaps.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.goal import (
    NO_BOX,
    Box,
    BoxSearch,
    Found,
    Goal,
    best_overlap,
    ceiling,
    value_of,
)
from visionstruct.persistence.compiled_cache import njit

BLEND_REACH = 5  # temperatures below the best score, past which a box weighs under 1%


class ScoreTable(NamedTuple):
    sizes: np.ndarray  # (count, 2): width and height
    width: int  # of the grid
    stride: int
    first_rows: np.ndarray  # size s owns the rows first_rows[s]:first_rows[s + 1], one per top edge
    scores: np.ndarray  # a box scores scores[row × stride + left edge]


class LatticeSearch(BoxSearch):
    """`weights` is (bins down, bins across, features), with the ring of context included."""

    def __init__(self, cells: np.ndarray, weights: np.ndarray, bias: float, sizes: np.ndarray):
        padded = np.zeros((weights.shape[0] + 2, weights.shape[1] + 2, weights.shape[2]))
        padded[1:-1, 1:-1] = weights
        corners = padded[1:, 1:] - padded[:-1, 1:] - padded[1:, :-1] + padded[:-1, :-1]
        responses = (
            corners.reshape(-1, cells.shape[2]).astype(cells.dtype)
            @ cells.reshape(-1, cells.shape[2]).T
        )
        self.table = _tabulate(responses.reshape(*corners.shape[:2], *cells.shape[:2]), bias, sizes)
        self.row_maxima = _row_maxima(self.table)
        self.remaining = self.row_maxima.copy()

    def best(self, goal: Goal) -> Found:
        return Found(*_branch_and_bound(self.table, goal, _ceilings(goal, self.row_maxima)))

    def next_best(self, goal: Goal) -> Found:
        """For goals without a loss that only ever avoid more: keeps the bounds that it tightens."""
        return Found(*_branch_and_bound(self.table, goal, self.remaining))

    def blend(self, found: Found, temperature: float) -> np.ndarray:
        """The mean of the boxes that overlap this one by half and score nearly as well."""
        return _blend(self.table, self.row_maxima, np.array([found.box]), found.value, temperature)

    def scan(self, goal: Goal) -> Found:
        """The same answer by visiting every box."""
        return Found(*_scan_all(self.table, goal))


@njit(nogil=True, forceinline=True)
def bin_edge(length: int, bins: int, index: int) -> int:
    """Edge `index` of `bins` bins along a side, the two of the ring included."""
    inner = bins - 2
    ring = max((length + inner // 2) // inner, 1)
    if index == 0:
        return -ring
    return length + ring if index == bins else ((index - 1) * length + inner // 2) // inner


@njit(nogil=True, fastmath=True)
def pool_bins(cells: np.ndarray, box: Box, down: int, across: int) -> np.ndarray:
    """Each bin's summed cells over √area. The ring is empty where it leaves the grid."""
    x0, y0, x1, y1 = box
    pooled = np.zeros((down, across, cells.shape[2]))
    for i in range(down):
        top, bottom = y0 + bin_edge(y1 - y0, down, i), y0 + bin_edge(y1 - y0, down, i + 1)
        for j in range(across):
            left, right = x0 + bin_edge(x1 - x0, across, j), x0 + bin_edge(x1 - x0, across, j + 1)
            for y in range(max(top, 0), min(bottom, cells.shape[0])):
                for x in range(max(left, 0), min(right, cells.shape[1])):
                    for d in range(cells.shape[2]):
                        pooled[i, j, d] += cells[y, x, d]
    return pooled / np.sqrt((x1 - x0) * (y1 - y0))


@njit(nogil=True, fastmath=True)
def _integrate(response: np.ndarray, pad_y: int, pad_x: int, integral: np.ndarray) -> None:
    """The integral image of `response` surrounded by zeros."""
    height, width = response.shape
    for y in range(height):
        above, row, running = integral[pad_y + y], integral[pad_y + y + 1], 0.0
        for x in range(width):
            running += response[y, x]
            row[pad_x + x + 1] = above[pad_x + x + 1] + running
        row[pad_x + width + 1 :] = row[pad_x + width]
    for y in range(pad_y + height + 1, len(integral)):
        for x in range(integral.shape[1]):
            integral[y, x] = integral[pad_y + height, x]


@njit(nogil=True, fastmath=True)
def _tabulate(responses: np.ndarray, bias: float, sizes: np.ndarray) -> ScoreTable:
    down, across = responses.shape[0] - 1, responses.shape[1] - 1
    height, width = responses.shape[2:]
    pad_x = -bin_edge(sizes[:, 0].max(), across, 0)
    pad_y = -bin_edge(sizes[:, 1].max(), down, 0)
    stride = width + 2 * pad_x + 1
    integrals = np.zeros((down + 1, across + 1, height + 2 * pad_y + 2, stride), responses.dtype)
    for i in range(down + 1):
        for j in range(across + 1):
            _integrate(responses[i, j], pad_y, pad_x, integrals[i, j])
    flat, plane = integrals.ravel(), integrals[0, 0].size
    first_rows = np.zeros(len(sizes) + 1, np.int64)
    for s in range(len(sizes)):  # assigning an array to a slice takes seconds to compile
        first_rows[s + 1] = first_rows[s] + height - sizes[s, 1] + 1
    scores = np.zeros(first_rows[-1] * stride, responses.dtype)
    starts = np.empty((down + 1) * (across + 1), np.int64)
    for s in range(len(sizes)):
        for i in range(down + 1):
            for j in range(across + 1):
                y = pad_y + bin_edge(sizes[s, 1], down, i)
                x = pad_x + bin_edge(sizes[s, 0], across, j)
                starts[i * (across + 1) + j] = (i * (across + 1) + j) * plane + y * stride + x
        # One long run over all rows vectorises; what it computes between the rows is never read.
        out = scores[first_rows[s] * stride : first_rows[s + 1] * stride]
        for c in range(0, len(starts) - 3, 4):
            a, b = flat[starts[c] :], flat[starts[c + 1] :]
            e, f = flat[starts[c + 2] :], flat[starts[c + 3] :]
            for k in range(len(out)):
                out[k] += (a[k] + b[k]) + (e[k] + f[k])
        for c in range(len(starts) // 4 * 4, len(starts)):
            a = flat[starts[c] :]
            for k in range(len(out)):
                out[k] += a[k]
        factor = 1 / np.sqrt(sizes[s, 0] * sizes[s, 1])
        for k in range(len(out)):
            out[k] = out[k] * factor + bias
    return ScoreTable(sizes, width, stride, first_rows, scores)


@njit(nogil=True, fastmath=True)
def _row_maxima(table: ScoreTable) -> np.ndarray:
    maxima = np.empty(table.first_rows[-1])
    for s in range(len(table.sizes)):
        for row in range(table.first_rows[s], table.first_rows[s + 1]):
            scores = table.scores[row * table.stride :]
            top = scores[0]
            for left in range(table.width - table.sizes[s, 0] + 1):
                top = max(top, scores[left])
            maxima[row] = top
    return maxima


@njit(nogil=True)
def _ceilings(goal: Goal, maxima: np.ndarray) -> np.ndarray:
    return np.array([ceiling(goal, score, 0.0) for score in maxima])


@njit(nogil=True, forceinline=True)
def _scan_row(table: ScoreTable, s: int, row: int, goal: Goal, best: float) -> tuple[Box, float]:
    """The row's best box, if it beats `best`."""
    box, top = NO_BOX, row - table.first_rows[s]
    for left in range(table.width - table.sizes[s, 0] + 1):
        score = float(table.scores[row * table.stride + left])
        if ceiling(goal, score, 0.0) > best:
            candidate = (left, top, left + table.sizes[s, 0], top + table.sizes[s, 1])
            value = value_of(goal, score, candidate)
            if value > best:
                box, best = candidate, value
    return box, best


@njit(nogil=True)
def _branch_and_bound(
    table: ScoreTable, goal: Goal, bounds: np.ndarray
) -> tuple[Box, float, float]:
    first_rows = table.first_rows
    size_bounds = np.array(
        [bounds[first_rows[s] : first_rows[s + 1]].max() for s in range(len(table.sizes))]
    )
    box, best, opened = NO_BOX, goal.floor, 0
    while opened < goal.budget:
        s = size_bounds.argmax()
        if size_bounds[s] <= best:
            break
        for row in range(first_rows[s], first_rows[s + 1]):
            if bounds[row] > best:
                found, value = _scan_row(table, s, row, goal, best)
                if value > best:
                    box, best = found, value
                bounds[row] = best
        size_bounds[s] = best
        opened += 1
    return box, best, max(best, size_bounds.max())


@njit(nogil=True)
def _scan_all(table: ScoreTable, goal: Goal) -> tuple[Box, float, float]:
    box, best = NO_BOX, goal.floor
    for s in range(len(table.sizes)):
        for row in range(table.first_rows[s], table.first_rows[s + 1]):
            found, value = _scan_row(table, s, row, goal, best)
            if value > best:
                box, best = found, value
    return box, best, best


@njit(nogil=True)
def _blend(
    table: ScoreTable, maxima: np.ndarray, centre: np.ndarray, best: float, temperature: float
) -> np.ndarray:
    total, mass, floor = np.zeros(4), 0.0, best - BLEND_REACH * temperature
    x0, y0, x1, y1 = centre[0]
    for s in range(len(table.sizes)):
        width, height, first = table.sizes[s, 0], table.sizes[s, 1], table.first_rows[s]
        # At an overlap of a half, a box holds the other's middle.
        tops = (
            max((y0 + y1) // 2 - height, 0),
            min((y0 + y1) // 2 + 1, table.first_rows[s + 1] - first),
        )
        lefts = max((x0 + x1) // 2 - width, 0), min((x0 + x1) // 2, table.width - width) + 1
        for top in range(tops[0], tops[1]):
            if maxima[first + top] <= floor:
                continue
            for left in range(lefts[0], lefts[1]):
                score = table.scores[(first + top) * table.stride + left]
                box = (left, top, left + width, top + height)
                if floor < score <= best and best_overlap(box, centre) > 0.5:
                    weight = np.exp((score - best) / temperature)
                    mass += weight
                    for edge in range(4):
                        total[edge] += weight * box[edge]
    return total / mass
