"""Joins `StructuredSVM`'s examples to the solver, for the search for C and for the fit itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from visionstruct.ssvm.cccp import LatentSet
from visionstruct.ssvm.choosing_c import Trial, rule_for
from visionstruct.ssvm.examples import Examples, losses_of, predictions
from visionstruct.ssvm.joint_kernel import AtomProblem, PairSpace
from visionstruct.ssvm.problem import provides
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Solve, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

_PREDICTING = ("inference", "batch_inference")
MAX_ROUNDS = 50  # the limit on CCCP rounds for unlabelled nodes; about ten usually suffice


class Training:
    """Makes the `Trial` that `choose_c` and the final fit run on."""

    def __init__(
        self, examples: Examples, settings: Settings, workers: Workers, space: PairSpace | None
    ) -> None:
        self.examples, self.settings, self.workers, self.space = examples, settings, workers, space
        self.problem, self.xs, self.ys = examples.problem, examples.xs, examples.ys
        if space:
            self.problem, self.xs = AtomProblem(space), range(len(self.ys))

    def trial(self) -> Trial:
        can_predict = any(provides(self.examples.problem, name) for name in _PREDICTING)
        labels = self.examples.labels * can_predict  # without inference, no example can be held out
        return Trial(self.examples.weights, labels, self._open, self._losses, self._rule)

    @contextmanager
    def _open(self, weights: np.ndarray) -> Iterator[Solve]:
        problem, xs, ys, workers, space = self.problem, self.xs, self.ys, self.workers, self.space
        # The search for C leaves unlabelled nodes out, which costs one round and not several.
        if self.examples.has_hidden and weights is self.examples.weights and not space:
            yield partial(LatentSet(problem, xs, ys, workers, weights).solve_from_gaps, MAX_ROUNDS)
            return
        with open_training_set(problem, xs, ys, workers, space, weights) as training_set:
            yield partial(solve, training_set)

    def _losses(self, w: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        problem, space = self.examples.problem, self.space
        xs, ys = (_some(part, chosen) for part in (self.examples.xs, self.ys))
        found = predictions(problem, xs, space.weights(w) if space else w)
        return np.array(losses_of(problem.loss, ys, found), float)

    def _rule(self) -> float:
        weights = self.examples.weights * (self.examples.labels > 0)
        examples = self.problem, self.xs, self.ys
        # The rule asks about a few examples, one by one, so the rest are never prepared.
        with open_training_set(*examples, Workers(), self.space, weights, [0]) as training_set:
            return rule_for(training_set, self.settings)


def _some(items: Any, chosen: np.ndarray) -> Any:
    return items[chosen] if isinstance(items, np.ndarray) else [items[n] for n in chosen]
