"""From a density map to scored points. No one way is best on all data, so there are three.

- `peaks`: a peak's height gives its chance of being an object. An image gets as many of its highest
  peaks as those chances add up to, which varies less than the number above a threshold.
- `sum`: as many points as the map's sum says, shared among its basins, as overlaps need.
- `regions`: `problems.Regions` chooses basins or their mergers, each for one to three objects.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from visionstruct.datasets.records import Detections
from visionstruct.features.basins import Basins, find_basins
from visionstruct.features.views import View
from visionstruct.inference.regions import best_regions, owners_of
from visionstruct.learning.probabilities import Sigmoids
from visionstruct.learning.regions import RegionModel
from visionstruct.localize.points.density import BLOB, HEIGHT, Density
from visionstruct.persistence.archive import storable
from visionstruct.sites.pyramid import smooth

Way = Literal["peaks", "sum", "regions"]
Chosen = tuple[np.ndarray, np.ndarray, np.ndarray]  # for each point: its node, score and offset

FLOOR = 0.02  # sites of the map below this belong to no basin
LARGEST = 400  # the most sites in a merged region; three blobs never exceed it
MOST_IN_REGION = 3  # the most objects that one region can stand for
# Smaller probabilities are not summed, or a large empty image would add up to objects.
UNLIKELY = 0.05

_STEP = 1e-6  # how far below 0 the best uncounted point is put


@storable("point-counter/1")
@dataclass(frozen=True, eq=False)
class Counter:
    way: Way
    mass: float = HEIGHT * 2 * np.pi * BLOB**2  # the map's sum for one object
    regions: RegionModel | None = None
    # From log height to probability; with None, the log height is the score.
    chances: Sigmoids | None = None
    floor: float = FLOOR
    largest: float = LARGEST
    unlikely: float = UNLIKELY

    def basins(self, maps: np.ndarray) -> Basins:
        relief = smooth(maps.sum(axis=0))
        return find_basins(relief, relief > self.floor, 0.0, self.largest)

    def masses(self, basins: Basins, maps: np.ndarray) -> np.ndarray:
        """Sum each class's map over each node, as (classes, nodes), in objects."""
        return np.array([basins.summed(own.ravel()[basins.pixels]) for own in maps]) / self.mass

    def measures(self, basins: Basins, maps: np.ndarray) -> np.ndarray:
        mass = self.masses(basins, maps).sum(axis=0)
        passes = basins.depths, basins.of_parent(basins.depths, 1)
        sizes = mass, mass * basins.at_edge(), basins.areas, basins.peaks
        return np.column_stack([*sizes, *basins.shapes(), *passes])

    def __call__(self, maps: np.ndarray, labels: Sequence[str], view: View) -> Detections:
        """Return the candidate points in the view's pixels, best first. A threshold picks the
        counted.
        """
        basins = self.basins(maps)
        masses, leaves = self.masses(basins, maps), np.arange(basins.leaves.max() + 1)
        chosen: Chosen
        if self.way == "peaks":
            scores = np.log(basins.peaks[leaves], dtype=float)
            if self.chances:
                chances = self.chances(scores)
                odds = self.chances.slopes * scores + self.chances.offsets
                scores = _cut(odds, chances[chances >= self.unlikely].sum())
            chosen = leaves, scores, np.zeros(len(leaves))
        elif self.way == "sum":
            chosen = _by_sum(masses.sum(axis=0)[leaves])
        else:
            assert self.regions
            scores = self.regions.scores(self.measures(basins, maps))
            chosen = _by_regions(scores, basins.parents, leaves)
        order = np.argsort(-chosen[1], kind="stable")
        nodes, scores, offsets = chosen[0][order], chosen[1][order], chosen[2][order]
        centres, spreads = basins.moments(maps.sum(axis=0).ravel()[basins.pixels] ** 2.0 + 1e-9)
        # Several points of one node lie along its longer axis, as far apart as it is stretched.
        sizes, axes = np.linalg.eigh(spreads[nodes])
        places = centres[nodes] + offsets[:, None] * np.sqrt(np.diff(sizes)) * axes[:, :, 1]
        places = ((places + 0.5) * np.divide(view.size, maps.shape[:0:-1])).clip(0, view.size)
        names = tuple(labels[k] for k in masses.argmax(axis=0)[nodes])
        return Detections(np.tile(places, 2), names, scores.astype(float))


def _cut(scores: np.ndarray, total: float) -> np.ndarray:
    """Shift the scores as little as possible, so that `round(total)` of them are at least 0."""
    ranked = np.concatenate([[np.inf], np.sort(scores)[::-1], [-np.inf]])
    last, following = ranked[round(total) :][:2]
    return scores - min(max(0, following + _STEP), last)


def _by_sum(masses: np.ndarray) -> Chosen:
    """Count by the sum: each basin gets its whole objects, and the largest remainders the rest."""
    nodes, ranks = _repeated(np.ceil(masses).astype(int))
    scores = _cut(masses[nodes] - ranks - 0.5, masses.sum())
    counts = np.bincount(nodes, scores >= 0, len(masses))[nodes]
    return nodes, scores, _offsets(ranks, counts) * (scores >= 0)


def _by_regions(scores: np.ndarray, parents: np.ndarray, leaves: np.ndarray) -> Chosen:
    """Count by regions: the chosen nodes score above 0, and the leaves outside them below."""
    counts = best_regions(scores, parents)
    counts[leaves[owners_of(counts, parents)[leaves] < 0]] = 1
    nodes, ranks = _repeated(counts)
    return nodes, scores[nodes, counts[nodes] - 1], _offsets(ranks, counts[nodes])


def _repeated(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeat each node by its count, and number the repeats from 0."""
    nodes = np.repeat(np.arange(len(counts)), counts)
    return nodes, np.arange(len(nodes)) - (np.cumsum(counts) - counts)[nodes]


def _offsets(ranks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return even steps that have a mean of 0 and a variance of 1."""
    return (ranks - (counts - 1) / 2) / np.sqrt(np.maximum(counts**2 - 1, 1) / 12)


@storable("point-detector/1")
@dataclass(frozen=True, eq=False)
class PointDetector:
    labels: tuple[str, ...]
    density: Density
    counter: Counter

    def __call__(self, view: View) -> Detections:
        return self.counter(self.density(view), self.labels, view)

    def heat_map(self, view: View, label: str) -> np.ndarray:
        return self.density(view)[self.labels.index(label)]
