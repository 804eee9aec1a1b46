"""What `Classifier`, `Segmenter` and `Localizer` share: options, fitting and saving."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from visionstruct.datasets.images import ImageLike, ImageSource, as_image
from visionstruct.datasets.records import Task
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.features.backbones import DEFAULT_WEIGHTS, Backbone, OwnExtractor, open_dinov2
from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.progress import Progress
from visionstruct.learning.tuner import Run
from visionstruct.learning.workspace import Session, open_session
from visionstruct.metrics.baselines import Baseline
from visionstruct.persistence.archive import fingerprint, name_of, storable, write_archive
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS, KERNEL_NAMES, Kernel
from visionstruct.ssvm.settings import Settings, check_choice, check_count, check_positive
from visionstruct.summary import Fit, Status, Training

# These say how a fit runs, not what it learns.
_RUN_OPTIONS = ("jobs", "scheduler", "max_time", "checkpoint", "resume", "progress")


@storable("model/1")
@dataclass(frozen=True, eq=False)
class Model:
    """The content of a model file."""

    task: Task
    options: dict[str, Any]
    backbone: Backbone | None
    predictor: Any
    baseline: Baseline
    training: Training


@dataclass(kw_only=True, eq=False)
class ImageEstimator:
    features: str | Callable[[np.ndarray], Any] = "classic"
    weights: str | os.PathLike[str] = DEFAULT_WEIGHTS
    histograms: bool = False
    kernel: str | Kernel = "linear"
    kernel_map: int | None = None
    C: float | str = "auto"
    solver: str = "auto"
    slack: str = "linear"
    rescaling: str = "margin"
    tol: float = 0.01
    mirror: bool = True
    seed: int = 0
    jobs: int = -1
    scheduler: Any = None
    max_time: float | None = None
    checkpoint: str | os.PathLike[str] | None = None
    resume: bool = False
    progress: Progress | None = None

    task: ClassVar[Task]
    _validation_metric: ClassVar[str]
    _patches: ClassVar[int]  # DINOv2 patches along an image's longer side

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything that prediction needs."""
        write_archive(Path(path), "model", self._model)

    @property
    def training_(self) -> Training:
        return self._model.training

    @property
    def _model(self) -> Model:
        if not hasattr(self, "_fitted"):
            raise ModelError(f"this {type(self).__name__} is not fitted; call fit first")
        return self._fitted

    @classmethod
    def _holding(cls, model: Model) -> Self:
        estimator = cls(**model.options)
        estimator._fitted = model
        return estimator

    @property
    def _exact_kernel(self) -> bool:
        return self.kernel != "linear" and not self.kernel_map

    @property
    def _histograms(self) -> bool:
        return self.histograms or self.kernel in HISTOGRAM_KERNELS

    def _choose_solver(self, settings: Settings) -> str:
        """Check the task's own options, and settle "auto"."""
        raise NotImplementedError

    def _train(
        self, run: Run, images: list[ImageSource], truths: list[Any]
    ) -> tuple[Any, Baseline, Sequence[Fit]]:
        raise NotImplementedError

    def _settings(self) -> Settings:
        """Refuses what cannot be trained, without looking at any data."""
        if not callable(self.features):
            check_choice("features", self.features, ("classic", "dinov2"))
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, KERNEL_NAMES)
        if self.kernel_map is not None:
            check_count("the kernel map's size", self.kernel_map)
            if self.kernel == "linear":
                raise OptionError("a kernel map needs a kernel to approximate, such as chi2 or rbf")
        if self.max_time is not None:
            check_positive("max_time", self.max_time)
        if self.resume and not self.checkpoint:
            raise OptionError("resume needs the path of a checkpoint")
        check_count("seed", self.seed, 0)
        C: Any = 1.0 if self.C == "auto" else self.C
        settings = Settings(C, self.solver, self.slack, self.rescaling, self.tol, seed=self.seed)
        return replace(settings, solver=self._choose_solver(settings))

    def _fit(self, images: list[ImageSource], truths: list[Any], truth_key: Any) -> Self:
        """`truth_key` is any storable value that changes when the truths do."""
        started, settings = time.monotonic(), self._settings()
        options = {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in _RUN_OPTIONS
        }
        options["weights"] = os.fspath(self.weights)
        digests = tuple(image.digest for image in images)
        identity = options | {"solver": settings.solver, "images": digests, "labels": truth_key}
        checkpoint = Checkpoint(
            Path(self.checkpoint) if self.checkpoint else None,
            {name: fingerprint(value) for name, value in identity.items()},
            self.resume,
        )
        backbone = self._open_backbone()
        with open_session(
            len(images), backbone, self.jobs, self.scheduler, self.progress
        ) as session:
            deadline = started + (self.max_time or math.inf)
            run = Run(session, settings, self.C == "auto", checkpoint, deadline)
            predictor, baseline, fits = self._train(run, images, truths)
        training = Training(
            len(images),
            self._described(options, settings),
            tuple(fits),
            self._validation_metric,
            time.monotonic() - started,
            tuple(run.warnings),
            digests,
        )
        self._fitted: Model = Model(self.task, options, backbone, predictor, baseline, training)
        self.stopped_: Status | None = run.stopped
        for message in run.warnings:
            warnings.warn(message, stacklevel=3)
        return self

    def _open_backbone(self) -> Backbone | None:
        if callable(self.features):
            return OwnExtractor(self.features)
        return (
            open_dinov2(os.fspath(self.weights), self._patches)
            if self.features == "dinov2"
            else None
        )

    def _described(self, options: dict[str, Any], settings: Settings) -> dict[str, str]:
        """The main choices, and any other that is not the default."""
        defaults = {f.name: f.default for f in fields(self)}
        shown = {name: _in_words(value) for name, value in options.items()}
        shown["solver"] = "dual coordinate" if settings.solver == "auto" else settings.solver
        always = ("features", "kernel", "solver")
        return {k: v for k, v in shown.items() if k in always or v != _in_words(defaults[k])}

    def _predicting(self, images: Sequence[ImageSource]) -> AbstractContextManager[Session]:
        return open_session(len(images), self._model.backbone, self.jobs, None, self.progress)


def as_images(images: Iterable[ImageLike]) -> list[ImageSource]:
    picture = isinstance(images, np.ndarray) and (
        images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    )
    if picture or isinstance(images, str) or not isinstance(images, Iterable):
        raise DataError("give a list of images; for one image, write [image]")
    return [as_image(image) for image in images]


def as_examples(
    images: Iterable[ImageLike], truths: Iterable[Any]
) -> tuple[list[ImageSource], list[Any]]:
    sources, truths = as_images(images), list(truths)
    if not sources:
        raise DataError("there are no training images")
    if len(sources) != len(truths):
        raise DataError(f"got {len(sources)} images, but the truth for {len(truths)}")
    return sources, truths


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "a class tree"
    if isinstance(value, np.ndarray | list | tuple):
        return "a cost matrix"
    return name_of(value) if callable(value) else str(value)
