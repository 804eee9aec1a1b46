"""Read dot images, which are black except for a small dot on each object."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation
from visionstruct.datasets.boxes.points import point_annotation
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.formats import mask_folders
from visionstruct.datasets.formats.attributes import UNNAMED
from visionstruct.datasets.formats.listing import Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import FileMask
from visionstruct.errors import DataError

WIDEST_DOT = 7  # pixels
_LOOKED_AT = 8  # pictures that are opened to decide whether the folder holds dots


def find(sources: Sources) -> Listing | None:
    try:
        listing = mask_folders.find_by_name(sources) or mask_folders.find_by_content(sources)
        paired = [entry.masks for entry in listing.entries if entry.masks] if listing else []
        some = [_annotation(own) for own in paired[:: len(paired) // _LOOKED_AT + 1]]
    except DataError:  # the pictures are masks, or are not labels
        return None
    if not (listing and any(own.boxes for own in some)):
        return None
    entries = [
        replace(entry, annotation=partial(_annotation, entry.masks)) if entry.masks else entry
        for entry in listing.entries
    ]
    return Listing("images with dot images", entries, listing.notes)


def _annotation(paths: tuple[Path, ...]) -> Annotation:
    """Read each dot as a point of one class. Pixels that touch only at a corner are two dots."""
    from scipy import ndimage

    marked = FileMask(paths, MaskConvention()).values() > 0
    dots, count = ndimage.label(marked)
    boxes = ndimage.find_objects(dots)
    if any(span.stop - span.start > WIDEST_DOT for box in boxes for span in box):
        raise UnusableFile(
            paths[0], f"has a mark over {WIDEST_DOT} pixels wide, which is too large for a dot"
        )
    y, x = np.nonzero(marked)
    own = dots[y, x] - 1
    xs, ys = (np.bincount(own, a, count) / np.bincount(own, None, count) for a in (x, y))
    points = (
        (UNNAMED, *at, f"the dot at {at[0]:.0f}, {at[1]:.0f}") for at in zip(xs, ys, strict=True)
    )
    return point_annotation(paths[0], points, marked.shape[::-1])
