"""The options that several commands share, as dataclasses that expand into flags."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from visionstruct.datasets.options import Exif, ReadOptions

Task = Literal["classify", "segment", "localize"]


def _flag(panel: str | None, text: str, *names: str, **extra: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **extra)


def _data(text: str, *names: str, **extra: Any) -> Any:
    return _flag("Data", text, *names, **extra)


def _model(text: str, *names: str, **extra: Any) -> Any:
    return _flag("Model", text, *names, **extra)


def _run(text: str, *names: str, **extra: Any) -> Any:
    return _flag("Running", text, *names, **extra)


DataFolder = Annotated[Path | None, Argument(metavar="DATA", help="The data set's folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file that `train` wrote.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Jobs = Annotated[int, _run("Worker processes; -1 takes one per core, up to eight.", metavar="N")]
ExifFlag = Annotated[Exif, _data("Whether to apply the images' EXIF rotation.")]
TestSplit = Annotated[
    str | None, _data("The split to read.", metavar="NAME", show_default="test, else val")
]


@dataclass
class Reading:
    images: Annotated[
        Path | None, _data("Where the images are.", metavar="DIR", show_default="found in DATA")
    ] = None
    exif: ExifFlag = "auto"
    skip_bad: Annotated[
        bool, _data("Go on without the unusable files.", "--skip-bad", show_default="stop")
    ] = False
    annotations: Annotated[
        Path | None,
        _data(
            "VOC, COCO or YOLO labels: a folder or a file.",
            metavar="PATH",
            show_default="found in DATA",
        ),
    ] = None

    def options(self) -> ReadOptions:
        return ReadOptions(**vars(self))


@dataclass
class MaskReading(Reading):
    masks: Annotated[
        Path | None, _data("Where the masks are.", metavar="DIR", show_default="found in DATA")
    ] = None
    foreground: Annotated[
        list[str] | None,
        _data(
            "Mask values, colours or classes to segment.", metavar="VALUES", show_default="inferred"
        ),
    ] = None
    void: Annotated[
        list[str] | None,
        _data("Those to leave out, or `none`.", metavar="VALUES", show_default="inferred"),
    ] = None

    def options(self) -> ReadOptions:
        lists: dict[str, Any] = {
            "foreground": tuple(self.foreground or ()),
            "void": tuple(self.void or ()),
        }
        return ReadOptions(**(vars(self) | lists))


@dataclass
class Using:
    weights: Annotated[
        str | None,
        _model(
            "Another place that holds the model's DINOv2 weights.",
            metavar="DIR",
            show_default="as trained",
        ),
    ] = None
    jobs: Jobs = -1


@dataclass
class Learning:
    """Each field is an argument of the task's Python class."""

    features: Annotated[Literal["classic", "dinov2"], _model("dinov2 needs the extra `deep`.")] = (
        "classic"
    )
    weights: Annotated[str, _model("DINOv2's name on the hub, or its folder.", metavar="NAME")] = (
        "facebook/dinov2-small"
    )
    histograms: Annotated[
        bool,
        _model(
            "Use histogram features.", "--histograms", show_default="only if the kernel needs them"
        ),
    ] = False
    kernel: Annotated[
        Literal["linear", "chi2", "intersection", "rbf"],
        _model("linear, chi2, intersection or rbf.", metavar="NAME"),
    ] = "linear"
    kernel_map: Annotated[
        int | None,
        _model(
            "Approximate the kernel with so many Nyström components.",
            metavar="N",
            show_default="exact",
        ),
    ] = None
    C: Annotated[
        str,
        _model(
            "The weight of the mean slack; auto chooses it on held-out images.",
            "-C",
            metavar="NUMBER|auto",
        ),
    ] = "auto"
    solver: Annotated[
        Literal["auto", "one-slack", "n-slack", "frank-wolfe"],
        _model("auto, one-slack, n-slack or frank-wolfe.", metavar="NAME"),
    ] = "auto"
    slack: Annotated[Literal["linear", "squared"], _model("How slack is penalised.")] = "linear"
    rescaling: Annotated[Literal["margin", "slack"], _model("What the loss rescales.")] = "margin"
    tol: Annotated[float, _model("The relative gap at which to stop.")] = 0.01
    mirror: Annotated[bool, _model("Train on mirrored copies too.")] = True
    seed: Annotated[int, _model("Seeds every random choice.")] = 0
    jobs: Jobs = -1
    max_time: Annotated[
        float | None,
        _run(
            "Stop after so long, and save the best model so far.",
            metavar="SECONDS",
            show_default="no limit",
        ),
    ] = None
    resume: Annotated[
        bool, _run("Continue from the model's checkpoint.", "--resume", show_default="start afresh")
    ] = False
    scheduler: Annotated[
        str | None,
        _run("Train on this Dask cluster.", metavar="ADDRESS", show_default="this machine"),
    ] = None


