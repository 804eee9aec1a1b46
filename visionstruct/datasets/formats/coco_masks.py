"""COCO's polygons and run-length encodings as masks."""

import re
from dataclasses import replace
from functools import partial

from visionstruct.datasets.boxes import stated_size
from visionstruct.datasets.formats.coco import is_crowd, label_of, list_coco, place_of
from visionstruct.datasets.formats.listing import CocoImage, Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images import Size
from visionstruct.datasets.shapes import Drawing, Region, Shape, polygon_region
from visionstruct.datasets.text import UnusableFile, to_coordinate


def find(sources: Sources) -> Listing | None:
    if listing := list_coco(sources.pictures, sources.labels):
        listing.entries = [
            replace(e, annotation=None, drawing=partial(_drawing, e.coco)) if e.coco else e
            for e in listing.entries
        ]
    return listing


def _drawing(item: CocoImage) -> Drawing:
    shapes = []
    try:
        for annotation in item.annotations:
            place = place_of(annotation, item)
            region = partial(_region, annotation.get("segmentation"), place)
            shapes.append(
                Shape(label_of(annotation, item), place, region, None, is_crowd(annotation))
            )
    except ValueError as error:
        raise UnusableFile(item.file, str(error)) from error
    return Drawing(item.file, shapes, stated_size(*map(item.image.get, ("width", "height"))))


def _region(segmentation: object, place: str, size: Size) -> Region:
    """Encode a segmentation. pycocotools trusts its input, so all of it is checked first."""
    from pycocotools import mask as coco

    width, height = size
    if isinstance(segmentation, dict):
        if segmentation.get("size") != [height, width]:
            raise ValueError(f"{place} is encoded at another size than {width}×{height}")
        counts = segmentation.get("counts")
        runs = _unpacked(counts) if isinstance(counts, str) else counts
        whole = isinstance(runs, list) and all(isinstance(run, int) and run >= 0 for run in runs)
        if not whole or sum(runs or []) != width * height:
            raise ValueError(f"{place} has run lengths that do not cover the image")
        return coco.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    if not isinstance(segmentation, list) or not segmentation:
        raise ValueError(f"{place} has no segmentation")
    outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = []
    for outline in outlines:
        if not isinstance(outline, list) or len(outline) % 2:
            raise ValueError(f"{place} has a polygon that is not a list of x, y pairs")
        polygons.append([to_coordinate(value, f"a polygon value of {place}") for value in outline])
    return polygon_region(polygons, place, size)


def _unpacked(counts: str) -> list[int] | None:
    """The run lengths in a compressed string, which pycocotools decodes but does not show."""
    numbers = re.findall(r"[P-o]{0,6}[0-O]", counts)
    if sum(map(len, numbers)) != len(counts):
        return None
    runs: list[int] = []
    for number in numbers:  # five bits a character, lowest first, signed
        run = sum((ord(digit) - 48 & 0x1F) << 5 * place for place, digit in enumerate(number))
        if ord(number[-1]) - 48 & 0x10:
            run -= 1 << 5 * len(number)
        runs.append(run + runs[-2] if len(runs) > 2 else run)
    return runs
