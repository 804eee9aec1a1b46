"""The dual QP over a working set of planes, and its solution within one block.

    maximise  Σ α_i δ_i − ½‖w‖² − (ridge / 2) Σ_blocks (Σ α)²    α >= 0,  Σ α <= cap in each block

where w is v = Σ α_i ψ_i with its constrained coordinates clipped at zero. Linear slack has a cap
and no ridge; squared slack has a ridge and an infinite cap. A block's unused capacity acts as
one more plane, so that every step moves mass from one plane to another.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit

# A visit to a block ends after this many steps per plane, or when a step gains only this share of
# the best step's gain. Steps in other blocks would undo finer work.
STEPS_PER_PLANE, NEGLIGIBLE = 2, 0.01
FLAT = 1e-300  # stands in for the zero curvature between duplicate planes
FAST = {"reassoc", "contract"}  # vectorises sums, and keeps infinities meaningful


class Blocks(NamedTuple):
    """Block b holds the planes `members[starts[b]:starts[b + 1]]`."""

    members: np.ndarray
    starts: np.ndarray
    caps: np.ndarray
    ridges: np.ndarray
    owners: np.ndarray  # each plane's block

    def masses(self, alpha: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, alpha, len(self.caps))

    def within_caps(self, alpha: np.ndarray) -> np.ndarray:
        """Scale α down in any block that is over its cap."""
        return alpha / np.maximum(self.masses(alpha) / self.caps, 1)[self.owners]

    def dual_value(self, alpha: np.ndarray, offsets: np.ndarray, norm: float) -> float:
        """Return the dual objective. `norm` is ‖w‖²."""
        charge = self.ridges @ self.masses(alpha) ** 2 if self.ridges.any() else 0
        return float(alpha @ offsets - norm / 2 - charge / 2)


def blocks_of(examples: np.ndarray, caps: np.ndarray, ridges: np.ndarray) -> Blocks:
    """Make a block for each example that has a plane. `caps` and `ridges` are per example."""
    counts = np.bincount(examples, minlength=len(caps))
    kept = counts > 0
    members, starts = np.argsort(examples, kind="stable"), np.append(0, np.cumsum(counts[kept]))
    return Blocks(members, starts, caps[kept], ridges[kept], (np.cumsum(kept) - 1)[examples])


@njit(nogil=True, fastmath=FAST, error_model="numpy", forceinline=True)
def solve_block(
    products: np.ndarray, first: int, count: int, work: np.ndarray, cap: float, ridge: float
) -> float:
    """Take pairwise steps in one block, and return the gap that it had before them.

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
