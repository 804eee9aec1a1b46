"""An image's tags: in a table's cell, in its boxes, or in its mask."""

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
    """How a column's cells divide into tags, and the same in words.

    Spaces divide tags only where nothing else does, and some word goes with different others. A
    `known` tag is never divided.
    """
    cells = [cell for cell in cells if cell not in known]
    separator = next((mark for mark in _SEPARATORS if any(mark in cell for cell in cells)), None)
    words = Counter(word for cell in set(cells) for word in set(cell.split()))
    if not separator and any(count > 1 for count in words.values()):
        separator = " "

    def split(cell: str) -> list[str]:
        if listed := re.fullmatch(r"\[(.*)\]|\((.*,.*)\)|\{(.*)\}", cell):  # as Python prints them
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
