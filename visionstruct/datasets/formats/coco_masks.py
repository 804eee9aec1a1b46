"""COCO's polygons and run-length encodings as masks."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visionstruct.datasets.boxes import stated_size
from visionstruct.datasets.decoding import MAX_PIXELS
from visionstruct.datasets.formats.coco import is_crowd, label_of, list_coco, place_of
from visionstruct.datasets.formats.listing import CocoImage, Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images import Size
from visionstruct.datasets.mask_convention import MaskConvention
from visionstruct.datasets.records import VOID
from visionstruct.datasets.text import UnusableFile, to_coordinate


@dataclass(frozen=True, eq=False)
class CocoMask:
    size: Size
    layers: tuple[tuple[int, dict[str, Any]], ...]  # a value and its encoded region, bottom first

    def read(self) -> np.ndarray:
        from pycocotools import mask as coco

        mask = np.zeros(self.size[::-1], np.uint8)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "__array__", DeprecationWarning)  # in pycocotools
            for value, region in self.layers:
                mask[coco.decode(region) > 0] = value
        return mask


def find(sources: Sources) -> Listing | None:
    if listing := list_coco(sources.pictures, sources.labels):
        listing.entries = [
            replace(entry, annotation=None, shapes=CocoShapes(entry.coco)) if entry.coco else entry
            for entry in listing.entries
        ]
    return listing


@dataclass(frozen=True)
class CocoShapes:
    item: CocoImage

    @property
    def size(self) -> Size | None:
        return stated_size(*map(self.item.image.get, ("width", "height")))

    def mask(
        self, size: Size, convention: MaskConvention, class_values: Mapping[str, int]
    ) -> CocoMask:
        """The chosen classes as foreground, and their crowds as void."""
        item = self.item
        if size[0] * size[1] > MAX_PIXELS:
            raise UnusableFile(
                item.file, f"the size of {item.image['file_name']} is past the limit"
            )
        layers = []
        try:
            for annotation in item.annotations:
                value = int(
                    convention.apply(np.array([class_values[label_of(annotation, item)]]))[0]
                )
                if value:
                    region = _region(
                        annotation.get("segmentation"), size, place_of(annotation, item)
                    )
                    layers.append((VOID if is_crowd(annotation) else value, region))
        except ValueError as error:
            raise UnusableFile(item.file, str(error)) from error
        return CocoMask(size, tuple(sorted(layers, key=lambda layer: layer[0] != VOID)))


def _region(segmentation: object, size: Size, place: str) -> dict[str, Any]:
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
        points = [to_coordinate(value, f"a polygon value of {place}") for value in outline]
        if max(map(abs, points), default=0) > 4 * max(size):
            raise ValueError(f"{place} has a polygon far outside the image")
        if len(points) >= 6:  # fewer enclose nothing
            polygons.append(points)
    return coco.merge(coco.frPyObjects(polygons or [[0.0] * 6], height, width))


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
