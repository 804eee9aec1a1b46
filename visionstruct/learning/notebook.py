"""Progress in a notebook: one line that rewrites itself, below the notes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from visionstruct.learning.progress import Progress
from visionstruct.summary import Certificate

REFRESH_SECONDS = 0.2


class NotebookProgress(Progress):
    def __init__(self, output: Any) -> None:
        self.output, self.notes, self.shown = output, list[str](), 0.0

    def count(self, title: str, done: int, total: int) -> None:
        self._tick(f"{title}: {done:,} of {total:,}")

    def bounds(self, title: str, certificate: Certificate) -> None:
        self._tick(f"{title}: pass {certificate.passes}, gap {certificate.working_gap:.1%}")

    def note(self, text: str) -> None:
        self.notes.append(text)

    def show(self, *status: str) -> None:
        self.shown = time.monotonic()
        self.output.update({"text/plain": "\n".join([*self.notes, *status])}, raw=True)

    def _tick(self, status: str) -> None:
        if time.monotonic() > self.shown + REFRESH_SECONDS:
            self.show(status)


@contextmanager
def watched(given: Progress | None) -> Iterator[Progress | None]:
    """Yield the caller's `Progress` or, in a notebook, one that shows in the cell."""
    shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
    if given or not hasattr(shell, "kernel"):
        yield given
        return
    from IPython.display import display

    progress = NotebookProgress(display({"text/plain": "starting"}, raw=True, display_id=True))
    try:
        yield progress
    finally:
        progress.show()
