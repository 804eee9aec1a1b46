"""Training the box model of one class."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.records import Detections, Objects
from visionstruct.features.views import View
from visionstruct.inference.boxes.goal import make_goal
from visionstruct.learning.tuner import Run, Trainer, view_numbers
from visionstruct.localize.features import OnGrid
from visionstruct.localize.predictor import BoxPredictor
from visionstruct.metrics.baselines import baseline_detections
from visionstruct.metrics.detection import detection_metrics
from visionstruct.problems.box import BoxProblem, Target, targets_of
from visionstruct.problems.box_layouts import CountLayout, Layout, WholeLayout, overlaps, parts_for
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS, Kernel
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.summary import Fit

GRIDS = (32, 48, 64, 80)
SMALL_BOX_CELLS = 9  # what the side of a class's smaller boxes should span
VALIDATION_OVERLAPS = (0.5, 0.6, 0.7, 0.8)
USUAL_C = 1000.0  # for joint features of length one


@dataclass(frozen=True)
class BoxOptions:
    whole: bool
    grid: int | None
    kernel: Kernel | None
    loss: str
    node_budget: int | None
    mirror: bool


class BoxTraining:
    """Construction settles the search space, and says so if it cannot reach the true boxes."""

    def __init__(
        self,
        run: Run,
        label: str,
        images: list[ImageSource],
        objects: list[Objects],
        mean_box: tuple[float, float, float, float],
        options: BoxOptions,
    ) -> None:
        self.run, self.label, self.images = run, label, images
        self.mean_box, self.options = mean_box, options
        self.truths = [_of_class(found, label) for found in objects]
        self.grid = options.grid or self._suitable_grid()
        self.shapes = [View(image).grid(self.grid) for image in images]
        self.boxes = [
            truth.boxes * np.tile(shape[::-1], 2) / np.tile(image.size, 2)
            for truth, shape, image in zip(self.truths, self.shapes, images, strict=True)
        ]
        easy = self._easy(self.boxes)
        self.layout: Layout = WholeLayout() if options.whole else parts_for(list(easy))
        self._check_reach()

    def fit(
        self, cells: Callable[[View, int], np.ndarray], views: list[View]
    ) -> tuple[BoxPredictor, Fit]:
        self.extractor = OnGrid(cells, self.grid)
        self.inputs = self.run.session.store(self.extractor, views)
        self.targets = [
            self._targets(i, flip)
            for i in range(len(self.images))
            for flip in (False, True)[: 1 + self.options.mirror]
        ]
        self._calibrate()
        strata = [not truth.difficult.all() for truth in self.truths]
        digests = [image.digest for image in self.images]
        return self.run.fit(self.label, strata, digests, self._open, self._score)

    def _easy(self, per_image: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [v[~t.difficult] for v, t in zip(per_image, self.truths, strict=True)]
        )

    def _suitable_grid(self) -> int:
        relative = self._easy(
            [t.boxes / max(i.size) for t, i in zip(self.truths, self.images, strict=True)]
        )
        small = np.percentile(np.sqrt((relative[:, 2:] - relative[:, :2]).prod(axis=1)), 10)
        return next((grid for grid in GRIDS if small * grid >= SMALL_BOX_CELLS), GRIDS[-1])

    def _check_reach(self) -> None:
        reach = self._easy(
            [
                np.array(
                    [overlaps(box, np.array([self.layout.snap(box, shape)]))[0] for box in boxes]
                )
                for boxes, shape in zip(self.boxes, self.shapes, strict=True)
            ]
        )
        if (missed := reach[reach < 0.5]).size:
            self.run.session.progress.note(
                f"{self.label}: {len(missed)} of {len(reach)} boxes do not fit the search grid of "
                f"{self.grid} cells, where their best overlap is {missed.mean():.2f} on average; "
                f"a finer one, such as --grid {2 * self.grid}, helps with small boxes"
            )

    def _targets(self, image: int, mirrored: bool) -> list[Target]:
        boxes, shape = self.boxes[image], self.shapes[image]
        if mirrored:
            boxes = boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (shape[1], 0, shape[1], 0)
        snapped = [self.layout.snap(box, shape) for box in boxes]
        return targets_of(snapped, self.truths[image].difficult.tolist())

    def _calibrate(self) -> None:
        """Scale a summed bin to a length of about one, and place the search for C."""
        pairs = [
            (x, t[0].box) for x, t in zip(self.inputs, self.targets, strict=True) if len(t) > 1
        ]
        pooled = np.array(
            [
                self.layout.feature(np.asarray(x), box)[1:]
                for x, box in pairs[:: len(pairs) // 20 + 1]
            ]
        )
        kernel = self.options.kernel
        norm = (
            float(np.mean(kernel(pooled, pooled).diagonal() if kernel else (pooled**2).sum(axis=1)))
            or 1
        )
        self.usual_C = USUAL_C / norm
        if isinstance(self.layout, WholeLayout):
            homogeneous = (
                kernel in HISTOGRAM_KERNELS
            )  # these grow with the counts, not their squares
            self.layout, self.usual_C = (
                WholeLayout(1 / norm if homogeneous else norm**-0.5),
                USUAL_C,
            )
        if kernel and isinstance(self.layout, WholeLayout):
            largest = max(np.asarray(x).sum(axis=(0, 1)).max() for x in self.inputs)
            self.layout = CountLayout(self.layout.scale, int(largest) + 1)

    @contextmanager
    def _open(self, images: np.ndarray) -> Iterator[Trainer]:
        numbers = view_numbers(images, self.options.mirror)
        inputs = [self.inputs[i] for i in numbers for _ in self.targets[i]]
        targets = [target for i in numbers for target in self.targets[i]]
        problem = BoxProblem(self.layout, self.options.loss, self.options.node_budget)
        kernel, metric = self.options.kernel, None
        if kernel and isinstance(self.layout, CountLayout):
            bins = np.shape(inputs[0])[2]
            metric = BlockMetric(Gram(self.layout.points(), kernel), bins, explicit=1)
            searches = 2 * len(numbers) * _search_seconds(self.layout, np.asarray(inputs[0]))
            self.run.announce_cost(metric.gram, bins, len(targets), searches)
        predictor = partial(BoxPredictor, self.label, self.extractor, self.layout, kernel=kernel)
        with open_training_set(
            problem, inputs, targets, self.run.session.workers, metric
        ) as examples:
            yield Trainer(partial(solve, examples), predictor, self.usual_C, True)

    def _score(self, predictor: BoxPredictor | None, images: np.ndarray) -> float:
        sizes = [self.images[i].size for i in images]
        if predictor is None:
            found = [baseline_detections({self.label: self.mean_box}, size) for size in sizes]
        else:
            inputs = [self.inputs[i] for i in images * (1 + self.options.mirror)]
            jobs = list(zip(inputs, sizes, strict=True))
            found = self.run.session.map("validating", partial(_detect, predictor), jobs)
        truths = [self.truths[i] for i in images]
        return float(
            np.mean([detection_metrics(truths, found, o)["mean_ap"] for o in VALIDATION_OVERLAPS])
        )


def _search_seconds(layout: Layout, cells: np.ndarray) -> float:
    """One search at random weights, where little can be pruned."""
    search = layout.search(cells, np.random.default_rng(0).normal(size=layout.dimension(cells)))
    search.best(make_goal(budget=1))  # compiles
    started = time.perf_counter()
    search.best(make_goal())
    return time.perf_counter() - started


def _detect(predictor: BoxPredictor, job: tuple[Any, tuple[int, int]]) -> Detections:
    return predictor.detect(*job)


def _of_class(objects: Objects, label: str) -> Objects:
    own = np.array([name == label for name in objects.labels], bool)
    return replace(
        objects,
        boxes=objects.boxes[own],
        labels=(label,) * int(own.sum()),
        difficult=objects.difficult[own],
    )
