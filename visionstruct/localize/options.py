"""The options that only `localize` has."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from visionstruct.learning.options import TrainOptions, count_option
from visionstruct.options import option


@dataclass(kw_only=True, eq=False, repr=False)
class LocalizeOptions(TrainOptions):
    layout: str = option(
        "auto",
        "How a box pools its cells; auto is parts, or whole for histograms.",
        choices=("auto", "parts", "whole"),
    )
    grid: int | None = count_option(
        None, "Cells along an image's longer side.", shown="to suit each class"
    )
    loss: str = option("overlap", "The loss between two boxes.", choices=("overlap", "zero-one"))
    node_budget: int | None = count_option(
        None, "Cut each training search short after so many nodes.", shown="exact"
    )


@dataclass(frozen=True)
class BoxFiles:
    format: Literal["csv", "voc", "coco", "voc-xml"] = option(
        "csv",
        "voc and coco are result files; voc-xml is for a labelling tool.",
        choices=("csv", "voc", "coco", "voc-xml"),
        panel="Output",
    )
    threshold: float = option(
        0.0, "The lowest score that voc-xml keeps.", takes=float, metavar="SCORE", panel="Output"
    )
    annotations: Path | None = option(
        None,
        "The COCO file whose ids --format coco uses.",
        takes=Path,
        metavar="FILE",
        shown="one near the images",
        panel="Output",
    )
