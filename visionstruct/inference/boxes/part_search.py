"""The bound for a grid of parts, whose points are placements: pose, size, row and column.

A placement puts each part on one cell. Over a group of like sizes a part stays within a small
rectangle, so its best response there bounds it. A leaf is one size's row of centres.
A group of few sizes is scored outright, since that costs no more than its bound and is tight.
"""

import math
from typing import NamedTuple

import numpy as np

from visionstruct.inference.boxes.branch_and_bound import LEAF, Found, Point, branch_and_bound
from visionstruct.inference.boxes.part_lattice import Lattice
from visionstruct.persistence.compiled_cache import njit

FEW_SIZES = 9  # the largest group that is scored outright


class PartSearch(NamedTuple):
    """Branch-and-bound over the placements in one patch. A component's poses are consecutive."""

    cells: np.ndarray  # (rows, columns, features) float32, with the lattice's reach all round
    weights: np.ndarray  # (poses, parts, features) float32
    priors: np.ndarray  # (poses, sizes): the part of a score that does not depend on the cells
    lattice: Lattice

    def best(self, costs: np.ndarray, margin: float, floor: float, budget: int) -> Found:
        """Maximise score + cost or, when `margin` is a number, cost × (margin + score).

        `costs` is (sizes, rows, columns), and −inf rules a placement out.
        """
        offsets, groups, spans, _ = self.lattice
        cells = np.ascontiguousarray(self.cells)
        responses = _responses(cells, self.weights, groups, spans, *costs.shape[1:])
        limits = margin, float(floor), budget
        return Found(*_best(responses, self.priors, offsets, groups, spans, costs, *limits))


@njit(nogil=True, fastmath=True)
def _responses(
    cells: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
    rows: int,
    columns: int,
) -> np.ndarray:
    """Compute each part's response to the cells that it can lie on, as (poses, parts, rows,
    columns).

    In a training window those are a small share of all, so this beats one matrix product. It takes
    two cells, and a pose with its mirror, at a time.
    """
    out = np.zeros((len(weights), weights.shape[1], cells.shape[0], cells.shape[1]), np.float32)
    flips, features = len(weights) // (groups[-1, 0] + 1), np.uint64(cells.shape[2])
    for group in range(len(groups)):
        pose = groups[group, 0] * flips
        twin = pose + flips - 1
        for part in range(weights.shape[1]):
            plain, mirrored, span = weights[pose, part], weights[twin, part], spans[group, part]
            last = span[3] + columns - 1
            for y in range(span[0], span[1] + rows):
                for x in range(span[2], last + 1, 2):
                    beside = min(x + 1, last)
                    one, other = cells[y, x], cells[y, beside]
                    a = b = c = d = np.float32(0)
                    for f in range(features):
                        a, b = a + plain[f] * one[f], b + mirrored[f] * one[f]
                        c, d = c + plain[f] * other[f], d + mirrored[f] * other[f]
                    out[pose, part, y, x], out[twin, part, y, x] = a, b
                    out[pose, part, y, beside], out[twin, part, y, beside] = c, d
    return out


