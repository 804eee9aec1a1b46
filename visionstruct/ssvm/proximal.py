"""Dual ascent on features in their own units, by the proximal-point method (Rockafellar 1976).

The largest columns of ψ limit every step of plain ascent, and the small columns then never learn.
So the sweeps solve, for a centre c that follows the weights,

    minimise  P(w) + ½ Σ_j (1/reach_j − 1) (w_j − c_j)²        with 0 < reach_j ≤ 1

Its weights are w = reach × Σ α_i ψ_i + (1 − reach) × c, so a large column with a small reach acts
like an ordinary one. The added term is zero once c = w, and the optimum is that of P.
"""

import numpy as np

from visionstruct.ssvm import interior_point
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.planes import Ascent, Planes
from visionstruct.ssvm.vectors import clipped

# Plain ascent needs about α‖ψ‖²/δ sweeps. The reach is first chosen to cap that ratio here.
CONDITION = 6.0
PATIENCE = 1000  # the cap grows by `CONDITION` in this many sweeps, towards plain ascent
GROWTH_WHEN_LAGGING = 0.2  # the cap grows by this share in each pass where only the dual bound lags
MAX_LENGTHENING = 1e4  # the limit on the total growth from such passes
MIN_GAIN = 7  # the least factor by which the reach must cut the ratio, to be worth using
CENTRE_STEP = 0.7  # the centre moves this share of the way to the weights after each sweep
MIN_SWEEPS, MAX_SWEEPS = 6, 20  # the limits on the sweeps in one pass
STIFF = 0.25  # a column whose reach is under this needs `repaired_dual`
# The Newton steps in one repair.
REPAIR_STEPS = 3
REPAIR_RIDGE = 0.01  # the repair's ridge; a smaller one leaves less residual, but moves α further


def is_worthwhile(planes: Planes) -> bool:
    """Whether the planes are large enough, for their C, to gain from proximal sweeps."""
    return planes.mean_norm() * _largest_mass(planes) > MIN_GAIN * CONDITION * _loss(planes)


class ProximalAscent:
    def __init__(self, planes: Planes, centre: np.ndarray) -> None:
        self.planes, self.centre = planes, centre.copy()
        self.passes, self.condition, self.lengthening = 0, CONDITION, 1.0
        self.mass = _largest_mass(planes)
        self.squares = self.reach = self.mean_alpha = self.w = np.zeros(len(centre))
        self.hoped_dual = 0.0  # the best bound that `repaired_dual` could give

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        """Sweep several times, and return the mean weights, since a single sweep's oscillate."""
        planes = self.planes
        if self.passes < 3 or self.passes % 4 == 0:
            self._choose_reach()
        v = self.reach * planes.summed(planes.alpha) + (1 - self.reach) * self.centre
        self.w, self.mean_alpha, count = np.zeros(len(v)), np.zeros(len(planes.alpha)), 0
        for count in range(1, MAX_SWEEPS + 1):
            gap = planes.sweep(v)
            w, share = clipped(v, planes.nonnegative), 2 / (count + 1)
            self.w += share * (w - self.w)
            self.mean_alpha += share * (planes.alpha - self.mean_alpha)
            move = CENTRE_STEP * (w - self.centre)
            self.centre += move
            v += (1 - self.reach) * move
            if (gap <= tolerance and count >= MIN_SWEEPS) or deadline.passed:
                break
        self.passes += 1
        self.condition += CONDITION * count / PATIENCE
        summed = planes.summed(self.mean_alpha)
        residual = (clipped(summed, planes.nonnegative) - self.w)[self.stiff]
        dual = planes.dual_value(self.mean_alpha, summed)
        summed[self.stiff] = self.w[self.stiff]
        self.hoped_dual = planes.dual_value(self.mean_alpha, summed)
        return Ascent(self.w, dual, gap + residual @ residual / 2 <= tolerance, count)

    def adapt(self, lacks_bound: bool) -> None:
        """Lengthen the reach if the dual bound lags, and shorten it if the weights do."""
        change = 1 + GROWTH_WHEN_LAGGING if lacks_bound else 1 / (1 + GROWTH_WHEN_LAGGING)
        self.lengthening = float(np.clip(self.lengthening * change, 1, MAX_LENGTHENING))

    @property
    def stiff(self) -> np.ndarray:
        return np.flatnonzero(self.reach < STIFF)

    def repair_seconds(self) -> float:
        rows, columns = len(self.planes.in_play()), len(self.stiff)
        if not 0 < max(rows, columns) * columns <= interior_point.MAX_ENTRIES:
            return np.inf
        return REPAIR_STEPS * interior_point.step_seconds(rows, columns)

    def repaired_dual(self, deadline: Deadline) -> float:
        """Return a dual bound from a corrected copy of the sweeps' α.

        Their α is too rough for a bound, since a large column magnifies its error in Σ α_i ψ_i.
        Newton's method tilts α, within each block's cap, until that sum is w in those columns.
        """
        planes, chosen = self.planes, np.flatnonzero(self.mean_alpha)
        blocks, alpha, bound = planes.blocks, self.mean_alpha.copy(), 0.0
        columns = np.setdiff1d(self.stiff, planes.nonnegative[self.w[planes.nonnegative] == 0])
        if not (len(chosen) and len(columns)):
            return bound
        rows = interior_point.dense_columns(planes.rows(chosen), columns)
        owners = blocks.owners[chosen]
        for _ in range(REPAIR_STEPS):
            spare = np.maximum(blocks.caps - blocks.masses(alpha), 1e-12 * blocks.caps)
            try:
                normal = interior_point.NormalEquations(
                    rows, owners, alpha[chosen], spare, REPAIR_RIDGE
                )
            except np.linalg.LinAlgError:
                break
            tilt = normal.centred @ normal.solve(self.w[columns] - alpha[chosen] @ rows)
            alpha[chosen] *= np.maximum(1 + tilt, 0.01)
            alpha = blocks.within_caps(alpha)
            bound = max(bound, planes.dual_value(alpha, planes.summed(alpha)))
            if tilt.min() > -0.99 or deadline.passed:
                break
        return bound

    def _choose_reach(self) -> None:
        """Choose the reach that clips the columns' mean squares to the highest level allowed."""
        planes = self.planes
        masses = planes.blocks.masses(planes.alpha * (planes.offsets > 0))
        # On separable data α stays far below its cap, which would make the reach far too short.
        if self.passes and masses.any():
            self.mass = max(masses @ masses / masses.sum(), self.mass / 4)
        budget = self.condition * self.lengthening * _loss(planes) / self.mass
        self.squares = np.maximum(planes.mean_squares(), self.squares / 2)
        rising = np.sort(self.squares[self.squares > 0])
        levels = (budget - (np.cumsum(rising) - rising)) / np.arange(len(rising), 0, -1)
        level = levels.max(initial=1e-300)
        self.reach = level / np.maximum(self.squares, level)
        planes.scale_steps(self.reach)


def _loss(planes: Planes) -> float:
    return float(np.abs(planes.offsets).mean()) or 1.0


def _largest_mass(planes: Planes) -> float:
    """Return the mean cap on a block's α or, for squared slack, α at a slack of the whole loss."""
    blocks = planes.blocks
    masses = _loss(planes) / blocks.ridges if blocks.ridges.any() else blocks.caps
    return float(masses.mean())
