"""The dual QP of `qp`, from the planes' Gram matrix: for one-slack, and for kernels.

Pairwise ascent goes on from the last α for as long as a second-order step would take. If the QP is
still unsolved then, that step is taken.
"""

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm import cvxopt_qp, interior_point
from visionstruct.ssvm.planes import Ascent
from visionstruct.ssvm.qp import FAST, FLAT, Blocks
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import Matrix

NULL = -1  # stands for a block's unused capacity
STEPS = 8  # in a block before moving on, since its neighbours' steps undo finer work
STEP_SECONDS = 2e-9  # for each plane, on one core
MAX_SECONDS = 10.0  # of ascent in a pass, where the second-order step is out of reach
SLICE_SECONDS = 0.01  # between looks at the deadline


def solve(
    training_set: TrainingSet,
    settings: Settings,
    planes: Matrix,
    gram: np.ndarray,
    offsets: np.ndarray,
    alpha: np.ndarray,
    blocks: Blocks,
    tolerance: float,
) -> Ascent:
    """Improve `alpha` in place. `gram` may be larger than the planes need."""
    count, kernel, deadline = len(alpha), training_set.metric.kernel, settings.deadline
    signed = training_set.nonnegative
    constrained = np.zeros((0, count))
    if len(signed):
        constrained = np.ascontiguousarray(interior_point.dense_columns(planes, signed).T)
    if settings.qp == "cvxopt" and count:
        cvxopt_qp.solve(gram[:count, :count], offsets, constrained, alpha, blocks, deadline)
    columns = planes.nnz if sparse.issparse(planes) else planes.shape[1]  # type: ignore[union-attr]
    columns = count if kernel else min(columns, planes.shape[1])
    price = interior_point.seconds(count, len(blocks.caps), columns)
    sweep_seconds = STEP_SECONDS * (count + 50) * max(min(count, STEPS * len(blocks.caps)), 1)
    sweeps, spent = max(int(SLICE_SECONDS / sweep_seconds), 2), 0.0
    sweeps = min(sweeps, int(min(price, MAX_SECONDS) / sweep_seconds) + 1)
    while True:
        dual, gap = ascend(gram, offsets, constrained, alpha, blocks, tolerance, sweeps)
        spent += sweeps * sweep_seconds
        if gap <= tolerance or spent >= min(price, MAX_SECONDS) or deadline.passed:
            break
    w = training_set.clip(alpha @ planes)
    if not kernel:  # the Gram matrix of large features has lost the digits that this needs
        dual = blocks.dual_value(alpha, offsets, w @ w)
    if gap <= tolerance or price > min(MAX_SECONDS, deadline.seconds_left):
        return Ascent(w, dual, gap <= tolerance, 0)
    if kernel:
        square = gram[:count, :count]
        found = interior_point.solve_gram(square, offsets, blocks, constrained, tolerance, deadline)
        exact = found.alpha * found.used
        bound = ascend(gram, offsets, constrained, exact, blocks, tolerance, sweeps)[0]
        found = interior_point.Solved(training_set.clip(exact @ planes), exact, exact > 0)
    else:
        found = interior_point.solve(planes, offsets, blocks, signed, tolerance, deadline)
        summed = training_set.clip(found.alpha @ planes)
        bound = blocks.dual_value(found.alpha, offsets, summed @ summed)
    if bound < dual - tolerance:
        return Ascent(w, dual, False, 0)
    alpha[:] = found.alpha * found.used
    return Ascent(found.w, max(bound, dual), False, 0)


@njit(nogil=True)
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


@njit(nogil=True)
def _move(alpha: np.ndarray, up: int, down: int, wanted: float, spare: float) -> float:
    step = min(wanted, spare if down == NULL else alpha[down])
    if up != NULL:
        alpha[up] += step
    if down != NULL:
        alpha[down] -= step
    return step


@njit(nogil=True, fastmath=FAST, error_model="numpy")
def _step(
    gram: np.ndarray,
    members: np.ndarray,
    alpha: np.ndarray,
    gradient: np.ndarray,
    cap: float,
    ridge: float,
) -> None:
    """One step, between the steepest plane and the partner that gains most."""
    _, mass, up = _survey(members, alpha, gradient, cap, ridge)
    null_gradient = ridge * mass
    height = null_gradient if up == NULL else gradient[up]
    down, best_gain, wanted = up, 0.0, 0.0
    if up != NULL and mass < cap * (1 - 1e-12):
        wanted = (height - null_gradient) / max(gram[up, up] + ridge, FLAT)
        down, best_gain = NULL, wanted * (height - null_gradient)
    own, row = ridge if up == NULL else gram[up, up], gram[max(up, 0)]
    for j in members:  # its one branch is seldom taken, so the processor foresees it
        rise = max(height - gradient[j], 0.0) * (alpha[j] > 0)
        curvature = max(gram[j, j] + own - 2 * (up != NULL) * row[j], FLAT)
        if rise * rise > best_gain * curvature:
            down, best_gain, wanted = j, rise * rise / curvature, rise / curvature
    if down == up:
        return
    step = _move(alpha, up, down, wanted, cap - mass)
    if up != NULL:
        for j in range(len(alpha)):
            gradient[j] -= step * gram[up, j]
    if down != NULL:
        for j in range(len(alpha)):
            gradient[j] += step * gram[down, j]


@njit(nogil=True, fastmath=FAST)
def ascend(
    gram: np.ndarray,
    offsets: np.ndarray,
    constrained: np.ndarray,
    alpha: np.ndarray,
    blocks: Blocks,
    tolerance: float,
    max_sweeps: int,
) -> tuple[float, float]:
    """Improve `alpha` in place, and return the dual value and the gap.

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
            block_gap, mass, _ = _survey(members, alpha, gradient, blocks.caps[b], blocks.ridges[b])
            gap += block_gap
            charge += blocks.ridges[b] * mass**2 / 2
        if gap <= tolerance or sweep == max_sweeps:
            break
        for b in range(len(blocks.starts) - 1):
            members = blocks.members[blocks.starts[b] : blocks.starts[b + 1]]
            for _ in range(min(len(members), STEPS)):
                _step(gram, members, alpha, gradient, blocks.caps[b], blocks.ridges[b])
    # ‖w‖² = Σ α_i <ψ_i, w> = Σ α_i (δ_i − gradient_i)
    return float(np.sum(alpha * (offsets + gradient)) / 2 - charge), gap
