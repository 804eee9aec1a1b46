"""Posing and scoring the segmenter's structured SVM, and choosing its class weights."""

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
from visionstruct.problems.hidden_grid import HiddenGridProblem, PartlyKnown
from visionstruct.segment.grid.truth import MaskTruth
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.pipelines import Pipeline
from visionstruct.segment.structured.class_weights import best_figure_weight, best_power
from visionstruct.segment.structured.grid_model import GridModel, site_rows
from visionstruct.segment.structured.patches import JUDGED_SIDE, JUDGED_SITES, Patch, Patches
from visionstruct.segment.structured.terms import Terms
from visionstruct.sites.truth import Sites
from visionstruct.ssvm.cccp import LatentSet
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import Solve, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

NAME = "the segmenter"
# A training patch's side, and the sites of all patches. With only a few dozen weights, many small
# patches train the model better than a few whole images.
FITTED_SIDE, FITTED_SITES = 96, 350_000
SCENE_SIDE = 24  # smaller patches for scenes, since each scene holds only a few classes
TRIAL_SHARE = 0.3  # the share of those sites in a multiclass fit that only validates
STEADY_IMAGES = 10  # with fewer held-out images, ratios are compared on all of them
NEGLIGIBLE = 0.002  # errors under this share of the rarest class's sites are ignored
LATENT_ROUNDS = 3  # the rounds of CCCP, for masks from boxes
# The costs of a miss to try, where a false site costs 1.
RATIOS = (1, 1.5, 2.2, 3.3, 5, 7.5, 11, 17)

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
        # `class_weight` only widens the figure's margin, so the hinge would still erase a faint
        # figure. `figure_weight` scales the whole hinge at figure sites: their features as well as
        # their margin.
        self.figure_weight = 1.0
        self._exact_kernel = options.kernel != "linear" and not options.kernel_map
        self._judged: dict[frozenset[int], _Judged] = {}
        self._labelled: tuple[GridModel, object, list[np.ndarray]] | None = None  # the last result

    def stratum(self, truth: MaskTruth) -> int:
        return min(truth.present, key=lambda number: self.shares[number], default=-1)

    def choose_class_weight(self, examples: Images) -> None:
        """Choose the class weights that maximise the held-out IoU."""
        decide, asked = self.tuner.workspace.decide, self.options.figure_weight
        if self.patches.classes > 2:
            self.class_weight = best_power(self.patches, self.shares)
            choice = f"rarity^{self.class_weight:g}" if self.class_weight else "equal"
            decide("Class weights", choice, "they give the best held-out mean IoU", "loss")
            return
        if self.pipeline.network and not self._exact_kernel:
            weight = best_figure_weight(self.patches) if isinstance(asked, str) else asked
            self.figure_weight = weight
        else:  # there are no logits to choose by, or no terms to weight, so only the margin moves
            self.class_weight = self._best_ratio(examples) if isinstance(asked, str) else asked
            weight = self.class_weight
        if isinstance(asked, str):
            decide(
                "Foreground class weight",
                f"{weight:.2g}",
                "it gives the best held-out IoU",
                "figure_weight",
            )

    def _best_ratio(self, examples: Images) -> float:
        """Choose the ratio of margins with the best held-out IoU, by a rough fit for each."""
        kept, held = hold_out(examples, self.stratum, self.tuner.settings.seed)
        if len(held) < MIN_HELD_OUT:  # the classifier's logits are out-of-fold in any case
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
            # An IoU of 0 is no evidence against larger ratios.
            elif best > 0 and ((misses := misses + 1) == 2 or score < best - NO_GAIN):
                break
        ratio, self.start = chosen
        return ratio

    @contextmanager
    def pose(self, examples: Images) -> Iterator[Posed[GridModel]]:
        has_classifier = self.blank.terms.has_classifier
        budget = FITTED_SITES if has_classifier else np.inf
        left_out = {window.number for window in self.patches.windows} - {e.number for e in examples}
        if left_out and self.patches.classes > 2:  # this fit only gives a score and a warm start
            budget *= TRIAL_SHARE
        side = SCENE_SIDE if self.patches.is_scene else FITTED_SIDE
        patches, inputs = self._inputs(examples, side, budget, self.figure_weight)
        sites, weights = [patch.truth.sites for patch in patches], weights_of(patches)
        opened = self._with_kernel if self._exact_kernel else self._linear
        with opened(inputs, sites, weights) as (run, predictor):
            variant = self._variant if self.pipeline.class_weight is None else ""
            usual_C, largest_C = self.pipeline.usual_C, self.pipeline.largest_C
            transferable = not self._exact_kernel
            posed = Posed(run, predictor, usual_C, transferable, variant, self.start, largest_C)
            # With a dozen weights and a million sites, C hardly matters.
            steady = (
                has_classifier and self.options.kernel == "linear" and not self.pipeline.complete
            )
            yield replace(posed, steady=steady, negligible=NEGLIGIBLE * self.shares.min())

    def score(self, predictor: GridModel, examples: Images) -> float:
        return self.patches.score(*self.labelled(predictor, examples))

    def baseline_score(self, examples: Images) -> float:
        patches = self._judged_on(examples)[0]
        shapes = [patch.truth.sites.shape for patch in patches]
        if self.patches.classes == 2 and self.patches.resolution.grid:
            return self.patches.score(
                patches, [baseline_mask(self.mean, shape[::-1]) for shape in shapes]
            )
        return self.chance_score(examples)

    def chance_score(self, examples: Images) -> float:
        patches = self._judged_on(examples)[0]
        label = 1 if self.patches.classes == 2 else self.shares.argmax()
        return self.patches.score(
            patches, [np.full(patch.truth.sites.shape, label) for patch in patches]
        )

    def without_pairwise(self, examples: Images, C: float) -> GridModel | None:
        """Fit the same model with unary terms alone, to show what the pairwise terms add."""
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
        if not self._labelled or self._labelled[0] is not model or self._labelled[1] is not patches:
            found = workspace.map("validating", model.label, inputs, here=bool(model.unaries))
            self._labelled = model, patches, found
        return patches, self._labelled[2]

    @property
    def _variant(self) -> str:
        if self.patches.classes == 2:
            return f"foreground class weight {self.class_weight * self.figure_weight:.3g}"
        return f"class costs as rarity^{self.class_weight:g}"

    def _judged_on(self, examples: Images) -> _Judged:
        images = frozenset(example.number for example in examples)
        if images not in self._judged:
            self._judged[images] = self._inputs(examples, JUDGED_SIDE, JUDGED_SITES)
        return self._judged[images]

    def _inputs(
        self, examples: Images, side: int, budget: float, figure_weight: float = 1.0
    ) -> _Judged:
        budget *= self.pipeline.site_share
        # On very large data, the windows that were kept may all lie in other images.
        for images in ({e.number for e in some} for some in (examples, self.patches.windows)):
            if patches := self.patches.some(images, side, budget):
                break
        return patches, self.patches.inputs(
            self.tuner.workspace, self.blank.terms, patches, figure_weight
        )

    @contextmanager
    def _linear(
        self, inputs: list[Stored[View]], sites: list[Sites], weights: np.ndarray
    ) -> Iterator[tuple[Solve, Callable[[np.ndarray], GridModel]]]:
        costs = self.shares**-self.class_weight
        problem = (
            # The 2×2 table cannot be weighted by site, so with weights it would leak the true
            # labels.
            self.blank.figure_problem(
                self.options.loss == "balanced",
                self.class_weight * self.figure_weight,
                table=self.figure_weight == 1,
            )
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
        # Run in this process: the cuts are cheap, and a plane has an entry for every site.
        with open_training_set(problem, xs, labels, Workers(), metric, weights) as training_set:
            yield partial(solve, training_set), predictor


def _labels_of(sites: list[Sites]) -> list[np.ndarray]:
    return [np.ascontiguousarray(own.labels) for own in sites]


def class_shares(patches: Patches) -> np.ndarray:
    counts = 1 + sum(w.weight * w.truth.sites.counts(patches.classes) for w in patches.windows)
    return counts / np.sum(counts)
