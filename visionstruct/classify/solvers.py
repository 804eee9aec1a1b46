"""Joins the multiclass problem to the solver that suits it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.problems.class_blocks import KernelMulticlassProblem, MulticlassProblem
from visionstruct.ssvm.coordinate import CoordinateAscent
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.joint_kernel import SupportPair
from visionstruct.ssvm.master import State
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Observer, Solution, Solve, minimise, solve
from visionstruct.ssvm.training_set import TrainingSet, open_training_set, relative_weights
from visionstruct.ssvm.workers import Workers

CLUSTER_SHARD = 32  # a remote shard also makes its images' features, so shards are small


def class_solver(settings: Settings, *, kernel: bool, cluster: bool) -> str:
    """The solver to run. Here "auto" is kept for dual coordinate ascent, where that applies."""
    plain = not settings.squared and settings.rescaling == "margin"
    preferred = "auto" if plain else "n-slack"
    if kernel or settings.qp == "cvxopt":
        preferred = "one-slack"
    return settings.choose_solver(kernel=kernel, cluster=cluster, preferred=preferred)


@contextmanager
def open_classes(
    inputs: Any,
    labels: np.ndarray,
    costs: np.ndarray,
    workers: Workers,
    weights: ArrayLike | None = None,
) -> Iterator[Solve]:
    """`inputs` is a `Gram`, a feature matrix or, on a cluster, a list of feature vectors."""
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
            # A pass is one matrix product, which costs less than sending its result back.
            problem = MulticlassProblem(costs)
            return stack.enter_context(
                open_training_set(problem, inputs, labels, Workers(), None, weights)
            )

        def run(settings: Settings, warm: State | None, observe: Observer | None) -> Solution:
            if settings.solver == "auto":
                master = CoordinateAscent(
                    inputs, labels, costs, relative_weights(weights, len(labels)), settings
                )
                return minimise(master, settings, warm, observe)
            return solve(training_set(), settings, warm, observe)

        yield run


def support_pairs(coefficients: np.ndarray, classes: Sequence[Any]) -> list[SupportPair]:
    """From (classes, examples) coefficients, where a wrong class carries −α."""
    return [
        SupportPair(int(example), classes[label], -float(coefficients[label, example]))
        for example, label in np.argwhere(coefficients.T < 0)
    ]
