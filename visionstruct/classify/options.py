"""The options that only `classify` has."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from visionstruct.learning.options import TrainOptions
from visionstruct.options import option

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_file = partial(option, None, takes=Path, metavar="FILE", shown="none")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifyOptions(TrainOptions):
    loss: "str | Mapping[Any, Hashable] | ArrayLike" = option(
        "zero-one",
        "What a mistake costs; hierarchical follows nested class names, such as indoor/kitchen.",
        choices=("zero-one", "hierarchical"),
        python="a tree as `{child: parent}`, or a matrix `costs[true, predicted]` over the sorted "
        "classes",
    )


@dataclass(frozen=True)
class LossFiles:
    tree: Path | None = _file("The hierarchical loss, from a file of group/class lines.")
    costs: Path | None = _file("The loss, from a CSV cost matrix.")


@dataclass(frozen=True)
class ScoreFiles:
    format: Literal["csv", "voc"] = option(
        "csv", "voc writes VOC's result files.", choices=("csv", "voc"), panel="Output"
    )
