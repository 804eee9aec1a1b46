"""The dual QP of `qp`, from the planes' Gram matrix: for one-slack, and for kernels.

Pairwise ascent goes on from the last α for as long as a second-order step would take. If the QP is
still unsolved then, that step is taken.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm import cvxopt_qp, interior_point
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.planes import Ascent
from visionstruct.ssvm.qp import FAST, FLAT, Blocks
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import Matrix

NULL = -1  # the index that stands for a block's unused capacity
STEPS = 8  # the most steps in a block per visit; other blocks' steps undo finer work
STEP_SECONDS = 2e-9  # the cost of a step per plane, on one core
MAX_SECONDS = 10.0  # the limit on ascent in a pass, when the second-order step costs too much
SLICE_SECONDS = 0.01  # the interval between checks of the deadline
# The length of the ascent that follows a kernel's second-order step.
REPAIR_SECONDS = 0.005


class GramQP(NamedTuple):
    planes: Matrix
    gram: np.ndarray  # it may be larger than the planes need
    offsets: np.ndarray
    alpha: np.ndarray
    blocks: Blocks


def solve(training_set: TrainingSet, settings: Settings, qp: GramQP, tolerance: float) -> Ascent:
    """Improve `qp.alpha` in place."""
    planes, gram, offsets, alpha, blocks = qp
    count, kernel, deadline = len(alpha), training_set.metric.kernel, settings.deadline
    constrained = np.zeros((0, count))
    if len(signed := training_set.nonnegative):
        constrained = np.ascontiguousarray(interior_point.dense_columns(planes, signed).T)
    if settings.qp == "cvxopt" and count:
        cvxopt_qp.solve(gram[:count, :count], offsets, constrained, alpha, blocks, deadline)
    columns = (
        planes.shape[1] if isinstance(planes, np.ndarray) else min(planes.nnz, planes.shape[1])
    )
    step_cost = interior_point.seconds(count, len(blocks.caps), count if kernel else columns)
    dual, gap = _ascend_for(min(step_cost, MAX_SECONDS), qp, constrained, tolerance, deadline)
    w = training_set.clip(alpha @ planes)
    if not kernel:  # recompute from w: with large features, the Gram matrix has too few digits
        dual = blocks.dual_value(alpha, offsets, w @ w)
    if gap <= tolerance or step_cost > min(MAX_SECONDS, deadline.seconds_left):
        return Ascent(w, dual, gap <= tolerance, 0)
    step = _step_on_gram if kernel else _step_on_planes
    exact_w, exact_alpha, bound = step(training_set, qp, constrained, tolerance, deadline)
    if bound < dual - tolerance:  # the step was spoilt by rounding or the time limit
        return Ascent(w, dual, False, 0)
    alpha[:] = exact_alpha
    return Ascent(exact_w, max(bound, dual), False, 0)


def _ascend_for(
    seconds: float, qp: GramQP, constrained: np.ndarray, tolerance: float, deadline: Deadline
) -> tuple[float, float]:
    """Run `ascend` for about `seconds`, as estimated by formula and not by the clock."""
    _, gram, offsets, alpha, blocks = qp
    steps = max(min(len(alpha), STEPS * len(blocks.caps)), 1)
    sweep_seconds = STEP_SECONDS * (len(alpha) + 50) * steps
    left = int(seconds / sweep_seconds) + 1
    while True:
        sweeps = min(max(int(SLICE_SECONDS / sweep_seconds), 2), left)
        dual, gap = ascend(gram, offsets, constrained, alpha, blocks, tolerance, sweeps)
        left -= sweeps
        if gap <= tolerance or not left or deadline.passed:
            return dual, gap


def _step_on_planes(
    training_set: TrainingSet, qp: GramQP, _: np.ndarray, tolerance: float, deadline: Deadline
) -> tuple[np.ndarray, np.ndarray, float]:
    """Take the second-order step, and return its weights, α and dual bound."""
    problem = qp.planes, qp.offsets, qp.blocks, training_set.nonnegative
    w, alpha, used = interior_point.solve(*problem, tolerance, deadline)
    summed = training_set.clip(alpha @ qp.planes)
    return w, alpha * used, qp.blocks.dual_value(alpha, qp.offsets, summed @ summed)


def _step_on_gram(
    training_set: TrainingSet,
    qp: GramQP,
    constrained: np.ndarray,
    tolerance: float,
    deadline: Deadline,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Take the second-order step for a kernel.

    The weights are α itself, so a little ascent makes up for zeroing the unused planes.
    """
    gram = qp.gram[: len(qp.alpha), : len(qp.alpha)]
    found = interior_point.solve_gram(gram, qp.offsets, qp.blocks, constrained, tolerance, deadline)
    qp = qp._replace(alpha=found.alpha * found.used)
    bound, _ = _ascend_for(REPAIR_SECONDS, qp, constrained, tolerance, deadline)
    return training_set.clip(qp.alpha @ qp.planes), qp.alpha, bound


@njit(nogil=True)
def _block_gap(
    members: np.ndarray, alpha: np.ndarray, gradient: np.ndarray, cap: float, ridge: float
) -> tuple[float, float, int]:
    """Return a block's duality gap, its mass, and its steepest plane."""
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
    """Take one step, between the steepest plane and the partner that gains most."""
    _, mass, up = _block_gap(members, alpha, gradient, cap, ridge)
    null_gradient = ridge * mass
    height = null_gradient if up == NULL else gradient[up]
    down, best_gain, wanted = up, 0.0, 0.0
    if up != NULL and mass < cap * (1 - 1e-12):
        wanted = (height - null_gradient) / max(gram[up, up] + ridge, FLAT)
        down, best_gain = NULL, wanted * (height - null_gradient)
    own, row = ridge if up == NULL else gram[up, up], gram[max(up, 0)]
    for j in members:  # the one branch is rarely taken, so it is predicted well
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
            block_gap, mass, _ = _block_gap(
                members, alpha, gradient, blocks.caps[b], blocks.ridges[b]
            )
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
