"""Choosing the pyramid, the templates and the NMS limits from the training boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.localize.pyramid import ClassScale, Pyramid, cell_side, level_with
from visionstruct.metrics.detection import box_overlaps, row_blocks
from visionstruct.problems.parts import Templates

PARTS = 6  # the parts along the side of a square box
# The range of cells along a box: at least one per part, and more where that is cheap.
SIDES = 6.0, 10.0
SHORTEST_SIDE = 3.0  # the fewest cells along a box, for objects of a few pixels
CHEAP_CELLS = 2500  # a finest level with this many cells counts as cheap
FINEST_CELL = 2.0  # the smallest cell, in pixels
RELATIVE_GRID = 64  # cells along the longer side, where boxes follow their image's size
RELATIVE_GAIN = 0.8  # sizes are relative to the image's if that cuts their spread to this share
PERCENTILES = 4, 50, 96  # small, usual and large boxes; a stray box must not widen the search
OVERLAP_MARGIN = 1.1  # NMS allows this much more overlap than the training boxes have
LEVEL_REACH = cell_side(0.5)  # the factor by which a level's box sizes extend each way
MOST_PARTS_ALONG = 10  # the cap, so that a long thin box still has parts across it
FEATURE_LENGTH = 3.0  # the norm of a placement's features, if its cells have unit length
TOKENS_PER_OBJECT = 3  # the backbone tokens wanted along a small object
MOST_TILES_ALONG = 2  # the most backbone windows along a usual training image
PIECE_CELLS = 224  # a longer training image is cut into pieces, which can be sampled
PIECE_OBJECTS = 5  # a piece is at least this many large objects long
FEW_IMAGES = 12  # with fewer images, pieces are held out in place of whole images
KEPT_SHARE = 0.8  # a cut box is still an object if this share of it is in the piece
# The range of the NMS limit, keyed by whether the classes are the same.
OVERLAPS = {True: (0.3, 0.6), False: (0.5, 0.9)}

Examples = Sequence[Example[Objects]]


def log_sides(examples: Examples, label: str, pyramid: Pyramid) -> np.ndarray:
    """Return the log width and height of each box of a class, in cells of level 0."""
    sides = [
        np.maximum(boxes[:, 2:] - boxes[:, :2], 1) / pyramid.unit(example.view.size)
        for example in examples
        for boxes in [example.truth.boxes[easy_of(example.truth, label)]]
    ]
    return np.log(np.concatenate(sides))


def easy_of(objects: Objects, label: str) -> np.ndarray:
    return (np.array(objects.labels, str) == label) & ~objects.difficult


def choose_pyramid(
    examples: Examples, labels: Sequence[str], grid: int | None
) -> tuple[Pyramid, list[ClassScale]]:
    lengths = [max(example.view.size) for example in examples]
    pyramid = Pyramid(grid, grid is not None, (min(lengths), max(lengths)))
    relative = replace(pyramid, grid=grid or RELATIVE_GRID)
    if _spread(examples, labels, relative) < RELATIVE_GAIN * _spread(examples, labels, pyramid):
        pyramid = relative
    small = [
        np.percentile(log_sides(examples, a, pyramid).mean(axis=1), PERCENTILES[0]) for a in labels
    ]
    smallest = LEVEL_REACH * math.exp(min(small)) * 0.999  # so that it rounds up to level 0
    units = np.median([np.prod(e.view.size) / pyramid.unit(e.view.size) ** 2 for e in examples])
    side = float(np.clip(smallest * math.sqrt(CHEAP_CELLS / units), *SIDES))
    if not grid:
        usual_unit = float(np.median([pyramid.unit(example.view.size) for example in examples]))
        pyramid = replace(pyramid, cell=max(smallest / side, FINEST_CELL / usual_unit))
    scales = [_class_scale(log_sides(examples, label, pyramid), side) for label in labels]
    pitch = min(scale.side for scale in scales) / PARTS
    return replace(pyramid, smoothing=round(max(pitch - 1.1, 0) / 3, 2)), scales


def _spread(examples: Examples, labels: Sequence[str], pyramid: Pyramid) -> float:
    sizes = [log_sides(examples, label, pyramid).mean(axis=1) for label in labels]
    return float(np.abs(np.concatenate([own - np.median(own) for own in sizes])).mean())


def _class_scale(sides: np.ndarray, side: float) -> ClassScale:
    sizes = np.percentile(sides.mean(axis=1), PERCENTILES)
    side = float(np.clip(LEVEL_REACH * math.exp(sizes[0]), SHORTEST_SIDE, side))
    first, _, last = (max(level_of(size, side), 0) for size in sizes)
    aspect = np.percentile(np.abs(sides[:, 0] - sides[:, 1]), PERCENTILES[2])
    return ClassScale(side, (first, last), (sizes[0], sizes[1], sizes[2]), float(aspect))


def level_of(log_size: float, side: float) -> int:
    return round(level_with(math.exp(log_size) / side))


def templates_for(side: float, aspects: np.ndarray, mirror: np.ndarray | None) -> Templates:
    """Lay out one component, whose sizes cover these logs of width over height."""
    low, high = np.percentile(aspects, PERCENTILES[::2])
    shapes = np.linspace(low, high, 2 * round((high - low) * side / 4) + 1)  # a cell apart each way
    count = round(side / 3)
    scales = LEVEL_REACH ** ((2 * np.arange(count) + 1) / count - 1)
    pairs = side * scales[:, None, None] * np.exp(shapes[:, None] * [0.5, -0.5])
    stretch = np.exp(np.median(aspects) / 2 * np.array([1, -1]))
    pairs = np.vstack([pairs.reshape(-1, 2), side * stretch])
    sizes = np.unique(np.maximum(np.round(pairs), 1).astype(np.int64), axis=0)
    sizes = sizes[np.argsort(sizes[:, 0] / sizes[:, 1], kind="stable")]
    across, down = (
        np.clip(np.round(min(PARTS, side) * stretch), 1, MOST_PARTS_ALONG).astype(int) + 2
    )
    gain = FEATURE_LENGTH / math.sqrt(down * across)
    return Templates(int(down), int(across), sizes, ((0, len(sizes)),), mirror, gain)


def token_tile(pyramid: Pyramid, scales: Sequence[ClassScale], tokens: int) -> float | None:
    """Return the side of a backbone's window in pixels, given the `tokens` along a window."""
    if pyramid.grid:
        return None
    smallest = pyramid.cell * math.exp(min(scale.log_sizes[0] for scale in scales))
    affordable = min(pyramid.lengths[1], _piece_side(pyramid, scales)) / MOST_TILES_ALONG
    return max(tokens * smallest / TOKENS_PER_OBJECT, affordable)


