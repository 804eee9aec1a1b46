"""Read COCO's polygons and run-length encodings as masks."""

import re
from dataclasses import replace
from functools import partial

from visionstruct.datasets.boxes.objects import stated_size
from visionstruct.datasets.files.text import UnusableFile, to_coordinate
from visionstruct.datasets.formats.coco import flags, label_of, list_coco, place_of
from visionstruct.datasets.formats.listing import CocoImage, Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.regions import Region, polygon_region, run_lengths, runs_region
from visionstruct.datasets.masks.shapes import Drawing, Shape


def find(sources: Sources) -> Listing | None:
    if listing := list_coco(sources.pictures, sources.labels, sources.options.crowds):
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
                Shape(label_of(annotation, item), place, region, None, flags(annotation).crowd)
            )
    except ValueError as error:
        raise UnusableFile(item.file, str(error)) from error
    return Drawing(item.file, shapes, stated_size(*map(item.image.get, ("width", "height"))))


def _region(segmentation: object, place: str, size: Size) -> Region:
    """Encode a segmentation. pycocotools trusts its input, so all of it is checked first."""
    width, height = size
    if isinstance(segmentation, dict):
        if segmentation.get("size") != [height, width]:
            raise ValueError(f"{place} is encoded at another size than {width}×{height}")
        counts = segmentation.get("counts")
        packed = isinstance(counts, str) and re.fullmatch(r"(?:[P-o]{0,6}[0-O])+", counts)
        runs = run_lengths(str(counts).encode()).tolist() if packed else counts
        whole = isinstance(runs, list) and all(isinstance(run, int) and run >= 0 for run in runs)
        if not whole or sum(runs or []) != width * height:
            raise ValueError(f"{place} has run lengths that do not cover the image")
        return runs_region(runs or [], size)
    if not isinstance(segmentation, list) or not segmentation:
        raise ValueError(f"{place} has no segmentation; --from-boxes learns from its box")
    outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = []
    for outline in outlines:
        if not isinstance(outline, list) or len(outline) % 2:
            raise ValueError(f"{place} has a polygon that is not a list of x, y pairs")
        polygons.append([to_coordinate(value, f"a polygon value of {place}") for value in outline])
    return polygon_region(polygons, place, size)
