"""A confusion matrix whose cells lead to their images."""

from collections.abc import Sequence

import numpy as np

from visionstruct.report.page import Cell, Link, Table
from visionstruct.report.plots import MOST_CONFUSED, most_confused


def confusion_table(counts: np.ndarray, classes: Sequence[str], what: str) -> Table:
    """Make a report's confusion matrix. `what` says what the numbers are."""
    shown, shares = most_confused(counts), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def cell(true: int, found: int) -> Cell:
        count, shade = counts[true, found], float(shares[true, found] ** 0.6)
        return Link(f"{count:,}", classes[true], other=classes[found], shade=shade) if count else ""

    rows = [[Link(classes[a], classes[a]), *(cell(a, b) for b in shown)] for a in shown]
    caption = (
        f"{what} Rows are true classes, and columns predicted ones. Click a cell for its images."
    )
    if len(classes) > MOST_CONFUSED:
        caption += f" These are the {MOST_CONFUSED} most confused classes; metrics.json has all."
    return Table(
        "Confusion matrix", caption, ["True class", *(classes[k] for k in shown)], rows, True
    )
