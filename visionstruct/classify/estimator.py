"""`Classifier`: one class per image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.classify.features import BackboneVector, fit_descriptor
from visionstruct.classify.learner import ClassTraining, feature_matrix
from visionstruct.classify.solvers import class_solver, support_pairs
from visionstruct.datasets.images import ImageLike, ImageSource
from visionstruct.datasets.records import Task
from visionstruct.errors import DataError
from visionstruct.features.backbones import OwnExtractor
from visionstruct.features.cache import Extractor, extract
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.views import View
from visionstruct.features.words import PYRAMID_GRID, WordPyramid, fit_words
from visionstruct.learning.estimator import ImageEstimator, as_examples, as_images
from visionstruct.learning.tuner import Run, split_images
from visionstruct.learning.workspace import Session
from visionstruct.metrics.baselines import Baseline, commonest_class
from visionstruct.problems.class_costs import cost_matrix
from visionstruct.ssvm.joint_kernel import SupportPair
from visionstruct.ssvm.settings import Settings
from visionstruct.summary import Fit

WORDS = 400


@dataclass(kw_only=True, eq=False)
class Classifier(ImageEstimator):
    """A Crammer-Singer model of whole images.

    `loss` is "zero-one", "hierarchical" (for class names such as "indoor/kitchen"), a tree as
    `{child: parent}`, or a matrix `costs[true, predicted]` over the sorted classes.
    """

    loss: Any = "zero-one"

    task: ClassVar[Task] = "classify"
    _validation_metric = "accuracy"
    _patches = 16

    def fit(self, images: Iterable[ImageLike], labels: Iterable[str | int]) -> Self:
        sources, given = as_examples(images, labels)
        names = np.asarray(given).tolist()
        if len(set(names)) < 2:
            raise DataError(f"training needs two classes or more; got one class, {names[0]!r}")
        cost_matrix(self.loss, sorted(set(names)))
        return self._fit(sources, names, names)

    @property
    def classes_(self) -> tuple[Any, ...]:
        return self._model.predictor.classes

    @property
    def support_(self) -> list[SupportPair]:
        """With an exact kernel: (training image, wrong class, α). A mirrored copy has its own."""
        predictor = self._model.predictor
        if predictor.sources is None:
            raise AttributeError("only a model with an exact kernel has support pairs")
        pairs = support_pairs(predictor.weights.coefficients.T, predictor.classes)
        return [pair._replace(example=int(predictor.sources[pair.example])) for pair in pairs]

    def decision_function(self, images: Iterable[ImageLike]) -> np.ndarray:
        """The scores, as (images, classes)."""
        sources, predictor = as_images(images), self._model.predictor
        if not sources:
            return np.zeros((0, len(self.classes_)))
        with self._predicting(sources) as session:
            describe = partial(extract, predictor.extractor)
            return predictor.scores(
                np.array(session.map("predicting", describe, session.views(sources)))
            )

    def predict(self, images: Iterable[ImageLike]) -> list[Any]:
        return [self.classes_[best] for best in self.decision_function(images).argmax(axis=1)]

    def _choose_solver(self, settings: Settings) -> str:
        return class_solver(settings, kernel=self._exact_kernel, cluster=self.scheduler is not None)

    def _train(
        self, run: Run, images: list[ImageSource], truths: list[Any]
    ) -> tuple[Any, Baseline, Sequence[Fit]]:
        classes = tuple(sorted(set(truths)))
        labels = np.searchsorted(classes, truths)
        views = run.session.views(images, self.mirror)
        extractor = self._fit_extractor(run.session, views)
        training = ClassTraining(
            run, extractor, classes, labels, cost_matrix(self.loss, classes),
            feature_matrix(run.session, extractor, views), self.mirror,
        )  # fmt: skip
        digests = [image.digest for image in images]
        mirror = self.mirror and training.mirror_helps(*split_images(truths, digests, self.seed))
        kernel = self.kernel if self._exact_kernel else None
        open_trainer = partial(
            training.open, mirror=mirror, kernel=kernel, workers=run.session.workers
        )
        predictor, fit = run.fit("the classifier", truths, digests, open_trainer, training.score)
        return predictor, commonest_class(map(str, truths)), [fit]

    def _fit_extractor(self, session: Session, views: list[View]) -> Extractor:
        extractor: Extractor
        if self._histograms and isinstance(session.backbone, OwnExtractor):
            extractor = BackboneVector(session.backbone, np.zeros(1, np.float32), 1.0)
        elif self._histograms:
            extractor = WordPyramid(
                session.fit_features(fit_words, (WORDS, PYRAMID_GRID), views, self.seed)
            )
        else:
            extractor = session.fit_features(fit_descriptor, (), views, self.seed)
        if self.kernel_map:
            rows = feature_matrix(session, extractor, views)
            return KernelMap(
                extractor, fit_kernel_map(rows, self.kernel, self.kernel_map, self.seed)
            )
        return extractor
