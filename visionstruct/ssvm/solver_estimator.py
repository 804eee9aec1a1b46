"""What the estimators on arrays share: settings, the choice of C, warm starts and the report."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cloudpickle
from sklearn.base import BaseEstimator

from visionstruct.errors import OptionError
from visionstruct.options.checks import check_positive
from visionstruct.ssvm.choosing_c import Trial, choose_c
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.master import State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shortfall import warn_if_short
from visionstruct.ssvm.solve import Observer, Solution
from visionstruct.summary import Certificate

QUIET_SECONDS = 0.5  # the least time between lines of `verbose`, after the first passes
FIRST_PASSES = 10  # the passes that `verbose` always prints


class SolverEstimator(BaseEstimator):
    C: float | str
    solver: str
    slack: str
    rescaling: str
    qp: str
    tol: float
    max_passes: int
    max_time: float | None
    warm_start: bool
    verbose: bool
    callback: Callable[[Certificate], object] | None
    random_state: int
    _chose_c = False

    def _settings(self) -> Settings:
        """Build the fit's settings, and start its clock. With C="auto", `_train` sets C."""
        if self.max_time is not None:
            check_positive("max_time", self.max_time)
        if isinstance(self.C, str) and self.C != "auto":
            raise OptionError(f'C must be "auto" or a positive, finite number; got {self.C!r}')
        C = 1.0 if isinstance(self.C, str) else self.C
        choices = self.solver, self.slack, self.rescaling, self.tol, self.max_passes
        return Settings(
            C,
            *choices,
            self.random_state,
            self.qp,
            check_oracle=True,
            deadline=Deadline(self.max_time),
            keep_on_interrupt=True,
        )

    def _train(self, trial: Trial, settings: Settings, warm: State | None) -> Solution:
        """Choose C if need be, and solve on all the examples."""
        with settings.deadline.ended_by_ctrl_c():
            if isinstance(self.C, str) and warm and "C" in warm and self._chose_c:
                settings = replace(settings, C=self.C_)
            elif isinstance(self.C, str):
                C, warm = choose_c(trial, settings, self._show_trial)
                settings = replace(settings, C=C)
            self.C_: float = float(settings.C)
            self._chose_c = isinstance(self.C, str)
            with trial.open(trial.weights) as solve:
                return solve(settings, warm, self._observer())

    def _forget(self, *attributes: str) -> None:
        """Remove attributes that an earlier fit set, and that this fit may not set again."""
        for name in attributes:
            self.__dict__.pop(name, None)

    def _show_trial(self, C: float, loss: float) -> None:
        if self.verbose:
            print(f"C = {C:g}: held-out loss {loss:.4g}", flush=True)

    def _observer(self) -> Observer:
        shown = -math.inf

        def observe(bounds: Certificate, state: object) -> None:
            nonlocal shown
            due = bounds.passes <= FIRST_PASSES or bounds.seconds - shown >= QUIET_SECONDS
            if self.verbose and due and bounds.status == "running":
                shown = bounds.seconds
                print(_progress(bounds), flush=True)
            if self.callback:
                self.callback(bounds)

        return observe

    def _warm_state(self, data: Any) -> State | None:
        """Return the last working set, if the problem, data and slack form are unchanged."""
        state, earlier = self.__dict__.pop("_warm", (None, None))
        return state if self.warm_start and state and earlier == self._fingerprint(data) else None

    def _fingerprint(self, data: Any) -> bytes:
        # cloudpickle, since a problem may hold lambdas. The bytes are only hashed.
        return hashlib.sha256(
            cloudpickle.dumps((data, self.slack, self.rescaling, self.qp))
        ).digest()

    def _set_certificate(self, history: tuple[Certificate, ...]) -> None:
        self.certificate_, self.history_ = history[-1], history
        self.primal_, self.dual_ = history[-1].primal, history[-1].dual

    def _record(self, solution: Solution, settings: Settings, data: Any) -> None:
        self._set_certificate(solution.history)
        if self.warm_start:
            self._warm = solution.state, self._fingerprint(data)
        if self.verbose:
            last = solution.certificate
            print(f"{_progress(last)}; {last.status}, with C = {self.C_:g}", flush=True)
        on_cluster = getattr(self, "scheduler", None) is not None
        warn_if_short(solution, replace(settings, C=self.C_), on_cluster, stacklevel=3)


def _progress(bounds: Certificate) -> str:
    return (
        f"pass {bounds.passes}: objective {bounds.primal:.6g}, gap {bounds.gap:.2%}, "
        f"{bounds.seconds:.1f} s"
    )
