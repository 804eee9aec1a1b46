"""Best-first branch-and-bound over four integer coordinates, after Lampert et al. 2009.

A node is the set of points from `low` to `high`, both included. A search is a `space`, which holds
its data, and three compiled functions of a node:

    bound(space, low, high, best)  at least its highest value; it may stop refining under `best`
    branch(space, low, high)       the coordinate to halve, or LEAF
    scan(space, low, high, best)   a leaf's best point and its value, if that beats `best`
"""

import heapq
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from visionstruct.persistence.compiled_cache import njit

Point = tuple[int, int, int, int]
LEAF = -1
UNLIMITED = 2**62

_Space = TypeVar("_Space")


class Found(NamedTuple):
    point: Point  # zeros if no point beats the floor
    value: float
    upper: float  # above `value` only if the budget ran out


@njit(inline="always")  # inlined, since numba cannot cache a function that takes functions
def branch_and_bound(
    space: _Space,
    bound: Callable[[_Space, Point, Point, float], float],
    branch: Callable[[_Space, Point, Point], int],
    scan: Callable[[_Space, Point, Point, float], tuple[Point, float]],
    low: Point,
    high: Point,
    floor: float,
    budget: int,
) -> tuple[Point, float, float]:
    """Search for the best point, and return the fields of `Found`.

    After `budget` nodes, it only follows the better half down to one leaf.
    """
    point, best, upper, opened = (0, 0, 0, 0), floor, floor, 0
    heap = [(-np.inf, low, high)]
    while heap and -heap[0][0] > best:
        negated, low, high = heapq.heappop(heap)
        opened += 1
        if opened > budget:
            upper = max(upper, -negated)
            heap.clear()
        axis = branch(space, low, high)
        if axis == LEAF:
            found, value = scan(space, low, high, best)
            if value > best:
                point, best = found, value
            continue
        middle = (low[axis] + high[axis]) // 2
        for first, last in (low, _with(high, axis, middle)), (_with(low, axis, middle + 1), high):
            value = bound(space, first, last, best)
            if value > best:
                heapq.heappush(heap, (-value, first, last))
    return point, best, max(best, upper)


@njit(nogil=True)
def _with(point: Point, axis: int, value: int) -> Point:
    return (
        value if axis == 0 else point[0],
        value if axis == 1 else point[1],
        value if axis == 2 else point[2],
        value if axis == 3 else point[3],
    )
