"""Read the VGG Image Annotator's JSON: its export of annotations, or its project file."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.files.text import UnusableFile, class_name, read_json, to_coordinate
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.attributes import UNNAMED, class_field, flags_of
from visionstruct.datasets.formats.listing import Entry, Listing, with_tags
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.shapes import (
    PENS,
    Drawing,
    Shape,
    dots,
    ellipse_corners,
    line,
    polygon,
    rectangle_corners,
)

_UNSET = None, "not_defined"  # the default value in VIA's default project


def find(sources: Sources, *, tags: bool = False) -> Listing | None:
    """List the images that a VIA project labels.

    With `tags`, a file that has no regions gives an attribute of each image as its class.
    """
    images, options = NamedImages(sources.photographs), sources.options
    by_file: dict[File, list[Entry]] = {}
    for file in sources.labels:
        items = _items(file)
        regions = [region for item in items for region in _regions(item)]
        by_tag = tags and not regions
        given = (
            [_values(i, "file_attributes") for i in items]
            if by_tag
            else [_values(r, "region_attributes") for r in regions]
        )
        names = dict.fromkeys(name for some in given for name in some)
        if not (regions or names):
            continue
        field = class_field(names, options.label_column, file.path)
        entries = by_file[file] = []
        for item in items:
            entry = images.entry(str(item["filename"]), file)
            if by_tag:
                own = _values(item, "file_attributes").get(str(field), ())
                entries.append(with_tags(entry, own, options.tags))
            else:
                drawing = partial(_drawing, file.path, item, field, PENS[options.strokes])
                entries.append(replace(entry, drawing=drawing))
    if not (entries := merged(by_file)):
        return None
    return Listing("VIA", entries, images.unlisted(entries, "VIA file"))


def find_tags(sources: Sources) -> Listing | None:
    return find(sources, tags=True)


def _items(file: File) -> list[dict[str, Any]]:
    """Read a VIA file's record of each image. Any other file has none."""
    document = None
    with suppress(UnusableFile):  # the COCO reader reports a broken file
        document = read_json(file.path) if file.suffix == ".json" else None
    if isinstance(document, dict):
        document = document.get("_via_img_metadata", document)
    items = _members(document)
    fits = all(isinstance(item, dict) and {"filename", "regions"} <= item.keys() for item in items)
    return items if fits else []


def _members(value: object) -> list[Any]:
    """Return a collection's members. VIA 1 stores them in an object, and VIA 2 in a list."""
    return (
        list(value.values())
        if isinstance(value, dict)
        else value
        if isinstance(value, list)
        else []
    )


def _regions(item: dict[str, Any]) -> list[dict[str, Any]]:
    return [region if isinstance(region, dict) else {} for region in _members(item["regions"])]


def _values(owner: dict[str, Any], key: str) -> dict[str, list[str]]:
    """Return each filled-in attribute: its text, or the names of its ticked boxes."""
    given, found = owner.get(key), {}
    for name, value in given.items() if isinstance(given, dict) else ():
        texts = [k for k in value if value[k]] if isinstance(value, dict) else [value]
        found[name] = [class_name(str(t)) for t in texts if t not in _UNSET and str(t).strip()]
    return {name: texts for name, texts in found.items() if texts}


def _drawing(path: Path, item: dict[str, Any], field: str | None, pen: float) -> Drawing:
    shapes, oddities = [], []
    try:
        for number, region in enumerate(_regions(item), start=1):
            place, given = (
                f"region {number} of {item['filename']}",
                _values(region, "region_attributes"),
            )
            labels = given.pop(field, []) if field else [UNNAMED]
            if len(labels) != 1:
                raise ValueError(f"{place} has {len(labels)} values of {field}, and a class is one")
            flags = flags_of({name: texts[0] for name, texts in given.items()})
            shape = _shape(region.get("shape_attributes"), labels[0], place, pen)
            shapes.append(replace(shape, crowd=flags.crowd, difficult=flags.difficult))
            oddities += flags.oddities
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return Drawing(path, shapes, oddities=oddities)


def _shape(given: Any, label: str, place: str, pen: float) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [to_coordinate(given.get(name), f"{name} of {place}") for name in names]

    kind = given.get("name") if isinstance(given, dict) else None
    if kind == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        return polygon(label, place, rectangle_corners([x, y, x + width, y + height]))
    if kind == "circle":
        return polygon(label, place, ellipse_corners(*numbers("cx", "cy", "r", "r")))
    if kind == "ellipse":
        turn = np.degrees(numbers("theta")[0]) if "theta" in given else 0
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return polygon(label, place, ellipse_corners(x, y, across, down, turn))
    if kind == "point":
        return dots(label, place, np.array([numbers("cx", "cy")]), pen)
    if kind not in ("polygon", "polyline"):
        raise ValueError(f"{place} is a {kind!r:.40}, which is not read")
    axes = [_members(given.get(f"all_points_{axis}")) for axis in "xy"]
    if not 0 < len(axes[0]) == len(axes[1]):
        raise ValueError(f"{place} needs all_points_x and all_points_y, of one length")
    points = np.array([[to_coordinate(v, f"a point of {place}") for v in axis] for axis in axes]).T
    closed = kind == "polygon" or (len(points) > 3 and (points[0] == points[-1]).all())
    return polygon(label, place, points) if closed else line(label, place, points, pen)
