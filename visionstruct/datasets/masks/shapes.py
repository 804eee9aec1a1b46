"""Convert a labelling tool's shapes to masks and to boxes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation, Box, LabelledBox
from visionstruct.datasets.boxes.points import point_annotation
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.decoding import MAX_PIXELS
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.class_lists import names_ground
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.masks.regions import Region, patch_region, pixels_of, polygon_region

_ELLIPSE_CORNERS = 72  # within a pixel of the curve, up to a radius of 1,000
# Pen radii for lines and points. Strokes get the thin one, to stay inside a crack or a cell.
PENS = {False: 5, True: 1.5}  # labelme's own export also uses 5


@dataclass(frozen=True, eq=False)
class Shape:
    label: str
    place: str  # its position in the file, for messages
    region: Callable[[Size], Region]  # draws it at an image's size, or raises ValueError
    box: Box | None = None
    crowd: bool = False
    group: Hashable = None  # shapes of one class and group form one object
    difficult: bool = False
    points: Sequence[Sequence[float]] = ()  # x and y, if it is one or more dots


@dataclass(frozen=True, eq=False)
class Drawing:
    """The shapes that a file draws on one image, from the bottom layer up."""

    file: object
    shapes: Sequence[Shape]
    size: Size | None = None  # the image's, as the file states it
    oddities: Sequence[str] = ()

    def annotation(self) -> Annotation:
        boxes = []
        for parts in _objects([shape for shape in self.shapes if shape.box]):
            box = hull(np.array([part.box for part in parts]).reshape(-1, 2))
            first = parts[0]
            hard = first.difficult or first.crowd
            boxes.append(LabelledBox(first.label, box, first.place, hard, first.crowd))
        marks = [shape for shape in self.shapes if not (shape.box or names_ground(shape.label))]
        if marks and not boxes:  # beside boxes, points are only landmarks
            dotted = ((one.label, x, y, one.place) for one in marks for x, y in one.points)
            return replace(point_annotation(self.file, dotted, self.size), oddities=self.oddities)
        points = ["points, which have no box, left out"] * len(marks)
        return Annotation(self.file, boxes, self.size, oddities=[*self.oddities, *points])

    def mask(
        self, size: Size, convention: MaskConvention, values: Mapping[str, int]
    ) -> "DrawnMask":
        """Draw the chosen classes as a mask. Their crowds are void."""
        if size[0] * size[1] > MAX_PIXELS:
            raise UnusableFile(self.file, f"states the size {size[0]}×{size[1]}, past the limit")
        numbers = {part: n for n, parts in enumerate(_objects(self.shapes), 1) for part in parts}
        layers = []
        painting = 0 in convention.void  # background strokes are drawn too
        try:
            for shape in sorted(self.shapes, key=lambda shape: not shape.crowd):
                value = values[shape.label]
                if value == 0 or painting or convention.apply(np.array([value]))[0]:
                    void = shape.crowd or value in convention.void
                    layers.append(Layer(-1 if void else value, numbers[shape], shape.region(size)))
        except ValueError as error:
            raise UnusableFile(self.file, str(error)) from error
        return DrawnMask(size, tuple(layers), convention)


def _objects(shapes: Sequence[Shape]) -> list[list[Shape]]:
    groups: dict[Hashable, list[Shape]] = {}
    for shape in shapes:
        key = shape if shape.group is None else (shape.label, shape.group)
        groups.setdefault(key, []).append(shape)
    return list(groups.values())


class Layer(NamedTuple):
    value: int  # 0 cuts a hole, and -1 is void
    number: int  # the number of its object
    region: Region


@dataclass(frozen=True, eq=False)
class DrawnMask(Mask):
    size: Size
    layers: tuple[Layer, ...]  # bottom first
    convention: MaskConvention

    def values(self) -> np.ndarray:
        return self._painted([layer.value for layer in self.layers])

    def _objects(self) -> np.ndarray:
        return self._painted([layer.number * (layer.value > 0) for layer in self.layers])

    def _painted(self, paints: Sequence[int]) -> np.ndarray:
        top = np.zeros(self.size[0] * self.size[1], np.int32)  # each pixel's layer, from 1
        for n, layer in enumerate(self.layers, 1):
            top[pixels_of(layer.region)] = n
        blank = np.array([False, *(layer.value <= 0 for layer in self.layers)])
        # Background or void that hides a whole object was meant as a backdrop, so restore the
        # object.
        for n, layer in enumerate(self.layers, 1) if blank.any() else ():
            if layer.value > 0 and blank[top[pixels := pixels_of(layer.region)]].all():
                top[pixels] = n
        return np.ascontiguousarray(np.array([0, *paints], np.int32)[top].reshape(self.size).T)


def polygon(label: str, place: str, points: np.ndarray, group: Hashable = None) -> Shape:
    """Make a shape from (corners, 2) points."""
    outlines = [points.ravel().tolist()]
    return Shape(label, place, partial(polygon_region, outlines, place), hull(points), group=group)


def hull(points: np.ndarray) -> Box:
    (x0, y0), (x1, y1) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x0, y0, x1, y1


def patch(label: str, place: str, bits: np.ndarray, at: Size, group: Hashable = None) -> Shape:
    """Make a shape from a small mask whose top left corner lies `at` (x, y)."""
    box = *at, at[0] + bits.shape[1], at[1] + bits.shape[0]
    return Shape(label, place, partial(patch_region, bits, at), box, group=group)


def dots(label: str, place: str, points: np.ndarray, pen: float, group: Hashable = None) -> Shape:
    outlines = [ellipse_corners(x, y, pen, pen).ravel().tolist() for x, y in points]
    region = partial(polygon_region, outlines, place)
    return Shape(label, place, region, group=group, points=points.tolist())


def line(label: str, place: str, points: np.ndarray, pen: float, group: Hashable = None) -> Shape:
    parts = [ellipse_corners(x, y, pen, pen) for x, y in points]
    for start, end in pairwise(points):
        along = (end - start) / (np.linalg.norm(end - start) or 1)
        side = pen * np.array([-along[1], along[0]])
        parts.append(np.array([start + side, end + side, end - side, start - side]))
    region = partial(polygon_region, [part.ravel().tolist() for part in parts], place)
    return Shape(label, place, region, hull(points), group=group)


def rectangle_corners(box: Sequence[float], degrees: float = 0) -> np.ndarray:
    """Return the corners of a box, rotated clockwise about its centre."""
    x0, y0, x1, y1 = box
    return _rotated(np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]], float), degrees)


def ellipse_corners(
    x: float, y: float, across: float, down: float, degrees: float = 0
) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    points = np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])
    return _rotated(points, degrees)


def _rotated(points: np.ndarray, degrees: float) -> np.ndarray:
    if not degrees:
        return points
    cos, sin, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), points.mean(axis=0)
    return (points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre
