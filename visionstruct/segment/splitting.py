"""Splitting a mask into objects, by a structured model that chooses among nested regions.

1. The relief is high inside an object: where the site classifier sees no rim, and far from the
   mask's outline.
2. Its basins and their mergers are the candidates (`features.basins`).
3. `problems.Regions` chooses those that look like one object.
4. What is left over is an object too if it is large. Otherwise it joins the object that it touches,
   or else is dropped as a speck.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from visionstruct.features.basins import Basins, find_basins
from visionstruct.inference.regions import best_regions, owners_of
from visionstruct.learning.examples import Example
from visionstruct.learning.regions import Case, RegionModel, fit_regions
from visionstruct.learning.workspace import Workspace
from visionstruct.metrics.objects import MATCH_IOU
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.segment.objects import compacted, grow, number_objects
from visionstruct.segment.structured.patches import Patch, Patches
from visionstruct.sites.logits import Logits
from visionstruct.sites.pyramid import smooth
from visionstruct.sites.truth import nearest

# The relief's scale is such that a sure rim lies 1 below an interior. These values were chosen on
# held-out training images of nuclei, whose F1 changes by under 0.01 if one is halved or doubled.
NECKS = 0.2  # the weight of the log distance to the outline
SHALLOW, DEEP = 0.02, 0.2  # a shallower pass is noise; a deeper one usually parts two objects
LARGEST = 12  # the largest candidate, as a multiple of the largest training object
MOST_SITES = 16_000_000  # the most training sites, to bound the time
FEWEST_OBJECTS = 3  # the fewest from which a splitter is trained


@storable("region-splitter/1")
@dataclass(frozen=True, eq=False)
class Splitter:
    model: RegionModel | None  # None only while it is being trained
    largest: float  # the largest candidate's area, in sites
    speck: float  # a part that was not chosen is dropped if it is smaller than this
    necks: float = NECKS
    shallow: float = SHALLOW
    deep: float = DEEP

    def interiors(self, boundaries: np.ndarray) -> np.ndarray:
        """Return how surely each site is inside an object, from 0 on a rim or contact to 255."""
        rim, contact = boundaries
        return (255 * (1 - rim) * (1 - contact)).astype(np.uint8)

    def objects(
        self, kinds: np.ndarray, interiors: np.ndarray, shape: tuple[int, int]
    ) -> np.ndarray:
        """Number each pixel's object, from 1. `kinds` is 0 on the ground; `shape` is the grid's."""
        assert self.model
        basins, measures = self.candidates(nearest(kinds, shape), nearest(interiors, shape))
        counts = best_regions(self.model.scores(measures), basins.parents)
        owners = np.append(owners_of(counts, basins.parents) + 1, 0).astype(np.int32)
        numbers = np.ascontiguousarray(nearest(owners[basins.leaves], kinds.shape))
        del basins
        if shape != kinds.shape:
            numbers *= nearest(nearest(kinds, shape), kinds.shape) == kinds
        rest = kinds * (numbers == 0)
        rest = number_objects(rest, np.unique(rest[rest > 0]).tolist())[0]
        left = rest[rest > 0]
        large = np.bincount(left)[left] >= self.speck * kinds.size / np.prod(shape)
        numbers[rest > 0] = large * (left + len(owners))
        grow(numbers, kinds)
        return compacted(numbers)

    def candidates(self, kinds: np.ndarray, interiors: np.ndarray) -> tuple[Basins, np.ndarray]:
        """Build the forest of candidate regions, and measure each node."""
        inside = interiors / np.float32(255)
        relief = smooth(inside + np.float32(self.necks) * np.log1p(_distances(kinds)))
        basins = find_basins(relief, kinds, self.shallow, self.largest)
        del relief
        areas, seams = basins.areas, basins.along_seams()
        merged, cut, usual = seams > 0, basins.at_edge(), self._usual_area(basins)
        halves = np.append(areas, 0)  # the area of each node's smaller child; a leaf's own
        np.minimum.at(halves, basins.parents, areas)
        neck = np.where(merged, seams / np.sqrt(halves[:-1]), 3)
        along = np.where(merged, basins.along_seams(inside) / np.maximum(seams, 1), 1)
        measures = [
            np.log(areas),
            np.log(areas / usual) * ~cut,
            np.log(areas / usual) * cut,
            np.log(halves[:-1] / usual) * merged,
            *basins.shapes(),
            basins.summed(inside.ravel()[basins.pixels]) / areas,
            inside.ravel()[basins.summits],
            # The pass inside the node, then the one around it.
            *(basins.depths, along, neck),
            *(basins.of_parent(basins.depths, 1), basins.of_parent(along, 0)),
            basins.of_parent(neck, 0),
        ]
        return basins, np.column_stack(measures)

    def _usual_area(self, basins: Basins) -> float:
        """Estimate an object's area, as the median of the regions with no deep pass."""
        whole = basins.upwards(basins.depths > self.deep) == 0
        areas = np.sort(basins.areas[whole & ~basins.of_parent(whole, 0).astype(bool)])
        return areas[np.searchsorted(areas.cumsum(), areas.sum() / 2)] if len(areas) else 1.0


