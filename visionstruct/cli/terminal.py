"""Progress and notes on standard error, results on standard output."""

import signal
import sys
import time
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from visionstruct.learning.progress import Progress
from visionstruct.summary import Certificate

LOG_SECONDS = 10  # between progress lines where standard error is a file


def plain(text: object) -> str:
    """File and class names must not be able to move the cursor or recolour the terminal."""
    return "".join(
        ascii(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c
        for c in str(text)
    )


def say(text: object) -> None:
    print(plain(text))


def note(text: object) -> None:
    print(plain(text), file=sys.stderr)


class TerminalProgress(Progress):
    def __init__(self, live: Live) -> None:
        self.live = live
        self.logged = time.monotonic()
        self.has_model = False

    def count(self, title: str, done: int, total: int) -> None:
        self._show(f"{title}: {done:,} of {total:,}")

    def bounds(self, title: str, certificate: Certificate) -> None:
        self.has_model = True
        bounds = f"objective {certificate.primal:.5g}, gap {certificate.gap:.2%}"
        line = f"{title}: pass {certificate.passes}, {bounds}"
        if certificate.status == "running":
            self._show(line)
        else:
            note(line)

    def note(self, text: str) -> None:
        note(text)

    def on_ctrl_c(self, *_: object) -> None:
        if self.interrupted or not self.has_model:
            raise KeyboardInterrupt
        self.interrupted = True

    def _show(self, line: str) -> None:
        if self.interrupted:
            line += " (stopping; Ctrl-C again to quit without a model)"
        if self.live.console.is_terminal:
            self.live.update(Text(plain(line)))
        elif time.monotonic() > self.logged + LOG_SECONDS:
            self.logged = time.monotonic()
            note(line)


@contextmanager
def watching() -> Iterator[TerminalProgress]:
    """Shows progress and warnings. Once there is a model, a first Ctrl-C only asks to stop."""
    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False)
    with (
        Live(console=console, transient=True, redirect_stdout=False) as live,
        warnings.catch_warnings(),
    ):
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        progress = TerminalProgress(live)
        previous = signal.signal(signal.SIGINT, progress.on_ctrl_c)
        try:
            yield progress
        finally:
            signal.signal(signal.SIGINT, previous)
