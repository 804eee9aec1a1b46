"""The loop that every solver runs, and the certificate that it ends with.

1. Call the oracle on every example at w. That gives the objective P(w), and new constraints.
2. Solve the QP over the constraints so far. That gives a lower bound D, and new weights.
3. Stop if the least P so far is within the tolerance of D.
4. Choose the next w, from the new weights and the best ones so far.

`n_slack`, `one_slack`, `kernel_dual`, `frank_wolfe` and `coordinate` each supply steps 1 and 2.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.ssvm.deadline import OutOfTime
from visionstruct.ssvm.master import Incumbent, Master, State
from visionstruct.ssvm.n_slack import NSlack
from visionstruct.ssvm.problem import provides
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk
from visionstruct.ssvm.solvers import master_for
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import widen
from visionstruct.summary import Certificate, Status, relative_gap

PILOT_STRIDE = 13  # the pilot takes every 13th example; a prime avoids periods in the data
MIN_PILOT = 8  # the smallest pilot sample; a smaller one is no better a start than zero
PILOT_TOLERANCE, PILOT_PASSES = 0.03, 25  # a sample's optimum is only roughly the whole set's
# The least budget for the fit on real labellings, which starts with no planes.
MIN_TRUE_DUAL_PASSES = 20
SETTLED = 0.1  # the dual has settled once it drifts by under this share of itself and the gap
BATCHED = ("batch_loss_augmented_inference", "constraint_finder")
STOPPED = ("max_time", "interrupted")

# Called after each pass with the bounds and a function that gives the state. It may return a reason
# to stop.
Observer = Callable[[Certificate, Callable[[], State]], Status | None]


@dataclass(frozen=True)
class Solution:
    w: np.ndarray
    history: tuple[Certificate, ...]
    state: State  # a warm start for the same examples and slack form, at any C
    is_stalled: bool = False  # whether it ended on an ill-conditioned QP

    @property
    def certificate(self) -> Certificate:
        return self.history[-1]

    def stopped(self, status: Status) -> "Solution":
        return replace(self, history=(*self.history[:-1], replace(self.certificate, status=status)))


Solve = Callable[[Settings, State | None, Observer | None], Solution]


def solve(
    training_set: TrainingSet,
    settings: Settings,
    warm: State | None = None,
    observe: Observer | None = None,
) -> Solution:
    """Train the weights, and certify them.

    `warm` is an earlier solution's state, or just `{"w": weights}` from other data.
    """
    if not warm and (pilot := _pilot(training_set, settings)):
        warm = {"w": pilot.w}
        if pilot.certificate.status in STOPPED:  # the pilot's bounds do not hold for the whole set
            return _unfinished(pilot.w, pilot.certificate.status)
    solution = minimise(master_for(training_set, settings), settings, warm, observe)
    if not solution.state["relaxed"] or solution.certificate.status in STOPPED:
        return solution
    return _with_true_dual(solution, master_for(training_set, settings, True), settings, observe)


def _unfinished(w: np.ndarray, status: Status) -> Solution:
    """Wrap the pilot's weights as a solution with no bounds, for a fit that was stopped early."""
    bounds = Certificate(np.inf, 0.0, np.inf, status, 0, 0.0)
    return Solution(w, (bounds,), {"w": w, "relaxed": np.array(False)})


def _with_true_dual(
    relaxed: Solution, master: Master, settings: Settings, observe: Observer | None
) -> Solution:
    """Bound the true problem by a second fit on real labellings.

    Planes from a relaxation bound only the relaxed problem.
    """
    last = relaxed.certificate

    def combined(real: Certificate) -> Certificate:
        return replace(last, dual=min(real.dual, last.primal), seconds=last.seconds + real.seconds)

    def watch(real: Certificate, state: Callable[[], State]) -> Status | None:
        # The first fit's state is the one to resume from.
        bounds = replace(combined(real), status="running")
        return observe(bounds, lambda: relaxed.state) if observe else None

    budget = replace(settings, max_passes=max(last.passes, MIN_TRUE_DUAL_PASSES))
    real = minimise(master, budget, {"w": relaxed.w}, watch).certificate
    final = combined(real)
    if final.gap <= settings.tol:
        final = replace(final, status="converged")
    elif real.status in STOPPED:
        final = replace(final, status=real.status)
    return replace(relaxed, history=(*relaxed.history[:-1], final))


def minimise(
    master: Master, settings: Settings, warm: State | None = None, observe: Observer | None = None
) -> Solution:
    """Run the four steps above until the gap closes or the fit is stopped."""
    fit = _Fit(master, settings, warm or {}, observe)
    w = fit.best.w
    with fit.ending_early():
        fit.restore(warm or {})
        while True:
            norm, risk = fit.probe(w)  # step 1
            target = fit.solve_qp()  # step 2
            if fit.certify(risk) != "running":  # step 3
                break
            w = fit.best.next_query(target, w, fit.stretch(norm))  # step 4
    return fit.solution()


