"""Check that two formats in one folder give the same labels, as exports of one project do."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from visionstruct.datasets.boxes.objects import Annotation
from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.images.opening import open_image
from visionstruct.datasets.images.source import Size
from visionstruct.datasets.masks.class_lists import names_ground
from visionstruct.datasets.masks.convention import MaskConvention
from visionstruct.datasets.masks.mask import FileMask

_COMPARED_BOXES, _COMPARED_MASKS = 2000, 12  # images compared, evenly spaced
_ROUNDING = 2.5  # pixels by which tools differ in a box's corners
_SAME_FIGURE = 0.8  # the share of each foreground that must lie within a pixel of the other


def disputed_image(first: Listing, second: Listing, masks: bool) -> File | None:
    """Return an image that the second listing labels differently, or alone. None if they agree."""
    known = {entry.image: entry for entry in first.entries if not entry.fault}
    others = [entry for entry in second.entries if not entry.fault]
    if not (known and others) or _kind(others[0]) != _kind(next(iter(known.values()))):
        return None  # an image's class cannot contradict its boxes
    agree: Callable[[Entry, Entry], bool] = _same_figure if masks else _same_labels
    for other in others[:: len(others) // (_COMPARED_MASKS if masks else _COMPARED_BOXES) + 1]:
        with suppress(UnusableFile):  # an unreadable file cannot disagree
            if not agree(known.get(other.image, Entry(other.image, None)), other):
                return other.image
    return None


def _kind(entry: Entry) -> bool:
    return entry.label is not None


def _same_labels(first: Entry, second: Entry) -> bool:
    if first.label != second.label or (first.tags and second.tags and first.tags != second.tags):
        return False
    both = _annotation(first), _annotation(second)
    labels = [sorted(class_name(box.label) for box in one.boxes) for one in both]
    # As in YOLO without class names.
    numbered = any(label.isdecimal() for own in labels for label in own)
    if len(labels[0]) != len(labels[1]) or (labels[0] != labels[1] and not numbered):
        return False
    if not labels[0]:
        return True
    size = np.tile(both[0].size or both[1].size or _size(first), 2)
    edges = [
        np.sort(np.clip([box.box * size**one.relative for box in one.boxes], 0, size), axis=0)
        for one in both
    ]
    return bool(np.abs(edges[0] - edges[1]).max() <= _ROUNDING)


def _annotation(entry: Entry) -> Annotation:
    if entry.drawing and not entry.annotation:
        return entry.drawing().annotation()
    return entry.annotation() if entry.annotation else Annotation(None, [])


def _same_figure(first: Entry, second: Entry) -> bool:
    from scipy.ndimage import binary_dilation

    size = _size(first)
    one, other = _figure(first, size), _figure(second, size)
    if one.shape != other.shape:
        return False
    return all(
        np.sum(own & binary_dilation(rival, np.ones((3, 3)))) >= _SAME_FIGURE * own.sum()
        for own, rival in ((one, other), (other, one))
    )


def _figure(entry: Entry, size: Size) -> np.ndarray:
    if entry.masks:
        return FileMask(entry.masks, MaskConvention()).values() > 0
    if not entry.drawing:
        return np.zeros(size[::-1], bool)
    drawing = entry.drawing()
    values = {shape.label: int(not names_ground(shape.label)) for shape in drawing.shapes}
    return drawing.mask(drawing.size or size, MaskConvention(), values).values() > 0


def _size(entry: Entry) -> Size:
    return open_image(entry.image.path, entry.image.name, stack=1).size
