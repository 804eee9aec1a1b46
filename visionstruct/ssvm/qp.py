"""The dual QP over a working set of planes, by warm-started pairwise ascent.

    maximise  Σ α_i δ_i − ½‖w‖² − (ridge / 2) Σ_blocks (Σ α)²    α >= 0,  Σ α <= cap in each block

where w is v = Σ α_i ψ_i with its constrained coordinates clipped at zero. Linear slack has a cap
and no ridge; squared slack has a ridge and an infinite cap. A block's unused capacity acts as
one more plane, NULL, so that every step moves mass from one plane to another.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit

NULL = -1
_GRAM_STEPS = 8  # in a block before moving on, since its neighbours' steps undo finer work
FLAT = 1e-300  # stands in for the zero curvature between duplicate planes
FAST = {"reassoc", "contract"}  # vectorises sums, and keeps infinities meaningful


class Blocks(NamedTuple):
    """Block b holds the planes `members[starts[b]:starts[b + 1]]`."""

    members: np.ndarray
    starts: np.ndarray
    caps: np.ndarray
    ridges: np.ndarray


def blocks_of(owners: np.ndarray, caps: np.ndarray, ridges: np.ndarray) -> Blocks:
    """A block for each example that owns a plane. `caps` and `ridges` have an entry an example."""
    members = np.argsort(owners, kind="stable")
    firsts = np.flatnonzero(np.diff(owners[members], prepend=-1))
    examples = owners[members[firsts]]
    return Blocks(members, np.append(firsts, len(owners)), caps[examples], ridges[examples])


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
def _gram_step(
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
            block_gap, mass, _ = _survey(members, alpha, gradient, blocks.caps[b], blocks.ridges[b])
            gap += block_gap
            charge += blocks.ridges[b] * mass**2 / 2
        if gap <= tolerance or sweep == max_sweeps:
            break
        for b in range(len(blocks.starts) - 1):
            members = blocks.members[blocks.starts[b] : blocks.starts[b + 1]]
            for _ in range(min(len(members), _GRAM_STEPS)):
                _gram_step(gram, members, alpha, gradient, blocks.caps[b], blocks.ridges[b])
    # ‖w‖² = Σ α_i <ψ_i, w> = Σ α_i (δ_i − gradient_i)
    return float(np.sum(alpha * (offsets + gradient)) / 2 - charge)
