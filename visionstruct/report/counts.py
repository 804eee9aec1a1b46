"""The count errors that every report of objects gives."""

from dataclasses import replace

import numpy as np

from visionstruct.report.charts import new_axes
from visionstruct.report.evaluation import Evaluation, Measure
from visionstruct.report.page import Plot
from visionstruct.report.palette import BLUE, GREY

FIGURES = {
    "count_error": Measure(
        "Count error per image",
        "The mean absolute error: how many objects too many or too few an image gets.",
        spec=".2f",
    ),
    "count_bias": Measure(
        "Bias of the total",
        "By how much the predicted total is above or below the true one.",
        spec="+.1%",
    ),
}


def with_count_errors(evaluation: Evaluation, true: np.ndarray, found: np.ndarray) -> Evaluation:
    """Add the errors of each image's number of objects, of all classes together, and their plot."""
    from matplotlib.ticker import MaxNLocator

    totals = {"true_objects": int(true.sum()), "predicted_objects": int(found.sum())}
    figures = {"count_error": float(np.abs(found - true).mean())}
    if true.any():
        figures["count_bias"] = float(found.sum() / true.sum() - 1)
    figure, [axes] = new_axes()
    most = max(true.max(), found.max(), 1)
    axes.plot([0, most], [0, most], color=GREY, linewidth=1)
    axes.plot(true, found, "o", color=BLUE, alpha=0.6, markersize=4)
    axes.set(xlabel="True objects", ylabel="Predicted objects")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True))
    caption = (
        "A dot for each image; above the line its count is too high. In all, "
        f"{found.sum():,} objects are predicted, and the truth has {true.sum():,}."
    )
    return replace(
        evaluation,
        figures=evaluation.figures | figures,
        wording={**evaluation.wording, **FIGURES},
        details=evaluation.details | totals | dict.fromkeys(FIGURES.keys() - figures.keys()),
        plots=[*evaluation.plots, Plot("Counts", caption, figure)],
        results=[
            row | dict(zip(totals, own, strict=True))
            for row, *own in zip(evaluation.results, true.tolist(), found.tolist(), strict=True)
        ],
    )
