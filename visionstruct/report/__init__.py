"""Overlays, plots and HTML reports. The names here are the visualizers for notebooks.

An app fills in an `Evaluation` (`evaluation`), which `page` renders with its `gallery`, its
`charts` and the `advice` on what to try next.
"""

from visionstruct.report.drawing import (
    draw_boxes,
    draw_heat_map,
    draw_mask,
    draw_mask_errors,
    draw_objects,
)
from visionstruct.report.plots import (
    plot_ap_by_overlap,
    plot_confusion,
    plot_iou,
    plot_precision_recall,
)
from visionstruct.report.training import plot_training

__all__ = [
    "draw_boxes",
    "draw_heat_map",
    "draw_mask",
    "draw_mask_errors",
    "draw_objects",
    "plot_ap_by_overlap",
    "plot_confusion",
    "plot_iou",
    "plot_precision_recall",
    "plot_training",
]
