"""The options that only `segment` has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path

from visionstruct.errors import OptionError
from visionstruct.learning.options import TrainOptions, count_option, draw_option
from visionstruct.options import option, validate
from visionstruct.options.checks import check_positive

_output = partial(option, panel="Output")


def _check_grid(name: str, value: object) -> None:
    if not (isinstance(value, Integral) and int(value) >= 2):
        raise OptionError(f"{name} must be auto, full or a whole number, at least 2; got {value!r}")


@dataclass(kw_only=True, eq=False, repr=False)
class SegmentOptions(TrainOptions):
    grid: int | str = count_option(
        "auto",
        "The number of sites (grid cells) along an image's longer side. full is one per pixel, "
        "and auto is the coarsest grid that preserves the training masks.",
        choices=("auto", "full"),
        check=_check_grid,
    )
    classes: str | Sequence[int | str] | None = option(
        None,
        "Keep the masks' classes apart: all of them, or those listed, with the rest as background.",
        choices=("all",),
        shown="figure and ground",
        python="a list of mask values",
        flag=False,  # set by --classes, which is a reading option too
    )
    # These are set by --strokes and --from-boxes, which are reading options too.
    strokes: bool = option(
        False,
        "Learn from strokes: 0 is unpainted, 1 background, and 2 and up the classes.",
        flag=False,
    )
    from_boxes: bool = option(False, "Learn masks from each image's boxes.", flag=False)
    loss: str = option(
        "weighted",
        "The loss. hamming counts wrong pixels; weighted chooses the class weights on held-out "
        "images; balanced gives each class the same total weight.",
        choices=("weighted", "hamming", "balanced"),
    )
    figure_weight: float | str = option(
        "auto",
        "The foreground's class weight: the cost of a missed pixel, where a false one costs 1.",
        choices=("auto",),
        takes=float,
        check=check_positive,
        metavar="NUMBER",
    )
    position: str = option(
        "auto",
        "Use a site's position in the image as a feature; auto does so if held-out images gain "
        "by it. Tiled images never use it.",
        choices=("auto", "yes", "no"),
    )
    network: str = option(
        "auto",
        "The size of the site classifier for tiled images; auto is small for thin objects, such "
        "as cracks.",
        choices=("auto", "small", "large"),
    )
    pairwise: str = option(
        "attractive",
        "The pairwise terms between neighbouring sites; any allows repulsive terms, and trains "
        "them through the roof dual (QPBO).",
        choices=("attractive", "any", "none"),
    )
    higher_order: bool = option(False, "Add robust Potts terms over superpixels.")


@dataclass(frozen=True, kw_only=True)
class ObjectFiles:
    objects: bool = _output(False, "Number, measure and count the objects in each mask.")
    pixel_size: float | None = _output(
        None,
        "A pixel's width, in the unit that --objects should use.",
        takes=float,
        metavar="LENGTH",
        shown="as the file states it, or else 1",
    )
    min_area: float | None = _output(
        None,
        "Leave objects under this area out of every output. The unit is that of objects.csv.",
        takes=float,
        metavar="AREA",
        shown="none",
    )
    drop_edge: bool = _output(
        False, "Leave objects that touch the image's edge out of every output."
    )

    def __post_init__(self) -> None:
        if self.min_area:
            check_positive("--min-area", self.min_area)
        if self.pixel_size is not None:
            check_positive("--pixel-size", self.pixel_size)
            if not (self.objects or self.min_area):
                raise OptionError("--pixel-size needs --objects")

    @property
    def filters(self) -> bool:
        return bool(self.min_area or self.drop_edge)


@dataclass(frozen=True, kw_only=True)
class PredictionFiles(ObjectFiles):
    strokes: Path | None = _output(
        None,
        "A folder of strokes that the predicted masks must follow: 0 is unpainted, 1 background, "
        "2 and up the classes.",
        takes=Path,
        metavar="DIR",
        shown="none",
    )
    format: str | None = _output(
        None,
        "Also write the objects' outlines: for QuPath and GIS tools, Fiji, COCO or YOLO.",
        choices=("geojson", "imagej", "coco", "yolo"),
        shown="none",
    )
    confidence: bool = _output(
        False, "Also write each pixel's probability of being labelled right."
    )
    check: int | None = draw_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        validate(self)
        if self.check and not self.objects:
            raise OptionError("--check needs --objects")
