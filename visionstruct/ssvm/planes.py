"""What the QP methods need of a working set, however it stores its planes."""

from typing import NamedTuple

import numpy as np

from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.vectors import Matrix, clipped


class Ascent(NamedTuple):
    """The result of a round of work on the QP."""

    w: np.ndarray
    dual: float  # a lower bound on the optimum
    solved: bool  # whether it reached the tolerance that was asked for
    sweeps: float


class Planes:
    """Constraints ξ_n ≥ δ_i − <w, ψ_i>, each with its multiplier α_i. See `qp` for the dual."""

    offsets: np.ndarray  # δ
    alpha: np.ndarray
    nonnegative: np.ndarray
    dimension: int

    @property
    def blocks(self) -> Blocks:
        raise NotImplementedError

    @property
    def entries(self) -> int:
        """The number of values that one sweep reads."""
        raise NotImplementedError

    @property
    def used_columns(self) -> int:
        """An upper bound on the number of columns in which some plane is not zero."""
        return self.dimension

    def in_play(self) -> np.ndarray:
        """Return the indices of the planes that have mass, or may gain some."""
        return np.arange(len(self.alpha))

    def rows(self, chosen: np.ndarray) -> Matrix:
        """Return the ψ of the chosen planes."""
        raise NotImplementedError

    def summed(self, alpha: np.ndarray) -> np.ndarray:
        """Return Σ α_i ψ_i."""
        raise NotImplementedError

    def mean_norm(self) -> float:
        """Return the mean of ‖ψ_i‖²."""
        raise NotImplementedError

    def mean_squares(self) -> np.ndarray:
        """Return the mean of ψ_ij², for each column j."""
        raise NotImplementedError

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        """Run block-coordinate ascent on the dual, from the present α."""
        raise NotImplementedError

    def scale_steps(self, reach: np.ndarray) -> None:
        """Precondition the steps: a change in α_i will move column j of the weights by reach_j
        ψ_ij.
        """
        raise NotImplementedError

    def sweep(self, v: np.ndarray) -> float:
        """Visit each block once, updating the unclipped weights `v`. Return the gap."""
        raise NotImplementedError

    def assign(self, alpha: np.ndarray) -> None:
        self.alpha[:] = alpha

    def dual_value(self, alpha: np.ndarray, v: np.ndarray) -> float:
        w = clipped(v, self.nonnegative)
        return self.blocks.dual_value(alpha, self.offsets, w @ w)
