"""Regions that a labelling tool describes, as masks and as boxes."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from visionstruct.datasets.boxes import Annotation, Box, LabelledBox
from visionstruct.datasets.decoding import MAX_PIXELS
from visionstruct.datasets.images import Size
from visionstruct.datasets.mask_convention import MaskConvention
from visionstruct.datasets.masks import Mask
from visionstruct.datasets.text import UnusableFile

Region = dict[str, Any]  # run lengths, as pycocotools encodes them
_ELLIPSE_CORNERS = 72  # within a pixel of the curve, up to a radius of 1,000
_FAR_OUTSIDE = 4  # times the image's size; pycocotools takes memory in proportion


@dataclass(frozen=True, eq=False)
class Shape:
    label: str
    place: str  # where the file has it
    region: Callable[[Size], Region]  # at an image's size; it may raise a ValueError
    box: Box | None = None
    crowd: bool = False
    group: Hashable = None  # the shapes of a class that share one are one object


@dataclass(frozen=True, eq=False)
class Drawing:
    """What a file draws on one image, bottom first."""

    file: object
    shapes: Sequence[Shape]
    size: Size | None = None  # the image's, as the file states it
    oddities: Sequence[str] = ()

    def annotation(self) -> Annotation:
        boxes = []
        for parts in _objects([shape for shape in self.shapes if shape.box]):
            box = hull(np.array([part.box for part in parts]).reshape(-1, 2))
            boxes.append(LabelledBox(parts[0].label, box, parts[0].place))
        points = ["points, which have no box, left out" for shape in self.shapes if not shape.box]
        return Annotation(self.file, boxes, self.size, oddities=[*self.oddities, *points])

    def mask(
        self, size: Size, convention: MaskConvention, values: Mapping[str, int]
    ) -> "DrawnMask":
        """Only the chosen classes are drawn, and their crowds are void."""
        if size[0] * size[1] > MAX_PIXELS:
            raise UnusableFile(self.file, f"states the size {size[0]}×{size[1]}, past the limit")
        numbers = {part: n for n, parts in enumerate(_objects(self.shapes), 1) for part in parts}
        layers = []
        try:
            for shape in self.shapes:
                value = values[shape.label]
                painting = 0 in convention.void  # strokes of the ground are drawn too
                if value == 0 or painting or convention.apply(np.array([value]))[0]:
                    void = shape.crowd or value in convention.void
                    layers.append((-1 if void else value, numbers[shape], shape.region(size)))
        except ValueError as error:
            raise UnusableFile(self.file, str(error)) from error
        return DrawnMask(size, tuple(sorted(layers, key=lambda layer: layer[0] >= 0)), convention)


def _objects(shapes: Sequence[Shape]) -> list[list[Shape]]:
    groups: dict[Hashable, list[Shape]] = {}
    for shape in shapes:
        key = shape if shape.group is None else (shape.label, shape.group)
        groups.setdefault(key, []).append(shape)
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class DrawnMask(Mask):
    size: Size
    layers: tuple[tuple[int, int, Region], ...]  # a value, an object and a region; bottom first
    convention: MaskConvention

    def values(self) -> np.ndarray:
        return self._painted([(value, region) for value, _, region in self.layers])

    def _objects(self) -> np.ndarray:
        return self._painted([(n * (value > 0), region) for value, n, region in self.layers])

    def _painted(self, layers: Sequence[tuple[int, Region]]) -> np.ndarray:
        from pycocotools import mask as coco

        canvas = np.zeros(self.size[::-1], np.int32)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "__array__", DeprecationWarning)  # in pycocotools
            for paint, region in layers:
                canvas[coco.decode(region) > 0] = paint
        return canvas


def polygon_region(outlines: Sequence[Sequence[float]], place: str, size: Size) -> Region:
    """The pixels inside any of the outlines, each of which is x, y, x, y, …"""
    from pycocotools import mask as coco

    if any(abs(value) > _FAR_OUTSIDE * max(size) for points in outlines for value in points):
        raise ValueError(f"{place} has a polygon far outside the image")
    polygons = [list(points) for points in outlines if len(points) >= 6]  # fewer enclose nothing
    return coco.merge(coco.frPyObjects(polygons or [[0.0] * 6], size[1], size[0]))


def polygon(label: str, place: str, points: np.ndarray, group: Hashable = None) -> Shape:
    """From (corners, 2)."""
    outlines = [points.ravel().tolist()]
    return Shape(label, place, partial(polygon_region, outlines, place), hull(points), group=group)


def hull(points: np.ndarray) -> Box:
    (x0, y0), (x1, y1) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x0, y0, x1, y1


def patch(label: str, place: str, bits: np.ndarray, at: Size, group: Hashable = None) -> Shape:
    """A small mask whose top left corner lies `at` (x, y)."""

    def region(size: Size) -> Region:
        from pycocotools import mask as coco

        rows, columns = np.nonzero(bits)
        rows, columns = rows + at[1], columns + at[0]
        inside = (rows >= 0) & (rows < size[1]) & (columns >= 0) & (columns < size[0])
        canvas = np.zeros(size[::-1], np.uint8, order="F")
        canvas[rows[inside], columns[inside]] = 1
        return coco.encode(canvas)

    box = *at, at[0] + bits.shape[1], at[1] + bits.shape[0]
    return Shape(label, place, region, box, group=group)


def rectangle_corners(box: Sequence[float], degrees: float = 0) -> np.ndarray:
    """Turned clockwise about its centre."""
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
