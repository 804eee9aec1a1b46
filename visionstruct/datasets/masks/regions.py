"""Store sets of pixels as COCO's run lengths, which go down each column in turn."""

from collections.abc import Sequence

import numpy as np

from visionstruct.datasets.images.source import Size

Region = bytes  # compressed, so that a data set's regions fit in memory
_FAR_OUTSIDE = 4  # limit on a corner, in image sizes; pycocotools takes memory in proportion


def polygon_region(outlines: Sequence[Sequence[float]], place: str, size: Size) -> Region:
    """Encode the pixels inside any of the outlines, each of which is x, y, x, y, …"""
    from pycocotools import mask as coco

    if any(abs(value) > _FAR_OUTSIDE * max(size) for points in outlines for value in points):
        raise ValueError(f"{place} has a polygon far outside the image")
    # Fewer than three corners enclose nothing.
    polygons = [list(points) for points in outlines if len(points) >= 6]
    return coco.merge(coco.frPyObjects(polygons or [[0.0] * 6], size[1], size[0]))["counts"]


def runs_region(runs: Sequence[int], size: Size) -> Region:
    """Encode run lengths as a region. The first run is of the pixels outside."""
    from pycocotools import mask as coco

    return coco.frPyObjects({"size": size[::-1], "counts": runs}, size[1], size[0])["counts"]


def patch_region(bits: np.ndarray, at: Size, size: Size) -> Region:
    """Encode a small mask whose top left corner lies `at` (x, y) as a region."""
    x, y = np.add(np.nonzero(bits.T), np.reshape(at, (2, 1)))
    pixels = (x * size[1] + y)[(x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])]
    edges = np.setxor1d(pixels, pixels + 1, assume_unique=True)
    return runs_region(np.diff(edges, prepend=0, append=size[0] * size[1]).tolist(), size)


def run_lengths(region: Region) -> np.ndarray:
    """Decode a region's run lengths. pycocotools can only decode a region onto a whole canvas."""
    digits = np.frombuffer(region, np.uint8).astype(np.int64) - 48  # five bits each, lowest first
    ends = np.flatnonzero(digits < 32) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(len(digits)) - np.repeat(ends - lengths, lengths)
    runs = np.add.reduceat((digits & 31) << 5 * places, ends - lengths)
    runs -= (digits[ends - 1] >> 4) << 5 * lengths  # the sign
    for first in (1, 2):  # each run is stored as its difference from the last of its kind
        runs[first::2] = runs[first::2].cumsum()
    return runs


def pixels_of(region: Region) -> np.ndarray:
    """Return a region's pixels, as indices into a canvas that is flattened column by column."""
    runs = run_lengths(region)
    inside = runs[1::2]
    return np.repeat(runs[::2].cumsum()[: len(inside)], inside) + np.arange(inside.sum())
