"""The dual QP over a working set of planes, by warm-started pairwise ascent.

    maximise  Σ α_i δ_i − ½‖w‖² − (ridge / 2) Σ_blocks (Σ α)²    α >= 0,  Σ α <= cap in each block

where w is v = Σ α_i ψ_i with its constrained coordinates clipped at zero. Linear slack has a cap
and no ridge; squared slack has a ridge and an infinite cap. A block's unused capacity acts as
one more plane, NULL, so that every step moves mass from one plane to another.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

NULL = -1
_GRAM_STEPS = 8  # in a block before moving on, since its neighbours' steps undo finer work
_FLAT = 1e-300  # stands in for the zero curvature between duplicate planes
_FAST = {"reassoc", "contract"}  # vectorises sums, and keeps infinities meaningful


class Blocks(NamedTuple):
    """Block b holds the planes `members[starts[b]:starts[b + 1]]`."""

    members: np.ndarray
    starts: np.ndarray
    cap: float
    ridge: float


def blocks_of(owners: np.ndarray, cap: float, ridge: float) -> Blocks:
    members = np.argsort(owners, kind="stable")
    edges = np.flatnonzero(np.diff(owners[members], prepend=-1, append=-1))
    return Blocks(members, edges if len(owners) else np.zeros(1, np.int64), cap, ridge)


@njit(cache=True, nogil=True)
def _survey(
    members: np.ndarray, alpha: np.ndarray, gradient: np.ndarray, cap: float, ridge: float
) -> tuple[float, float, int]:
    """A block's duality gap, its mass, and the plane that should gain."""
    mass = credit = 0.0
    top, steepest = NULL, -np.inf
    for i in members:
        mass += alpha[i]
        credit += alpha[i] * gradient[i]
        if gradient[i] > steepest:
            top, steepest = i, gradient[i]
    slack = max(steepest, 0.0)
    charge = slack**2 / (2 * ridge) + ridge * mass**2 / 2 if ridge > 0 else cap * slack
    return charge - credit, mass, top if steepest > ridge * mass else NULL


@njit(cache=True, nogil=True)
def _move(alpha: np.ndarray, up: int, down: int, wanted: float, spare: float) -> float:
    step = min(wanted, spare if down == NULL else alpha[down])
    if up != NULL:
        alpha[up] += step
    if down != NULL:
        alpha[down] -= step
    return step


@njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _gram_step(
    gram: np.ndarray, members: np.ndarray, alpha: np.ndarray, gradient: np.ndarray, blocks: Blocks
) -> None:
    """One step, between the steepest plane and the partner that gains most."""
    _, mass, up = _survey(members, alpha, gradient, blocks.cap, blocks.ridge)
    null_gradient = blocks.ridge * mass
    height = null_gradient if up == NULL else gradient[up]
    down, best_gain, wanted = up, 0.0, 0.0
    if up != NULL and mass < blocks.cap * (1 - 1e-12):
        wanted = (height - null_gradient) / max(gram[up, up] + blocks.ridge, _FLAT)
        down, best_gain = NULL, wanted * (height - null_gradient)
    for j in members:
        rise = height - gradient[j]
        if alpha[j] > 0 and rise > 0:
            shared = blocks.ridge if up == NULL else gram[up, up] - 2 * gram[up, j]
            full = rise / max(gram[j, j] + shared, _FLAT)
            if full * rise > best_gain:
                down, best_gain, wanted = j, full * rise, full
    if down == up:
        return
    step = _move(alpha, up, down, wanted, blocks.cap - mass)
    if up != NULL:
        for j in range(len(alpha)):
            gradient[j] -= step * gram[up, j]
    if down != NULL:
        for j in range(len(alpha)):
            gradient[j] += step * gram[down, j]


