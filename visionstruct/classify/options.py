"""The options that only `classify` has."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from visionstruct.errors import OptionError
from visionstruct.learning.options import TrainOptions
from visionstruct.options import option, validate
from visionstruct.options.checks import check_share

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_file = partial(option, None, takes=Path, metavar="FILE", shown="none")


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifyOptions(TrainOptions):
    loss: "str | Mapping[Any, Hashable] | ArrayLike" = option(
        "zero-one",
        "The loss of a wrong class; hierarchical follows nested class names, such as "
        "indoor/kitchen.",
        choices=("zero-one", "hierarchical"),
        python="a tree as `{child: parent}`, or a matrix `costs[true, predicted]` over the sorted "
        "classes",
    )
    # Set by --tags, which is a reading option too.
    tags: bool = option(False, "Learn any number of labels for each image.", flag=False)


@dataclass(frozen=True)
class LossFiles:
    tree: Path | None = _file("Read a hierarchical loss from this file of group/class lines.")
    costs: Path | None = _file("Read the loss from this CSV cost matrix.")


@dataclass(frozen=True, kw_only=True)
class AnswerRule:
    """The options that turn scores into answers by a rule other than the best score."""

    accuracy: float | None = option(
        None,
        "Leave the least sure images to a person, so that the rest have this accuracy.",
        takes=float,
        check=check_share,
        metavar="A",
        shown="answer all",
        panel="Output",
    )
    recall: float | None = option(
        None,
        "Lower the threshold of the --positive class until it has this recall.",
        takes=float,
        check=check_share,
        metavar="R",
        shown="the best score wins",
        panel="Output",
    )
    positive: str | None = option(
        None,
        "The class that --recall is about, such as the bad parts.",
        takes=str,
        metavar="CLASS",
        shown="none",
        panel="Output",
    )

    def __post_init__(self) -> None:
        validate(self)
        if (self.recall is None) != (self.positive is None):
            raise OptionError(
                "--recall and --positive need each other, as in --recall 0.9 --positive bad"
            )
        if self.recall and self.accuracy:
            raise OptionError("--accuracy cannot be combined with --recall; leave out one of them")


@dataclass(frozen=True, kw_only=True)
class ScoreFiles(AnswerRule):
    format: Literal["csv", "voc"] = option(
        "csv",
        "The format of the predictions; voc writes PASCAL VOC's result files.",
        choices=("csv", "voc"),
        panel="Output",
    )
    probabilities: bool = option(
        False, "Add each prediction's probability of being right to the CSV file.", panel="Output"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.accuracy and self.format != "csv":
            raise OptionError(
                f"--format {self.format} cannot mark the images that --accuracy leaves to a "
                "person; use --format csv"
            )
        if self.recall and self.format != "csv":
            raise OptionError(
                f"--format {self.format} holds only scores, which --recall does not change; use "
                "--format csv"
            )
        if self.probabilities and self.format != "csv":
            raise OptionError(
                f"--format {self.format} has no field for a probability; use --format csv"
            )