@njit(nogil=True, fastmath=True)
def _score_run(
    responses: np.ndarray, offsets: np.ndarray, prior: float, row: int, out: np.ndarray
) -> None:
    """Compute one size's scores, for the centres that follow the start of a row in memory."""
    parts, height, width = responses.shape
    flat, length = responses.ravel(), np.uint64(len(out))  # unsigned indices vectorise

    def start(part: int) -> np.uint64:
        return np.uint64((part * height + row + offsets[part, 0]) * width + offsets[part, 1])

    for k in range(length):
        out[k] = prior
    for part in range(0, parts - 3, 4):
        a, b, c, d = start(part), start(part + 1), start(part + 2), start(part + 3)
        for k in range(length):
            out[k] += (flat[a + k] + flat[b + k]) + (flat[c + k] + flat[d + k])
    for part in range(parts // 4 * 4, parts):
        a = start(part)
        for k in range(length):
            out[k] += flat[a + k]


@njit(nogil=True, fastmath=True)
def _bound_run(responses: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    """Bound the scores of a group of sizes at every centre, leaving out their priors."""
    parts, height, width = responses.shape
    flat, length, top = responses.ravel(), np.uint64(len(out)), np.empty(len(out), np.float32)
    for k in range(length):
        out[k] = 0
    for part in range(parts):
        y0, y1, x0, x1 = spans[part, 0], spans[part, 1], spans[part, 2], spans[part, 3]
        for y in range(y0, y1 + 1, 2):  # four cells at a time
            for x in range(x0, x1 + 1, 2):
                a = np.uint64((part * height + y) * width + x)
                b, below = a + np.uint64(x < x1), np.uint64(width * (y < y1))
                opening, closing = y == y0 and x == x0, y + 2 > y1 and x + 2 > x1
                for k in range(length):
                    upper = max(flat[a + k], flat[b + k])
                    most = max(upper, max(flat[a + below + k], flat[b + below + k]))
                    most = most if opening else max(most, top[k])
                    if closing:
                        out[k] += most
                    else:
                        top[k] = most


class _Space(NamedTuple):
    responses: np.ndarray
    priors: np.ndarray
    offsets: np.ndarray
    costs: np.ndarray
    margin: float
    leaves: np.ndarray  # (poses, sizes, rows): each leaf's bound
    run: np.ndarray  # a buffer for one leaf's scores


@njit(nogil=True)
def _best(
    responses: np.ndarray,
    priors: np.ndarray,
    offsets: np.ndarray,
    groups: np.ndarray,
    spans: np.ndarray,
    costs: np.ndarray,
    margin: float,
    floor: float,
    budget: int,
) -> tuple[Point, float, float]:
    (sizes, rows, columns), poses, width = costs.shape, len(responses), responses.shape[3]
    leaves = np.full((poses, sizes, rows), -np.inf)
    bounds, flips = np.empty((rows - 1) * width + columns, np.float32), poses // (groups[-1, 0] + 1)
    for group in range(len(groups)):
        for pose in range(groups[group, 0] * flips, (groups[group, 0] + 1) * flips):
            few = groups[group, 2] - groups[group, 1] <= FEW_SIZES
            if not few:
                _bound_run(responses[pose], spans[group], bounds)
            for size in range(groups[group, 1], groups[group, 2]):
                if few:
                    _score_run(responses[pose], offsets[size], np.float32(0), 0, bounds)
                for y in range(rows):
                    for x in range(columns):
                        score = bounds[y * width + x] + priors[pose, size]
                        value = _value(score, costs[size, y, x], margin)
                        leaves[pose, size, y] = max(leaves[pose, size, y], value)
    space = _Space(responses, priors, offsets, costs, margin, leaves, bounds[:columns])
    last = poses - 1, sizes - 1, rows - 1, columns - 1
    return branch_and_bound(space, _bound, _branch, _scan, (0, 0, 0, 0), last, floor, budget)


@njit(nogil=True, forceinline=True)
def _value(score: float, cost: float, margin: float) -> float:
    return score + cost if math.isnan(margin) or cost == -np.inf else cost * (margin + score)


@njit(nogil=True, forceinline=True)
def _bound(space: _Space, low: Point, high: Point, best: float) -> float:
    for pose in range(low[0], high[0] + 1):
        for size in range(low[1], high[1] + 1):
            for y in range(low[2], high[2] + 1):
                best = max(best, space.leaves[pose, size, y])
    return best


@njit(nogil=True, forceinline=True)
def _branch(space: _Space, low: Point, high: Point) -> int:
    return 0 if low[0] < high[0] else 2 if low[2] < high[2] else 1 if low[1] < high[1] else LEAF


@njit(nogil=True, forceinline=True)
def _scan(space: _Space, low: Point, high: Point, best: float) -> tuple[Point, float]:
    pose, size, y, column = low
    _score_run(space.responses[pose], space.offsets[size], space.priors[pose, size], y, space.run)
    for x in range(len(space.run)):
        value = _value(space.run[x], space.costs[size, y, x], space.margin)
        if value > best:
            column, best = x, value
    return (pose, size, y, column), best
