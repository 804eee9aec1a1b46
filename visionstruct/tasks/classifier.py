"""`Classifier`: one class per image."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.archive import storable
from visionstruct.datasets.images import ImageLike, ImageSource
from visionstruct.datasets.records import Task
from visionstruct.errors import DataError
from visionstruct.features.backbones import OwnExtractor
from visionstruct.features.cache import Extractor, extract
from visionstruct.features.descriptors import BackboneVector, fit_descriptor
from visionstruct.features.histograms import PYRAMID_GRID, WordPyramid, fit_words
from visionstruct.features.kernel_map import KernelMap, fit_kernel_map
from visionstruct.features.views import View
from visionstruct.metrics.baselines import Baseline, commonest_class
from visionstruct.problems.class_costs import cost_matrix
from visionstruct.ssvm.gram import Expansion, Gram
from visionstruct.ssvm.joint_kernel import SupportPair
from visionstruct.ssvm.kernels import linear, resolve_kernel
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Fit
from visionstruct.tasks.estimator import ImageEstimator, as_examples, as_images
from visionstruct.tasks.multiclass_fit import class_solver, open_classes, support_pairs
from visionstruct.tasks.session import Session
from visionstruct.tasks.training import PATH_TOLERANCE, Run, Trainer, split_images, view_numbers

WORDS = 400
USUAL_C_PER_EXAMPLE = 3.0


@storable("class-predictor/1")
@dataclass(frozen=True, eq=False)
class ClassPredictor:
    extractor: Extractor
    classes: tuple[Any, ...]
    weights: np.ndarray | Expansion  # (features, classes), or a kernel expansion
    sources: np.ndarray | None = None  # the training image of each of the expansion's points

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return self.weights(vectors) if callable(self.weights) else vectors @ self.weights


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
        training = _ClassTraining(
            run, extractor, classes, labels, cost_matrix(self.loss, classes),
            _vectors(run.session, extractor, views), self.mirror,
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
            rows = _vectors(session, extractor, views)
            return KernelMap(
                extractor, fit_kernel_map(rows, self.kernel, self.kernel_map, self.seed)
            )
        return extractor


@dataclass
class _ClassTraining:
    run: Run
    extractor: Extractor
    classes: tuple[Any, ...]
    labels: np.ndarray
    costs: np.ndarray
    vectors: np.ndarray
    has_mirrors: bool

    @contextmanager
    def open(
        self, images: np.ndarray, mirror: bool, kernel: Any, workers: Workers
    ) -> Iterator[Trainer]:
        numbers = view_numbers(images, self.has_mirrors)[:: 1 + (self.has_mirrors and not mirror)]
        sources = numbers // (1 + self.has_mirrors)
        vectors = self.vectors
        if len(numbers) < len(vectors):
            vectors = _on_disk(vectors[number] for number in numbers)
        gram = Gram(vectors, resolve_kernel(kernel, vectors)) if kernel else None
        if gram:
            self.run.announce_cost(gram, len(self.classes), len(vectors))
        sample = vectors[:: len(vectors) // 100 + 1]
        norm = float((gram.kernel if gram else linear)(sample, sample).diagonal().mean()) or 1

        def predictor(w: np.ndarray) -> ClassPredictor:
            weights = w.reshape(len(self.classes), -1).T
            if gram is None:
                return ClassPredictor(self.extractor, self.classes, weights.astype(np.float32))
            support = sources[weights.any(axis=1)]
            return ClassPredictor(self.extractor, self.classes, gram.expansion(weights), support)

        with open_classes(gram or vectors, self.labels[sources], self.costs, workers) as solve:
            yield Trainer(solve, predictor, USUAL_C_PER_EXAMPLE * len(vectors) / norm, not gram)

    def score(self, predictor: ClassPredictor | None, images: np.ndarray) -> float:
        if predictor is None:
            return float(np.mean(self.labels[images] == np.bincount(self.labels).argmax()))
        scores = predictor.scores(self.vectors[images * (1 + self.has_mirrors)])
        return float(np.mean(scores.argmax(axis=1) == self.labels[images]))

    def mirror_helps(self, kept: np.ndarray, held: np.ndarray) -> bool:
        """Digits, letters and arrows change their meaning in a mirror. A linear model tells."""
        if not len(held):
            return True
        scores = []
        for mirror in (False, True):
            with self.open(kept, mirror, None, Workers()) as trainer:
                solution = trainer.solve(
                    Settings(trainer.usual_C, tol=PATH_TOLERANCE * 3), None, None
                )
                scores.append(self.score(trainer.predictor(solution.w), held))
        if harms := scores[1] < scores[0] - 0.01:
            self.run.session.progress.note(
                f"not mirroring: held-out accuracy fell from {scores[0]:.3f} to {scores[1]:.3f}"
            )
        return not harms


def _vectors(session: Session, extractor: Extractor, views: list[View]) -> np.ndarray:
    stored = session.store(extractor, views)
    return _on_disk(session.workers.map(np.array, stored) if session.workers.remote else stored)


def _on_disk(rows: Iterable[Any]) -> np.ndarray:
    """The rows as a matrix mapped from a temporary file."""
    with tempfile.TemporaryFile() as file:
        lengths = {file.write(np.asarray(row, np.float32).tobytes()) // 4 for row in rows}
        if len(lengths) > 1:
            raise DataError(
                f"the extractor returned features of several lengths: {sorted(lengths)}"
            )
        file.flush()
        return np.asarray(np.memmap(file, np.float32, "c")).reshape(-1, lengths.pop())