class _Fit:
    """The bounds of one run of `minimise`."""

    def __init__(
        self, master: Master, settings: Settings, warm: State, observe: Observer | None
    ) -> None:
        self.master, self.settings, self.observe = master, settings, observe
        self.started = time.perf_counter()
        self.relaxed = bool(warm.get("relaxed", False))
        self.dual = self.earlier_dual = 0.0
        self.history: list[Certificate] = []
        self.is_whole = True  # false if Ctrl-C may have left the working set half updated
        w = widen(warm.get("w", np.zeros(0)), master.dimension)
        self.best = Incumbent(w, smooth=master.smooth)
        # A resumed fit's first pass only restores its state, so it must take a second to progress.
        self.least_passes = 2 if warm.get("C") == settings.C else 1

    def restore(self, warm: State) -> None:
        if "C" in warm:
            self.master.restore(warm, min(self.settings.C / float(warm["C"]), 1.0))
        elif warm:  # weights with no working set, so stay close to them
            self.best.step = self.best.shortest

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        (norm, risk), C = self.master.probe(w), self.settings.C
        self.relaxed |= risk.relaxed
        self.best.offer(w, norm / 2 + C * risk.working, norm / 2 + C * risk.upper)
        return norm, risk

    def solve_qp(self) -> np.ndarray:
        best, tol, self.earlier_dual = self.best, self._working_tolerance(), self.dual
        if self.history and relative_gap(best.value, self.dual) <= tol:
            return best.w
        target, bound = self.master.solve(best, max(best.value - self.dual, tol * best.value))
        self.dual = max(self.dual, bound)
        return target

    def certify(self, risk: Risk) -> Status:
        """Record this pass's bounds, and say whether to go on."""
        bounds, tol = self._bounds("running", len(self.history) + 1), self.settings.tol
        if bounds.gap <= tol:
            bounds = replace(bounds, status="converged")
        elif bounds.working_gap <= self._working_tolerance() and (
            self.relaxed or risk.upper > risk.working
        ):
            bounds = replace(bounds, status="approximate")
        elif bounds.passes >= self.settings.max_passes:
            bounds = replace(bounds, status="max_passes")
        elif self.settings.deadline.passed:
            bounds = replace(bounds, status=self.settings.deadline.reason)
        self.history.append(bounds)
        reason = self.observe(bounds, self._state) if self.observe else None
        if reason and bounds.status == "running" and bounds.passes >= self.least_passes:
            self.history[-1] = replace(bounds, status=reason)
        return self.history[-1].status

    def stretch(self, norm: float) -> float:
        """Return the factor by which to scale up the weights, whose ‖w‖² is `norm`.

        On separable data the dual settles at ½‖w‖², while C times a tiny slack rules the primal.
        Slightly longer weights have no slack.
        """
        primal, dual = self.best.value, self.dual
        drift = max(dual - self.earlier_dual, abs(norm / 2 - dual))
        settled = self.master.smooth and drift < SETTLED * min(dual, primal - dual)
        return float(np.sqrt(1 + min(primal / dual - 1, 4) / 4)) if settled else 1.0

    @contextmanager
    def ending_early(self) -> Iterator[None]:
        """End the fit cleanly if the time limit or Ctrl-C comes in the middle of a pass."""
        try:
            yield
        except OutOfTime:
            self._end(self.settings.deadline.reason)
        except KeyboardInterrupt:
            if not self.settings.keep_on_interrupt:
                raise
            self.is_whole = False
            self._end("interrupted")

    def solution(self) -> Solution:
        w, master = widen(self.best.w, self.master.dimension), self.master
        return Solution(w, tuple(self.history), self._state(), master.is_stalled)

    def _working_tolerance(self) -> float:
        """Return the gap to stop at.

        If an approximate oracle's bound is nearly tight, part of the tolerance is reserved for it.
        """
        tol, excess = self.settings.tol, relative_gap(self.best.upper, self.best.value)
        return max(tol - excess, tol / 4) if excess < 3 * tol and not self.relaxed else tol

    def _end(self, status: Status) -> None:
        """Replace the last certificate with the present bounds and this status."""
        passes = len(self.history) or int(self.best.value < np.inf)
        self.history[-1:] = [self._bounds(status, passes)]

    def _bounds(self, status: Status, passes: int) -> Certificate:
        # Rounding can put a converged dual a hair above the primal.
        true_dual = 0.0 if self.relaxed else min(self.dual, self.best.upper)
        working_gap = relative_gap(self.best.value, self.dual)
        seconds = time.perf_counter() - self.started
        return Certificate(self.best.upper, true_dual, working_gap, status, passes, seconds)

    def _state(self) -> State:
        own = {"w": self.best.w, "relaxed": np.array(self.relaxed)}
        if not self.is_whole:
            return own
        return self.master.state() | own | {"C": np.array(self.settings.C)}


def _pilot(training_set: TrainingSet, settings: Settings) -> Solution | None:
    """Train on a sample, for a warm start. It costs about a pass, and saves n-slack's first few."""
    sample = range(0, training_set.count, PILOT_STRIDE)
    # A batched oracle shares work between examples, so a sample would save little of it.
    batched = any(provides(training_set.problem, name) for name in BATCHED)
    if (
        settings.solver != "n-slack"
        or len(sample) < MIN_PILOT
        or batched
        or training_set.metric.kernel
    ):
        return None
    C = settings.C * training_set.count / len(sample)
    rough = replace(settings, C=C, tol=PILOT_TOLERANCE, max_passes=PILOT_PASSES, qp="builtin")
    with training_set.only(sample) as few:
        return minimise(NSlack(few, rough), rough)
