"""Notes on standard error, results on standard output."""

import errno
import os
import sys
import unicodedata
from typing import TextIO


def plain(text: object) -> str:
    """Escape control characters, so that file and class names cannot control the terminal."""
    return "".join(
        ascii(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c
        for c in str(text)
    )


def say(text: object) -> None:
    _print(text, sys.stdout)


def note(text: object) -> None:
    _print(text, sys.stderr)


def _print(text: object, stream: TextIO) -> None:
    """Print a line. Once the pipe is closed, as by `head`, drop the output and go on."""
    try:
        print(plain(text), file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows gives the second
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def significant(value: float) -> str:
    """Format a figure with three significant digits. Only a perfect share is shown as 1."""
    if abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{min(value, 0.999) if value < 1 else value:#.3g}"
