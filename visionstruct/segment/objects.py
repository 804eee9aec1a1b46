"""Numbering a mask's objects, and changing those numbers as strokes say."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from visionstruct.persistence.compiled_cache import njit

DAB_SLENDERNESS = 2.5  # a stroke is a dab up to this length² / area; a disc has 1.3
OWN_BODY = 1.2  # an added part is a new object if it is this much thicker than its neck
_MARGIN = 64  # pixels around the added parts, within which thickness is measured

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def number_objects(labels: np.ndarray, things: Sequence[int]) -> tuple[np.ndarray, list[int]]:
    """Number the connected regions of the classes `things` from 1, and list each one's class."""
    numbers, classes = np.zeros(labels.shape, np.int32), list[int]()
    for thing in things:
        regions, count = ndimage.label(own := labels == thing, EIGHT_NEIGHBOURS)
        np.add(regions, len(classes), out=numbers, where=own)
        classes += [thing] * count
    return numbers, classes


def compacted(objects: np.ndarray) -> np.ndarray:
    """Renumber the objects from 1, with no gap."""
    used = np.zeros(objects.max(initial=0) + 1, bool)
    used[objects], used[0] = True, False
    return (np.cumsum(used, dtype=np.int32) * used)[objects]


@njit(nogil=True)
def grow(numbers: np.ndarray, kinds: np.ndarray) -> None:
    """Spread the objects, in place, over the unnumbered pixels of their kind, unless it is 0."""
    height, width = numbers.shape
    front = [
        (y, x) for y in range(height) for x in range(width) if kinds[y, x] and not numbers[y, x]
    ]
    while front:
        taken = [(0, 0, numbers[0, 0])][:0]
        for y, x in front:
            for v, u in _around(y, x, height, width):
                if not numbers[y, x] and numbers[v, u] and kinds[v, u] == kinds[y, x]:
                    taken.append((y, x, numbers[v, u]))
                    break
        front = front[:0]
        for y, x, number in taken:
            numbers[y, x] = number
        for y, x, _ in taken:
            for v, u in _around(y, x, height, width):
                if kinds[v, u] == kinds[y, x] and not numbers[v, u]:
                    front.append((v, u))
        front = sorted(set(front))


@njit(nogil=True)
def _around(y: int, x: int, height: int, width: int) -> tuple[tuple[int, int], ...]:
    """List a pixel's eight neighbours, the nearer first. At an edge some repeat."""
    up, down, left, right = (
        max(y - 1, 0),
        min(y + 1, height - 1),
        max(x - 1, 0),
        min(x + 1, width - 1),
    )
    return (
        (up, x),
        (y, left),
        (y, right),
        (down, x),
        (up, left),
        (up, right),
        (down, left),
        (down, right),
    )


def carried_over(
    objects: np.ndarray, right: np.ndarray, labels: np.ndarray, things: Sequence[int]
) -> np.ndarray:
    """Carry object numbers over to a corrected mask. `right` marks the pixels that did not change.

    An added part joins the object that it touches, unless a neck lies between them.
    """
    from skimage.measure import label

    kinds = (labels + 1) * np.isin(labels, things)
    numbers = label(objects * (right & (kinds > 0)), connectivity=2).astype(np.int32)
    added, count = label(kinds * (numbers == 0), connectivity=2, return_num=True)
    if count:
        (box,) = ndimage.find_objects((added > 0).view(np.uint8))
        box = tuple(slice(max(span.start - _MARGIN, 0), span.stop + _MARGIN) for span in box)
        depth = ndimage.distance_transform_edt(kinds[box] > 0)
        necks = depth * ndimage.maximum_filter(numbers[box] > 0, 3)
        body, neck = (ndimage.maximum(a, added[box], range(count + 1)) for a in (depth, necks))
        own = np.greater(body, OWN_BODY * np.array(neck))[added] & (added > 0)
        numbers[own] = numbers.max() + added[own]
        grow(numbers, kinds)
    return fully_numbered(numbers, labels, things)


def fully_numbered(numbers: np.ndarray, labels: np.ndarray, things: Sequence[int]) -> np.ndarray:
    """Make an object of each region of `things` that has no number, and number all from 1."""
    rest = number_objects(np.where(numbers, np.int16(-1), labels), things)[0]
    return compacted(np.where(rest, rest + numbers.max(), numbers))


def seeded(numbers: np.ndarray, seeds: np.ndarray, relief: np.ndarray | None = None) -> np.ndarray:
    """Renumber objects by strokes: one stroke joins those that it crosses, and several split one.

    `seeds` numbers the strokes. A split follows the valleys of `relief`, or else the necks.
    """
    from skimage.segmentation import watershed

    touched = np.isin(numbers, numbers[seeds > 0]) & (numbers > 0)
    if touched.any():
        (box,) = ndimage.find_objects(touched.view(np.uint8))
        depth = ndimage.distance_transform_edt(np.pad(touched[box], 1))[1:-1, 1:-1]
        depth *= 1 if relief is None else (relief[box] + 1.0) / 256
        grown = watershed(-depth, seeds[box], connectivity=2, mask=touched[box])
        numbers = numbers.copy()
        numbers[box][grown > 0] = numbers.max() + grown[grown > 0]
    return compacted(numbers)


def following_strokes(
    numbers: np.ndarray,
    strokes: np.ndarray,
    things: Sequence[int],
    right: np.ndarray,
    interiors: np.ndarray | None,
) -> np.ndarray:
    """Split and join the objects by the strokes. `right` marks the pixels that did not change."""
    # A stroke that only adds a part to an object does not mark another one.
    new = 2 * np.bincount(numbers.ravel(), right.ravel()) <= np.bincount(numbers.ravel())
    informative = right | new[numbers]
    for thing in things:
        if (painted := strokes == thing).any():
            seeds = stroke_numbers(painted)
            numbers = seeded(numbers, seeds * np.isin(seeds, seeds[informative]), interiors)
    return numbers


def classes_of_objects(numbers: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return each object's class. The objects must be numbered from 1, with no gap."""
    classes = np.zeros(numbers.max(initial=0) + 1, labels.dtype)
    classes[numbers] = labels
    return classes[1:].tolist()


def stroke_numbers(painted: np.ndarray, dabs_only: bool = False) -> np.ndarray:
    """Number the strokes or, with `dabs_only`, those that are about as long as they are wide."""
    numbers = ndimage.label(painted, EIGHT_NEIGHBOURS)[0]
    for number, box in enumerate(ndimage.find_objects(numbers) if dabs_only else (), 1):
        own = numbers[box] == number
        if max(own.shape) ** 2 > DAB_SLENDERNESS * own.sum():
            numbers[box][own] = 0
    return numbers
