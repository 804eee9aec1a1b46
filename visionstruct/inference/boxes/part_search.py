"""Branch-and-bound over the placements of a grid of parts.

A placement is a centre cell and a size, which put each part on one cell. Over a group of like
sizes a part stays within a small rectangle, so its best response there bounds it. The search here
is for training: best first, in a small patch, with a loss. `part_sweep` has that of prediction.
"""

import math
from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.part_lattice import Lattice
from visionstruct.inference.boxes.part_sweep import sweep
from visionstruct.persistence.compiled_cache import njit

CHUNK = 2048  # centres whose partial sums stay in the nearest cache


class Best(NamedTuple):
    place: tuple[int, int, int, int]  # pose, size, row, column; all −1 if none beats the floor
    value: float
    upper: float  # above `value` only if the budget ran out


class PartSearch(NamedTuple):
    """The placements in one patch, scored by one set of weights. A component's poses adjoin."""

    cells: np.ndarray  # (rows, columns, features) float32, with the lattice's reach all round
    weights: np.ndarray  # (poses, parts, features) float32
    priors: np.ndarray  # (poses, sizes): what a placement scores before any cell is seen
    lattice: Lattice

    def best(self, costs: np.ndarray, margin: float, floor: float, budget: int) -> Best:
        """Maximise score + cost or, when `margin` is a number, cost × (margin + score).

        `costs` is (sizes, rows, columns), and −inf rules a placement out.
        """
        return Best(*_best(self, costs, margin, float(floor), budget))

    def peaks(self, floor: float, sure: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each centre's best score and its size. It is exact for the best centre, for the `count`
        best that pass `floor`, and for all that pass `sure`. Other centres may get −inf."""
        return sweep(*self, float(floor), float(sure), count)

    def table(self) -> np.ndarray:
        """Every placement's score, as (poses, sizes, rows, columns)."""
        return _table(self)


@njit(nogil=True, forceinline=True)
def _centres(search: PartSearch) -> tuple[int, int]:
    reach = search.lattice.reach
    return search.cells.shape[0] - 2 * reach[0], search.cells.shape[1] - 2 * reach[1]


@njit(nogil=True, forceinline=True)
def _groups_of(search: PartSearch, pose: int) -> np.ndarray:
    components = search.lattice.groups[:, 0]
    return np.flatnonzero(components == pose * (components[-1] + 1) // len(search.weights))


@njit(nogil=True)
def _responses(search: PartSearch, pose: int) -> np.ndarray:
    """Each part's response to each cell, flat."""
    return np.dot(search.weights[pose], search.cells.reshape(-1, search.cells.shape[2]).T).ravel()


@njit(nogil=True)
def _starts(search: PartSearch) -> np.ndarray:
    """Where each part of each size reads the responses, for the first centre."""
    offsets, (height, width) = search.lattice.offsets, search.cells.shape[:2]
    starts = np.empty(offsets.shape[:2], np.uint64)
    for size in range(len(offsets)):
        for part in range(offsets.shape[1]):
            row, column = offsets[size, part, 0], offsets[size, part, 1]
            starts[size, part] = (part * height + row) * width + column
    return starts


@njit(nogil=True, fastmath=True, forceinline=True)
def _score_run(
    responses: np.ndarray, starts: np.ndarray, size: int, first: int, count: int, out: np.ndarray
) -> None:
    """The sums over the parts, at `count` centres from the flat position `first`."""
    at, length, parts = np.uint64(first), np.uint64(count), starts.shape[1]
    for k in range(length):
        out[k] = 0
    for part in range(0, parts - 3, 4):
        a, b = at + starts[size, part], at + starts[size, part + 1]
        c, d = at + starts[size, part + 2], at + starts[size, part + 3]
        for k in range(length):
            out[k] += (responses[a + k] + responses[b + k]) + (responses[c + k] + responses[d + k])
    for part in range(parts // 4 * 4, parts):
        a = at + starts[size, part]
        for k in range(length):
            out[k] += responses[a + k]


@njit(nogil=True, fastmath=True)
def _bounds(search: PartSearch, responses: np.ndarray, pose: int, group: int) -> np.ndarray:
    """For each centre, by its flat position, a bound on the scores of a group's sizes."""
    (rows, columns), (height, width) = _centres(search), search.cells.shape[:2]
    spans, groups = search.lattice.spans, search.lattice.groups
    prior = search.priors[pose, groups[group, 1] : groups[group, 2]].max()
    total = (rows - 1) * width + columns
    bounds, top = np.full(total, prior, np.float32), np.empty(min(CHUNK, total), np.float32)
    for first in range(0, total, CHUNK):
        at, length = np.uint64(first), np.uint64(min(CHUNK, total - first))
        for part in range(spans.shape[1]):
            y0, y1 = spans[group, part, 0], spans[group, part, 1]
            x0, x1 = spans[group, part, 2], spans[group, part, 3]
            for y in range(y0, y1 + 1, 2):  # four cells at a time
                for x in range(x0, x1 + 1, 2):
                    a = np.uint64(first + (part * height + y) * width + x)
                    b, below = a + np.uint64(x < x1), np.uint64(width * (y < y1))
                    opening, closing = y == y0 and x == x0, y + 2 > y1 and x + 2 > x1
                    for k in range(length):
                        most = max(
                            max(responses[a + k], responses[b + k]),
                            max(responses[a + below + k], responses[b + below + k]),
                        )
                        most = most if opening else max(most, top[k])
                        if closing:
                            bounds[at + k] += most
                        else:
                            top[k] = most
    return bounds


@njit(nogil=True, forceinline=True)
def _value(score: float, cost: float, margin: float) -> float:
    return score + cost if math.isnan(margin) or cost == -np.inf else cost * (margin + score)


@njit(nogil=True)
def _best(
    search: PartSearch, costs: np.ndarray, margin: float, floor: float, budget: int
) -> tuple[tuple[int, int, int, int], float, float]:
    (rows, columns), width = _centres(search), search.cells.shape[1]
    starts, run = _starts(search), np.empty(columns, np.float32)
    place, best, upper, opened = (-1, -1, -1, -1), floor, floor, 0
    for pose in range(len(search.weights)):
        responses = _responses(search, pose)
        for group in _groups_of(search, pose):
            bounds = _bounds(search, responses, pose, group)
            first, end = search.lattice.groups[group, 1], search.lattice.groups[group, 2]
            ceilings = np.full((end - first, rows), -np.inf)
            for size in range(first, end):
                for y in range(rows):
                    for x in range(columns):
                        value = _value(bounds[y * width + x], costs[size, y, x], margin)
                        ceilings[size - first, y] = max(ceilings[size - first, y], value)
            while True:
                node = ceilings.argmax()
                size, y = first + node // rows, node % rows
                if ceilings[size - first, y] <= best:
                    break
                if opened >= budget:
                    upper = max(upper, ceilings[size - first, y])
                    break
                ceilings[size - first, y] = -np.inf
                opened += 1
                _score_run(responses, starts, size, y * width, columns, run)
                for x in range(columns):
                    value = _value(run[x] + search.priors[pose, size], costs[size, y, x], margin)
                    if value > best:
                        place, best = (pose, size, y, x), value
    return place, best, max(best, upper)


@njit(nogil=True)
def _table(search: PartSearch) -> np.ndarray:
    (rows, columns), width = _centres(search), search.cells.shape[1]
    starts, total = _starts(search), (rows - 1) * width + columns
    scores = np.full((len(search.weights), len(starts), rows * width), -np.inf, np.float32)
    for pose in range(len(search.weights)):
        responses = _responses(search, pose)
        for group in _groups_of(search, pose):
            for size in range(search.lattice.groups[group, 1], search.lattice.groups[group, 2]):
                _score_run(responses, starts, size, 0, total, scores[pose, size])
                scores[pose, size, :total] += search.priors[pose, size]
    return scores.reshape(len(scores), len(starts), rows, width)[..., :columns]
