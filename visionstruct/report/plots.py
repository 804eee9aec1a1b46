"""Plots of an evaluation, as matplotlib figures that pyplot does not know about."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.report.charts import (
    add_legend,
    class_styles,
    line_styles,
    new_axes,
    shorten,
    show_shares,
)
from visionstruct.report.fonts import families
from visionstruct.report.palette import BLUE, INK, LIGHT_GREY, WHITE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CONFUSED = 30


def plot_confusion(counts: np.ndarray, classes: Sequence[str]) -> "Figure":
    """Plot counts by true class (rows) and predicted class (columns), shaded by share of the row.

    Of more than 30 classes, it shows the 30 that take part in the most mistakes.

    Parameters
    ----------
    counts : array of shape (classes, classes)
    classes : list of str

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> figure = plot_confusion(np.array([[8, 2], [1, 9]]), ["cat", "dog"])
    """
    from matplotlib.colors import LinearSegmentedColormap, PowerNorm
    from matplotlib.figure import Figure

    counts = np.asarray(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shown = most_confused(counts)
    counts, shares = counts[np.ix_(shown, shown)], shares[np.ix_(shown, shown)]
    names = [shorten(classes[k]) for k in shown]

    side = max(3.6, 0.8 + 0.06 * max(map(len, names)) + 0.27 * len(names))
    figure = Figure((side + 0.3, side), layout="constrained")
    axes = figure.subplots()
    shades = LinearSegmentedColormap.from_list("shares", ["#f6f8fa", BLUE])
    axes.pcolormesh(shares, cmap=shades, norm=PowerNorm(0.6, 0, 1), edgecolor=WHITE, linewidth=0.6)
    for row, column in np.argwhere(counts):
        axes.text(
            column + 0.5,
            row + 0.5,
            str(counts[row, column]),
            color=WHITE if shares[row, column] > 0.6 else INK,
            fontsize=10 if len(names) < 7 else 8 if counts.max() < 1000 else 6,
            ha="center",
            va="center",
            in_layout=False,
        )
    centres = np.arange(len(names)) + 0.5
    font = families("".join(names))
    axes.set_yticks(centres, names, parse_math=False, family=font)
    axes.set_xticks(
        centres,
        names,
        parse_math=False,
        family=font,
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    axes.tick_params(length=0, labelsize=9, labelcolor=INK)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="Predicted class", ylabel="True class", ylim=(len(names), 0))
    return figure


def most_confused(counts: np.ndarray) -> np.ndarray:
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    return np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CONFUSED])


def plot_precision_recall(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> "Figure":
    """Plot each class's (recall, precision), given by rising recall.

    Of more than six classes, the six with the least area under their curve get a colour.

    Parameters
    ----------
    curves : dict
        For each class, its recalls and its precisions.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> import numpy as np
    >>> figure = plot_precision_recall({"cup": (np.array([0.5, 1]), np.array([1, 0.7]))})
    """
    areas = {name: np.diff(r, prepend=0) @ np.asarray(p) for name, (r, p) in curves.items()}
    styles = class_styles(sorted(areas, key=areas.__getitem__))
    figure, [axes] = new_axes()
    for name, (recall, precision) in curves.items():
        if len(recall):
            x, y = np.r_[0, recall], np.r_[precision[0], precision]
            axes.plot(x, y, drawstyle="steps-pre", markevery=[-1], **styles[name])
    axes.set(xlabel="Recall", ylabel="Precision")
    show_shares(axes, also_x=True)
    add_legend(axes, styles)
    return figure


def plot_ap_by_overlap(overlaps: Sequence[float], aps: Mapping[str, Sequence[float]]) -> "Figure":
    """Plot each class's AP at each of the overlap thresholds, and the mean of several classes.

    Parameters
    ----------
    overlaps : list of float
    aps : dict
        For each class, its AP at each overlap.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = plot_ap_by_overlap([0.5, 0.75], {"cup": [0.9, 0.6]})
    """
    middle = np.abs(np.asarray(overlaps) - 0.5).argmin()
    styles = class_styles(sorted(aps, key=lambda name: aps[name][middle]))
    figure, [axes] = new_axes()
    axes.axvline(0.5, color=LIGHT_GREY, linewidth=2, zorder=1)
    for name, values in aps.items():
        axes.plot(overlaps, values, markevery=2, **styles[name])
    if len(aps) > 1:
        styles["mean AP"] = {"color": INK, "linewidth": 2, "linestyle": "--", "marker": ""}
        axes.plot(overlaps, np.mean(list(aps.values()), axis=0), **styles["mean AP"])
    axes.set(xlabel="Overlap needed for a hit", ylabel="AP")
    show_shares(axes)
    add_legend(axes, styles)
    return figure


def plot_iou(ious: Mapping[str, Sequence[float] | np.ndarray]) -> "Figure":
    """Plot the IoU of every image, from worst to best, with a line for each named predictor.

    Parameters
    ----------
    ious : dict
        For each predictor's name, the IoU of each image.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = plot_iou({"ours": [0.9, 0.4, 0.7]})
    """
    styles = line_styles(list(ious))
    figure, [axes] = new_axes()
    for name, values in ious.items():
        shares, ranked = np.linspace(0, 1, len(values) + 1), np.sort(values)
        steps = np.r_[ranked[:1], ranked]
        every = max(1, len(values) // 8)
        axes.plot(shares, steps, drawstyle="steps-pre", markevery=every, **styles[name])
    axes.set(xlabel="Images, from worst to best", ylabel="Foreground IoU")
    show_shares(axes, also_x=True)
    add_legend(axes, styles)
    return figure
