"""Choosing the resolution from what each grid would lose of the training masks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.ndimage import minimum_filter
from skimage.measure import label as label_regions

from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.problems.grid import VOID_SITE
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.sites.resolution import Resolution
from visionstruct.sites.truth import shrunk

# The most masks that are surveyed, and the first few, which rule out a grid quickly.
SURVEYED_MASKS, FIRST_MASKS = 40, 8
SURVEYED_PIXELS = 12_000_000  # the survey's budget; a pixel counts once for each class in its mask
ENOUGH = 0.97  # the IoU that masks must keep through a grid; annotators agree no better
GRIDS = (48, 64, 96, 128, 160)  # candidates, in sites along the longer side
FINEST_SCENE = Resolution(GRIDS[-1])
STRIDES = (8, 6, 4, 3, 2)  # candidates, in pixels to a site
FEWEST_SITES = 48  # the fewest sites along a tiled image; with fewer it is mostly border
# Objects fill their frame if they are few, and keep this IoU through this coarse grid.
ROUGH_GRID, ROUGH_ENOUGH = 32, 0.75
MANY_REGIONS = 4  # objects are few below this many regions of a class per image
WORTH_TRYING = 0.6  # the IoU that another resolution must keep, to enter the trial
SPECK = 0.01  # a region under this share of its class's largest is not counted


def choose_resolution(
    examples: Sequence[Example[MaskTruth]], classes: int
) -> tuple[list[Resolution], str]:
    """Return the coarsest resolution that keeps the masks, then its rivals, and the reason.

    Objects that fill their frame are as large as the image, whatever its size, so they get a grid.
    Cracks and cells have a size in pixels, and a larger image holds more of them.
    """
    masks = _some_masks(examples)

    @cache
    def kept(resolution: Resolution) -> float:
        return _kept(masks, resolution, classes)

    def suffices(resolution: Resolution) -> bool:
        """Whether the masks survive this grid. The first few rule out most grids cheaply."""
        return (
            _kept(masks[:FIRST_MASKS], resolution, classes) >= WORTH_TRYING
            and kept(resolution) >= ENOUGH
        )

    longest = np.median([max(view.size) for view, _ in masks])
    candidates = [Resolution(None, n) for n in STRIDES if longest >= n * FEWEST_SITES]
    if framed := are_object_centric(masks, classes):
        candidates = [*map(Resolution, GRIDS), *candidates]
    candidates.append(Resolution(None))
    place = next(n for n, one in enumerate(candidates) if one == candidates[-1] or suffices(one))
    chosen, coarser = candidates[place], candidates[max(place - 1, 0) : place]
    reason = f"the masks keep an IoU of {kept(chosen):.3f}"
    reason += "".join(f" ({kept(one):.3f} with {one.describe()})" for one in coarser)
    if chosen.grid:  # a whole-image model has the tiles' filters too, so it needs no rival
        return [chosen], reason
    scene = next((one for one in map(Resolution, GRIDS) if suffices(one)), FINEST_SCENE)
    wider = [Resolution(None, n) for n in [2 * chosen.stride] if longest >= 2 * n * FEWEST_SITES]
    # Objects scattered on a background keep their size in a smaller field, so they need tiles.
    scattered = not framed and all(view.image.background for view, _ in masks)
    rivals = wider if scattered else [*wider, scene]
    return [chosen, *(one for one in rivals if kept(one) >= WORTH_TRYING)], reason


def are_object_centric(masks: list[tuple[View, np.ndarray]], classes: int) -> bool:
    few = np.median([_regions(labels, classes) for _, labels in masks]) < MANY_REGIONS
    return bool(few) and _kept(masks, Resolution(ROUGH_GRID), classes) >= ROUGH_ENOUGH


def is_thin(examples: Sequence[Example[MaskTruth]], resolution: Resolution) -> bool:
    """Whether most of the figure's sites lie on its outline, as those of cracks and vessels do."""
    inside = total = 0
    for view, labels in _some_masks(examples, FIRST_MASKS):
        figure = shrunk(labels, resolution.shape(resolution.scaled(view))) > 0
        inside += int(minimum_filter(figure, 3).sum())
        total += int(figure.sum())
    return 2 * inside < total


def _some_masks(
    examples: Sequence[Example[MaskTruth]], most: int = SURVEYED_MASKS
) -> list[tuple[View, np.ndarray]]:
    informative = [example for example in examples if len(example.truth.present) > 1] or examples
    masks, pixels = [], 0
    for number in np.random.default_rng(0).permutation(len(informative))[:most]:
        example = informative[number]
        masks.append((example.view, example.truth.labels()))
        pixels += masks[-1][1].size * len(example.truth.present)
        if pixels > SURVEYED_PIXELS and len(masks) > 2:
            break
    return masks


def _kept(masks: list[tuple[View, np.ndarray]], resolution: Resolution, classes: int) -> float:
    """Return the IoU of the masks through a grid: the lower of two classes, or the mean of more."""
    counts = np.zeros((classes + 1, classes + 1))
    for view, labels in masks:
        back = shrunk(shrunk(labels, resolution.shape(resolution.scaled(view))), labels.shape)
        pairs = (labels.ravel() - np.int32(VOID_SITE)) * (classes + 1) + (back.ravel() - VOID_SITE)
        counts += np.bincount(pairs, minlength=counts.size).reshape(counts.shape)
    known = counts[1:, 1:]
    both, true, found = known.diagonal(), known.sum(axis=1), known.sum(axis=0)
    ious = (both / np.maximum(true + found - both, 1))[true > 0]
    return float(ious.min(initial=1) if classes == 2 or not len(ious) else ious.mean())


def _regions(labels: np.ndarray, classes: int) -> float:
    """Count the figure's regions or, with several classes, the mean regions per class."""
    counts = []
    for number in np.intersect1d(labels, range(classes == 2, classes)):
        areas = np.bincount(label_regions(labels == number).ravel())[1:]
        counts.append(np.count_nonzero(areas > SPECK * areas.max()))
    return float(np.mean(counts or 0))
