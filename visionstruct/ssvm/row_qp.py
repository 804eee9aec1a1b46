"""The dual QP of `qp`, on explicit planes, a block at a time.

A visit reads a block's planes once, solves the block from their products with each other, and
writes the change back to the weights once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.qp import FAST, FLAT, Blocks
from visionstruct.ssvm.vectors import FlatRows

# A visit ends after this many steps for each plane, or at one that gains this share of the best
# one. The other blocks would undo finer work.
STEPS_PER_PLANE, NEGLIGIBLE = 2, 0.01
SHORTEST_SWEEP = 0.1  # of a whole one, as charged to the budget; a call has a cost of its own


class DualPoint(NamedTuple):
    """α, with its weights kept in step. v is `w` less `lift` on the `nonnegative` coordinates."""

    alpha: np.ndarray
    w: np.ndarray
    nonnegative: np.ndarray
    lift: np.ndarray


class Products(NamedTuple):
    """Within each block, the planes' products: <i, j> is `values[lines[i] + places[j]]`."""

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


@njit(nogil=True, fastmath=FAST)
def row_products(rows: FlatRows, chosen: np.ndarray, w: np.ndarray) -> np.ndarray:
    """The chosen rows' products with `w`, summed in float64 whatever the rows' type."""
    products = np.empty(len(chosen))
    for k in range(len(chosen)):
        products[k] = row_dot(rows, chosen[k], w)
    return products


@njit(nogil=True, forceinline=True)
def _clip(point: DualPoint) -> None:
    for c, j in enumerate(point.nonnegative):
        coordinate = point.w[j] - point.lift[c]
        point.w[j], point.lift[c] = max(coordinate, 0.0), max(-coordinate, 0.0)


def dual_point(rows: FlatRows, alpha: np.ndarray, nonnegative: np.ndarray, size: int) -> DualPoint:
    point = DualPoint(alpha, np.zeros(size), nonnegative, np.zeros(len(nonnegative)))
    _sum_rows(rows, point)
    return point


@njit(nogil=True, fastmath=FAST)
def _sum_rows(rows: FlatRows, point: DualPoint) -> None:
    for i, mass in enumerate(point.alpha):
        if mass > 0:
            add_row(rows, i, mass, point.w)
    _clip(point)


@njit(nogil=True)
def carry_products(blocks: Blocks, known: Products) -> tuple[Products, np.ndarray]:
    """The known products, laid out for `blocks`, and which planes' products are unknown."""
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


def fill_products(rows: FlatRows, blocks: Blocks, known: Products, zeros: np.ndarray) -> Products:
    """The products within `blocks`, reusing those known. `zeros` is as long as a plane."""
    products, unknown = carry_products(blocks, known)
    _fill_unknown(rows, blocks, products, unknown, zeros)
    return products


@njit(nogil=True, fastmath=FAST)
def _fill_unknown(
    rows: FlatRows, blocks: Blocks, products: Products, unknown: np.ndarray, zeros: np.ndarray
) -> None:
    (values, lines, places), (_, columns, starts) = products, rows
    for b in range(len(blocks.caps)):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            if unknown[i]:
                add_row(rows, i, 1.0, zeros)
                for j in blocks.members[blocks.starts[b] : m + 1]:
                    product = row_dot(rows, j, zeros)
                    values[lines[i] + places[j]] = values[lines[j] + places[i]] = product
                for k in range(starts[i], starts[i + 1]):
                    zeros[columns[k] if len(columns) else k - starts[i]] = 0


@njit(nogil=True)
def work_for(blocks: Blocks) -> np.ndarray:
    """Room for `settle` on any of the blocks."""
    largest = 0
    for b in range(len(blocks.caps)):
        largest = max(largest, blocks.starts[b + 1] - blocks.starts[b])
    return np.empty((2, largest + 1))


@njit(nogil=True, fastmath=FAST, error_model="numpy", forceinline=True)
def settle(
    products: np.ndarray, first: int, count: int, work: np.ndarray, cap: float, ridge: float
) -> float:
    """Pairwise steps in one block. Returns its gap before them.

    `work` holds the block's α and gradient. The entry after them is the unused capacity.
    """
    mass = credit = slack = 0.0
    for i in range(count):
        mass += work[0, i]
        credit += work[0, i] * work[1, i]
        slack = max(slack, work[1, i])
    charge = slack**2 / (2 * ridge) + ridge * mass**2 / 2 if ridge > 0 else cap * slack
    work[0, count] = cap - mass if mass < cap * (1 - 1e-12) else 0.0
    work[1, count] = ridge * mass
    first_gain = 0.0
    for _ in range(STEPS_PER_PLANE * count):
        up = count
        for i in range(count):
            if work[1, i] > work[1, up]:
                up = i
        own = ridge if up == count else products[first + up * count + up]
        down, best_gain, step = up, 0.0, 0.0
        for j in range(count + 1):
            rise = work[1, up] - work[1, j]
            if rise > 0 and work[0, j] > 0:
                curvature = own + (ridge if j == count else products[first + j * count + j])
                if up < count and j < count:
                    curvature -= 2 * products[first + up * count + j]
                length = min(rise / max(curvature, FLAT), work[0, j])
                gain = length * (rise - curvature * length / 2)
                if gain > best_gain:
                    down, best_gain, step = j, gain, length
        if best_gain <= NEGLIGIBLE * first_gain:
            break
        first_gain = max(first_gain, best_gain)
        for plane, change in ((up, step), (down, -step)):
            work[0, plane] += change
            if plane == count:
                work[1, count] -= ridge * change
            else:
                for j in range(count):
                    work[1, j] -= change * products[first + plane * count + j]
    return charge - credit


@njit(nogil=True, fastmath=FAST)
def sweep(
    rows: FlatRows,
    offsets: np.ndarray,
    products: Products,
    blocks: Blocks,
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
        gaps[visit] = settle(products.values, first, count, work, blocks.caps[b], blocks.ridges[b])
        for k in range(count):
            i = members[start + k]
            if work[0, k] != alpha[i]:
                add_row(rows, i, work[0, k] - alpha[i], point.w)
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
) -> None:
    """Call a `sweep` on order after order, skipping blocks within their share of the gap."""
    everything = active = np.arange(blocks)
    budget = float(max_sweeps * blocks)
    while budget > 0:
        active = random.permutation(active)
        gaps = visit(active)
        budget -= max(len(active), SHORTEST_SWEEP * blocks)
        if gaps.sum() > tolerance:
            active = active[gaps > tolerance / len(everything)]
        elif len(active) < len(everything):
            active = everything
        else:
            return