@njit(cache=True, nogil=True, fastmath=_FAST)
def ascend_gram(
    gram: np.ndarray,
    offsets: np.ndarray,
    constrained: np.ndarray,
    alpha: np.ndarray,
    blocks: Blocks,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """Improve `alpha` in place from the planes' Gram matrix, and return the dual value.

    `constrained` has a row per sign constraint, with each plane's coordinate there. Each adds a
    multiplier, `lift`, whose best value raises that coordinate of v to zero.
    """
    count = len(alpha)
    gradient = offsets.copy()
    for i in np.flatnonzero(alpha):
        for j in range(count):
            gradient[j] -= alpha[i] * gram[i, j]
    lift = np.zeros(len(constrained))
    for sweep in range(max_sweeps + 1):
        for c in range(len(lift)):
            coordinate = 0.0
            for j in range(count):
                coordinate += alpha[j] * constrained[c, j]
            change = max(-coordinate, 0.0) - lift[c]
            lift[c] += change
            for j in range(count):
                gradient[j] -= change * constrained[c, j]
        gap = charge = 0.0
        for b in range(len(blocks.starts) - 1):
            members = blocks.members[blocks.starts[b] : blocks.starts[b + 1]]
            block_gap, mass, _ = _survey(members, alpha, gradient, blocks.cap, blocks.ridge)
            gap += block_gap
            charge += blocks.ridge * mass**2 / 2
        if gap <= tolerance or sweep == max_sweeps:
            break
        for b in range(len(blocks.starts) - 1):
            members = blocks.members[blocks.starts[b] : blocks.starts[b + 1]]
            for _ in range(min(len(members), _GRAM_STEPS)):
                _gram_step(gram, members, alpha, gradient, blocks)
    # ‖w‖² = Σ α_i <ψ_i, w> = Σ α_i (δ_i − gradient_i)
    return float(np.sum(alpha * (offsets + gradient)) / 2 - charge)


@njit(cache=True, nogil=True, fastmath=_FAST)
def row_dot(rows: Any, i: int, w: np.ndarray) -> float:
    values, columns, starts = rows
    row, total = values[starts[i] : starts[i + 1]], 0.0
    if len(columns):
        for k in range(len(row)):
            total += row[k] * w[columns[starts[i] + k]]
    else:
        for k in range(len(row)):
            total += row[k] * w[k]
    return total


@njit(cache=True, nogil=True, fastmath=_FAST)
def _add_row(rows: Any, i: int, factor: float, v: np.ndarray) -> None:
    values, columns, starts = rows
    row = values[starts[i] : starts[i + 1]]
    if len(columns):
        for k in range(len(row)):
            v[columns[starts[i] + k]] += factor * row[k]
    else:
        for k in range(len(row)):
            v[k] += factor * row[k]


@njit(cache=True, nogil=True, fastmath=_FAST)
def _rows_dot(rows: Any, i: int, j: int) -> float:
    values, columns, starts = rows
    a, b, total = starts[i], starts[j], 0.0
    if len(columns) == 0:
        return row_dot(rows, i, values[b : starts[j + 1]])
    while a < starts[i + 1] and b < starts[j + 1]:
        if columns[a] == columns[b]:
            total += values[a] * values[b]
        a, b = a + (columns[a] <= columns[b]), b + (columns[b] <= columns[a])
    return total


@njit(cache=True, nogil=True)
def row_products(rows: Any, w: np.ndarray) -> np.ndarray:
    """Each row's product with `w`, summed in float64 whatever the rows' type."""
    return np.array([row_dot(rows, i, w) for i in range(len(rows[2]) - 1)])


class DualPoint(NamedTuple):
    """α, with its weights kept in step. v is `w` less `lift` on the `nonnegative` coordinates."""

    alpha: np.ndarray
    w: np.ndarray
    nonnegative: np.ndarray
    lift: np.ndarray


@njit(cache=True, nogil=True)
def _clip(point: DualPoint) -> None:
    for c, j in enumerate(point.nonnegative):
        coordinate = point.w[j] - point.lift[c]
        point.w[j], point.lift[c] = max(coordinate, 0.0), max(-coordinate, 0.0)


@njit(cache=True, nogil=True)
def dual_point(rows: Any, alpha: np.ndarray, nonnegative: np.ndarray, size: int) -> DualPoint:
    point = DualPoint(alpha, np.zeros(size), nonnegative, np.zeros(len(nonnegative)))
    for i in np.flatnonzero(alpha):
        _add_row(rows, i, alpha[i], point.w)
    _clip(point)
    return point


@njit(cache=True, nogil=True, error_model="numpy")
def row_step(
    rows: Any,
    offsets: np.ndarray,
    members: np.ndarray,
    point: DualPoint,
    gradient: np.ndarray,
    cap: float,
    ridge: float,
) -> float:
    """One step from a block's worst plane to its best. Returns the block's gap before it."""
    alpha = point.alpha
    for i in members:
        gradient[i] = offsets[i] - row_dot(rows, i, point.w)
    gap, mass, up = _survey(members, alpha, gradient, cap, ridge)
    down, lowest = NULL, ridge * mass if mass < cap * (1 - 1e-12) else np.inf
    for i in members:
        if alpha[i] > 0 and gradient[i] < lowest:
            down, lowest = i, gradient[i]
    rise = (ridge * mass if up == NULL else gradient[up]) - lowest
    if rise <= 0:
        return gap
    # Clipping only flattens the dual, so the unclipped curvature gives a safe step.
    curvature = ridge if NULL in (up, down) else -2 * _rows_dot(rows, up, down)
    for i in (up, down):
        if i != NULL:
            curvature += _rows_dot(rows, i, i)
    step = _move(alpha, up, down, rise / max(curvature, _FLAT), cap - mass)
    for i, factor in ((up, step), (down, -step)):
        if i != NULL:
            _add_row(rows, i, factor, point.w)
    _clip(point)
    return gap


@njit(cache=True, nogil=True)
def ascend_rows(
    rows: Any,
    offsets: np.ndarray,
    point: DualPoint,
    blocks: Blocks,
    tolerance: float,
    max_sweeps: int,
    random: np.random.Generator,
) -> None:
    """Improve `point` in place from explicit planes, skipping blocks that are settled."""
    count = len(blocks.starts) - 1
    gradient = np.empty(len(offsets))
    active = np.arange(count)
    for _ in range(max_sweeps):
        gaps = np.empty(len(active))
        for k in np.argsort(random.random(len(active))):
            members = blocks.members[blocks.starts[active[k]] : blocks.starts[active[k] + 1]]
            gaps[k] = row_step(rows, offsets, members, point, gradient, blocks.cap, blocks.ridge)
        if gaps.sum() > tolerance:
            active = active[gaps > 0.1 * tolerance / count]
        elif len(active) < count:
            active = np.arange(count)
        else:
            return
