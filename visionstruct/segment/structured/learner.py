"""Posing and scoring the structured model, and choosing what a rare class's errors cost."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from visionstruct.features.cache import Stored
from visionstruct.features.views import View
from visionstruct.learning.examples import Example, hold_out, weights_of
from visionstruct.learning.learner import Posed
from visionstruct.learning.search import NO_GAIN
from visionstruct.learning.tuner import MIN_HELD_OUT, Tuner
from visionstruct.metrics.baselines import baseline_mask
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.problems.grid import VOID_SITE
from visionstruct.problems.hidden_grid import HiddenGridProblem, PartlyKnown
from visionstruct.segment.grid.sites import Sites
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.pipelines import Pipeline
from visionstruct.segment.structured.grid_model import GridModel, site_rows
from visionstruct.segment.structured.patches import Patch, Patches
from visionstruct.segment.structured.terms import Terms
from visionstruct.ssvm.cccp import LatentSet
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import Solve, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

NAME = "the segmenter"
# The model has a few dozen weights, so many small patches serve it better than a few whole images.
FITTED_SIDE, FITTED_SITES = 96, 600_000
JUDGED_SIDE, JUDGED_SITES = 256, 1_500_000
TRIAL_SHARE = 0.3  # of those fitted sites, for several classes without the held-out images
STEADY_IMAGES = 10  # held out; on fewer, one image decides between two ratios
ERASED = 0.8  # of the IoU of the logits alone
NEGLIGIBLE = 0.002  # of the rarest class's sites
LATENT_ROUNDS = 3
RATIOS = (1, 1.5, 2.2, 3.3, 5, 7.5, 11, 17)  # of a missed site's cost to a false one's
POWERS = (0, 0.25, 0.5)  # of several classes, each costs its share to the power of minus this

Images = Sequence[Example[MaskTruth]]
_Judged = tuple[list[Example[Patch]], list[Stored[View]]]


class MaskLearner:
    def __init__(
        self,
        tuner: Tuner,
        options: SegmentOptions,
        pipeline: Pipeline,
        patches: Patches,
        terms: Terms,
        mean: np.ndarray,
    ) -> None:
        self.tuner, self.options, self.pipeline = tuner, options, pipeline
        self.patches, self.mean = patches, mean
        self.blank = GridModel(terms, patches.classes, options.pairwise, np.zeros(0))
        self.shares = class_shares(patches)
        self.class_weight = 1 if pipeline.class_weight is None else pipeline.class_weight
        self.start = None if patches.classes == 2 else self.blank.trusting_weights()
        self.ground_share = 1.0  # of its sites, that the fit sees
        self._exact_kernel = options.kernel != "linear" and not options.kernel_map
        self._judged: dict[frozenset[int], _Judged] = {}

    def stratum(self, truth: MaskTruth) -> int:
        return min(truth.present, key=lambda number: self.shares[number], default=-1)

    def choose_class_weight(self, examples: Images) -> None:
        """Pooled IoU is no sum over sites, but its maximiser minimises some weighted sum."""
        if self.patches.classes > 2:  # a fit for each would cost more than all the rest
            self.class_weight = max(POWERS, key=self._classifier_score)
        else:
            self._climb(examples)
        self.tuner.workspace.progress.note(f"{NAME}: chose {self._variant}")

    def _classifier_score(self, power: float) -> float:
        """Of the held-out logits alone, decided at these class weights."""
        images = {window.number for window in self.patches.windows}
        patches, shift = (
            self.patches.some(images, JUDGED_SIDE, JUDGED_SITES),
            -power * np.log(self.shares)[:, None, None],
        )
        found = [(self.patches.logits(patch).log_odds + shift).argmax(axis=0) for patch in patches]
        return self._score(patches, found)

    def _climb(self, examples: Images) -> None:
        kept, held = hold_out(examples, self.stratum, self.tuner.settings.seed)
        if len(held) < MIN_HELD_OUT:  # the classifier's logits are held out all the same
            kept = list(examples)
        if self.pipeline.network or len(held) < STEADY_IMAGES:  # a few odd images must not decide
            held = list(examples)
        best, chosen, misses = -1.0, (self.class_weight, self.start), 0
        for class_weight in RATIOS:
            self.class_weight = class_weight
            if self.tuner.should_stop():
                break
            with self.pose(kept) as posed:
                w = self.tuner.trial(NAME, "choosing the loss", posed)
                score = self.score(posed.predictor(w), held)
            self.start = w if posed.transferable else None
            if score > best + NO_GAIN:
                best, chosen, misses = score, (self.class_weight, self.start), 0
            # A model that finds nothing at all says nothing of the next ratio.
            elif best > 0 and ((misses := misses + 1) == 2 or score < best - NO_GAIN):
                break
        self.class_weight, self.start = chosen
        asked = self._exact_kernel or self.options.higher_order or self.options.pairwise == "any"
        if self.pipeline.network and not (asked or self.pipeline.complete or self.tuner.stopped):
            self._check_smoothing(held, best)

    def _check_smoothing(self, held: Images, reached: float) -> None:
        """A ratio moves only the margin, so where the figure is never likelier than not, the hinge
        erases it. Leaving out most of the ground mends that, but breaks the pairwise terms."""
        patches = self._judged_on(held)[0]
        odds = [self.patches.logits(patch).log_odds[0] for patch in patches]
        alone = {r: self._score(patches, [1 * (own > -np.log(r)) for own in odds]) for r in RATIOS}
        if reached < ERASED * max(alone.values()):
            self.tuner.workspace.progress.note("held-out images do better with no pairwise terms")
            self.blank, self.start = replace(self.blank, pairwise="none"), None
            self.class_weight, self.ground_share = 1, 1 / max(alone, key=alone.__getitem__)

    @contextmanager
    def pose(self, examples: Images) -> Iterator[Posed[GridModel]]:
        has_classifier = self.blank.terms.has_classifier
        budget = FITTED_SITES if has_classifier else np.inf
        left_out = {window.number for window in self.patches.windows} - {e.number for e in examples}
        if left_out and self.patches.classes > 2:  # such a fit only gives a score and a start
            budget *= TRIAL_SHARE
        patches, inputs = self._inputs(examples, FITTED_SIDE, budget)
        sites = [patch.truth.sites for patch in patches]
        weights = weights_of(patches)
        if self.ground_share < 1:
            sites, kept = _thinned(sites, self.ground_share, self.patches.seed)
            weights = weights * kept
        opened = self._with_kernel if self._exact_kernel else self._linear
        with opened(inputs, sites, weights) as (run, predictor):
            variant = self._variant if self.pipeline.class_weight is None else ""
            usual_C, largest_C = self.pipeline.usual_C, self.pipeline.largest_C
            transferable = not self._exact_kernel
            posed = Posed(run, predictor, usual_C, transferable, variant, self.start, largest_C)
            # A dozen weights on a million sites: the regulariser hardly counts.
            steady = (
                has_classifier and self.options.kernel == "linear" and not self.pipeline.complete
            )
            yield replace(posed, steady=steady, negligible=NEGLIGIBLE * self.shares.min())

    def score(self, predictor: GridModel, examples: Images) -> float:
        return self._score(*self.labelled(predictor, examples))

    def baseline_score(self, examples: Images) -> float:
        patches = self._judged_on(examples)[0]
        shapes = [patch.truth.sites.shape for patch in patches]
        if self.patches.classes == 2 and self.patches.resolution.grid:
            return self._score(patches, [baseline_mask(self.mean, shape[::-1]) for shape in shapes])
        return self.chance_score(examples)

    def chance_score(self, examples: Images) -> float:
        patches = self._judged_on(examples)[0]
        label = 1 if self.patches.classes == 2 else self.shares.argmax()
        return self._score(patches, [np.full(patch.truth.sites.shape, label) for patch in patches])

    def without_pairwise(self, examples: Images, C: float) -> GridModel | None:
        """The same fit with unary terms alone, which shows what the others add."""
        if self.blank.pairwise == "none" or self._exact_kernel or self.tuner.should_stop():
            return None
        plain = copy(self)
        plain.blank = replace(self.blank, pairwise="none")
        with plain.pose(examples) as posed:
            model = self.tuner.solved(NAME, "without pairwise terms", posed, C)
        return None if self.tuner.should_stop() else model

    def labelled(
        self, model: GridModel, examples: Images
    ) -> tuple[list[Example[Patch]], list[np.ndarray]]:
        patches, inputs = self._judged_on(examples)
        workspace = self.tuner.workspace
        return patches, workspace.map("validating", model.label, inputs, here=bool(model.unaries))

    @property
    def _variant(self) -> str:
        if self.patches.classes == 2:
            return f"a miss costing {self.class_weight / self.ground_share:g}"
        return f"class costs as rarity^{self.class_weight:g}"

    def _score(self, patches: Sequence[Example[Patch]], found: Sequence[np.ndarray]) -> float:
        counts = np.zeros((self.patches.classes, self.patches.classes + 1))
        for patch, labels in zip(patches, found, strict=True):
            own = class_confusion(patch.truth.sites.labels, labels, self.patches.classes)
            counts += patch.weight * own / own.sum()
        return (
            float(class_iou(counts, 1)) if len(counts) == 2 else class_metrics(counts)["mean_iou"]
        )

    def _judged_on(self, examples: Images) -> _Judged:
        images = frozenset(example.number for example in examples)
        if images not in self._judged:
            self._judged[images] = self._inputs(examples, JUDGED_SIDE, JUDGED_SITES)
        return self._judged[images]

    def _inputs(self, examples: Images, side: int, budget: float) -> _Judged:
        budget *= self.pipeline.site_share
        # On very large data, the windows that were kept may all lie in other images.
        for images in ({e.number for e in some} for some in (examples, self.patches.windows)):
            if patches := self.patches.some(images, side, budget):
                break
        return patches, self.patches.inputs(self.tuner.workspace, self.blank.terms, patches)

    @contextmanager
    def _linear(
        self, inputs: list[Stored[View]], sites: list[Sites], weights: np.ndarray
    ) -> Iterator[tuple[Solve, Callable[[np.ndarray], GridModel]]]:
        costs = self.shares**-self.class_weight
        problem = (
            self.blank.figure_problem(self.options.loss == "balanced", self.class_weight)
            if self.patches.classes == 2
            else self.blank.class_problem(costs / (costs @ self.shares))
        )
        workers, labels = self.tuner.workspace.workers, _labels_of(sites)

        def predictor(w: np.ndarray) -> GridModel:
            return replace(self.blank, w=w)

        if truths := [PartlyKnown(s.labels, s.choices) for s in sites if s.choices is not None]:
            latent = LatentSet.of(HiddenGridProblem(problem), inputs, truths, workers, weights)
            yield partial(latent.solve, LATENT_ROUNDS), predictor
            return
        with open_training_set(problem, inputs, labels, workers, weights=weights) as training_set:
            yield partial(solve, training_set), predictor

    @contextmanager
    def _with_kernel(
        self, inputs: list[Stored[View]], sites: list[Sites], weights: np.ndarray
    ) -> Iterator[tuple[Solve, Callable[[np.ndarray], GridModel]]]:
        labels = _labels_of(sites)
        firsts = np.cumsum([0, *(own.size for own in labels)])
        balanced = self.options.loss == "balanced"
        problem = self.blank.figure_problem(balanced, self.class_weight, int(firsts[-1]))
        points = np.concatenate([site_rows(np.array(x), problem) for x in inputs])
        gram = Gram(points, self.tuner.kernel(self.options.kernel, points))
        self.tuner.announce_cost(gram, 1, len(inputs))
        edges = [np.asarray(x)[: problem.first_unary].copy() for x in inputs]

        def predictor(w: np.ndarray) -> GridModel:
            unaries = gram.expansion(w[problem.explicit :, None])
            return replace(self.blank, w=w[: problem.explicit], unaries=unaries)

        xs, metric = list(zip(edges, firsts, strict=False)), BlockMetric(gram, 1, problem.explicit)
        # The cuts are cheap beside the kernel, and each plane is as long as all the sites.
        with open_training_set(problem, xs, labels, Workers(), metric, weights) as training_set:
            yield partial(solve, training_set), predictor


def _thinned(sites: list[Sites], share: float, seed: int) -> tuple[list[Sites], np.ndarray]:
    """With only that share of the ground; and the share of its sites that each one keeps."""
    random, thinned, kept = np.random.default_rng(seed), [], []
    for own in sites:
        dropped = (own.labels == 0) & (random.random(own.shape) > share)
        thinned.append(replace(own, labels=np.where(dropped, VOID_SITE, own.labels)))
        kept.append(1 - dropped.sum() / max(np.sum(own.labels >= 0), 1))
    return thinned, np.array(kept)


def _labels_of(sites: list[Sites]) -> list[np.ndarray]:
    return [np.ascontiguousarray(own.labels) for own in sites]


def class_shares(patches: Patches) -> np.ndarray:
    counts = 1 + sum(w.weight * w.truth.sites.counts(patches.classes) for w in patches.windows)
    return counts / np.sum(counts)
