"""The time limit of a fit, which every long loop in the solvers looks at."""

import math
import time
from functools import cache
from typing import Any


class OutOfTime(Exception):
    """Raised between oracle calls, to leave a pass unfinished."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self.end = math.inf if seconds is None or seconds == math.inf else _now() + seconds

    @property
    def seconds_left(self) -> float:
        return math.inf if self.end == math.inf else self.end - _now()

    @property
    def passed(self) -> bool:
        return self.seconds_left <= 0

    def check(self) -> None:
        if self.passed:
            raise OutOfTime

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Deadline, (self.seconds_left,)  # another process has another clock


NEVER = Deadline()


def _now() -> float:
    """Less the time spent compiling, which would use up the first fit's limit after an install."""
    compiling = _compile_timer()
    return time.perf_counter() - (compiling.duration if compiling.done else 0)


@cache
def _compile_timer() -> Any:
    from numba.core import event

    timer = event.TimingListener()
    event.register("numba:compile", timer)
    return timer
