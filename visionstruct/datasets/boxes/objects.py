"""Boxes from any source, checked against their image and put in the one convention."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visionstruct.datasets.files.text import UnusableFile, class_name, to_coordinate
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import Objects
from visionstruct.errors import DataError

Box = tuple[float, float, float, float]
TINY_SIDE = 2  # a box of at most this many pixels is often a stray click
ROTATED = "rotated boxes, whose upright hull is their box"


@dataclass(frozen=True)
class LabelledBox:
    label: str
    box: Box  # 0-based and half-open, not yet checked
    place: str  # its place in the file: "object 2", "line 7"
    difficult: bool = False
    crowd: bool = False


@dataclass(frozen=True)
class Annotation:
    """What a file says of one image."""

    file: object
    boxes: Sequence[LabelledBox]
    size: Size | None = None  # the image's size, as the file states it
    relative: bool = False  # whether coordinates are fractions of the image's size
    oddities: Sequence[str] = ()  # the kinds of oddity that reading it found
    points: bool = False  # whether its boxes are points, as x, y, x, y


def stated_size(width: object, height: object) -> Size | None:
    """Parse an annotation's image size. Returns None where a tool left it out, or wrote 0."""
    try:
        size = round(to_coordinate(width, "width")), round(to_coordinate(height, "height"))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def from_voc(corners: Sequence[float]) -> Box:
    """Convert a VOC box, which counts pixels from 1 and includes both ends."""
    xmin, ymin, xmax, ymax = corners
    return xmin - 1, ymin - 1, xmax, ymax


def to_voc(box: Sequence[float]) -> list[float]:
    x0, y0, x1, y1 = box
    return [plain_number(value) for value in (x0 + 1, y0 + 1, x1, y1)]


def from_coco(bbox: Sequence[float]) -> Box:
    x, y, width, height = bbox
    return x, y, x + width, y + height


def to_coco(box: Sequence[float]) -> list[float]:
    x0, y0, x1, y1 = box
    return [plain_number(value) for value in (x0, y0, x1 - x0, y1 - y0)]


def plain_number(coordinate: float) -> float:
    """Round to four decimals, and to an int if whole, so that files stay readable."""
    rounded = round(float(coordinate), 4)
    return int(rounded) if rounded.is_integer() else rounded


def checked_objects(annotation: Annotation, size: Size, oddities: Oddities) -> Objects:
    """Clip each box to the image. A reversed or wholly outside box makes the file unusable."""
    limits = np.array([*size, *size], dtype=float)
    boxes = np.zeros((len(annotation.boxes), 4))
    for row, item in enumerate(annotation.boxes):
        box = np.array(item.box, dtype=float) * (limits if annotation.relative else 1)
        subject = f"{item.place} ({item.label})"
        if (box[2:] < box[:2]).any():
            raise UnusableFile(annotation.file, f"{subject} has reversed corners")
        if annotation.points:
            boxes[row] = box.clip(0, limits)
            if np.abs(boxes[row] - box).max() > 1:
                cause = f"{subject} lies outside the {size[0]}×{size[1]} image"
                raise UnusableFile(annotation.file, cause)
            continue
        if (flat := box[2:] == box[:2]).any():
            box[2:] += flat
        boxes[row] = box.clip(0, limits)
        if (boxes[row, 2:] <= boxes[row, :2]).any():
            cause = f"{subject} lies wholly outside the {size[0]}×{size[1]} image"
            raise UnusableFile(annotation.file, cause)
        place = annotation.file, boxes[row].tolist()
        if flat.any():
            oddities.add("boxes of no width or height, given one pixel", *place)
        elif (box[2:] - box[:2]).min() <= TINY_SIDE:
            oddities.add("boxes only a pixel or two wide or high", *place)
        if np.abs(boxes[row] - box).max() > 0.01:  # less is rounding in relative coordinates
            oddities.add("boxes clipped to their image", *place)
    labels = tuple(class_name(item.label) for item in annotation.boxes)
    difficult = np.array([item.difficult for item in annotation.boxes], bool)
    reach = 1.0 if annotation.points and labels else None  # a placeholder until `with_reach`
    crowd = np.array([item.crowd for item in annotation.boxes], bool)
    return Objects(boxes, labels, difficult, crowd if crowd.any() else None, reach)


ObjectsLike = Objects | Iterable[Any]  # boxes, or (label, box) pairs


def as_objects(objects: ObjectsLike, size: Size) -> Objects:
    """Take Objects, boxes shaped (n, 4), which are labelled "object", or (label, box) pairs.

    Points, as x and y, may take the place of the boxes.
    """
    expected = (
        "boxes are shaped (n, 4) as x0, y0, x1, y1, and points (n, 2), or they are a list of "
        "(label, box) or (label, point) pairs"
    )
    rows: list[tuple[Any, ...]]
    try:
        if isinstance(objects, Objects):
            rows = list(zip(objects.labels, objects.boxes, objects.difficult, strict=True))
        else:
            rows = [
                (*row, False) if np.ndim(row[-1]) else ("object", row, False) for row in objects
            ]
        boxes = np.array([box for _, box, _ in rows] or np.zeros((0, 4)), dtype=float)
    except (TypeError, ValueError, LookupError) as error:
        raise DataError(f"{expected}; got {objects!r:.80}") from error
    points = bool(getattr(objects, "reach", None))
    if boxes.shape == (len(rows), 2):
        boxes, points = np.tile(boxes, 2), True
    if boxes.shape != (len(rows), 4):
        raise DataError(f"{expected}; got {objects!r:.80}")
    if not np.isfinite(boxes).all():
        raise DataError("a box holds NaN or infinity")
    items = [
        LabelledBox(str(label), tuple(boxes[row]), f"box {row}", bool(difficult))
        for row, (label, _, difficult) in enumerate(rows)
    ]
    checked = checked_objects(Annotation("boxes", items, points=points), size, Oddities())
    return replace(checked, crowd=objects.crowd) if isinstance(objects, Objects) else checked
