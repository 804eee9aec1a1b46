"""Joins the multiclass problem to the solver that suits it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.problems.class_blocks import KernelMulticlassProblem, MulticlassProblem
from visionstruct.ssvm.choosing_c import Trial, rule, sampled, typical_norm
from visionstruct.ssvm.coordinate import CoordinateAscent
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.joint_kernel import SupportPair
from visionstruct.ssvm.master import State
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Observer, Solution, Solve, minimise, solve
from visionstruct.ssvm.solvers import COORDINATE_ASCENT
from visionstruct.ssvm.training_set import TrainingSet, open_training_set, relative_weights
from visionstruct.ssvm.workers import Workers

CLUSTER_SHARD = 32  # the examples in a remote shard; few, since it also extracts their features


@contextmanager
def open_classes(
    inputs: Any,
    labels: np.ndarray,
    costs: np.ndarray,
    workers: Workers,
    weights: ArrayLike | None = None,
) -> Iterator[Solve]:
    """Yield a function that solves the multiclass problem.

    `inputs` is a `Gram`, a feature matrix or, on a cluster, a list of feature vectors.
    """
    with ExitStack() as stack:

        @cache
        def training_set() -> TrainingSet:
            if isinstance(inputs, Gram):
                count, metric = len(labels), BlockMetric(inputs, copies=len(costs))
                atoms = KernelMulticlassProblem(costs, count), np.arange(count)
                return stack.enter_context(
                    open_training_set(*atoms, labels, Workers(), metric, weights)
                )
            if workers.remote:
                problem = MulticlassProblem(costs, CLUSTER_SHARD)
                return stack.enter_context(
                    open_training_set(problem, inputs, labels, workers, None, weights)
                )
            # Run in this process: a pass is one matrix product, cheaper than any transfer.
            problem = MulticlassProblem(costs)
            return stack.enter_context(
                open_training_set(problem, inputs, labels, Workers(), None, weights)
            )

        def run(settings: Settings, warm: State | None, observe: Observer | None) -> Solution:
            if settings.solver == COORDINATE_ASCENT:
                master = CoordinateAscent(
                    inputs, labels, costs, relative_weights(weights, len(labels)), settings
                )
                return minimise(master, settings, warm, observe)
            return solve(training_set(), settings, warm, observe)

        yield run


def class_trial(
    inputs: Gram | np.ndarray, labels: np.ndarray, costs: np.ndarray, weights: np.ndarray
) -> Trial:
    """Put the multiclass problem in the form that `choose_c` and the final fit run on."""
    points = inputs.points if isinstance(inputs, Gram) else inputs

    def losses(w: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        columns, rows = w.reshape(len(costs), -1).T, points[chosen]
        scores = inputs.at(rows, columns) if isinstance(inputs, Gram) else rows @ columns
        return costs[labels[chosen], scores.argmax(axis=1)]

    def first_c() -> float:
        sample = sampled(points)
        norm = inputs.mean_norm(sample) if isinstance(inputs, Gram) else typical_norm(sample)
        return rule(len(labels), costs.max(), 2 * norm)

    opened = partial(open_classes, inputs, labels, costs, Workers())
    return Trial(weights, np.ones(len(labels), int), opened, losses, first_c)


def support_pairs(coefficients: np.ndarray, classes: Sequence[Any]) -> list[SupportPair]:
    """List the support pairs in (classes, examples) coefficients, where a wrong class has −α."""
    return [
        SupportPair(int(example), classes[label], -float(coefficients[label, example]))
        for example, label in np.argwhere(coefficients.T < 0)
    ]
