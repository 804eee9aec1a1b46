"""`Segmenter`: figure against ground, for every pixel."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from visionstruct.archive import storable
from visionstruct.datasets.images import ImageLike, ImageSource, same_aspect
from visionstruct.datasets.masks import as_mask
from visionstruct.datasets.records import VOID, MaskSource, Task
from visionstruct.errors import DataError, OptionError
from visionstruct.features.cache import Stored, extract
from visionstruct.features.grid_input import CONTRAST_SCALES, GridInput
from visionstruct.features.histograms import SiteHistograms, fit_words
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.sites import fit_site_features
from visionstruct.features.views import Shape, View
from visionstruct.metrics.baselines import Baseline, baseline_mask, mean_mask
from visionstruct.metrics.segmentation import confusion, segmentation_metrics
from visionstruct.problems.grid import VOID_SITE, GridProblem, KernelGridProblem
from visionstruct.ssvm.examples import open_examples
from visionstruct.ssvm.gram import Expansion, Gram
from visionstruct.ssvm.kernels import intersection, resolve_kernel
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.settings import Settings, check_choice, check_count
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Fit
from visionstruct.tasks.estimator import ImageEstimator, as_examples, as_images
from visionstruct.tasks.training import Run, Trainer, view_numbers

WORDS = 64
USUAL_C = 1000.0
GRID = 96
HISTOGRAM_GRID = 32
DENSE_KERNEL_SITES = 10_000  # as many as a cached Gram matrix holds


@storable("mask-predictor/1")
@dataclass(frozen=True, eq=False)
class MaskPredictor:
    extractor: GridInput
    pairwise: str
    w: np.ndarray  # with a kernel, the explicit part only
    unaries: Expansion | None = None

    def cut(self, x: Any, pairwise: bool = True) -> np.ndarray:
        x, w = np.asarray(x), self.w.copy()
        form = len(CONTRAST_SCALES), self.extractor.layers, self.pairwise
        problem = GridProblem(*form)
        if not pairwise:
            w[2 : problem.explicit] = 0
        if self.unaries is None:
            return problem.inference(x, w)
        scores = self.unaries(_site_rows(x, problem)).ravel()
        return KernelGridProblem(len(scores), *form).inference((x, 0), np.append(w, scores))

    def masks(self, with_ablation: bool, view: View) -> list["GridMask"]:
        x = extract(self.extractor, view)
        return [
            GridMask(self.cut(x, on), view.image.size) for on in (True, False)[: 1 + with_ablation]
        ]


@dataclass(frozen=True, eq=False)
class GridMask:
    """A cut, which is enlarged to its image's size only when read."""

    labels: np.ndarray
    size: tuple[int, int]

    def read(self) -> np.ndarray:
        picture = Image.fromarray(self.labels.astype(np.uint8) * 255)
        return (np.asarray(picture.resize(self.size, Image.Resampling.BILINEAR)) > 127).view(
            np.uint8
        )


