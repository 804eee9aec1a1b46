"""Telling a mask's objects apart, and measuring them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from visionstruct.metrics.objects import object_counts, object_metrics
from visionstruct.persistence.archive import storable
from visionstruct.problems.grid import VOID_SITE
from visionstruct.segment.grid.sites import Sites

RIM_WEIGHTS = (0.0, 0.5, 1.0)
LEVELS = (0.5, 0.65, 0.8, 0.9)
SMALLEST_SEED = 0.03  # of its region's largest; a smaller one is noise, and not a second object
DAB_SLENDERNESS = 2.5  # a dab's squared length over its area, at most; a disc has 1.3

EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


@storable("splitter/1")
@dataclass(frozen=True)
class Watershed:
    """Objects grow from their interiors, which are neither rims nor contacts."""

    rim_weight: float
    level: float  # from which a site is an interior
    smallest_seed: float = SMALLEST_SEED

    def interiors(self, boundaries: np.ndarray) -> np.ndarray:
        """From 0 to 255."""
        rim, contact = boundaries
        return (255 * (1 - self.rim_weight * rim) * (1 - contact)).astype(np.uint8)

    def split(self, region: np.ndarray, interiors: np.ndarray) -> np.ndarray | None:
        """The objects of one connected region, from 1; None if it is one object."""
        from skimage.segmentation import watershed

        seeds, count = ndimage.label(region & (interiors >= 255 * self.level))
        if count < 2:
            return None
        areas = np.bincount(seeds.ravel())[1:]
        kept = np.append(False, areas >= self.smallest_seed * areas.max())
        seeds = (np.cumsum(kept, dtype=np.int32) * kept)[seeds]
        return watershed(255 - interiors, seeds, connectivity=2, mask=region)


WATERSHEDS = tuple(Watershed(*pair) for pair in product(RIM_WEIGHTS, LEVELS))
USUAL_WATERSHED = Watershed(0.5, 0.8)


def number_objects(
    labels: np.ndarray,
    things: Sequence[int],
    watershed: Watershed | None = None,
    interiors: np.ndarray | None = None,
) -> tuple[np.ndarray, list[int]]:
    """A number from 1 for each object of the classes `things`, and the class of each."""
    numbers, classes = np.zeros(labels.shape, np.int32), list[int]()
    for thing in things:
        regions, count = ndimage.label(labels == thing, EIGHT_NEIGHBOURS)
        for region, box in enumerate(ndimage.find_objects(regions, count) if count else (), 1):
            own = regions[box] == region
            parts = (
                watershed.split(own, interiors[box])
                if watershed and interiors is not None
                else None
            )
            numbers[box][own] = len(classes) + (1 if parts is None else parts[own])
            classes += [thing] * (1 if parts is None else int(parts.max()))
    return numbers, classes


def seeded(numbers: np.ndarray, seeds: np.ndarray, relief: np.ndarray | None = None) -> np.ndarray:
    """The objects, numbered anew: one stroke joins those that it crosses, and several split one.

    `seeds` numbers the strokes. A split follows the valleys of `relief`, or else the necks.
    """
    from skimage.segmentation import relabel_sequential, watershed

    touched = np.isin(numbers, numbers[seeds > 0]) & (numbers > 0)
    if touched.any():
        (box,) = ndimage.find_objects(touched.view(np.uint8))
        depth = ndimage.distance_transform_edt(np.pad(touched[box], 1))[1:-1, 1:-1]
        depth *= 1 if relief is None else (relief[box] + 1.0) / 256
        grown = watershed(-depth, seeds[box], connectivity=2, mask=touched[box])
        numbers = numbers.copy()
        numbers[box][grown > 0] = numbers.max() + grown[grown > 0]
    return relabel_sequential(numbers)[0].astype(np.int32)


def following_strokes(
    numbers: np.ndarray,
    strokes: np.ndarray,
    things: Sequence[int],
    right: np.ndarray,
    interiors: np.ndarray | None,
) -> np.ndarray:
    """The objects, split and joined by the strokes. `right` is where no stroke mended the mask."""
    # A stroke that only adds a part to an object does not mark another one.
    new = 2 * np.bincount(numbers.ravel(), right.ravel()) <= np.bincount(numbers.ravel())
    telling = right | new[numbers]
    for thing in things:
        if (painted := strokes == thing).any():
            seeds = stroke_numbers(painted)
            numbers = seeded(numbers, seeds * np.isin(seeds, seeds[telling]), interiors)
    return numbers


def classes_of_objects(numbers: np.ndarray, labels: np.ndarray) -> list[int]:
    """The class of each object, which are numbered from 1 with no gap."""
    firsts = np.unique(np.append(0, numbers), return_index=True)[1][1:] - 1
    return labels.ravel()[firsts].tolist()


def stroke_numbers(painted: np.ndarray, dabs_only: bool = False) -> np.ndarray:
    """A number for each stroke or, with `dabs_only`, for each that is about as long as wide."""
    numbers = ndimage.label(painted, EIGHT_NEIGHBOURS)[0]
    for number, box in enumerate(ndimage.find_objects(numbers) if dabs_only else (), 1):
        own = numbers[box] == number
        if max(own.shape) ** 2 > DAB_SLENDERNESS * own.sum():
            numbers[box][own] = 0
    return numbers


Case = tuple[Sites, np.ndarray, np.ndarray]  # the truth, the labels found and the boundary maps


def choose_watershed(
    cases: Sequence[Case], things: Sequence[int], candidates: Sequence[Watershed]
) -> Watershed | None:
    """The one with the best object F1, or None if splitting gains nothing."""

    def f1(watershed: Watershed | None) -> float:
        counts = []
        for sites, labels, boundaries in cases:
            assert sites.instances is not None
            interiors = watershed.interiors(boundaries) if watershed else None
            found = number_objects(labels, things, watershed, interiors)
            counts.append(object_counts(sites.instances, found[0], sites.labels == VOID_SITE))
        return object_metrics(counts)["object_f1"]

    return max([None, *candidates], key=f1)
