"""Posing and scoring a grid model on some images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PIL import Image

from visionstruct.datasets.images import ImageSource, same_aspect
from visionstruct.datasets.records import VOID, MaskSource
from visionstruct.errors import DataError
from visionstruct.features.cache import Stored
from visionstruct.features.grids import Shape
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.views import GridExtractor, View
from visionstruct.features.words import fit_words
from visionstruct.learning.examples import Example, views_of, with_mirrors
from visionstruct.learning.learner import Posed
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import baseline_mask
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.problems.grid import VOID_SITE, GridProblem, KernelGridProblem
from visionstruct.segment.features import fit_site_features
from visionstruct.segment.grid_input import GridInput
from visionstruct.segment.histograms import SiteHistograms
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.predictor import MaskPredictor, site_rows
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

WORDS = 64  # a site sees only 36 of them
USUAL_C = 1000.0
USUAL_HISTOGRAM_C = 10_000.0  # histograms sum to one, so they are shorter
SAMPLES_PER_LANDMARK = 4


@dataclass
class MaskLearner:
    """A truth is an image's labels on the grid."""

    tuner: Tuner
    options: SegmentOptions
    grid: int
    histograms: bool
    mean: np.ndarray
    _judged: dict[GridInput, list[Stored[View]]] = field(default_factory=dict)

    def stratum(self, truth: np.ndarray) -> bool:
        return bool((truth == 1).any())

    @contextmanager
    def pose(self, examples: Sequence[Example[np.ndarray]]) -> Iterator[Posed[MaskPredictor]]:
        options, workspace = self.options, self.tuner.workspace
        if options.mirror:
            examples = with_mirrors(examples, lambda sites: np.ascontiguousarray(sites[:, ::-1]))
        views, sites = workspace.prepared(views_of(examples)), [e.truth for e in examples]
        extractor = self._fit_extractor(views, sites)
        stored = workspace.store(extractor, views)
        inputs: Sequence[object] = stored
        contrasts, balanced = len(extractor.contrast_scales), options.loss == "balanced"
        form = contrasts, extractor.layers, options.pairwise, balanced
        problem, workers, gram, metric = GridProblem(*form), workspace.workers, None, None
        if options.kernel != "linear" and not options.kernel_map:
            points = np.concatenate([site_rows(np.array(x), problem) for x in stored])
            gram = Gram(points, self.tuner.kernel(options.kernel, points))
            self.tuner.announce_cost(gram, 1, len(views))
            edges = [np.asarray(x)[: problem.first_unary].copy() for x in stored]
            inputs = list(zip(edges, np.cumsum([0] + [y.size for y in sites]), strict=False))
            metric = BlockMetric(gram, explicit=problem.explicit)
            # The cuts are cheap beside the kernel, and each plane is as long as all the sites.
            problem, workers = KernelGridProblem(len(points), *form), Workers()

        def predictor(w: np.ndarray) -> MaskPredictor:
            if gram is None:
                return MaskPredictor(extractor, options.pairwise, w)
            head, coefficients = w[: problem.explicit], w[problem.explicit :, None]
            return MaskPredictor(extractor, options.pairwise, head, gram.expansion(coefficients))

        usual_C = USUAL_HISTOGRAM_C if self.histograms else USUAL_C
        with open_training_set(problem, inputs, sites, workers, metric) as training_set:
            yield Posed(partial(solve, training_set), predictor, usual_C, False)

    def score(self, predictor: MaskPredictor, examples: Sequence[Example[np.ndarray]]) -> float:
        workspace, extractor = self.tuner.workspace, predictor.extractor
        if extractor not in self._judged:
            views = workspace.prepared(views_of(examples))
            self._judged[extractor] = workspace.store(extractor, views)
        inputs = self._judged[extractor]
        cuts = workspace.map("validating", predictor.cut, inputs, here=bool(predictor.unaries))
        return pooled_iou((e.truth.astype(np.uint8) for e in examples), cuts)

    def baseline_score(self, examples: Sequence[Example[np.ndarray]]) -> float:
        guesses = (baseline_mask(self.mean, e.truth.shape[::-1]) for e in examples)
        return pooled_iou((e.truth.astype(np.uint8) for e in examples), guesses)

    def _fit_extractor(self, views: list[View], sites: list[np.ndarray]) -> GridInput:
        workspace, options, seed = self.tuner.workspace, self.options, self.tuner.settings.seed
        unaries: GridExtractor
        if self.histograms:
            words = workspace.fit_features(fit_words, (WORDS, self.grid), views, seed)
            unaries = SiteHistograms(words)
        else:
            labelled = list(zip(views, sites, strict=True))
            unaries = workspace.fit_features(fit_site_features, (self.grid,), labelled, seed)
        if size := options.kernel_map:
            describe = GridInput(unaries, self.grid, False).site_features
            rows = workspace.sampler(views, seed).rows(describe, SAMPLES_PER_LANDMARK * size)
            kernel = self.tuner.kernel(options.kernel, rows)
            unaries = KernelMap(unaries, fit_kernel_map(rows, kernel, size, seed))
        return GridInput(unaries, self.grid, options.higher_order)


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
