"""Read an image's tags from a table's cell, from its boxes, or from its mask."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from visionstruct.datasets.files.text import class_name
from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.datasets.masks.mask import Mask

_SEPARATORS = {";": "semicolons", "|": "bars", ",": "commas"}


def joined(tags: Iterable[object]) -> str:
    return ";".join(map(str, tags))


def splitter(
    cells: Sequence[str], known: Collection[str] = ()
) -> tuple[Callable[[str], list[str]], str]:
    """Return a function that splits a cell into tags, and its rule in words.

    Spaces separate tags only if no other separator occurs, and some word appears in different
    cells. A `known` tag is never split.
    """
    cells = [cell for cell in cells if cell not in known]
    separator = next((mark for mark in _SEPARATORS if any(mark in cell for cell in cells)), None)
    words = Counter(word for cell in set(cells) for word in set(cell.split()))
    if not separator and any(count > 1 for count in words.values()):
        separator = " "

    def split(cell: str) -> list[str]:
        # A Python list, tuple or set.
        if listed := re.fullmatch(r"\[(.*)\]|\((.*,.*)\)|\{(.*)\}", cell):
            parts = [part.strip().strip("'\"") for part in "".join(listed.groups("")).split(",")]
        else:
            parts = cell.split(separator) if separator and cell not in known else [cell]
        return [part.strip() for part in parts if part.strip()]

    return split, f", divided at {_SEPARATORS.get(separator, 'spaces')}" if separator else ""


def tags_in(text: str) -> tuple[str, ...]:
    """Split the tags that `joined` put together."""
    return tuple(sorted({class_name(part) for part in text.split(";") if part.strip()}))


def tags_of_mask(mask: Mask) -> tuple[str, ...]:
    """List a mask's classes, without the background."""
    names = [mask.legend[v] for v in np.unique(mask.labels()).tolist() if v in mask.legend]
    return tuple(sorted(name for name in names if not is_ground(name)))