@dataclass(kw_only=True, eq=False)
class Segmenter(ImageEstimator):
    """A grid model with learned unary and contrast-sensitive pairwise weights.

    `grid` is the number of sites along an image's longer side. `loss` is "hamming" or "balanced".
    `pairwise` is "attractive", "any" (trained through the roof dual) or "none". `higher_order`
    adds robust Pⁿ Potts terms over superpixels.
    """

    grid: int | None = None
    loss: str = "hamming"
    pairwise: str = "attractive"
    higher_order: bool = False

    task: ClassVar[Task] = "segment"
    _validation_metric = "foreground IoU"
    _patches = 32

    def fit(self, images: Iterable[ImageLike], masks: Iterable[Any]) -> Self:
        sources, given = as_examples(images, masks)
        self._settings()
        grid = self._grid(len(sources))
        sites = [
            _site_labels(image, as_mask(mask), grid)
            for image, mask in zip(sources, given, strict=True)
        ]
        for label, name in enumerate(("background", "foreground")):
            if not any((labels == label).any() for labels in sites):
                raise DataError(
                    f"the masks hold one class: no {name} shows on a grid of {grid} sites"
                )
        return self._fit(sources, sites, sites)

    def predict(self, images: Iterable[ImageLike]) -> list[np.ndarray]:
        """A boolean mask per image, at the image's size."""
        return [masks[0].read().astype(bool) for masks in self._masks(as_images(images))]

    def _masks(
        self, images: list[ImageSource], with_ablation: bool = False
    ) -> list[list[GridMask]]:
        """Each image's cut and, if asked, its cut without the pairwise terms."""
        predictor = self._model.predictor
        with self._predicting(images) as session:
            cut = partial(predictor.masks, with_ablation)
            return session.map(
                "predicting", cut, session.views(images), here=bool(predictor.unaries)
            )

    def _choose_solver(self, settings: Settings) -> str:
        check_choice("loss", self.loss, ("hamming", "balanced"))
        check_choice("pairwise", self.pairwise, ("attractive", "any", "none"))
        if self.grid is not None:
            check_count("grid", self.grid, 2)
        if settings.rescaling == "slack":
            raise OptionError("slack rescaling has no exact graph cut; use margin rescaling")
        if self.higher_order and self.pairwise == "any":
            raise OptionError("higher-order terms need an exact cut; use attractive pairwise terms")
        kernel, cluster = self._exact_kernel, self.scheduler is not None
        return settings.choose_solver(
            kernel=kernel, cluster=cluster, preferred="one-slack" if kernel else "n-slack"
        )

    def _grid(self, images: int) -> int:
        if self.grid:
            return self.grid
        if self._exact_kernel and self.kernel not in ("intersection", intersection):
            fitting = int(np.sqrt(DENSE_KERNEL_SITES / (0.75 * images * (1 + self.mirror))))
            return min(max(fitting, 8), HISTOGRAM_GRID)
        return HISTOGRAM_GRID if self._histograms else GRID

    def _train(
        self, run: Run, images: list[ImageSource], truths: list[Any]
    ) -> tuple[Any, Baseline, Sequence[Fit]]:
        views = run.session.views(images, self.mirror)
        sites = [
            np.ascontiguousarray(y[:, ::step])
            for y in truths
            for step in (1, -1)[: 1 + self.mirror]
        ]
        mean = mean_mask(labels.astype(np.uint8) for labels in truths)
        stored: dict[GridInput, list[Stored]] = {}

        def score(predictor: MaskPredictor | None, judged: np.ndarray) -> float:
            if predictor is None:
                cuts = [baseline_mask(mean, truths[i].shape[::-1]) for i in judged]
            else:
                if predictor.extractor not in stored:
                    plain = [views[i] for i in judged * (1 + self.mirror)]
                    stored[predictor.extractor] = run.session.store(predictor.extractor, plain)
                inputs = stored[predictor.extractor]
                cuts = run.session.map(
                    "validating", predictor.cut, inputs, here=bool(predictor.unaries)
                )
            counts = [
                confusion(truths[i].astype(np.uint8), cut.astype(np.uint8))
                for i, cut in zip(judged, cuts, strict=True)
            ]
            return segmentation_metrics(np.sum(counts, axis=0))["foreground_iou"]

        def open_trainer(chosen: np.ndarray) -> Any:
            numbers = view_numbers(chosen, self.mirror)
            return self._open(
                run,
                [views[i] for i in numbers],
                [sites[i] for i in numbers],
                self._grid(len(images)),
            )

        strata = [bool((labels == 1).any()) for labels in truths]
        digests = [image.digest for image in images]
        predictor, fit = run.fit("the segmenter", strata, digests, open_trainer, score)
        return predictor, mean, [fit]

    @contextmanager
    def _open(
        self, run: Run, views: list[View], sites: list[np.ndarray], grid: int
    ) -> Iterator[Trainer]:
        """The features learn from the masks, so they too must not see the held-out images."""
        session = run.session
        if self._histograms:
            unaries: Any = SiteHistograms(
                session.fit_features(fit_words, (WORDS, grid), views, self.seed)
            )
        else:
            labelled = list(zip(views, sites, strict=True))
            unaries = session.fit_features(fit_site_features, (grid,), labelled, self.seed)
        if self.kernel_map:
            rows = session.sampler(views, self.seed).rows(
                partial(unaries, grid=grid), 4 * self.kernel_map
            )
            unaries = KernelMap(
                unaries, fit_kernel_map(rows, self.kernel, self.kernel_map, self.seed)
            )
        extractor = GridInput(unaries, grid, self.higher_order)
        inputs: list[Any] = session.store(extractor, views)
        form = len(CONTRAST_SCALES), extractor.layers, self.pairwise, self.loss == "balanced"
        problem, workers, gram, metric = GridProblem(*form), session.workers, None, None
        if self._exact_kernel:
            arrays = [np.array(x) for x in inputs]
            points = np.concatenate([_site_rows(x, problem) for x in arrays])
            gram = Gram(points, resolve_kernel(self.kernel, points))
            run.announce_cost(gram, 1, len(views))
            firsts = np.cumsum([0] + [labels.size for labels in sites])
            inputs = [
                (x[: problem.first_unary].copy(), first)
                for x, first in zip(arrays, firsts, strict=False)
            ]
            metric = BlockMetric(gram, explicit=problem.explicit)
            # The cuts are cheap beside the kernel, and each plane is as long as all the sites.
            problem, workers = KernelGridProblem(len(points), *form), Workers()

        def predictor(w: np.ndarray) -> MaskPredictor:
            if gram is None:
                return MaskPredictor(extractor, self.pairwise, w)
            head, coefficients = w[: problem.explicit], w[problem.explicit :, None]
            return MaskPredictor(extractor, self.pairwise, head, gram.expansion(coefficients))

        usual_C = USUAL_C * (10 if self._histograms else 1)
        with open_examples(problem, inputs, sites, workers, metric) as examples:
            yield Trainer(partial(solve, examples), predictor, usual_C, False)


def _site_rows(x: np.ndarray, problem: GridProblem) -> np.ndarray:
    return x[problem.first_unary :].reshape(-1, x[0].size).T


def _site_labels(image: ImageSource, source: MaskSource, grid: int) -> np.ndarray:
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
