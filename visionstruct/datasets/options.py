"""The options for reading data, which override the inferred format and conventions."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from visionstruct.errors import OptionError
from visionstruct.options import option, validate
from visionstruct.options.checks import check_count

Exif = Literal["auto", "apply", "ignore"]

_data = partial(option, panel="Data")
_place = partial(_data, None, takes=Path, metavar="DIR", shown="found in DATA")
_values = partial(_data, (), takes=tuple, metavar="VALUES", shown="inferred", tasks=("segment",))


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """The options for reading an image file, with or without labels."""

    exif: Exif = _data("auto", "Whether to apply the EXIF rotation.", choices=get_args(Exif))
    stack: str | int | None = _data(
        None,
        "How to read a file with several planes: one plane, numbered from 1; their max or mean; "
        "all as channels; or, in predict, each as a frame.",
        choices=("max", "mean", "channels", "frames"),
        takes=int,
        check=check_count,
        metavar="N",
        shown="stop",
    )

    def __post_init__(self) -> None:
        validate(self)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(ImageOptions):
    images: Path | None = _place(
        "The folder of images. With --masks or --annotations, it replaces DATA."
    )
    masks: Path | None = _place("The folder of masks.", tasks=("segment",))
    annotations: Path | None = _place(
        "A folder of label files, a COCO or CVAT file, a table, or a YOLO YAML file.",
        metavar="PATH",
    )
    foreground: tuple[str, ...] = _values(
        "The mask values (1,2), colours (#ff0000) or classes (person) to segment."
    )
    classes: tuple[str, ...] = _data(
        (),
        "Keep classes apart: all, or these names or values, with the rest as background.",
        takes=tuple,
        metavar="all|NAME,…",
        shown="figure and ground",
        tasks=("segment",),
    )
    void: tuple[str, ...] = _values(
        "The mask values, colours or classes to leave out of the loss and the metrics, or none."
    )
    crowds: str | None = _data(
        None,
        "What COCO's iscrowd marks: regions to leave out, or objects drawn with a brush.",
        choices=("void", "objects"),
        takes=str,
        shown="inferred",
    )
    box_size: str | None = _data(
        None,
        "The image size at which boxes were drawn, where a label file states a different size "
        "from its image's.",
        choices=("stated", "image"),
        takes=str,
        shown="the one that they fit",
    )
    min_score: float | None = _data(
        None,
        "In a table of scored boxes, the lowest score of a true box.",
        takes=float,
        metavar="SCORE",
        shown="stop",
    )
    label_column: str | None = _data(
        None,
        "The column or field that holds the class; none for one class of boxes, or for folders.",
        takes=str,
        metavar="NAME",
        shown="by its heading",
    )
    strokes: bool = _data(
        False,
        "Read the masks as strokes: 0 is unpainted, 1 background, 2 foreground. Unpainted images "
        "are left out.",
        tasks=("segment",),
    )
    from_boxes: bool = _data(
        False, "Learn masks from boxes, in any format that localize reads.", tasks=("segment",)
    )
    tags: bool = _data(False, "Let an image have several labels, or none.", tasks=("classify",))
    skip_bad: bool = _data(False, "Skip unusable files, and list them.", shown="stop")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stack == "frames":
            raise OptionError(
                "--stack frames applies only to predict; choose the labelled plane, as in --stack 1"
            )
        if self.classes and self.foreground:
            raise OptionError("give --foreground or --classes, not both")
        if self.from_boxes and (self.strokes or self.masks or self.void):
            raise OptionError(
                "--from-boxes reads no masks; leave out --strokes, --masks and --void"
            )
        if self.masks and self.annotations:
            raise OptionError("give --masks or --annotations, not both")
