"""What is shown over a photo. Pages stack a view in HTML, and `drawing` paints it with Pillow."""

from collections.abc import Callable, Mapping, Sequence
from colorsys import hsv_to_rgb
from dataclasses import dataclass

import numpy as np
import skimage
from PIL import Image, ImageColor

from visionstruct.datasets.records import VOID, Detections, Objects
from visionstruct.metrics.detection import Matches
from visionstruct.metrics.mistakes import Judged, judged
from visionstruct.metrics.segmentation import resize_mask
from visionstruct.report import palette
from visionstruct.report.palette import Key

_MOST_REGIONS = 127  # each takes two of a palette's 256 entries
_DETECTION_KEYS = {key.meaning: key for key in (palette.HIT, *palette.ERRORS)}
_DETECTION_KEYS["ignored"] = palette.DIFFICULT


@dataclass(frozen=True, eq=False)
class Mark:
    """A box to draw, in the image's pixels."""

    box: np.ndarray
    label: str
    key: Key
    score: float | None = None

    @property
    def is_point(self) -> bool:
        return bool((self.box[:2] == self.box[2:]).all())

    @property
    def caption(self) -> str:
        if self.key == palette.FOUND or self.is_point:
            return ""  # its hit has the caption, and points are too many to caption
        text = self.label if self.score is None else f"{self.label} {self.score:.2f}"
        return f"{self.key.meaning}: {text}" if self.key in palette.ERRORS else text


@dataclass(frozen=True, eq=False)
class Overlay:
    title: str = ""
    layer: Image.Image | None = None  # partly transparent, and stretched over the photo
    marks: Sequence[Mark] = ()
    grey: bool = False  # whether the photo loses its colours, so that the layer's stand out
    label: str = ""  # the class that it shows, if the card has one such view per class


# Makes the views for a photo of a given size.
Views = Callable[[tuple[int, int]], Sequence[Overlay]]


def mask_overlay(mask: np.ndarray, size: tuple[int, int], title: str = "") -> Overlay:
    """Tint the foreground and the void of a mask, at `size` (width, height)."""
    mask = resize_mask(mask, size)
    regions = {palette.FOREGROUND: mask == 1, palette.VOID_PIXELS: mask == VOID}
    return Overlay(title, _region_layer(regions), grey=True)


def region_keys(legend: Mapping[int, str]) -> dict[int, Key]:
    """Give each class of a mask a tint. Beyond the palette, hues are spread evenly."""
    colours: Sequence[str] = palette.ON_PHOTOS
    if len(legend) > len(colours):
        shades = [
            (n / len(legend), (1, 0.55)[n % 3 == 1], (1, 0.6)[n % 3 == 2])
            for n in range(len(legend))
        ]
        colours = ["#" + bytes(round(255 * v) for v in hsv_to_rgb(*hsv)).hex() for hsv in shades]
    return {value: Key(name, colours[n]) for n, (value, name) in enumerate(legend.items())}


def class_overlay(
    labels: np.ndarray, keys: Mapping[int, Key], size: tuple[int, int], title: str = ""
) -> Overlay:
    """Tint a mask of class values, with -1 for void, at `size` (width, height)."""
    small, tints = _shrunk(labels, size), {**keys, -1: palette.VOID_PIXELS}
    shown = [value for value in np.unique(small).tolist() if value in tints][:_MOST_REGIONS]
    regions = {tints[value]: small == value for value in shown}
    return Overlay(title, _region_layer(regions) if regions else None, grey=True)


def object_overlay(numbers: np.ndarray, size: tuple[int, int], title: str = "") -> Overlay:
    """Tint and outline each numbered object, cycling through the colours."""
    small = _shrunk(numbers, size)
    turns = np.where(small > 0, small % len(palette.ON_PHOTOS) + 1, 0)
    regions = {Key(colour, colour): turns == n for n, colour in enumerate(palette.ON_PHOTOS, 1)}
    return Overlay(title, _region_layer(regions, small), grey=True)


