"""Notes on standard error, results on standard output."""

import sys
import unicodedata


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
