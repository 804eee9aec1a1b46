"""The options that only `localize` has."""

import math
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from visionstruct.errors import OptionError
from visionstruct.learning.options import TrainOptions, count_option, draw_option
from visionstruct.options import declared, option, validate
from visionstruct.options.checks import check_share


@dataclass(kw_only=True, eq=False, repr=False)
class LocalizeOptions(TrainOptions):
    layout: str = option(
        "auto",
        "How a box is scored: as a grid of parts, or as one whole histogram. auto is parts, "
        "unless the features are histograms.",
        choices=("auto", "parts", "whole"),
    )
    grid: int | None = count_option(
        None,
        "The number of feature cells along an image's longer side, at the finest scale.",
        shown="to suit the boxes",
    )
    components: int | str = count_option(
        "auto",
        "The number of templates for each class, each for one shape or pose.",
        choices=("auto",),
    )
    rotate: str = option(
        "auto",
        "Train on copies that are turned by 90° too; auto does so if the objects appear at any "
        "angle.",
        choices=("auto", "yes", "no"),
    )
    review: bool = option(
        True,
        "Let a small network refine boxes, or map points, if held-out images gain by it.",
    )
    counting: str = option(
        "auto",
        "How to count the density map that is learned from points; auto chooses on held-out "
        "images.",
        choices=("auto", "peaks", "sum", "regions"),
    )
    loss: str = option("overlap", "The loss between two boxes.", choices=("overlap", "zero-one"))
    node_budget: int | None = count_option(
        None, "Stop each branch-and-bound search in training after this many nodes.", shown="exact"
    )


def check_score(name: str, value: float) -> None:
    if not isinstance(value, Real) or math.isnan(value):
        raise OptionError(f"{name} must be a number; got {value!r}")


_cut = partial(option, None, takes=float, panel="Output", shown="none")


@dataclass(frozen=True, kw_only=True)
class CutOff:
    precision: float | None = _cut(
        "Keep the most boxes for which held-out images show this precision.",
        check=check_share,
        metavar="P",
    )
    recall: float | None = _cut(
        "Keep the fewest boxes for which held-out images show this recall.",
        check=check_share,
        metavar="R",
    )
    image_recall: float | None = _cut(
        "Keep the fewest boxes that catch this share of the images that hold any object.",
        check=check_share,
        metavar="R",
    )
    threshold: float | str | None = _cut(
        "The lowest score to keep; auto keeps the boxes that are counted.",
        choices=("auto",),
        check=check_score,
        metavar="SCORE",
        shown="each class's own for counts, voc-xml and yolo; else every box",
    )

    def __post_init__(self) -> None:
        validate(self)
        if len(self.cut) > 1:
            raise OptionError(f"give only one of {' and '.join(self.cut)}")

    @property
    def cut(self) -> dict[str, Any]:
        """The one limit that was given, by name."""
        return {k: getattr(self, k) for k in declared(CutOff) if getattr(self, k) is not None}


@dataclass(frozen=True, kw_only=True)
class BoxFiles(CutOff):
    format: Literal["csv", "voc", "coco", "voc-xml", "yolo"] = option(
        "csv",
        "The format of the predictions. voc and coco are result files; voc-xml and yolo are for "
        "a labelling tool.",
        choices=("csv", "voc", "coco", "voc-xml", "yolo"),
        panel="Output",
    )
    probabilities: bool = option(
        False,
        "Add each box's probability of being right, to the formats csv and coco.",
        panel="Output",
    )
    annotations: Path | None = option(
        None,
        "The COCO file whose ids --format coco uses.",
        takes=Path,
        metavar="FILE",
        shown="one near the images",
        panel="Output",
    )
    check: int | None = draw_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.probabilities and self.format not in ("csv", "coco"):
            raise OptionError(
                f"--format {self.format} has no field for a probability; use --format csv or coco"
            )
