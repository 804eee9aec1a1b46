"""The terminal's progress bar, with an estimate of the time left."""

import math
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import rich.progress
from rich.console import Console
from rich.table import Column

from visionstruct.cli.terminal import note, plain
from visionstruct.learning.progress import Progress
from visionstruct.summary import Certificate

LOG_SECONDS = 10  # the interval between progress lines, when standard error is a file
# The time left is shown only after this per cent, and this many seconds, of a stage.
ESTIMATED_FROM, ESTIMATED_AFTER = 5, 2
_COMPILING = "compiling code for this machine; later runs reuse it"


class TerminalProgress(Progress):
    def __init__(self, bars: rich.progress.Progress, tol: float, verbose: bool) -> None:
        self.bars, self.tol, self.verbose = bars, tol, verbose
        self.logged = time.monotonic()
        self.has_model = self.has_compiled = False

    def count(self, title: str, done: int, total: int) -> None:
        self._show(title, done / total, f"{done:,} of {total:,}")

    def bounds(self, title: str, certificate: Certificate) -> None:
        self.has_model, gap, detail = True, certificate.gap, ""
        if self.verbose:
            detail = f"pass {certificate.passes}, objective {certificate.primal:.5g}, gap {gap:.2%}"
        if certificate.status != "running":
            self._show(title, 1.0, detail)
            if self.verbose:
                note(f"{title}: {detail}")
        else:  # the gap shrinks about geometrically
            gap = certificate.working_gap
            self._show(title, math.log(gap, self.tol) if self.tol < gap < 1 else 0.0, detail)

    def note(self, text: str) -> None:
        note(text)

    def on_compile(self) -> None:
        if not self.has_compiled:
            self.has_compiled = True
            note(_COMPILING)

    def on_ctrl_c(self, *_: object) -> None:
        if self.interrupted or not self.has_model:
            raise KeyboardInterrupt
        self.interrupted = True

    def _show(self, title: str, share: float, detail: str) -> None:
        if self.interrupted:
            detail = "stopping; Ctrl-C again to quit without a model"
        bars, title = self.bars, plain(title)
        [stage] = bars.tasks
        if stage.description != title or stage.finished:
            bars.reset(stage.id, description=title)
        bars.update(stage.id, completed=100 * share)
        left = _time_left(stage)
        bars.update(stage.id, detail=", ".join(filter(None, [detail, left])))
        if share < 1 and bars.disable and time.monotonic() > self.logged + LOG_SECONDS:
            self.logged = time.monotonic()
            note(f"{title}: {', '.join(filter(None, [detail or f'{share:.0%}', left]))}")


def _time_left(stage: rich.progress.Task) -> str:
    """Estimate the stage's remaining time, once enough of it is done to tell."""
    seconds = stage.time_remaining
    if not seconds or stage.percentage < ESTIMATED_FROM or (stage.elapsed or 0) < ESTIMATED_AFTER:
        return ""
    if seconds > (stage.elapsed or 0) * 100 / ESTIMATED_FROM:  # the stage has stalled
        return ""
    return f"about {seconds} s left" if seconds < 120 else f"about {seconds / 60:,.0f} min left"


@contextmanager
def watching(tol: float = 0.01, verbose: bool = False) -> Iterator[TerminalProgress]:
    """Show progress and warnings. Once there is a model, a first Ctrl-C only asks to stop."""
    from visionstruct.persistence import compiled_cache  # `inspect` and `score` need no numba

    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
    bars = rich.progress.Progress(
        rich.progress.SpinnerColumn("line"),
        rich.progress.TextColumn("{task.description}", markup=False, table_column=Column()),
        rich.progress.BarColumn(20),
        rich.progress.TextColumn("{task.fields[detail]}"),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    bars.add_task("starting", detail="")
    progress = TerminalProgress(bars, tol, verbose)
    with bars.live if console.is_terminal else nullcontext(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        previous = signal.signal(signal.SIGINT, progress.on_ctrl_c)
        compiled_cache.listeners.append(progress.on_compile)
        try:
            yield progress
        finally:
            compiled_cache.listeners.remove(progress.on_compile)
            signal.signal(signal.SIGINT, previous)
