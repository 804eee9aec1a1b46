"""Solves the QP of a working set, pass after pass, by the cheapest method that makes progress.

1. Plain block-coordinate ascent on the dual serves features of like sizes.
2. Once that falls behind on large features, `proximal` ascent takes its place.
3. When the sweeps have cost as much as a second-order step would, without halving the gap, that
   step is taken, and again in each pass for as long as the gap keeps halving.
"""

import numpy as np

from visionstruct.ssvm import interior_point, proximal
from visionstruct.ssvm.planes import Ascent, Planes
from visionstruct.ssvm.qp import blocks_of
from visionstruct.ssvm.settings import Settings

# The costs on one core, which are compared with `interior_point.seconds`.
PASS_SECONDS, SWEEP_SECONDS, ENTRY_SECONDS = 1e-3, 3e-5, 1.5e-9
# Ascent has stalled after this many unsolved sweeps: two passes of a ready model.
STALLED_SWEEPS = 12
TRIES = 4  # sweeps resume after this many second-order steps fail to halve the gap


class WorkingQP:
    def __init__(self, planes: Planes, settings: Settings, share: float) -> None:
        """Set up the solver. A pass may leave `share` of the gap unsolved in the QP."""
        self.planes, self.settings, self.share = planes, settings, share
        self.proximal: proximal.ProximalAscent | None = None
        self.unsolved_sweeps = 0.0
        self.gap_to_halve = np.inf
        self.stalled_seconds = 0.0  # spent since the gap halved or a second-order step ran
        self.repair_credit = 0.0  # seconds spent since the dual bound was last repaired
        self.last_step_cost = 0.0  # the cost of the step that began this run of second-order steps
        self.tries = 0  # the second-order steps left in this run

    @property
    def is_stalled(self) -> bool:
        """Whether plain ascent has fallen behind, and large features are the cause."""
        return self.unsolved_sweeps >= STALLED_SWEEPS and (
            self.proximal is not None or proximal.is_worthwhile(self.planes)
        )

    @property
    def is_past_plain_ascent(self) -> bool:
        return bool(self.proximal or self.tries)

    def solve(self, best: np.ndarray, primal: float, gap: float) -> tuple[np.ndarray, float]:
        """Solve the QP, given the best weights, their objective and the gap.

        Returns the new weights and a dual bound.
        """
        planes = self.planes
        if not len(planes.alpha):
            return np.zeros(planes.dimension), 0.0
        if self.tries and gap <= self.gap_to_halve / 2:
            self.gap_to_halve, self.tries = gap, TRIES
        if self.tries and self._step_cost() <= min(2 * self.last_step_cost, self._seconds_left):
            self.tries -= 1
            return self._second_order(gap)
        if not self.proximal and self.is_stalled:
            self.proximal = proximal.ProximalAscent(planes, best)
        if self.proximal:
            ascent = self._proximal_ascent(self.proximal, primal, gap)
        else:
            ascent = planes.ascend(self.share * gap, self.settings.deadline)
        return self.finish(ascent, primal, gap)

    def finish(self, ascent: Ascent, primal: float, gap: float) -> tuple[np.ndarray, float]:
        """Return the ascent's weights and bound, or those of a second-order step if one is due."""
        self.tries = 0
        if gap <= self.gap_to_halve / 2:
            self.gap_to_halve, self.stalled_seconds, self.repair_credit = gap, 0.0, 0.0
        if ascent.solved or primal - ascent.dual <= self.settings.tol * primal:
            return ascent.w, ascent.dual
        self.unsolved_sweeps += ascent.sweeps
        self.stalled_seconds += self._seconds(ascent)
        if (cost := self._step_cost()) > min(self.stalled_seconds, self._seconds_left):
            return ascent.w, ascent.dual
        self.stalled_seconds, self.last_step_cost, self.tries = 0.0, cost, TRIES
        w, dual = self._second_order(gap)
        return w, max(dual, ascent.dual)

    @property
    def _seconds_left(self) -> float:
        return self.settings.deadline.seconds_left

    def _step_cost(self) -> float:
        planes, count = self.planes, len(self.planes.in_play())
        blocks = min(count, len(planes.blocks.caps))
        return interior_point.seconds(count, blocks, planes.used_columns) if count else np.inf

    def _proximal_ascent(
        self, method: proximal.ProximalAscent, primal: float, gap: float
    ) -> Ascent:
        least, deadline = self.settings.tol * primal, self.settings.deadline
        hoped_gap = min(max(abs(primal - method.hoped_dual), least), gap)
        ascent = method.ascend(self.share * hoped_gap, deadline)
        self.repair_credit += self._seconds(ascent)
        # A repair is worth its cost if it could end the fit, or halve the gap.
        left, hoped = min(gap, primal - ascent.dual), abs(primal - method.hoped_dual)
        method.adapt(lacks_bound=hoped <= 2 * least and hoped < left / 2)
        promising = hoped <= least < left or (hoped < left / 4 and hoped < 0.05 * primal)
        if promising and method.repair_seconds() <= min(self.repair_credit, self._seconds_left):
            self.repair_credit = 0.0
            self.stalled_seconds += method.repair_seconds()
            return ascent._replace(dual=max(ascent.dual, method.repaired_dual(deadline)))
        return ascent

    def _second_order(self, gap: float) -> tuple[np.ndarray, float]:
        planes, every, chosen = self.planes, self.planes.blocks, self.planes.in_play()
        tolerance, deadline = self.share * gap, self.settings.deadline
        blocks = blocks_of(every.owners[chosen], every.caps, every.ridges)
        rows, offsets = planes.rows(chosen), planes.offsets[chosen]
        found = interior_point.solve(rows, offsets, blocks, planes.nonnegative, tolerance, deadline)
        alpha = np.zeros(len(planes.alpha))
        alpha[chosen] = found.alpha
        dual = planes.dual_value(alpha, planes.summed(alpha))
        if not deadline.passed:
            alpha[chosen] *= found.used
            planes.assign(alpha)
            if self.proximal:
                self.proximal.centre = found.w.copy()
        return found.w, dual

    def _seconds(self, ascent: Ascent) -> float:
        sweep = SWEEP_SECONDS + ENTRY_SECONDS * self.planes.entries
        return PASS_SECONDS + (ascent.sweeps + 6) * sweep  # the oracle costs about six sweeps