def kinds_of(labels: np.ndarray, things: Sequence[int]) -> np.ndarray:
    """Give each class of objects a number from 1, and give 0 to the other classes and to void."""
    table = np.zeros(max(labels.max(), *things) + 2, np.uint8)
    table[list(things)] = np.arange(len(things)) % 255 + 1
    return table[labels]


def fit_splitter(workspace: Workspace, patches: Patches, things: Sequence[int]) -> Splitter | None:
    """Train the splitter on out-of-fold logits. None if the masks number too few objects."""
    windows = [window for window in patches.windows if not window.view.mirrored]
    windows = windows[:: sum(w.truth.sites.labels.size for w in windows) // MOST_SITES + 1]
    numbers = [w.truth.sites.instances for w in windows if w.truth.sites.instances is not None]
    areas = np.concatenate([[], *(np.unique(a[a > 0], return_counts=True)[1] for a in numbers)])
    if len(areas) < FEWEST_OBJECTS:
        return None
    blank = Splitter(None, LARGEST * float(areas.max()), float(np.median(areas)))
    case_of = partial(_case, blank, things, patches.classes)
    cases = workspace.threaded("learning to split objects", case_of, [*windows, *patches.varied])
    if sum(case.holds.sum() for case in cases) < FEWEST_OBJECTS:
        return None
    return replace(blank, model=fit_regions(cases, 1, patches.seed)[0])


def _case(blank: Splitter, things: Sequence[int], classes: int, window: Example[Patch]) -> Case:
    """Make a window's training example for `Regions`.

    A node is right if it matches a true object. Void is left out of the mask.
    """
    sites, scores = window.truth.sites, window.truth.scores
    assert scores is not None and sites.instances is not None
    logits = Logits(scores, classes)
    kinds = kinds_of(logits.labels, things) * (sites.labels >= 0)
    basins, measures = blank.candidates(kinds, blank.interiors(logits.boundaries))
    overlaps = basins.overlaps(compacted(sites.instances))
    return Case(measures, basins.parents, (overlaps > MATCH_IOU).astype(int), overlaps)


@njit(nogil=True)
def _distances(kinds: np.ndarray) -> np.ndarray:
    """Compute the chamfer distance to the ground. SciPy's exact one takes 8 times the memory."""
    height, width = kinds.shape
    found = np.full((height + 2, width + 2), height + width, np.float32)
    for way in (1, -1):
        for row in range(height):
            for column in range(width):
                y = row + 1 if way > 0 else height - row
                x = column + 1 if way > 0 else width - column
                straight = min(found[y - way, x], found[y, x - way]) + 1
                slanted = min(found[y - way, x - 1], found[y - way, x + 1]) + 2**0.5
                found[y, x] = min(found[y, x], straight, slanted) if kinds[y - 1, x - 1] else 0
    return found[1:-1, 1:-1]
