"""The time limit of a fit, and Ctrl-C. Every long loop in the solvers checks both."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Literal


class OutOfTime(Exception):
    """Raised between oracle calls, to leave a pass unfinished."""


class Deadline:
    """The time at which a fit must stop. Ctrl-C can bring it forward."""

    def __init__(self, seconds: float | None = None, within: "Deadline | None" = None) -> None:
        """Start the clock. An interruption of the deadline `within` ends this one too."""
        self.end = math.inf if seconds is None or seconds == math.inf else _now() + seconds
        self.interruption: threading.Event = within.interruption if within else threading.Event()

    @property
    def seconds_left(self) -> float:
        if self.interruption.is_set():
            return 0.0
        return math.inf if self.end == math.inf else self.end - _now()

    @property
    def passed(self) -> bool:
        return self.seconds_left <= 0

    @property
    def reason(self) -> Literal["max_time", "interrupted"]:
        return "interrupted" if self.interruption.is_set() else "max_time"

    def check(self) -> None:
        if self.passed:
            raise OutOfTime

    @contextmanager
    def ended_by_ctrl_c(self) -> Iterator[None]:
        """A first Ctrl-C makes the deadline pass, and only a second raises `KeyboardInterrupt`.

        That exception can crash numba, if it comes while a compiled function hands back a result.
        """
        usual = signal.default_int_handler
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not in_main_thread or signal.getsignal(signal.SIGINT) is not usual:
            yield
            return

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, usual)
            self.interruption.set()

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Deadline, (self.seconds_left,)  # another process has another clock


NEVER = Deadline()


def _now() -> float:
    """Read the clock, less the time spent compiling, which would use up a first fit's limit."""
    compiling = _compile_timer()
    return time.perf_counter() - (compiling.duration if compiling.done else 0)


@cache
def _compile_timer() -> Any:
    from numba.core import event

    timer = event.TimingListener()
    event.register("numba:compile", timer)
    return timer
