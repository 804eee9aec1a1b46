"""`Localizer`: scored boxes, with one model per class."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np

from visionstruct.checks import check_choice
from visionstruct.datasets.boxes import ObjectsLike, as_objects
from visionstruct.datasets.images import ImageLike, ImageSource, as_image
from visionstruct.datasets.records import Detections, Objects, TaskName
from visionstruct.errors import DataError, OptionError
from visionstruct.features.cache import extract
from visionstruct.features.views import GridExtractor, View
from visionstruct.features.words import fit_words
from visionstruct.learning.estimator import ImageEstimator
from visionstruct.learning.examples import Example, views_of, with_mirrors
from visionstruct.learning.inputs import as_images, as_labelled
from visionstruct.learning.tuner import Tuner
from visionstruct.localize.features import fit_cell_features
from visionstruct.localize.learner import BoxLearner
from visionstruct.localize.options import LocalizeOptions
from visionstruct.localize.predictor import BoxPredictor, detect_all
from visionstruct.metrics.baselines import Baseline, mean_boxes
from visionstruct.metrics.detection import detection_metrics
from visionstruct.options import with_parameters
from visionstruct.ssvm import kernels
from visionstruct.ssvm.settings import Settings
from visionstruct.summary import Fit

# The cost of a kernel's search grows with both.
WORDS = 96
HISTOGRAM_GRID = 24


@with_parameters
class Localizer(LocalizeOptions, ImageEstimator[Objects, tuple[BoxPredictor, ...]]):
    """Boxes found by branch-and-bound, and trained with the area-overlap loss.

    An image is a path, an array or a Pillow image. A box is (x0, y0, x1, y1) in pixels, 0-based
    and half-open.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : tuple of str
        The classes, sorted. Each has a model of its own.
    training_ : Training
        Its `fits` hold each solved problem's `C`, `certificate`, `history` and `validation` curve.
    baseline_ : object
        Each class's mean box: what reports compare the model with.
    stopped_ : str or None
        After `fit`, why training ended early: "max_time" or "interrupted".

    Examples
    --------
    >>> from visionstruct import Localizer
    >>> from visionstruct.datasets.demo import table_scenes
    >>> images, objects = table_scenes(12, size=(96, 72))
    >>> model = Localizer(C=100, grid=16).fit(images, objects)
    >>> model.classes_
    ('coin', 'cup')
    >>> model.predict(images[:1])[0].boxes.shape[1]
    4
    """

    task: ClassVar[TaskName] = "localize"
    _validation_metric = "AP, overlaps 0.5–0.8"
    _patches = 32  # 448 pixels: finer tokens cost far more time

    def fit(self, images: Iterable[ImageLike], objects: Iterable[ObjectsLike]) -> Self:
        """An image's objects are a list of boxes, or of (label, box) pairs, or `Objects`."""
        sources, truths = _boxed(images, objects)
        if all(truth.difficult.all() for truth in truths):
            raise DataError("the training images hold no boxes, or only difficult ones")
        return self._fit(sources, truths, [(t.boxes, t.labels, t.difficult) for t in truths])

    @property
    def classes_(self) -> tuple[str, ...]:
        return tuple(predictor.label for predictor in self._model.predictor)

    def predict(self, images: Iterable[ImageLike]) -> list[Detections]:
        """Each image's boxes, best first. A score above zero beats "no object"."""
        return list(self.lazy_detections(as_images(images)))

    def lazy_detections(self, images: Sequence[ImageSource]) -> Iterator[Detections]:
        """For the commands: each image's boxes, as soon as they are found."""
        return self._stream(partial(detect_all, self._model.predictor), images)

    def score(self, images: Iterable[ImageLike], objects: Iterable[ObjectsLike]) -> float:
        """The mean AP, at an overlap of 0.5."""
        sources, truths = _boxed(images, objects)
        return detection_metrics(truths, self.predict(sources))["mean_ap"]

    def heat_map(self, image: ImageLike, label: str) -> np.ndarray:
        """What the model of one class responds to, as a signed value per cell."""
        check_choice("label", label, self.classes_)
        predictor = self._model.predictor[self.classes_.index(label)]
        [source] = self.conformed([as_image(image)])
        return predictor.heat_map(extract(predictor.extractor, View(source)))

    @property
    def _histograms(self) -> bool:
        return self.histograms or self._exact_kernel

    def _choose_solver(self, settings: Settings) -> str:
        if self.kernel_map:
            raise OptionError(
                "box search cannot bound a kernel map; use the exact kernel intersection"
            )
        if self.kernel not in ("linear", kernels.linear, *kernels.HISTOGRAM_KERNELS):
            raise OptionError(
                "box search can bound only additive kernels; use chi2 or intersection"
            )
        if self._exact_kernel and self.layout == "parts":
            raise OptionError("a kernel compares whole regions; use the layout whole")
        cluster = self.scheduler is not None
        return settings.choose_solver(
            kernel=self._exact_kernel, cluster=cluster, preferred="n-slack"
        )

    def _train(
        self, tuner: Tuner, examples: list[Example[Objects]]
    ) -> tuple[tuple[BoxPredictor, ...], Baseline, Sequence[Fit]]:
        mean = mean_boxes([e.truth for e in examples], [e.view.size for e in examples])
        grid = self.grid or (HISTOGRAM_GRID if self._histograms else None)
        whole = self.layout == "whole" or (self.layout == "auto" and self._histograms)
        kernel = kernels.resolve_kernel(self.kernel, np.zeros(0)) if self._exact_kernel else None
        learners = [
            BoxLearner(tuner, self, label, examples, grid=grid, whole=whole, kernel=kernel)
            for label in mean
        ]
        cells, results = self._fit_cells(tuner, examples, grid), []
        for learner in learners:
            if tuner.stopped:
                tuner.warnings.append(
                    f"training was stopped before {learner.label}, which the model lacks"
                )
            else:
                results.append(learner.fit(cells))
        predictors, fits = zip(*results, strict=True)
        return predictors, mean, fits

    def _fit_cells(
        self, tuner: Tuner, examples: list[Example[Objects]], grid: int | None
    ) -> GridExtractor:
        workspace, seed = tuner.workspace, tuner.settings.seed
        seen = with_mirrors(examples, lambda unused: unused) if self.mirror else examples
        views = workspace.prepared(views_of(seen))
        if self._histograms:
            return workspace.fit_features(fit_words, (WORDS, grid), views, seed)
        return workspace.fit_features(fit_cell_features, (), views, seed)


def _boxed(
    images: Iterable[ImageLike], objects: Iterable[ObjectsLike]
) -> tuple[list[ImageSource], list[Objects]]:
    sources, given = as_labelled(images, objects)
    return sources, [as_objects(o, image.size) for image, o in zip(sources, given, strict=True)]
