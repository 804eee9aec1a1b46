"""Training a grid model on some images."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from visionstruct.datasets.images import ImageSource, same_aspect
from visionstruct.datasets.records import VOID, MaskSource
from visionstruct.errors import DataError
from visionstruct.features.cache import Stored
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.views import Shape, View
from visionstruct.features.words import SiteHistograms, fit_words
from visionstruct.learning.tuner import Run, Trainer, view_numbers
from visionstruct.metrics.baselines import baseline_mask, mean_mask
from visionstruct.metrics.segmentation import confusion, segmentation_metrics
from visionstruct.problems.grid import VOID_SITE, GridProblem, KernelGridProblem
from visionstruct.segment.features import fit_site_features
from visionstruct.segment.grid_input import CONTRAST_SCALES, GridInput
from visionstruct.segment.predictor import MaskPredictor, site_rows
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import Kernel, resolve_kernel
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

WORDS = 64
USUAL_C = 1000.0
USUAL_HISTOGRAM_C = 10_000.0


@dataclass(frozen=True)
class MaskOptions:
    grid: int
    histograms: bool
    kernel: str | Kernel
    kernel_map: int | None
    pairwise: str
    higher_order: bool
    balanced: bool
    mirror: bool


class MaskTraining:
    """`truths` are each image's labels on the grid."""

    def __init__(
        self, run: Run, images: list[ImageSource], truths: list[np.ndarray], options: MaskOptions
    ) -> None:
        self.run, self.truths, self.options = run, truths, options
        self.views = run.session.views(images, options.mirror)
        self.mean = mean_mask(labels.astype(np.uint8) for labels in truths)
        self.judged: dict[GridInput, list[Stored]] = {}

    @contextmanager
    def open(self, images: np.ndarray) -> Iterator[Trainer]:
        options = self.options
        views = [self.views[i] for i in view_numbers(images, options.mirror)]
        flips = (1, -1)[: 1 + options.mirror]
        sites = [np.ascontiguousarray(self.truths[i][:, ::step]) for i in images for step in flips]
        extractor = self._fit_extractor(views, sites)
        inputs: list[Any] = self.run.session.store(extractor, views)
        form = len(CONTRAST_SCALES), extractor.layers, options.pairwise, options.balanced
        problem, workers, gram, metric = GridProblem(*form), self.run.session.workers, None, None
        if options.kernel != "linear" and not options.kernel_map:
            points = np.concatenate([site_rows(np.array(x), problem) for x in inputs])
            gram = Gram(points, resolve_kernel(options.kernel, points))
            self.run.announce_cost(gram, 1, len(views))
            edges = [np.asarray(x)[: problem.first_unary].copy() for x in inputs]
            inputs = list(zip(edges, np.cumsum([0] + [y.size for y in sites]), strict=False))
            metric = BlockMetric(gram, explicit=problem.explicit)
            # The cuts are cheap beside the kernel, and each plane is as long as all the sites.
            problem, workers = KernelGridProblem(len(points), *form), Workers()

        def predictor(w: np.ndarray) -> MaskPredictor:
            if gram is None:
                return MaskPredictor(extractor, options.pairwise, w)
            head, coefficients = w[: problem.explicit], w[problem.explicit :, None]
            return MaskPredictor(extractor, options.pairwise, head, gram.expansion(coefficients))

        usual_C = USUAL_HISTOGRAM_C if options.histograms else USUAL_C
        with open_training_set(problem, inputs, sites, workers, metric) as examples:
            yield Trainer(partial(solve, examples), predictor, usual_C, False)

    def score(self, predictor: MaskPredictor | None, images: np.ndarray) -> float:
        session, truths = self.run.session, [self.truths[i].astype(np.uint8) for i in images]
        if predictor is None:
            cuts = [baseline_mask(self.mean, truth.shape[::-1]) for truth in truths]
        else:
            if predictor.extractor not in self.judged:
                plain = [self.views[i] for i in images * (1 + self.options.mirror)]
                self.judged[predictor.extractor] = session.store(predictor.extractor, plain)
            inputs = self.judged[predictor.extractor]
            cuts = session.map("validating", predictor.cut, inputs, here=bool(predictor.unaries))
        counts = [
            confusion(truth, cut.astype(np.uint8)) for truth, cut in zip(truths, cuts, strict=True)
        ]
        return segmentation_metrics(np.sum(counts, axis=0))["foreground_iou"]

    def _fit_extractor(self, views: list[View], sites: list[np.ndarray]) -> GridInput:
        """The features learn from the masks, so they too must not see the held-out images."""
        session, options, seed = self.run.session, self.options, self.run.settings.seed
        unaries: Any
        if options.histograms:
            unaries = SiteHistograms(
                session.fit_features(fit_words, (WORDS, options.grid), views, seed)
            )
        else:
            labelled = list(zip(views, sites, strict=True))
            unaries = session.fit_features(fit_site_features, (options.grid,), labelled, seed)
        if size := options.kernel_map:
            rows = session.sampler(views, seed).rows(partial(unaries, grid=options.grid), 4 * size)
            unaries = KernelMap(unaries, fit_kernel_map(rows, options.kernel, size, seed))
        return GridInput(unaries, options.grid, options.higher_order)


def site_labels(image: ImageSource, source: MaskSource, grid: int) -> np.ndarray:
    """Each site takes the label of most of its pixels."""
    mask = source.read()
    if not same_aspect(mask.shape[::-1], image.size):
        raise DataError(
            f"{image.name} is {image.size[0]}×{image.size[1]}, "
            f"but its mask is {mask.shape[1]}×{mask.shape[0]}"
        )
    figure, void = (_share(mask == value, View(image).grid(grid)) for value in (1, VOID))
    return np.where(void > 0.5, VOID_SITE, figure > (1 - void) / 2).astype(np.int8)


def _share(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    picture = Image.fromarray(pixels.view(np.uint8) * 255)
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR)) / 255
