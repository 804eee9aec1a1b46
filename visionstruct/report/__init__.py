"""Overlays, plots and HTML pages. The names here are the visualizers for notebooks."""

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
