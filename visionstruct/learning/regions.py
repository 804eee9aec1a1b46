"""A `Regions` model over measurements of each node, for the apps that find objects in a map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visionstruct.persistence.archive import storable
from visionstruct.problems.regions import Forest, Regions
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Fit

KNOTS = 2, 10, 25, 50, 75, 90, 98  # the percentiles of a measurement at which its function may bend
C_PER_OBJECT = 0.1  # chosen on held-out training images of nuclei; tenfold changes little
TOLERANCE = 0.03  # the gap to train to; a smaller one chose the same regions
EXAMPLES = 16  # the forests are pooled into this many examples, to cut the overhead per pass


class Case(NamedTuple):
    """One map's forest, with its truth."""

    measures: np.ndarray  # (nodes, measurements)
    parents: np.ndarray
    holds: np.ndarray  # the number of true objects that each node could stand for
    preference: np.ndarray  # among several right nodes, the highest value is the target


@storable("region-model/1")
@dataclass(frozen=True, eq=False)
class RegionModel:
    """Scores candidate regions, by a sum of piecewise-linear functions of their measurements."""

    columns: np.ndarray  # the measurement that each ramp reads
    starts: np.ndarray  # the value at which each ramp leaves 0
    widths: np.ndarray  # the distance over which each ramp rises to 1
    w: np.ndarray  # (numbers of objects, ramps + 1)

    def ramps(self, measures: np.ndarray) -> np.ndarray:
        return np.clip((measures[:, self.columns] - self.starts) / self.widths, 0, 1)

    def scores(self, measures: np.ndarray) -> np.ndarray:
        """Score each node for each number of objects, as `best_regions` takes them."""
        return self.ramps(measures) @ self.w[:, :-1].T + self.w[:, -1]


def fit_regions(cases: Sequence[Case], most: int, seed: int) -> tuple[RegionModel, Fit]:
    """Train by the structured SVM. A node may stand for up to `most` objects."""
    every = np.vstack([case.measures for case in cases])
    knots = [np.unique(np.percentile(column, KNOTS)) for column in every.T]
    model = RegionModel(
        np.repeat(np.arange(len(knots)), [len(own) - 1 for own in knots]),
        np.concatenate([own[:-1] for own in knots]),
        np.concatenate([np.diff(own) for own in knots]),
        np.zeros(0),
    )
    problem = Regions(most)
    pooled = [_pooled(cases[first::EXAMPLES]) for first in range(min(EXAMPLES, len(cases)))]
    xs: list[Forest] = [(model.ramps(case.measures), case.parents) for case in pooled]
    ys = [problem.truth(case.parents, case.holds, case.preference[:, None]) for case in pooled]
    # The slack is a mean over the examples, and each example's loss a sum over its objects.
    settings = Settings(C_PER_OBJECT * len(xs), "one-slack", tol=TOLERANCE, seed=seed)
    with open_training_set(problem, xs, ys, Workers()) as training_set:
        found = solve(training_set, settings)
    fit = Fit("the regions", settings.C, found.certificate, found.history)
    return replace(model, w=found.w.reshape(most, -1)), fit


def _pooled(cases: Sequence[Case]) -> Case:
    firsts = np.cumsum([0, *(len(case.parents) for case in cases)])
    moved = [
        case._replace(parents=np.where(case.parents < 0, -1, case.parents + first))
        for case, first in zip(cases, firsts, strict=False)
    ]
    return Case(*map(np.concatenate, zip(*moved, strict=True)))
