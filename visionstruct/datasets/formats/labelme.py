"""labelme: a JSON file an image."""

import base64
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.boxes import stated_size
from visionstruct.datasets.decoding import opened
from visionstruct.datasets.formats.listing import Entry, Listing, spare_notes, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.pairing import pair, pair_by_stated_name
from visionstruct.datasets.shapes import (
    Drawing,
    Shape,
    ellipse_corners,
    hull,
    patch,
    polygon,
    polygon_region,
    rectangle_corners,
)
from visionstruct.datasets.text import UnusableFile, class_name, read_json, to_coordinate
from visionstruct.datasets.tree import split_of

_PEN_RADIUS = 5  # with which labelme's own export draws lines and points
_STROKE_RADIUS = 1.5  # as strokes, they must stay inside a crack or a small cell


def find(sources: Sources) -> Listing | None:
    images, files = sources.photographs, [f for f in sources.labels if f.suffix == ".json"]
    if not any(_is_labelme(file.path) for file in files):
        return None
    pairing = pair(images, files)
    pair_by_stated_name(images, pairing, lambda path: str(_document(path).get("imagePath")))
    pen = _STROKE_RADIUS if sources.options.strokes else _PEN_RADIUS
    entries = [
        Entry(
            image, split_of(image.folders + file.folders), drawing=partial(_drawing, file.path, pen)
        )
        if (file := pairing.partners.get(image))
        else unpaired_entry(image, pairing, "labelme file")
        for image in images
    ]
    return Listing("labelme", entries, spare_notes("JSON files without an image", pairing.spare))


def _is_labelme(path: Path) -> bool:
    with suppress(UnusableFile):
        return bool(_document(path))
    return False


def _document(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise UnusableFile(path, 'is not labelme\'s JSON: it has no list of "shapes"')
    return document


def _drawing(path: Path, pen: float) -> Drawing:
    document = _document(path)
    try:
        shapes = [
            _shape(item, f"shape {n}", pen) for n, item in enumerate(document["shapes"], start=1)
        ]
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return Drawing(path, shapes, stated_size(*map(document.get, ("imageWidth", "imageHeight"))))


def _shape(item: object, place: str, pen: float) -> Shape:
    if not isinstance(item, dict) or item.get("label") is None or not str(item["label"]).strip():
        raise ValueError(f'{place} has no "label"')
    label, kind, given = class_name(str(item["label"])), item.get("shape_type"), item.get("points")
    paired = isinstance(given, list) and all(isinstance(p, list) and len(p) == 2 for p in given)
    if not (given and paired):
        raise ValueError(f'{place} needs "points", a list of x, y pairs')
    points = np.array([[to_coordinate(v, f"a point of {place}") for v in p] for p in given])
    group = None if item.get("group_id") is None else str(item["group_id"])
    if kind in (None, "polygon", "rotation", "oriented_rectangle"):
        return polygon(label, place, points, group)
    if kind == "rectangle" and len(points) > 1:
        return polygon(label, place, rectangle_corners(hull(points)))
    if kind == "circle" and len(points) == 2:
        radius = float(np.linalg.norm(points[1] - points[0]))
        return polygon(
            label, place, ellipse_corners(points[0, 0], points[0, 1], radius, radius), group
        )
    if kind == "mask" and isinstance(item.get("mask"), str):
        with opened(base64.b64decode(item["mask"]), place) as picture:
            bits = np.asarray(picture.convert("L")) > 0
        return patch(label, place, bits, (int(points[0, 0]), int(points[0, 1])), group)
    if kind in ("line", "linestrip", "point", "points"):
        stroke = _stroke(label, place, points, group, pen, joined=kind.startswith("line"))
        return replace(stroke, box=hull(points)) if "line" in kind else stroke
    raise ValueError(f"{place} is a {kind!r:.40} of {len(points)} points, which is not read")


def _stroke(
    label: str, place: str, points: np.ndarray, group: Hashable, pen: float, joined: bool
) -> Shape:
    outlines = [ellipse_corners(x, y, pen, pen) for x, y in points]
    for start, end in pairwise(points if joined else ()):
        along = (end - start) / (np.linalg.norm(end - start) or 1)
        side = pen * np.array([-along[1], along[0]])
        outlines.append(np.array([start + side, end + side, end - side, start - side]))
    region = partial(polygon_region, [outline.ravel().tolist() for outline in outlines], place)
    return Shape(label, place, region, group=group)
