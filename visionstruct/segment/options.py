"""The options that only `segment` has."""

from dataclasses import dataclass
from functools import partial

from visionstruct.checks import check_count
from visionstruct.learning.options import TrainOptions, count_option
from visionstruct.options import option


@dataclass(kw_only=True, eq=False, repr=False)
class SegmentOptions(TrainOptions):
    grid: int | None = count_option(
        None,
        "Sites along an image's longer side.",
        check=partial(check_count, least=2),
        shown="96; coarser for kernels",
    )
    loss: str = option(
        "hamming", "balanced weighs figure and ground alike.", choices=("hamming", "balanced")
    )
    pairwise: str = option(
        "attractive",
        "The terms between neighbours; any is trained through the roof dual.",
        choices=("attractive", "any", "none"),
    )
    higher_order: bool = option(False, "Add robust Potts terms over superpixels.")