def _shrunk(labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(
        Image.fromarray(labels.astype(np.int32)).resize(size, Image.Resampling.NEAREST)
    )


def error_overlay(
    truth: np.ndarray, predicted: np.ndarray, size: tuple[int, int], title: str = ""
) -> Overlay:
    truth, found = resize_mask(truth, size), resize_mask(predicted, size) == 1
    regions = {
        palette.FOUND_PIXELS: (truth == 1) & found,
        palette.FALSE_PIXELS: (truth == 0) & found,
        palette.MISSED_PIXELS: (truth == 1) & ~found,
        palette.VOID_PIXELS: truth == VOID,
    }
    return Overlay(title, _region_layer(regions), grey=True)


def _region_layer(
    regions: Mapping[Key, np.ndarray], objects: np.ndarray | None = None
) -> Image.Image:
    """Tint each region and outline it, in a palette image, which makes a small PNG."""
    numbers = np.select(list(regions.values()), range(1, len(regions) + 1)).astype(np.uint8)
    rims = skimage.segmentation.find_boundaries(
        numbers if objects is None else objects, mode="inner"
    )
    layer = Image.fromarray(2 * numbers + rims)
    colours = [ImageColor.getrgb(key.colour) for key in regions]
    shades = [value for colour in colours for alpha in (170, 255) for value in (*colour, alpha)]
    if objects is not None:  # neighbours may share a colour
        shades = [value for colour in colours for value in (*colour, 150, 255, 255, 255, 255)]
    layer.putpalette([0] * 8 + shades, "RGBA")
    return layer


def heat_overlay(values: np.ndarray, title: str = "") -> Overlay:
    """Colour a signed map that covers the image, scaled by its largest magnitude."""
    values = np.nan_to_num(np.asarray(values, float))
    strength = np.abs(values) / (np.abs(values).max() or 1)
    colours = [ImageColor.getrgb(key.colour) for key in (palette.HEAT_AGAINST, palette.HEAT_FOR)]
    pixels = np.dstack([np.array(colours)[(values > 0).astype(int)], 235 * strength])
    return Overlay(title, Image.fromarray(pixels.astype(np.uint8)), grey=True)


def class_keys(classes: Sequence[str]) -> dict[str, Key]:
    """Give each class's boxes a colour. The colours repeat, but each box also bears its name."""
    colours = palette.ON_PHOTOS
    return {name: Key(name, colours[k % len(colours)], "solid") for k, name in enumerate(classes)}


def class_legend(keys: Mapping[str, Key]) -> list[Key]:
    """List the classes' colours, or none once the colours repeat."""
    return list(keys.values()) if len(keys) <= len(palette.ON_PHOTOS) else []


def object_marks(truth: Objects, keys: Mapping[str, Key]) -> list[Mark]:
    return [
        Mark(box, label, palette.DIFFICULT if difficult else keys[label])
        for box, label, difficult in zip(truth.boxes, truth.labels, truth.difficult, strict=True)
    ]


def detection_mark(found: Detections, row: int, key: Key) -> Mark:
    return Mark(found.boxes[row], found.labels[row], key, float(found.scores[row]))


def detection_marks(found: Detections, keys: Mapping[str, Key], cut_off: float) -> list[Mark]:
    """Mark the boxes that score at least `cut_off`, the best last, so that it lies on top."""
    rows = [row for row in np.argsort(found.scores) if found.scores[row] >= cut_off]
    return [detection_mark(found, row, keys[found.labels[row]]) for row in rows]


def outcome_marks(
    truths: Sequence[Objects],
    detections: Sequence[Detections],
    matches: Mapping[str, Matches],
    cut_offs: Mapping[str, float],
) -> list[list[Mark]]:
    """Mark each image's true boxes, and its detections above their class's cut-off, by outcome."""
    images = zip(truths, detections, judged(truths, detections, matches, cut_offs), strict=True)
    return [sorted(_outcome_marks(*image), key=_errors_on_top) for image in images]


def _outcome_marks(truth: Objects, found: Detections, boxes: Sequence[Judged]) -> list[Mark]:
    """Mark each detection's outcome, and each miss.

    An object under a loose box or a wrong class is part of that mistake, and no second one.
    """
    keys = [palette.MISS] * len(truth.labels)
    for kinds, key in (("loose box", "wrong class"), palette.MEANT), (("hit",), palette.FOUND):
        for box in boxes:
            if box.kind in kinds:
                keys[box.target] = key
    keys = [palette.DIFFICULT if hard else k for k, hard in zip(keys, truth.difficult, strict=True)]
    return [
        *map(Mark, truth.boxes, truth.labels, keys),
        *(detection_mark(found, box.row, _DETECTION_KEYS[box.kind]) for box in boxes),
    ]


def _errors_on_top(mark: Mark) -> bool:
    return mark.key in palette.ERRORS
