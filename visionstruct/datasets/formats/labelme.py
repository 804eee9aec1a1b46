"""Read labelme, which has a JSON file for each image."""

import base64
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.boxes.objects import stated_size
from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair, pair_by_stated_name
from visionstruct.datasets.files.text import (
    UnusableFile,
    class_name,
    is_yes,
    read_json,
    to_coordinate,
)
from visionstruct.datasets.files.tree import split_of
from visionstruct.datasets.formats.attributes import flags_of
from visionstruct.datasets.formats.listing import (
    Entry,
    Listing,
    unpaired_entry,
    with_tags,
)
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.decoding import opened
from visionstruct.datasets.masks.shapes import (
    PENS,
    Drawing,
    Shape,
    dots,
    ellipse_corners,
    hull,
    line,
    patch,
    polygon,
    rectangle_corners,
)


def find(sources: Sources, *, tags: bool = False) -> Listing | None:
    """List the images that labelme files label.

    With `tags`, files that have no shapes give each image's flag as its class.
    """
    images, files = sources.photographs, [f for f in sources.labels if f.suffix == ".json"]
    if not any(_part(file.path, "shapes") is not None for file in files):
        return None
    pairing = pair(images, files)
    pair_by_stated_name(images, pairing, lambda path: str(_document(path).get("imagePath")))
    options, entries = sources.options, []
    by_flag = tags and not any(_part(file.path, "shapes") for file in pairing.partners.values())
    for image in images:
        if not (file := pairing.partners.get(image)):
            entries.append(unpaired_entry(image, pairing, "labelme file"))
            continue
        entry = Entry(image, split_of(image.folders + file.folders), source=file)
        if by_flag or options.tags:
            flags = _mapping(_part(file.path, "flags"))
            entry = with_tags(entry, [name for name in flags if is_yes(flags[name])], options.tags)
        drawing = partial(_drawing, file.path, PENS[options.strokes])
        entries.append(entry if by_flag and not options.tags else replace(entry, drawing=drawing))
    return Listing("labelme", entries, [*left_out("JSON files without an image", pairing.spare)])


def find_tags(sources: Sources) -> Listing | None:
    return find(sources, tags=True)


def _part(path: Path, key: str) -> object:
    with suppress(UnusableFile):  # the fault is reported when the image is checked
        return _document(path).get(key)
    return None


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _document(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise UnusableFile(path, 'is not labelme\'s JSON: it has no list of "shapes"')
    return document


def _drawing(path: Path, pen: float) -> Drawing:
    document = _document(path)
    shapes, oddities = [], []
    try:
        for number, item in enumerate(document["shapes"], start=1):
            shape = _shape(item, f"shape {number}", pen)
            given = _mapping(item.get("flags")) | _mapping(item.get("attributes"))
            flags = flags_of({"difficult": item.get("difficult")} | given)
            shapes.append(replace(shape, crowd=flags.crowd, difficult=flags.difficult))
            oddities += flags.oddities
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    size = stated_size(*map(document.get, ("imageWidth", "imageHeight")))
    return Drawing(path, shapes, size, oddities)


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
        return (line if "line" in kind else dots)(label, place, points, pen, group)
    raise ValueError(f"{place} is a {kind!r:.40} of {len(points)} points, which is not read")
