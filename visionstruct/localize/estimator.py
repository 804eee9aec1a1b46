"""`Localizer`: scored boxes, with one model per class."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.datasets.boxes import as_objects
from visionstruct.datasets.images import ImageLike, ImageSource, as_image
from visionstruct.datasets.records import Detections, Task
from visionstruct.errors import DataError, OptionError
from visionstruct.features.cache import extract
from visionstruct.features.views import View
from visionstruct.features.words import fit_words
from visionstruct.learning.estimator import ImageEstimator, as_examples, as_images
from visionstruct.learning.tuner import Run
from visionstruct.localize.features import fit_cell_features
from visionstruct.localize.learner import BoxOptions, BoxTraining
from visionstruct.localize.predictor import BoxPredictor, detect_all
from visionstruct.metrics.baselines import Baseline, mean_boxes
from visionstruct.problems.box import LOSSES
from visionstruct.ssvm import kernels
from visionstruct.ssvm.settings import Settings, check_choice, check_count
from visionstruct.summary import Fit

WORDS = 96
HISTOGRAM_GRID = 24


@dataclass(kw_only=True, eq=False)
class Localizer(ImageEstimator):
    """Boxes found by branch-and-bound, and trained with the area-overlap loss.

    `layout` is "parts" or "whole"; "auto" takes "parts" unless the features are histograms. `grid`
    is the number of cells along an image's longer side; by default each class gets one that suits
    its boxes. `loss` is "overlap" or "zero-one". `node_budget` cuts each training search short.
    """

    layout: str = "auto"
    grid: int | None = None
    loss: str = "overlap"
    node_budget: int | None = None

    task: ClassVar[Task] = "localize"
    _validation_metric = "AP, overlaps 0.5–0.8"
    _patches = 32

    def fit(self, images: Iterable[ImageLike], objects: Iterable[Any]) -> Self:
        """An image's objects are a list of boxes (x0, y0, x1, y1), or of (label, box) pairs."""
        sources, given = as_examples(images, objects)
        truths = [
            as_objects(found, image.size) for image, found in zip(sources, given, strict=True)
        ]
        if all(truth.difficult.all() for truth in truths):
            raise DataError("the training images hold no boxes, or only difficult ones")
        return self._fit(sources, truths, [(t.boxes, t.labels, t.difficult) for t in truths])

    @property
    def classes_(self) -> tuple[str, ...]:
        return tuple(predictor.label for predictor in self._model.predictor)

    def predict(self, images: Iterable[ImageLike]) -> list[Detections]:
        """Each image's boxes, best first. A score above zero beats "no object"."""
        sources = as_images(images)
        with self._predicting(sources) as session:
            detect = partial(detect_all, self._model.predictor)
            return session.map("predicting", detect, session.views(sources))

    def heat_map(self, image: ImageLike, label: str) -> np.ndarray:
        """What the model of one class responds to, as a signed value per cell."""
        check_choice("label", label, self.classes_)
        predictor: BoxPredictor = self._model.predictor[self.classes_.index(label)]
        return predictor.heat_map(extract(predictor.extractor, View(as_image(image))))

    @property
    def _histograms(self) -> bool:
        return self.histograms or self._exact_kernel

    def _choose_solver(self, settings: Settings) -> str:
        check_choice("layout", self.layout, ("auto", "parts", "whole"))
        check_choice("loss", self.loss, LOSSES)
        for name, value in (("grid", self.grid), ("node_budget", self.node_budget)):
            if value is not None:
                check_count(name, value)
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
        self, run: Run, images: list[ImageSource], truths: list[Any]
    ) -> tuple[Any, Baseline, Sequence[Fit]]:
        session = run.session
        mean = mean_boxes(truths, [image.size for image in images])
        options = BoxOptions(
            whole=self.layout == "whole" or (self.layout == "auto" and self._histograms),
            grid=self.grid or (HISTOGRAM_GRID if self._histograms else None),
            kernel=kernels.resolve_kernel(self.kernel, np.zeros(0)) if self._exact_kernel else None,
            loss=self.loss,
            node_budget=self.node_budget,
            mirror=self.mirror,
        )
        classes = [BoxTraining(run, label, images, truths, mean[label], options) for label in mean]
        views = session.views(images, self.mirror)
        if self._histograms:
            cells = session.fit_features(fit_words, (WORDS, options.grid), views, self.seed)
        else:
            cells = session.fit_features(fit_cell_features, (), views, self.seed)
        results = []
        for training in classes:
            if run.stopped:
                run.warnings.append(
                    f"training was stopped before {training.label}, which the model lacks"
                )
            else:
                results.append(training.fit(cells, views))
        predictors, fits = zip(*results, strict=True)
        return predictors, mean, fits