def usual_overlap(examples: Examples, same: bool) -> float:
    """Return the NMS limit for boxes of the same class or of different ones."""
    nearest = []
    for example in examples:
        objects = example.truth
        labels, boxes = (
            np.array(objects.labels, str)[~objects.difficult],
            objects.boxes[~objects.difficult],
        )
        for rows in row_blocks(len(boxes), len(boxes)):
            overlaps = box_overlaps(boxes[rows], boxes)
            np.fill_diagonal(overlaps[:, rows], 0)
            nearest.append((overlaps * ((labels[rows, None] == labels) == same)).max(axis=1))
    return float(
        np.clip(OVERLAP_MARGIN * np.percentile(np.concatenate(nearest), 98), *OVERLAPS[same])
    )


def in_pieces(
    examples: Examples, pyramid: Pyramid, scales: Sequence[ClassScale]
) -> list[Example[Objects]]:
    """Return the examples, with each large image cut into windows."""
    if pyramid.grid:
        return list(examples)
    side, pieces, few = _piece_side(pyramid, scales), [], len(examples) < FEW_IMAGES
    places: list[tuple[int, int, int]] = []
    for example in examples:
        xs, ys = (
            np.linspace(0, n, max(round(n / side), 1) + 1).astype(int) for n in example.view.size
        )
        if len(xs) == len(ys) == 2:
            pieces.append(example)
            places.append((example.group, 0, 0))
            continue
        for i, j in np.ndindex(len(ys) - 1, len(xs) - 1):
            window = int(xs[j]), int(ys[i]), int(xs[j + 1]), int(ys[i + 1])
            view = (
                View(example.view.image.cropped(window))
                if few
                else replace(example.view, window=window)
            )
            pieces.append(replace(example, view=view, truth=_within(example.truth, window)))
            places.append((example.group, i, j))
    if not few:
        return pieces
    # With few images, pieces are held out, each grouped with the same piece of the image's copies.
    return [
        replace(piece, group=places.index(place), number=n)
        for n, (piece, place) in enumerate(zip(pieces, places, strict=True))
    ]


def _piece_side(pyramid: Pyramid, scales: Sequence[ClassScale]) -> float:
    largest = math.exp(max(scale.log_sizes[2] + scale.log_aspect / 2 for scale in scales))
    return pyramid.cell * max(PIECE_CELLS, PIECE_OBJECTS * largest)


def _within(objects: Objects, window: tuple[int, int, int, int]) -> Objects:
    cut = np.clip(objects.boxes, window[:2] * 2, window[2:] * 2)
    share = (cut[:, 2:] - cut[:, :2]).prod(axis=1) / np.maximum(
        (objects.boxes[:, 2:] - objects.boxes[:, :2]).prod(axis=1), 1e-9
    )
    seen = np.flatnonzero(share > 0)
    return Objects(
        cut[seen] - window[:2] * 2,
        tuple(objects.labels[row] for row in seen),
        (objects.difficult | (share < KEPT_SHARE))[seen],
        None if objects.crowd is None else objects.crowd[seen],
    )
