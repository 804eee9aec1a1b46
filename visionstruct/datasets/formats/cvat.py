"""Read CVAT for images 1.1, which has one XML file for all the images."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from visionstruct.datasets.boxes.objects import ROTATED, stated_size
from visionstruct.datasets.files.text import (
    MAX_LARGE_FILE_BYTES,
    UnusableFile,
    class_name,
    read_xml,
    to_coordinate,
)
from visionstruct.datasets.files.tree import split_named
from visionstruct.datasets.formats.attributes import flags_of
from visionstruct.datasets.formats.listing import Entry, Listing, with_tags
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.decoding import MAX_PIXELS, read_start
from visionstruct.datasets.masks.shapes import (
    PENS,
    Drawing,
    Shape,
    dots,
    ellipse_corners,
    line,
    patch,
    polygon,
    rectangle_corners,
)

_AREAS = ("box", "polygon", "ellipse", "mask", "polyline")
_LANDMARKS = ("points", "skeleton")
_START_BYTES = 2000  # enough to reach the root tag, after any declaration and comment


def find(sources: Sources, *, tags: bool = False, points: bool = False) -> Listing | None:
    """List the images that CVAT's XML labels.

    With `tags`, an export that has no shapes gives each image's tag as its class. With `points`, an
    image that has only points gives them as its objects.
    """
    images, by_file, names = NamedImages(sources.photographs), {}, []
    for file in sources.labels:
        if file.suffix != ".xml" or not _is_cvat(file.path):
            continue
        root = read_xml(file.path, MAX_LARGE_FILE_BYTES)
        if root.find("track") is not None:
            raise UnusableFile(file.path, "holds video tracks; export it as CVAT for images")
        names += [class_name(name.text or "") for name in root.iterfind("meta//label/name")]
        by_tag = tags and all(root.find(f"image/{kind}") is None for kind in _AREAS)
        entries = by_file[file] = list[Entry]()
        for item in root.iterfind("image"):
            entry = images.entry(item.get("name", ""), file, split_named(item.get("subset", "")))
            own = [tag.get("label", "") for tag in item.iterfind("tag")]
            if by_tag or sources.options.tags:
                entry = with_tags(entry, own, sources.options.tags)
            drawing = partial(_drawing, file.path, item, sources.options.strokes, points)
            entries.append(entry if by_tag else replace(entry, drawing=drawing))
    if not (entries := merged(by_file)):
        return None
    values = {name: value for value, name in enumerate(dict.fromkeys(names), start=1)}
    return Listing("CVAT", entries, images.unlisted(entries, "CVAT file"), values)


def find_tags(sources: Sources) -> Listing | None:
    return find(sources, tags=True)


def find_objects(sources: Sources) -> Listing | None:
    return find(sources, points=True)


def _is_cvat(path: Path) -> bool:
    return b"<annotations" in read_start(path, path, _START_BYTES).replace(b"\0", b"")


def _drawing(path: Path, image: Element, strokes: bool, points: bool) -> Drawing:
    layers, oddities, landmarks = [], [], []
    points = strokes or (points and not any(item.tag in _AREAS for item in image))
    try:
        for number, item in enumerate(image, start=1):
            place = f"{item.tag} {number} of {image.get('name')}"
            if item.tag in _AREAS or (points and item.tag == "points"):
                depth = to_coordinate(item.get("z_order", "0"), f"z_order of {place}")
                flags = flags_of({a.get("name", ""): a.text for a in item.iterfind("attribute")})
                shape = _shape(item, place, PENS[strokes])
                layers.append((depth, replace(shape, crowd=flags.crowd, difficult=flags.difficult)))
                oddities += flags.oddities
                oddities += [ROTATED] if item.tag == "box" and _turn(item, place) else []
            elif item.tag in _LANDMARKS:
                landmarks.append(place)
                oddities.append(f"landmarks (<{item.tag}>), left out")
            elif item.tag != "tag":
                raise ValueError(f"{place} is a kind of shape that is not read")
        if landmarks and not layers:
            raise ValueError(f"{landmarks[0]} encloses nothing, and its image has no other shape")
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    shapes = [shape for _, shape in sorted(layers, key=lambda layer: layer[0])]
    return Drawing(path, shapes, stated_size(image.get("width"), image.get("height")), oddities)


def _turn(item: Element, place: str) -> float:
    return to_coordinate(item.get("rotation", "0"), f"rotation of {place}") % 360


def _shape(item: Element, place: str, pen: float) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [to_coordinate(item.get(name), f"{name} of {place}") for name in names]

    def listed(name: str) -> np.ndarray:
        cells = re.split("[,;]", item.get(name, ""))
        return np.array([to_coordinate(cell, f"a value in {name} of {place}") for cell in cells])

    label, group = class_name(item.get("label", "")), item.get("group_id", "").lstrip("0") or None
    if not label:
        raise ValueError(f"{place} has no label")
    if item.tag == "box":
        box = numbers("xtl", "ytl", "xbr", "ybr")
        if box[2] < box[0] or box[3] < box[1]:
            raise ValueError(f"{place} ({label}) has reversed corners")
        return polygon(label, place, rectangle_corners(box, _turn(item, place)))
    if item.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return polygon(label, place, ellipse_corners(x, y, across, down, _turn(item, place)), group)
    if item.tag != "mask":
        if len(points := listed("points")) % 2:
            raise ValueError(f"{place} has points that are not x,y pairs")
        points = points.reshape(-1, 2)
        if item.tag == "polygon":
            return polygon(label, place, points, group)
        return (line if item.tag == "polyline" else dots)(label, place, points, pen, group)
    left, top, width, height = map(int, numbers("left", "top", "width", "height"))
    runs = listed("rle").astype(int)  # row by row, starting with a run of background
    if min(runs.min(), width) < 0 or runs.sum() != width * height or runs.sum() > MAX_PIXELS:
        raise ValueError(f"{place} has run lengths that do not cover its {width}×{height} pixels")
    bits = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return patch(label, place, bits, (left, top), group)
