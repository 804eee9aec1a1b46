"""Finding a font for names in scripts that matplotlib's own lacks, such as Chinese."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.font_manager import FontEntry

USUAL = "DejaVu Sans"


def font_for(text: str) -> "FontEntry | None":
    """Return the usual font if it has all the letters, or else the first one that does."""
    return _font_with(frozenset(text))


def families(text: str) -> list[str]:
    """List the font families that cover a text. matplotlib takes each letter from the first with
    it.
    """
    found = (font_for(letter) for letter in dict.fromkeys(text))
    return list(dict.fromkeys([USUAL, *(font.name for font in found if font), "sans-serif"]))


def spelled(text: str) -> str:
    """Escape a text that no font covers.

    Code points tell two names apart, and empty squares do not.
    """
    return text if font_for(text) else text.encode("ascii", "backslashreplace").decode()


@lru_cache(maxsize=1024)
def _font_with(letters: frozenset[str]) -> "FontEntry | None":
    from matplotlib import font_manager

    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for font in sorted(
        upright, key=lambda font: (font.name != USUAL, font.weight != 400, font.name)
    ):
        with suppress(OSError, RuntimeError):  # matplotlib's list of fonts may be out of date
            face = font_manager.get_font(font.fname)
            # Its "Last Resort" font has a placeholder for every letter.
            if "Last Resort" not in font.name and all(face.get_char_index(ord(c)) for c in letters):
                return font
    return None
