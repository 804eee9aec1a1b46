"""What the solvers share: a lower model of the objective, and where to query it next.

P(w) = ½‖w‖² + (C/N) Σ_n ξ_n        ξ_n = max(0, max_y Δ(y_n, y) − <w, ψ_n(y)>)
"""

import math
from typing import Protocol

import numpy as np

from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Query, Risk
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import widen

State = dict[str, np.ndarray]
# The step from the best point grows after a success and shrinks after a failure, by about the same
# factor. A step under the minimum gives a plane with little new information.
STEP_GROWTH, STEP_DECAY, SHORTEST_STEP = 1.3, 0.7, 0.1
MAX_ROUGHNESS = 0.5  # the largest share of a violation that a rough oracle may miss


class Incumbent:
    """The best weights so far.

    Plain cutting planes query the model's minimiser, which jumps about. Querying part of the way
    there from the best point either improves that point or yields a plane that bounds more tightly.
    """

    def __init__(self, w: np.ndarray, value: float = math.inf, smooth: bool = True) -> None:
        self.w, self.value, self.upper = w, value, value
        self.shortest = SHORTEST_STEP if smooth else 1.0
        self.step = 1.0

    def towards(self, target: np.ndarray) -> np.ndarray:
        return (1 - self.step) * widen(self.w, len(target)) + self.step * target

    def next_query(self, target: np.ndarray, last: np.ndarray, stretch: float) -> np.ndarray:
        """Choose the next point for the oracle: towards `target`, or the best point stretched."""
        return last * stretch if stretch > 1 and last is self.w else self.towards(target)

    def offer(self, w: np.ndarray, value: float, upper: float) -> None:
        if upper > value * (1 + 1e-9) and value < self.upper and upper >= self.value:
            # The bounds on the two points overlap, so neither can be ranked above the other.
            self.w, self.value, self.upper, self.step = w, value, upper, 1.0
        elif value < self.value:
            self.w, self.value, self.upper = w, value, upper
            self.step = min(self.step * STEP_GROWTH, 1.0)
        else:
            self.step = max(self.step * STEP_DECAY, self.shortest)


class Master(Protocol):
    """The interface of a solver: it keeps a working set, and solves its QP."""

    smooth: bool  # whether it may be queried away from its own minimiser

    @property
    def dimension(self) -> int: ...

    @property
    def is_stalled(self) -> bool:
        """Whether its QP is too ill-conditioned for plain ascent."""

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        """Run the real oracle on every example. Returns ‖w‖² and the mean penalty."""

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        """Minimise the model to well within `gap`. Return the weights and a dual bound."""

    def state(self) -> State: ...

    def restore(self, state: State, shrink: float) -> None:
        """Restore a saved working set, with its multipliers scaled by `shrink`."""


class CuttingPlanes:
    """The part of a `Master` that talks to the oracle."""

    smooth = True
    factored = False  # whether its constraints are rows of terms
    roughness = MAX_ROUGHNESS

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        self.training_set, self.settings, self.real_only = training_set, settings, real_only
        training_set.metric.stop_at(settings.deadline)

    @property
    def dimension(self) -> int:
        return self.training_set.dimension

    def sharpen(self, best: Incumbent, gap: float) -> None:
        """Set `roughness`, so that what a rough oracle misses stays well within the gap."""
        penalty = best.value - (0 if self.training_set.metric.kernel else best.w @ best.w / 2)
        self.roughness = MAX_ROUGHNESS * gap / max(penalty, gap, 1e-300)

    def query(self, w: np.ndarray, applied: np.ndarray) -> Query:
        scorer = self.training_set.metric.scorer(w, applied)
        rescaled = self.settings.rescaling == "slack"
        form = self.settings.squared, rescaled, self.real_only, self.factored
        return Query(
            scorer, *form, self.settings.check_oracle, self.settings.deadline, self.roughness
        )