@dataclass
class ClassLearning(Learning):
    loss: Annotated[
        Literal["zero-one", "hierarchical"], _model("hierarchical follows nested class folders.")
    ] = "zero-one"
    tree: Annotated[
        Path | None,
        _model(
            "The hierarchical loss from a file of group/class lines.",
            metavar="FILE",
            show_default="none",
        ),
    ] = None
    costs: Annotated[
        Path | None, _model("The loss from a CSV cost matrix.", metavar="FILE", show_default="none")
    ] = None


@dataclass
class MaskLearning(Learning):
    grid: Annotated[
        int | None,
        _model("Sites along the longer side.", metavar="N", show_default="96; coarser for kernels"),
    ] = None
    loss: Annotated[
        Literal["hamming", "balanced"], _model("balanced weighs figure and ground alike.")
    ] = "hamming"
    pairwise: Annotated[
        Literal["attractive", "any", "none"],
        _model("attractive, any (trained through the roof dual) or none.", metavar="KIND"),
    ] = "attractive"
    higher_order: Annotated[
        bool,
        _model("Add robust Potts terms over superpixels.", "--higher-order", show_default="off"),
    ] = False


@dataclass
class BoxLearning(Learning):
    layout: Annotated[
        Literal["auto", "parts", "whole"],
        _model("How a box pools its cells; auto is parts, or whole for histograms."),
    ] = "auto"
    grid: Annotated[
        int | None,
        _model("Cells along the longer side.", metavar="N", show_default="to suit each class"),
    ] = None
    loss: Annotated[Literal["overlap", "zero-one"], _model("The loss between two boxes.")] = (
        "overlap"
    )
    node_budget: Annotated[
        int | None,
        _model(
            "Cut each training search short after so many nodes.", metavar="N", show_default="exact"
        ),
    ] = None


@dataclass
class Writing:
    """Each field is an argument of the task's writer."""


@dataclass
class ClassWriting(Writing):
    format: Annotated[Literal["csv", "voc"], Option(help="voc writes VOC's result files.")] = "csv"


@dataclass
class BoxWriting(Writing):
    format: Annotated[
        Literal["csv", "voc", "coco", "voc-xml"],
        Option(help="voc and coco are result files; voc-xml is for a labelling tool."),
    ] = "csv"
    threshold: Annotated[float, Option(help="The lowest score that voc-xml keeps.")] = 0.0


GROUPS: dict[Task, dict[type, type]] = {
    "classify": {Learning: ClassLearning, Writing: ClassWriting},
    "segment": {Learning: MaskLearning, Reading: MaskReading},
    "localize": {Learning: BoxLearning, Writing: BoxWriting},
}


def for_task(task: Task, command: Callable[..., None]) -> Callable[..., None]:
    """`command(task, ...)` as typer wants it, with each option group spread into its flags."""
    _, *parameters = inspect.signature(command).parameters.values()
    chosen: dict[Any, type] = GROUPS[task]
    groups: dict[str, Any] = {
        p.name: chosen.get(p.annotation, p.annotation)
        for p in parameters
        if is_dataclass(p.annotation)
    }
    flags = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [one for p in parameters for one in flags.get(p.name, {p.name: p}).values()]

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{flag: given.pop(flag) for flag in flags[name]})
        command(task, **given)

    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in spread]
    vars(run)["__signature__"] = inspect.Signature(keywords)
    run.__annotations__ = {p.name: p.annotation for p in keywords}
    return run
