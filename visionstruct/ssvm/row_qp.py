"""The dual QP of `qp`, on explicit planes, a block at a time.

A visit reads a block's planes once, solves the block from their products with each other, and
writes the change back to the weights once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.qp import FAST, Blocks, solve_block
from visionstruct.ssvm.vectors import FlatRows

SHORTEST_SWEEP = 0.1  # a partial sweep is charged at least this share, for the call's overhead


class DualPoint(NamedTuple):
    """α with its weights. v equals `w` less `lift` on the `nonnegative` coordinates."""

    alpha: np.ndarray
    w: np.ndarray
    nonnegative: np.ndarray
    lift: np.ndarray


class Products(NamedTuple):
    """The planes' inner products within each block: <i, j> is `values[lines[i] + places[j]]`."""

    values: np.ndarray
    lines: np.ndarray  # -1 for a plane whose products are not known yet
    places: np.ndarray


@njit(nogil=True, fastmath=FAST, forceinline=True)
def row_dot(rows: FlatRows, i: int, w: np.ndarray) -> float:
    values, columns, starts = rows
    start, end, total = np.uint64(starts[i]), np.uint64(starts[i + 1]), 0.0
    if len(columns):
        for k in range(start, end):
            total += values[k] * w[columns[k]]
    else:
        for k in range(end - start):
            total += values[start + k] * w[k]
    return total


@njit(nogil=True, fastmath=FAST, forceinline=True)
def add_row(rows: FlatRows, i: int, factor: float, v: np.ndarray) -> None:
    values, columns, starts = rows
    start, end = np.uint64(starts[i]), np.uint64(starts[i + 1])
    if len(columns):
        for k in range(start, end):
            v[columns[k]] += factor * values[k]
    else:
        for k in range(end - start):
            v[k] += factor * values[start + k]


@njit(nogil=True, fastmath=FAST, forceinline=True)
def _step(rows: FlatRows, i: int, factor: float, reach: np.ndarray, v: np.ndarray) -> None:
    """Add a row to `v` as `add_row` does, times `reach` in each column unless that is empty."""
    values, columns, starts = rows
    start, end = np.uint64(starts[i]), np.uint64(starts[i + 1])
    if not len(reach):
        add_row(rows, i, factor, v)
    elif len(columns):
        for k in range(start, end):
            v[columns[k]] += factor * values[k] * reach[columns[k]]
    else:
        for k in range(end - start):
            v[k] += factor * values[start + k] * reach[k]


