"""Read class trees and cost tables, which give the loss of mistaking one class for another."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from visionstruct.datasets.files.text import UnusableFile, class_name, read_lines, to_number
from visionstruct.datasets.tables.sheets import read_csv


def read_class_tree(path: Path, classes: Sequence[str]) -> dict[str, str | None]:
    """Read `{child: parent}` from a line per class, such as `outdoor/urban/Street`."""
    parents: dict[str, str | None] = {}
    for number, line in read_lines(path):
        steps = [class_name(step) for step in line.replace("\\", "/").split("/") if step.strip()]
        # A class from nested folders has a slash in its own name.
        start = next((i for i in range(len(steps)) if "/".join(steps[i:]) in classes), None)
        if start is None:
            continue
        groups = ["/".join(steps[: i + 1]) + "/" for i in range(start)]
        nodes = [*groups, "/".join(steps[start:])]
        for parent, child in pairwise([None, *nodes]):
            if parents.setdefault(str(child), parent) != parent:
                raise UnusableFile(path, f"line {number} puts {child} in a second place")
    if missing := [name for name in classes if name not in parents]:
        raise UnusableFile(
            path, f"has no line such as group/{missing[0]} for: {', '.join(missing)}"
        )
    return parents


def read_class_costs(path: Path, classes: Sequence[str]) -> np.ndarray:
    """Read `costs[true, predicted]` from a table with the column `true`, then one per class."""
    table = read_csv(path, ["true"])
    # Case is ignored, unless it tells two classes apart.
    by_folded = {name.casefold(): name for name in classes}

    def known(cell: str) -> str:
        name = class_name(cell)
        return by_folded.get(name.casefold(), name) if len(by_folded) == len(classes) else name

    columns, key = [known(heading) for heading in table.header], table.column("true")
    columns[key or 0] = ""  # a class may be called "true"
    rows = [(known(row[key or 0]), line, row) for line, row in table.rows]
    for kind, names in (("column", columns), ("row", [name for name, _, _ in rows])):
        if wrong := [name for name in classes if names.count(name) != 1]:
            raise UnusableFile(path, f"needs exactly one {kind} for: {', '.join(wrong)}")
    by_class = {name: (line, row) for name, line, row in rows}

    def cost(true: str, predicted: str) -> float:
        line, row = by_class[true]
        cell = table.numeral(row[columns.index(predicted)])
        return to_number(cell, f"the cost of {predicted} on line {line}")

    try:
        return np.array([[cost(true, predicted) for predicted in classes] for true in classes])
    except ValueError as error:
        raise UnusableFile(path, str(error)) from None
