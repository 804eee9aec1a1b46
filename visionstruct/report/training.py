"""Plots of how a model was trained: the bounds, their gap and the choice of C."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from visionstruct.errors import DataError
from visionstruct.report.charts import add_legend, class_styles, new_axes
from visionstruct.report.palette import BLUE, VERMILION
from visionstruct.summary import Certificate, Fit, Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SMALLEST_GAP = 1e-6  # gaps are drawn as at least this, since the axis is logarithmic


class TrainingPlot(NamedTuple):
    title: str
    caption: str
    draw: Callable[["Axes", Training], None]


def plot_training(training: Training | Any) -> "Figure":
    """Plot the primal and dual bounds, their gap and, if C was chosen, the held-out scores.

    Parameters
    ----------
    training : fitted model or Training
        Such as a `StructuredSVM`, a `Segmenter`, or the latter's `training_`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from visionstruct import CrammerSingerSVM
    >>> figure = plot_training(CrammerSingerSVM(C=10).fit([[1, 0], [0, 1]], [0, 1]))
    """
    training = _record_of(training)
    plots = training_plots(training)
    figure, row = new_axes(len(plots))
    for axes, plot in zip(row, plots, strict=True):
        plot.draw(axes, training)
        axes.set_title(plot.title)
    return figure


def _record_of(model: Any) -> Training:
    if isinstance(model, Training):
        return model
    if hasattr(model, "history_"):
        fit = Fit("", model.C_, model.certificate_, tuple(model.history_[:-1]))
        return Training(0, {}, (fit,), "", fit.certificate.seconds, ())
    if hasattr(model, "training_"):
        return model.training_
    kind = "an unfitted " * hasattr(model, "fit") + type(model).__name__
    raise DataError(f"plot_training needs a fitted model or its training_; got {kind}")


def training_plots(training: Training) -> list[TrainingPlot]:
    plots = [
        TrainingPlot(
            "Primal and dual",
            "The optimum lies between the primal (solid) and the dual (dashed).",
            _draw_bounds,
        ),
        TrainingPlot(
            "Certified gap",
            "The objective is within this share of its optimum: (primal − dual) / primal.",
            _draw_gap,
        ),
    ]
    if any(fit.validation for fit in training.fits):
        caption = (
            "Scores on validation images. The ring marks the C in use, which they chose, so its "
            "score is no estimate for new images."
        )
        plots.append(TrainingPlot("Choice of C", caption, _draw_validation))
    return plots


def _draw_bounds(axes: "Axes", training: Training) -> None:
    several, styles, top = len(training.fits) > 1, _fit_styles(training), 0.0
    for fit in training.fits:
        passes = [bounds.passes for bounds in _history(fit)]
        primal, dual = np.array([(bounds.primal, bounds.dual) for bounds in _history(fit)]).T
        final = max((v for v in (primal[-1], dual[-1]) if 0 < v < math.inf), default=1.0)
        unit = final if several else 1.0
        # Clip the first primal bounds, which would flatten the rest.
        top = max(top, 2.5 * final / unit)
        upper = styles[fit.name]
        lower: dict[str, Any] = upper | {"linestyle": "--"}
        if not several:
            lower["color"] = VERMILION
        axes.plot(passes, primal / unit, markevery=[-1], **upper)
        axes.plot(passes, dual / unit, markevery=[-1], **lower)
        if not several:
            axes.fill_between(passes, dual, np.minimum(primal, top), color=BLUE, alpha=0.08, lw=0)
            styles = {"primal": upper, "dual": lower}
    axes.set(ylim=(0, top or 1), ylabel="Objective / final primal" if several else "Objective")
    _count_passes(axes)
    add_legend(axes, styles)


def _draw_gap(axes: "Axes", training: Training) -> None:
    from matplotlib.ticker import FuncFormatter

    styles, smallest = _fit_styles(training), 0.1
    for fit in training.fits:
        gaps = np.maximum([bounds.gap for bounds in _history(fit)], _SMALLEST_GAP)
        smallest = min(smallest, gaps.min())
        passes = [bounds.passes for bounds in _history(fit)]
        axes.plot(passes, gaps, markevery=[-1], **styles[fit.name])
    bottom = 10 ** math.floor(math.log10(smallest)) / 1.5
    axes.set(ylim=(bottom, 1.5), yscale="log", ylabel="Relative gap")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda gap, _: f"{100 * gap:g}%"))
    axes.yaxis.minorticks_off()
    _count_passes(axes)
    if len(styles) > 1:
        add_legend(axes, styles)


def _draw_validation(axes: "Axes", training: Training) -> None:
    from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

    styles = _fit_styles(training)
    for fit in training.fits:
        if fit.validation:
            tried, scores = np.array(sorted(fit.validation)).T
            style, chosen = styles[fit.name], np.abs(np.log(tried / fit.C)).argmin()
            axes.plot(tried, scores, **style)
            axes.plot(tried[chosen], scores[chosen], "o", c=style["color"], ms=12, mfc="none")
    axes.set(xscale="log", xlabel="C")
    axes.margins(0.08, 0.12)
    low, high = axes.get_ylim()
    ticks = [tick for tick in axes.get_yticks() if max(low, 0) <= tick <= min(high, 1 + 1e-9)]
    axes.set(yticks=ticks, ylim=(low, min(high, 1 + (1 - low) / 20)))
    axes.set_ylabel(f"Validation {training.validation_metric}", parse_math=False)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(styles) > 1:
        add_legend(axes, styles)


def _history(fit: Fit) -> tuple[Certificate, ...]:
    return (*fit.history, fit.certificate)


def _fit_styles(training: Training) -> dict[str, dict[str, Any]]:
    """Style each fit's curve.

    Where there are many, those furthest from their optimum get colours.
    """
    return class_styles(
        [fit.name for fit in sorted(training.fits, key=lambda f: -f.certificate.gap)]
    )


def _count_passes(axes: "Axes") -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set_xlabel("Pass over the training data")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