@njit(nogil=True, fastmath=FAST)
def row_products(rows: FlatRows, chosen: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Multiply the chosen rows by `w`, summing in float64 whatever the rows' type."""
    products = np.empty(len(chosen))
    for k in range(len(chosen)):
        products[k] = row_dot(rows, chosen[k], w)
    return products


@njit(nogil=True, forceinline=True)
def _clip(point: DualPoint) -> None:
    for c, j in enumerate(point.nonnegative):
        coordinate = point.w[j] - point.lift[c]
        point.w[j], point.lift[c] = max(coordinate, 0.0), max(-coordinate, 0.0)


def dual_point(alpha: np.ndarray, v: np.ndarray, nonnegative: np.ndarray) -> DualPoint:
    """Build a dual point. `v` is clipped in place, and becomes the point's weights."""
    lift = np.maximum(-v[nonnegative], 0)
    v[nonnegative] += lift
    return DualPoint(alpha, v, nonnegative, lift)


@njit(nogil=True, fastmath=FAST)
def summed(rows: FlatRows, alpha: np.ndarray, size: int) -> np.ndarray:
    v = np.zeros(size)
    for i, mass in enumerate(alpha):
        if mass > 0:
            add_row(rows, i, mass, v)
    return v


@njit(nogil=True, fastmath=FAST)
def column_squares(rows: FlatRows, size: int) -> np.ndarray:
    (values, columns, starts), squares = rows, np.zeros(size)
    for i in range(len(starts) - 1):
        for k in range(starts[i], starts[i + 1]):
            squares[columns[k] if len(columns) else k - starts[i]] += np.float64(values[k]) ** 2
    return squares


def unknown_products(planes: int) -> Products:
    return Products(np.zeros(0), np.full(planes, -1), np.full(planes, -1))


@njit(nogil=True)
def carry_products(blocks: Blocks, known: Products) -> tuple[Products, np.ndarray]:
    """Lay the known products out for `blocks`, and flag the planes whose products are unknown."""
    members, starts = blocks.members, blocks.starts
    lines, places = np.empty_like(known.lines), np.empty_like(known.places)
    unknown, size = np.empty(len(lines), np.bool_), 0
    for b in range(len(starts) - 1):
        for k in range(starts[b], starts[b + 1]):
            i = members[k]
            lines[i], places[i], unknown[i] = size, k - starts[b], known.lines[i] < 0
            size += starts[b + 1] - starts[b]
    values = np.empty(size)
    for b in range(len(starts) - 1):
        for k in range(starts[b], starts[b + 1]):
            i = members[k]
            # The known planes come first in their block.
            for m in range(starts[b], starts[b] if unknown[i] else k + 1):
                j = members[m]
                product = known.values[known.lines[i] + known.places[j]]
                values[lines[i] + places[j]] = values[lines[j] + places[i]] = product
    return Products(values, lines, places), unknown


def fill_products(
    rows: FlatRows, reach: np.ndarray, blocks: Blocks, known: Products, zeros: np.ndarray
) -> Products:
    """Compute the products within `blocks` that are not known. `zeros` is a plane-sized buffer."""
    products, unknown = carry_products(blocks, known)
    _fill_unknown(rows, reach, blocks, products, unknown, zeros)
    return products


@njit(nogil=True, fastmath=FAST)
def _fill_unknown(
    rows: FlatRows,
    reach: np.ndarray,
    blocks: Blocks,
    products: Products,
    unknown: np.ndarray,
    zeros: np.ndarray,
) -> None:
    (values, lines, places), (_, columns, starts) = products, rows
    for b in range(len(blocks.caps)):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            if unknown[i]:
                _step(rows, i, 1.0, reach, zeros)
                for j in blocks.members[blocks.starts[b] : m + 1]:
                    product = row_dot(rows, j, zeros)
                    values[lines[i] + places[j]] = values[lines[j] + places[i]] = product
                for k in range(starts[i], starts[i + 1]):
                    zeros[columns[k] if len(columns) else k - starts[i]] = 0


@njit(nogil=True)
def work_for(blocks: Blocks) -> np.ndarray:
    """Allocate a work array that is large enough for `solve_block` on any of the blocks."""
    largest = 0
    for b in range(len(blocks.caps)):
        largest = max(largest, blocks.starts[b + 1] - blocks.starts[b])
    return np.empty((2, largest + 1))


@njit(nogil=True, fastmath=FAST)
def sweep(
    rows: FlatRows,
    reach: np.ndarray,
    blocks: Blocks,
    offsets: np.ndarray,
    products: Products,
    point: DualPoint,
    order: np.ndarray,
) -> np.ndarray:
    """Visit the blocks in `order`, improving `point` in place. Returns their gaps on arrival."""
    members, starts, alpha = blocks.members, blocks.starts, point.alpha
    work, gaps = work_for(blocks), np.empty(len(order))
    for visit, b in enumerate(order):
        start, count = starts[b], starts[b + 1] - starts[b]
        for k in range(count):
            i = members[start + k]
            work[0, k], work[1, k] = alpha[i], offsets[i] - row_dot(rows, i, point.w)
        first = products.lines[members[start]] if count else 0
        gaps[visit] = solve_block(
            products.values, first, count, work, blocks.caps[b], blocks.ridges[b]
        )
        for k in range(count):
            i = members[start + k]
            if work[0, k] != alpha[i]:
                _step(rows, i, work[0, k] - alpha[i], reach, point.w)
                alpha[i] = work[0, k]
        # Clipping only flattens the dual, so steps on the unclipped curvature were safe.
        _clip(point)
    return gaps


def ascend(
    visit: Callable[[np.ndarray], np.ndarray],
    blocks: int,
    tolerance: float,
    max_sweeps: int,
    random: np.random.Generator,
    deadline: Deadline,
) -> tuple[bool, float]:
    """Call `visit` on random orders of the blocks, skipping those within their share of the gap.

    Returns whether the tolerance was met, and how many whole sweeps the work came to.
    """
    everything = active = np.arange(blocks)
    sweeps = 0.0
    while sweeps < max_sweeps and not deadline.passed:
        active = random.permutation(active)
        gaps = visit(active)
        sweeps += max(len(active) / blocks, SHORTEST_SWEEP)
        if gaps.sum() > tolerance:
            active = active[gaps > tolerance / blocks]
        elif len(active) < blocks:
            active = everything
        else:
            return True, sweeps
    return False, sweeps
