"""Posing and scoring the parts model of one class, on its windows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from visionstruct.learning.examples import Example, weights_of
from visionstruct.learning.learner import Posed
from visionstruct.learning.tuner import Tuner
from visionstruct.localize.options import LocalizeOptions
from visionstruct.localize.proposals import ClassModel
from visionstruct.localize.windows import Window, with_first
from visionstruct.metrics.detection import HIT_OVERLAP
from visionstruct.metrics.ranking import Ranking
from visionstruct.persistence.archive import fingerprint
from visionstruct.problems.parts import CompletedParts, PartsProblem
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set

USUAL_C = 300.0  # the C for placements whose cells have unit length
MEASURED_WINDOWS = 50  # the windows sampled to measure that length
# The share of their weights that a class's components have in common. Each has few objects, so
# without sharing, the chance of the clustering decides the AP.
SHARING = 0.7


@dataclass
class PartsLearner:
    """Trains one class's templates.

    `model` is the latest fit, from which each round of the concave-convex procedure starts.
    """

    tuner: Tuner
    options: LocalizeOptions
    model: ClassModel
    examples: list[Example[Window]] = field(default_factory=list)

    @property
    def problem(self) -> PartsProblem:
        """The problem for inference with the templates' own weights, which `model` holds."""
        return PartsProblem(self.model.templates, self.options.loss, self.options.node_budget)

    def stratum(self, truth: Window) -> bool:
        return truth.truth.first is not None

    def run_round(self, step: str, left_out: set[int]) -> None:
        """Run one round of CCCP: solve roughly without `left_out`, then update each h."""
        with self.pose([e for e in self.examples if e.group not in left_out]) as posed:
            self.model = posed.predictor(self.tuner.trial(self.model.label, step, posed))
        self.complete()

    def complete(self) -> None:
        problem, w = self.problem, self.model.w
        self.examples = [
            replace(e, truth=with_first(e.truth, problem.latent_inference(*e.truth, w)))
            for e in self.examples
        ]

    @contextmanager
    def pose(self, examples: Sequence[Example[Window]]) -> Iterator[Posed[ClassModel]]:
        model, options = self.model, self.options
        shared = PartsProblem(model.templates, options.loss, options.node_budget, SHARING)
        problem = CompletedParts(shared)
        inputs = [example.truth.patches for example in examples]
        truths = [(e.truth.truth, e.truth.truth.first) for e in examples]
        objects = [(x, h) for x, (_, h) in zip(inputs, truths, strict=True) if h]
        sample = objects[:: len(objects) // MEASURED_WINDOWS + 1]
        lengths = [
            (model.templates.parts(x[h.patch], *h[2:], False) ** 2).sum(2) for x, h in sample
        ]
        workers, weights = self.tuner.workspace.workers, weights_of(examples)
        with open_training_set(problem, inputs, truths, workers, None, weights) as hosted:
            yield Posed(
                partial(solve, hosted),
                lambda w: replace(model, w=shared.mixed(w)),
                float(f"{USUAL_C / (float(np.mean(lengths or 1)) or 1):.2g}"),
                transferable=True,
                start=shared.mixed(model.w, -0.5) if model.w.any() else None,
                key=fingerprint((model.w, len(examples))),
                steady=True,  # the box head makes up for what another C would gain
            )

    def score(self, predictor: ClassModel, examples: Sequence[Example[Window]]) -> float:
        """Return the AP over the windows, from each one's best box."""
        best = [self._best(predictor, example.truth) for example in examples]
        order = np.argsort([-score for score, _ in best], kind="stable")
        hits = np.array([overlap >= HIT_OVERLAP for _, overlap in best])
        objects = np.array([self.stratum(example.truth) for example in examples])
        return Ranking(hits[order], order, objects).ap() if objects.any() else 0.0

    def baseline_score(self, examples: Sequence[Example[Window]]) -> float:
        """Return 0: the background windows are the hardest of many, so chance would
        find nothing."""
        return 0.0

    chance_score = baseline_score

    def _best(self, model: ClassModel, window: Window) -> tuple[float, float]:
        """Return the score and the overlap of a window's best placement."""
        costs = [np.where(each < 0, -np.inf, 0) for each in window.truth.overlaps]
        place, score = self.problem.best(window.patches, model.w, costs)
        return (score, window.truth.overlaps[place.patch][place[2:]]) if place else (-math.inf, 0)
