"""`Segmenter`: figure against ground, for every pixel."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np

from visionstruct.datasets.images import ImageLike, ImageSource
from visionstruct.datasets.masks import MaskLike, as_mask
from visionstruct.datasets.records import TaskName
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.estimator import ImageEstimator
from visionstruct.learning.examples import Example
from visionstruct.learning.inputs import as_images, as_labelled
from visionstruct.learning.tuner import Tuner
from visionstruct.metrics.baselines import Baseline, mean_mask
from visionstruct.metrics.segmentation import pooled_iou
from visionstruct.options import with_parameters
from visionstruct.segment.learner import MaskLearner, site_labels
from visionstruct.segment.options import SegmentOptions
from visionstruct.segment.predictor import GridMask, MaskPredictor
from visionstruct.ssvm.kernels import intersection
from visionstruct.ssvm.settings import Settings
from visionstruct.summary import Fit

GRID = 96  # finer grids gain little on objects that fill much of the image
HISTOGRAM_GRID = 32  # a kernel has a coefficient for every training site
COARSEST_KERNEL_GRID = 8
DENSE_KERNEL_SITES = 10_000  # as many as a cached Gram matrix holds
USUAL_ASPECT = 0.75


@with_parameters
class Segmenter(SegmentOptions, ImageEstimator[np.ndarray, MaskPredictor]):
    """A grid model with learned unary and contrast-sensitive pairwise weights.

    An image is a path, an array or a Pillow image.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    training_ : Training
        Its `fits` hold each solved problem's `C`, `certificate`, `history` and `validation` curve.
    baseline_ : object
        The mean mask: what reports compare the model with.
    stopped_ : str or None
        After `fit`, why training ended early: "max_time" or "interrupted".

    Examples
    --------
    >>> from visionstruct import Segmenter
    >>> from visionstruct.datasets.demo import horse_scenes
    >>> images, masks = horse_scenes(8, size=(64, 48))
    >>> model = Segmenter(C=1000, grid=20).fit(images, masks)
    >>> model.predict(images[:1])[0].shape
    (48, 64)
    """

    task: ClassVar[TaskName] = "segment"
    _validation_metric = "foreground IoU"
    _patches = 32  # 448 pixels: finer tokens cost far more time

    def fit(self, images: Iterable[ImageLike], masks: Iterable[MaskLike]) -> Self:
        """A mask is a path or an array: boolean, 0 and 1, 0 and 255, or 0, 1 and 255 for void."""
        sources, given = as_labelled(images, masks)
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
        return [masks[0].read().astype(bool) for masks in self.lazy_masks(as_images(images))]

    def score(self, images: Iterable[ImageLike], masks: Iterable[MaskLike]) -> float:
        """The foreground's IoU, over all pixels."""
        sources, given = as_labelled(images, masks)
        predicted = (masks[0].read() for masks in self.lazy_masks(sources))
        return pooled_iou((as_mask(mask).read() for mask in given), predicted)

    def lazy_masks(
        self, images: Sequence[ImageSource], with_ablation: bool = False
    ) -> list[list[GridMask]]:
        """For the commands: each image's cut and, if asked, that without the pairwise terms."""
        predictor = self._model.predictor
        cut = partial(predictor.masks, with_ablation)
        return self._answers(cut, images, here=bool(predictor.unaries))

    def _choose_solver(self, settings: Settings) -> str:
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
            views = 2 * images if self.mirror else images
            fitting = int(np.sqrt(DENSE_KERNEL_SITES / (USUAL_ASPECT * views)))
            return min(max(fitting, COARSEST_KERNEL_GRID), HISTOGRAM_GRID)
        return HISTOGRAM_GRID if self._histograms else GRID

    def _train(
        self, tuner: Tuner, examples: list[Example[np.ndarray]]
    ) -> tuple[MaskPredictor, Baseline, Sequence[Fit]]:
        mean = mean_mask(example.truth.astype(np.uint8) for example in examples)
        learner = MaskLearner(tuner, self, self._grid(len(examples)), self._histograms, mean)
        predictor, fit = tuner.fit("the segmenter", learner, examples)
        return predictor, mean, [fit]
