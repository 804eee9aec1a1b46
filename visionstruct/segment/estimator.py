"""`Segmenter`: figure against ground, for every pixel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.datasets.images import ImageLike, ImageSource
from visionstruct.datasets.masks import as_mask
from visionstruct.datasets.records import Task
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.estimator import ImageEstimator, as_examples, as_images
from visionstruct.learning.tuner import Run
from visionstruct.metrics.baselines import Baseline
from visionstruct.segment.learner import MaskOptions, MaskTraining, site_labels
from visionstruct.segment.predictor import GridMask
from visionstruct.ssvm.kernels import intersection
from visionstruct.ssvm.settings import Settings, check_choice, check_count
from visionstruct.summary import Fit

GRID = 96
HISTOGRAM_GRID = 32
DENSE_KERNEL_SITES = 10_000  # as many as a cached Gram matrix holds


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
            site_labels(image, as_mask(mask), grid)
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
        options = MaskOptions(
            grid=self._grid(len(images)),
            histograms=self._histograms,
            kernel=self.kernel,
            kernel_map=self.kernel_map,
            pairwise=self.pairwise,
            higher_order=self.higher_order,
            balanced=self.loss == "balanced",
            mirror=self.mirror,
        )
        training = MaskTraining(run, images, truths, options)
        strata = [bool((labels == 1).any()) for labels in truths]
        digests = [image.digest for image in images]
        predictor, fit = run.fit("the segmenter", strata, digests, training.open, training.score)
        return predictor, training.mean, [fit]
