"""Posing and scoring the layout `whole`, which sums a box's cells on one grid a class."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.records import Detections, Objects
from visionstruct.features.cache import Stored
from visionstruct.features.grids import Shape
from visionstruct.features.views import GridExtractor, View
from visionstruct.features.words import fit_words
from visionstruct.inference.boxes.goal import make_goal
from visionstruct.learning.examples import Example, views_of, weights_of, with_mirrors
from visionstruct.learning.learner import Posed
from visionstruct.learning.tuner import Tuned, Tuner
from visionstruct.localize.calibration import Answers
from visionstruct.localize.cells import fit_cells
from visionstruct.localize.cross_fitting import fit_without
from visionstruct.localize.options import LocalizeOptions
from visionstruct.localize.sampling import image_folds
from visionstruct.localize.whole_predictor import MAX_DETECTIONS, BoxPredictor, OnGrid, best_first
from visionstruct.metrics.baselines import baseline_detections, mean_boxes
from visionstruct.metrics.detection import HIT_OVERLAP, ap_over_overlaps, box_overlaps
from visionstruct.problems.box import BoxProblem, Target, targets_of
from visionstruct.problems.box_layouts import CountLayout, WholeLayout
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS, Kernel
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.summary import Fit

# The vocabulary's size and the grid. The cost of a kernel's search grows with both.
WORDS = 96
HISTOGRAM_GRID = 24  # cells along the longer side
GRIDS = (32, 48, 64, 80)  # the grids to choose from; few, so that classes often share features
SMALL_BOX_PERCENTILE = 10  # the percentile of box sizes that the grid must resolve
SMALL_BOX_CELLS = 9  # the cells that such a box's side should span
USUAL_C = 1000.0  # the C for joint features of unit length
MEASURED_BOXES = 20  # the boxes sampled to measure that length


@dataclass(frozen=True, eq=False)
class GridBoxes:
    """An image's boxes of one class, and the same in the cells of its grid."""

    objects: Objects
    cells: np.ndarray
    shape: Shape

    def flipped(self) -> "GridBoxes":
        """Mirror the boxes on the grid, for training. `objects` stays as it is."""
        width = self.shape[1]
        cells = self.cells[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
        return replace(self, cells=cells)

    @property
    def easy(self) -> np.ndarray:
        return self.cells[~self.objects.difficult]


def train_whole(
    tuner: Tuner,
    options: LocalizeOptions,
    examples: list[Example[Objects]],
    histograms: bool,
    kernel: Kernel | None,
) -> tuple[tuple[BoxPredictor, ...], list[Fit], Answers]:
    """Train each class. Return the predictors, the fits, and detections on held-out images."""
    workspace, seed = tuner.workspace, tuner.settings.seed
    grid = options.grid or (HISTOGRAM_GRID if histograms else None)
    labels = mean_boxes([e.truth for e in examples], [e.view.size for e in examples])
    learners = [BoxLearner(tuner, options, a, examples, grid=grid, kernel=kernel) for a in labels]
    seen = (
        with_mirrors(examples, lambda unused: unused) if options.mirror and histograms else examples
    )
    views = workspace.prepared(views_of(seen))
    cells: GridExtractor
    if histograms:
        cells = workspace.fit_features(fit_words, (WORDS, grid), views, seed)
    else:
        cells = workspace.fit_features(fit_cells, (None,), views, seed)
    folds, tuned = image_folds(examples, seed), []
    for learner in learners:
        if tuner.stopped:
            tuner.warnings.append(
                f"training was stopped before {learner.label}, which the model lacks"
            )
        else:
            tuned.append(learner.fit(cells, folds[0] if folds else set()))
    folds = folds[:1] if kernel else folds  # with a kernel, each fold costs a whole fit
    fold_models = [
        fit_without(tuner, learner, learner.examples, one, folds)
        for learner, one in zip(learners, tuned, strict=False)
    ]
    answers = []
    for k, fold in enumerate([] if tuner.should_stop() else folds):
        judged = [n for n, example in enumerate(examples) if example.group in fold]
        found = [
            learner.detect(own[k], [learner.examples[n] for n in judged])
            for learner, own in zip(learners, fold_models, strict=True)
        ]
        answers += [(examples[n], best_first(own)) for n, *own in zip(judged, *found, strict=True)]
    return tuple(one.predictor for one in tuned), [one.fit for one in tuned], answers


class BoxLearner:
    """Trains one class in the layout `whole`. It warns if its grid cannot match the true boxes."""

    def __init__(
        self,
        tuner: Tuner,
        options: LocalizeOptions,
        label: str,
        examples: Sequence[Example[Objects]],
        *,
        grid: int | None,
        kernel: Kernel | None,
    ) -> None:
        self.tuner, self.options, self.label, self.kernel = tuner, options, label, kernel
        own = [replace(example, truth=example.truth.of_classes([label])) for example in examples]
        self.mean = mean_boxes([e.truth for e in own], [e.view.size for e in own])
        self.grid = grid or _suitable_grid(own)
        self.examples = [_on_grid(example, self.grid) for example in own]
        self.layout = WholeLayout()
        self._check_reach()

    def fit(self, cells: GridExtractor, held: set[int]) -> Tuned[BoxPredictor]:
        self.extractor, examples = OnGrid(cells, self.grid), self._augmented(self.examples)
        stored = self.tuner.workspace.store(self.extractor, views_of(examples))
        self.inputs = {features.view: features for features in stored}
        self._calibrate(examples)
        return self.tuner.tune(self.label, self, self.examples, held, fit_held_out=True)

    def stratum(self, truth: GridBoxes) -> bool:
        return len(truth.easy) > 0

    @contextmanager
    def pose(self, examples: Sequence[Example[GridBoxes]]) -> Iterator[Posed[BoxPredictor]]:
        examples = self._augmented(examples)
        pairs = [(example, y) for example in examples for y in self._targets(example.truth)]
        inputs, targets = [self.inputs[e.view] for e, _ in pairs], [y for _, y in pairs]
        problem = BoxProblem(self.layout, self.options.loss, self.options.node_budget)
        metric, workers = None, self.tuner.workspace.workers
        if self.kernel and isinstance(self.layout, CountLayout):
            bins = np.shape(inputs[0])[2]
            metric = BlockMetric(Gram(self.layout.points(), self.kernel), bins, explicit=1)
            searches = 2 * len(examples) * _search_seconds(self.layout, np.asarray(inputs[0]))
            self.tuner.announce_cost(metric.gram, bins, len(targets), searches)
        weights = weights_of([example for example, _ in pairs])
        with open_training_set(problem, inputs, targets, workers, metric, weights) as training_set:
            yield Posed(partial(solve, training_set), self._predictor, USUAL_C, True)

    def score(self, predictor: BoxPredictor, examples: Sequence[Example[GridBoxes]]) -> float:
        return _mean_ap(examples, self.detect(predictor, examples))

    def detect(
        self, predictor: BoxPredictor, examples: Sequence[Example[GridBoxes]]
    ) -> list[Detections]:
        jobs = [(self.inputs[view], view.size) for view in views_of(examples)]
        return self.tuner.workspace.map("validating", partial(_detect, predictor), jobs)

    def baseline_score(self, examples: Sequence[Example[GridBoxes]]) -> float:
        return _mean_ap(examples, [baseline_detections(self.mean, e.view.size) for e in examples])

    def chance_score(self, examples: Sequence[Example[GridBoxes]]) -> float:
        return 0.0

    def _augmented(self, examples: Sequence[Example[GridBoxes]]) -> Sequence[Example[GridBoxes]]:
        return with_mirrors(examples, GridBoxes.flipped) if self.options.mirror else examples

    def _predictor(self, w: np.ndarray) -> BoxPredictor:
        return BoxPredictor(self.label, self.extractor, self.layout, w, self.kernel, MAX_DETECTIONS)

    def _targets(self, truth: GridBoxes) -> list[Target]:
        snapped = [self.layout.snap(box, truth.shape) for box in truth.cells]
        return targets_of(snapped, truth.objects.difficult.tolist())

    def _check_reach(self) -> None:
        reach = np.array(
            [
                box_overlaps(box, np.array([self.layout.snap(box, example.truth.shape)]))[0, 0]
                for example in self.examples
                for box in example.truth.easy
            ]
        )
        if (missed := reach[reach < HIT_OVERLAP]).size:
            self.tuner.workspace.progress.note(
                f"{self.label}: {len(missed)} of {len(reach)} boxes do not fit the search grid of "
                f"{self.grid} cells, where their best overlap is {missed.mean():.2f} on average; "
                f"a finer one, such as --grid {2 * self.grid}, helps with small boxes"
            )

    def _calibrate(self, examples: Sequence[Example[GridBoxes]]) -> None:
        """Scale a summed bin to a length of about one."""
        boxed = [example for example in examples if len(example.truth.easy)]
        pooled = np.array(
            [
                self.layout.feature(np.asarray(self.inputs[e.view]), self._targets(e.truth)[0].box)
                for e in boxed[:: len(boxed) // MEASURED_BOXES + 1]
            ]
        )[:, 1:]
        kernel = self.kernel
        lengths = kernel(pooled, pooled).diagonal() if kernel else (pooled**2).sum(axis=1)
        norm = float(np.mean(lengths)) or 1
        # The histogram kernels grow with the counts, and the dot product with their squares.
        scale = 1 / norm if kernel in HISTOGRAM_KERNELS else norm**-0.5
        self.layout = WholeLayout(scale)
        if kernel:
            largest = max(np.asarray(x).sum(axis=(0, 1)).max() for x in self.inputs.values())
            self.layout = CountLayout(scale, int(largest) + 1)


def _suitable_grid(examples: Sequence[Example[Objects]]) -> int:
    relative = np.concatenate(
        [e.truth.boxes[~e.truth.difficult] / max(e.view.size) for e in examples]
    )
    sides = np.sqrt((relative[:, 2:] - relative[:, :2]).prod(axis=1))
    small = np.percentile(sides, SMALL_BOX_PERCENTILE)
    return next((grid for grid in GRIDS if small * grid >= SMALL_BOX_CELLS), GRIDS[-1])


def _on_grid(example: Example[Objects], grid: int) -> Example[GridBoxes]:
    view, shape = example.view, example.view.grid(grid)
    cells = example.truth.boxes * np.tile(shape[::-1], 2) / np.tile(view.size, 2)
    return Example(
        view, GridBoxes(example.truth, cells, shape), example.weight, example.group, example.number
    )


def _mean_ap(examples: Sequence[Example[GridBoxes]], found: Sequence[Detections]) -> float:
    return ap_over_overlaps([example.truth.objects for example in examples], found)


def _search_seconds(layout: WholeLayout, cells: np.ndarray) -> float:
    """Time one search at random weights, where little can be pruned."""
    search = layout.search(cells, np.random.default_rng(0).normal(size=layout.dimension(cells)))
    search.best(make_goal(budget=1))  # compiles
    started = time.perf_counter()
    search.best(make_goal())
    return time.perf_counter() - started


def _detect(predictor: BoxPredictor, job: tuple[Stored[View], Size]) -> Detections:
    return predictor.detect(*job)
