"""Read Label Studio's regions, whose coordinates are percentages of the image's size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.boxes.objects import ROTATED, stated_size
from visionstruct.datasets.files.text import UnusableFile, class_name, to_coordinate
from visionstruct.datasets.formats.attributes import UNNAMED
from visionstruct.datasets.images.decoding import MAX_PIXELS
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.shapes import (
    Drawing,
    Shape,
    dots,
    ellipse_corners,
    patch,
    polygon,
    rectangle_corners,
)

_GEOMETRY = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation", "points", "rle")


def is_region(value: dict[str, Any]) -> bool:
    return bool(value.keys() & {"x", "points", "rle"})


def drawing(path: Path, image: str, values: Sequence[dict[str, Any]], pen: float) -> Drawing:
    # Each control that describes a region repeats its geometry, so group by geometry.
    regions: dict[str, dict[str, Any]] = {}
    for value in values:
        own = regions.setdefault(repr([value.get(key) for key in _GEOMETRY]), {})
        own |= {
            k: own.get(k, []) + v if k.endswith("labels") and isinstance(v, list) else v
            for k, v in value.items()
        }
    shapes, size, oddities = [], None, []
    try:
        for number, region in enumerate(regions.values(), start=1):
            place = f"region {number} of {image.rpartition('/')[2]}"
            size = stated_size(region.get("original_width"), region.get("original_height"))
            if size is None:
                raise ValueError(f"{place} has no original_width and original_height")
            for key in ("image_rotation", "item_index"):
                if str(region.get(key) or 0).strip("0."):
                    raise ValueError(f"{place} has an {key}, which is not read")
            shapes += _shapes(region, _label(region, place), place, size, pen)
            oddities += [ROTATED] if region.get("rotation") and "height" in region else []
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return Drawing(path, shapes, size, oddities)


def _label(region: dict[str, Any], place: str) -> str:
    keys = [key for key in region if key.endswith("labels")] or list(region.keys() & {"choices"})
    if not keys:  # the region was drawn with a tool that has no labels
        return UNNAMED
    labels = {class_name(str(name)) for key in keys for name in np.ravel(region[key] or [])}
    if len(labels) != 1:
        raise ValueError(f"{place} has {len(labels)} labels, and an object has one")
    return labels.pop()


def _shapes(region: dict[str, Any], label: str, place: str, size: Size, pen: float) -> list[Shape]:
    def pixels(*pair: object) -> np.ndarray:
        return np.multiply([to_coordinate(v, f"a value of {place}") / 100 for v in pair], size)

    if "rle" in region:
        painted = _brushed(region["rle"], size, place)
        y, x = np.nonzero(painted)
        if not len(x):  # the whole stroke was erased
            return []
        bits = painted[y.min() : y.max() + 1, x.min() : x.max() + 1].copy()
        return [patch(label, place, bits, (int(x.min()), int(y.min())))]
    if "points" in region:
        given = region["points"]
        if not (
            isinstance(given, list)
            and given
            and all(isinstance(p, list) and len(p) == 2 for p in given)
        ):
            raise ValueError(f'{place} needs "points", a list of x, y pairs')
        return [polygon(label, place, np.array([pixels(*point) for point in given]))]
    start = pixels(region.get("x"), region.get("y"))
    turn = to_coordinate(region.get("rotation") or 0, f"the rotation of {place}")
    if "radiusX" in region:
        across, down = pixels(region["radiusX"], region.get("radiusY"))
        return [polygon(label, place, ellipse_corners(start[0], start[1], across, down, turn))]
    if "height" in region:  # a rectangle rotates about its first corner
        corners = rectangle_corners([0, 0, *pixels(region.get("width"), region["height"])], turn)
        return [polygon(label, place, corners - corners[0] + start)]
    return [dots(label, place, start[None], pen)]


def _brushed(packed: Any, size: Size, place: str) -> np.ndarray:
    """Decode a brush stroke's mask.

    A brush is an RGBA picture in the bit stream of the JavaScript package `rle-pack`.
    """
    at = 0

    def read(width: int) -> int:
        nonlocal at
        at += width
        return int(stream[at - width : at], 2)

    try:
        stream = "".join(f"{byte:08b}" for byte in bytes(list(packed)))
        count, word = read(32), read(5) + 1
        widths = [read(4) + 1 for _ in range(4)]
        if count != 4 * size[0] * size[1] or count > 4 * MAX_PIXELS:
            raise ValueError
        values, done = np.zeros(count, np.uint8), 0
        while done < count:
            repeated, length = read(1), read(widths[read(2)]) + 1
            run = read(word) if repeated else [read(word) for _ in range(length)]
            values[done : done + length] = run
            done += length
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{place} has an rle that does not cover {size[0]}×{size[1]} pixels"
        ) from error
    alpha = values[3::4].reshape(size[::-1])
    return alpha > alpha.max() // 2  # the brush has soft edges
