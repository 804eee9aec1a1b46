"""What `Classifier`, `Segmenter` and `Localizer` share: checking options, fitting and saving."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.ranges import conformed, learn_intensities
from visionstruct.datasets.images.source import ImageLike, ImageSource
from visionstruct.datasets.loading import list_unusable
from visionstruct.datasets.options import Exif
from visionstruct.datasets.records import TaskName, Unusable
from visionstruct.datasets.splits.groups import describe_groups, find_groups
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.backbones.own import OwnExtractor
from visionstruct.features.backbones.pretrained import open_backbone, open_dinov2
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.doubts import strongest
from visionstruct.learning.examples import Example, Truth
from visionstruct.learning.inputs import as_images
from visionstruct.learning.learner import Predictor
from visionstruct.learning.model import Model, holds_finished_model
from visionstruct.learning.normalisation import normalised
from visionstruct.learning.options import TrainOptions
from visionstruct.learning.preprocessing import Preprocessing, fit_preprocessing, unfamiliar_note
from visionstruct.learning.progress import Progress
from visionstruct.learning.tuner import Tuner
from visionstruct.learning.workspace import Workspace, open_workspace
from visionstruct.metrics.baselines import Baseline
from visionstruct.options import declared, validate
from visionstruct.options.checks import check_choice
from visionstruct.persistence.archive import fingerprint, write_archive
from visionstruct.persistence.supplied import Supplied, name_of
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.workers import Workers, job_count, single_threaded
from visionstruct.summary import Doubt, Fit, Status, Training

BATCH = 64  # images whose answers are held at once; it keeps eight workers busy

_Answer = TypeVar("_Answer")


class Trained(NamedTuple, Generic[Predictor]):
    predictor: Predictor
    baseline: Baseline
    fits: Sequence[Fit]
    calibration: object = None
    doubts: Iterable[Doubt] = ()


class ImageEstimator(TrainOptions, BaseEstimator, Generic[Truth, Predictor]):
    task: ClassVar[TaskName]
    _patches: ClassVar[int]  # DINOv2 patches along an image's longer side
    _fitted: Model[Predictor]
    file_name = ""  # for the commands: where it was read from, or written to

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything that prediction needs.

        A model whose training was stopped early does not replace a finished one.
        """
        if not self._model.finished and holds_finished_model(Path(path)):
            raise ModelError(
                f"{path} holds a finished model, and this one was stopped early; give another path"
            )
        write_archive(Path(path), "model", self._model)

    @property
    def training_(self) -> Training:
        return self._model.training

    @property
    def baseline_(self) -> Baseline:
        return self._model.baseline

    @property
    def doubts_(self) -> tuple[Doubt, ...]:
        return self._model.doubts

    @property
    def is_calibrated(self) -> bool:
        """For the commands: whether it has probabilities."""
        return self._model.calibration is not None

    def describe(self) -> str:
        """For the commands: which model this is, in words."""
        training, name = self.training_, Path(self.file_name).name or "a model"
        data = f" of {training.data}" if training.data else ""
        features = training.settings["features"]
        return f"{name}, trained on {training.images:,} images{data} with {features} features"

    def check_options(self) -> None:
        """Refuse what cannot be trained, without looking at any data. `fit` does so too."""
        self._settings()

    def name_data(self, title: str) -> None:
        """Say what the model was trained on, for its reports."""
        self._fitted = replace(self._model, training=replace(self.training_, data=title))

    @property
    def reading(self) -> tuple[Exif, str | None]:
        """For the commands: the `--exif` and the `--stack` of its training images."""
        return self._preprocessing.exif, self._preprocessing.stack

    def unfamiliar(self, images: Iterable[ImageLike]) -> list[bool]:
        """Whether each image is unlike all the training images, so that its answer may be poor."""
        return [bool(image.unfamiliar) for image in self._opened(images)]

    def preprocessed(
        self, images: Sequence[ImageSource]
    ) -> tuple[list[ImageSource | None], list[Unusable]]:
        """For the commands: each image as the model reads it, or None if it cannot judge it."""
        preprocessing = self._preprocessing

        def one(image: ImageSource) -> ImageSource | Unusable:
            try:
                return preprocessing(image)
            except UnusableFile as fault:
                return Unusable(fault.file, fault.cause)

        images = conformed(images, self._model.intensities, preprocessing.ignores_exposure)
        workspace = Workspace(Workers(), self.progress or Progress(), None, job_count(self.jobs))
        with single_threaded():
            found = workspace.on_images("looking at the images", one, images)
        unusable = [each for each in found if isinstance(each, Unusable)]
        return [None if isinstance(each, Unusable) else each for each in found], unusable

    def _opened(self, images: Iterable[ImageLike]) -> list[ImageSource]:
        sources = as_images(images, *self.reading)
        if all(image.unfamiliar is not None for image in sources):
            return sources
        read, unusable = self.preprocessed(sources)
        if unusable:
            raise DataError(f"the model cannot judge these images:{list_unusable(unusable)}")
        return [image for image in read if image]

    @property
    def _preprocessing(self) -> Preprocessing:
        return self._model.preprocessing or Preprocessing()

    def check_probabilities(self) -> None:
        """For the commands: refuse a model that has none."""
        self._calibration("probabilities")

    @classmethod
    def from_record(cls, model: Model[Predictor]) -> Self:
        """For `visionstruct.load`."""
        options: dict[str, Any] = {
            k: v.function if isinstance(v, Supplied) else v for k, v in model.options.items()
        }
        estimator = cls(**options)
        estimator._fitted = model
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _validation_metric(self) -> str:
        raise NotImplementedError

    def _choose_solver(self, settings: Settings) -> str:
        """Refuse the task's own options where they do not go together, and settle "auto"."""
        raise NotImplementedError

    def _train(self, tuner: Tuner, examples: list[Example[Truth]]) -> Trained[Predictor]:
        raise NotImplementedError

    def _label_map(self, example: Example[Truth], shape: Shape) -> np.ndarray:
        """The image's class, or that of each cell of a grid, by which to choose a normalisation."""
        raise NotImplementedError

    def _is_native(self, predictor: Predictor) -> bool:
        """Whether it sees an image at its own scale, so that the magnification matters."""
        return False

    def _strata(self, truths: list[Truth]) -> list[Any] | None:
        """Each image's class, where it has just one."""
        return None

    @property
    def _model(self) -> Model[Predictor]:
        if not self.__sklearn_is_fitted__():
            raise _NotFitted(f"this {type(self).__name__} is not fitted; call fit first")
        return self._fitted

    def _calibration(self, wanted: str) -> Any:
        if self._model.calibration is None:
            raise ModelError(
                f"this model has no {wanted}, which are fitted on held-out training images: it is "
                "from an earlier release, had too few images, or was stopped early; train it again"
            )
        return self._model.calibration

    @property
    def _exact_kernel(self) -> bool:
        return self.kernel != "linear" and not self.kernel_map

    @property
    def _histograms(self) -> bool:
        return self.histograms or self.kernel in HISTOGRAM_KERNELS

    def _settings(self) -> Settings:
        validate(self)
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, declared(type(self))["kernel"].choices)
        if self.kernel_map is not None and self.kernel == "linear":
            raise OptionError("a kernel map needs a kernel to approximate, such as chi2 or rbf")
        if self.resume and not self.checkpoint:
            raise OptionError("resume needs the path of a checkpoint")
        seed = self.seed if self.random_state is None else self.random_state
        if self.seed not in (0, seed):
            raise OptionError("seed and random_state are one option; give one of them")
        C = 1.0 if isinstance(self.C, str) else self.C
        settings = Settings(C, self.solver, self.slack, self.rescaling, self.tol, seed=seed)
        return replace(settings, solver=self._choose_solver(settings))

    def _fit(
        self,
        images: list[ImageSource],
        truths: list[Truth],
        truth_key: object,
        given_groups: list[str] | None,
    ) -> Self:
        """`truth_key` is any storable value that changes when the truths do."""
        started, settings = time.monotonic(), self._settings()
        intensities = learn_intensities(images, self.channels)
        images = conformed(images, intensities)
        options = self._learned_options(settings, images[0])
        digests = tuple(image.digest for image in images)
        identity = options | {"solver": settings.solver, "images": digests, "labels": truth_key}
        identity["groups"] = given_groups
        checkpoint = Checkpoint(
            Path(self.checkpoint) if self.checkpoint else None,
            {name: fingerprint(value) for name, value in identity.items()},
            self.resume,
        )
        backbone = self._open_backbone(options["features"])
        with open_workspace(
            len(images), backbone, self.jobs, self.scheduler, self.progress
        ) as workspace:
            deadline = started + (self.max_time or math.inf)
            tuner = Tuner(workspace, settings, self.C == "auto", checkpoint, deadline)
            examples = _grouped(workspace, images, truths, given_groups, self._strata(truths))
            exposure, examples = normalised(
                workspace, examples, self.normalisation, self._label_map, settings.seed
            )
            predictor, baseline, fits, calibration, doubts = self._train(tuner, examples)
            self.stopped_: Status | None = tuner.stopped
            tuner.check_learned()
            doubts = strongest(doubts)
            preprocessing = fit_preprocessing(
                workspace, examples, exposure, self._is_native(predictor)
            )
        options["kernel"] = tuner.own_kernel or self.kernel
        training = Training(
            len(images),
            self._described(options, settings),
            tuple(fits),
            self._validation_metric,
            time.monotonic() - started,
            tuple(tuner.warnings),
            digests,
        )
        self._fitted = Model(
            self.task,
            options,
            backbone,
            predictor,
            baseline,
            training,
            intensities,
            calibration,
            doubts,
            preprocessing,
            tuner.stopped is None,
        )
        for message in tuner.warnings:
            warnings.warn(message, stacklevel=3)
        return self

    def _learned_options(self, settings: Settings, image: ImageSource) -> dict[str, Any]:
        names = [name for name, option in declared(type(self)).items() if option.panel == "Model"]
        options = {name: getattr(self, name) for name in names}
        if self.channels is not None:
            options["channels"] = ",".join(map(str, np.ravel(self.channels)))
        own = self.features
        options["features"] = (
            Supplied.extractor(own, image.size) if callable(own) else os.fspath(own)
        )
        return options | {"weights": os.fspath(self.weights), "seed": settings.seed}

    def _open_backbone(self, features: str | Supplied) -> Backbone | None:
        if isinstance(features, Supplied):
            return OwnExtractor(features)
        if features == "dinov2":
            return open_dinov2(os.fspath(self.weights), self._patches, self._dense)
        return (
            None if features == "classic" else open_backbone(features, self._patches, self._dense)
        )

    @property
    def _dense(self) -> bool:
        """Whether it reads a backbone's grid, and not only its vector."""
        return True

    def _described(self, options: dict[str, Any], settings: Settings) -> dict[str, str]:
        """The main choices, and any other that is not the default."""
        defaults = {name: _in_words(o.default) for name, o in declared(type(self)).items()}
        shown = {name: _in_words(value) for name, value in options.items()}
        shown["solver"] = "dual coordinate" if settings.solver == "auto" else settings.solver
        always = ("features", "kernel", "solver")
        return {k: v for k, v in shown.items() if k in always or v != defaults[k]}

    def _shown_to_backbone(self, views: list[View]) -> list[View]:
        return views

    def _stream(
        self, answer: Callable[[View], _Answer], images: Sequence[ImageSource], here: bool = False
    ) -> Iterator[_Answer]:
        """Each image's answer in turn, from what `_opened` gave. Work runs a batch ahead."""
        backbone = self._model.backbone
        if warning := unfamiliar_note(images):
            warnings.warn(warning, stacklevel=3)
        images = list(map(self._preprocessing.rescaled, images))
        with open_workspace(len(images), backbone, self.jobs, None, self.progress) as workspace:
            quiet = replace(workspace, progress=Progress())
            workers = Workers() if here else workspace.workers
            for start in range(0, len(images), BATCH):
                views = [View(image) for image in images[start : start + BATCH]]
                quiet.prepared(self._shown_to_backbone(views))
                for done, result in enumerate(workers.map(answer, views), start + 1):
                    workspace.progress.count("predicting", done, len(images))
                    yield result


class _NotFitted(ModelError, NotFittedError):
    """Being an AttributeError too, it lets `hasattr` ask for a fitted attribute."""


def _grouped(
    workspace: Workspace,
    images: list[ImageSource],
    truths: list[Truth],
    given: list[str] | None,
    strata: list[Any] | None,
) -> list[Example[Truth]]:
    groups = find_groups(images, given, strata, partial(workspace.on_images, "looking for copies"))
    if (count := len(set(groups))) < len(images):
        workspace.progress.note(describe_groups(len(images), count))
    return [Example(View(images[n]), truth, 1.0, groups[n], n) for n, truth in enumerate(truths)]


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return "a class tree"
    if isinstance(value, np.ndarray | list | tuple):
        return "a cost matrix" if np.ndim(value) > 1 else ", ".join(map(str, value))
    return name_of(value) if callable(value) else str(value)
