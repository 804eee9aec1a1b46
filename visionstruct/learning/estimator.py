"""What `Classifier`, `Segmenter` and `Localizer` share: checking their options, and fitting."""

import math
import os
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self

import numpy as np

from visionstruct.datasets.images.decoded import keeping_decoded
from visionstruct.datasets.images.ranges import conformed, learn_intensities
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import TaskName
from visionstruct.datasets.splits.groups import describe_groups, find_groups, thumbnails_of
from visionstruct.datasets.splits.near_copies import SeenImages
from visionstruct.errors import OptionError
from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.backbones.own import OwnExtractor
from visionstruct.features.backbones.pretrained import open_backbone, open_dinov2
from visionstruct.features.grids import Shape
from visionstruct.features.views import View
from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.doubts import strongest
from visionstruct.learning.examples import Example, Truth
from visionstruct.learning.fitted import FittedModel
from visionstruct.learning.learner import Predictor
from visionstruct.learning.model import Model
from visionstruct.learning.notebook import watched
from visionstruct.learning.options import TrainOptions
from visionstruct.learning.preprocessing import Preprocessing, fit_preprocessing, with_appearance
from visionstruct.learning.tuner import Tuner
from visionstruct.learning.workspace import Workspace, open_workspace
from visionstruct.metrics.baselines import Baseline
from visionstruct.options import declared, validate
from visionstruct.options.checks import check_choice
from visionstruct.options.parameters import Parameters
from visionstruct.persistence.archive import fingerprint
from visionstruct.persistence.supplied import Supplied, name_of
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS
from visionstruct.ssvm.settings import Settings
from visionstruct.summary import Doubt, Fit, Status, Training

WEAK_SCORE = 0.75  # a held-out accuracy, IoU or AP under this brings advice to try DINOv2


class Trained(NamedTuple, Generic[Predictor]):
    predictor: Predictor
    baseline: Baseline
    fits: Sequence[Fit]
    calibration: object = None
    doubts: Iterable[Doubt] = ()


class ImageEstimator(TrainOptions, FittedModel[Predictor], Parameters, Generic[Truth, Predictor]):
    task: ClassVar[TaskName]
    _patches: ClassVar[int]  # DINOv2 patches along an image's longer side
    # The most bytes of decoded images that a fit keeps in memory.
    _decoded_bytes: ClassVar[int] = 400_000_000
    _cold_fit_size = 0  # the number of images at the last fit that was not warm-started

    def check_options(self) -> None:
        """Refuse options that cannot be trained, without reading any data. `fit` calls this too."""
        self._settings()

    @classmethod
    def from_record(cls, model: Model[Predictor]) -> Self:
        """Build a fitted estimator from a stored model.

        Options that no longer exist are not set.
        """
        options: dict[str, Any] = {
            name: value.function if isinstance(value, Supplied) else value
            for name, value in model.options.items()
            if name in declared(cls) and value is not None
        }
        estimator = cls(**options)
        estimator._fitted = model
        return estimator

    def as_subclass(self, kind: type[Self]) -> Self:
        """Return the same fitted model as a subclass, with which the page overrides
        some methods."""
        other = kind.from_record(self._model)
        other.file_name, other.progress = self.file_name, self.progress
        return other

    @property
    def _validation_metric(self) -> str:
        raise NotImplementedError

    def _choose_solver(self, settings: Settings) -> str:
        """Refuse conflicting options of the app, and resolve the solver "auto"."""
        raise NotImplementedError

    def _train(self, tuner: Tuner, examples: list[Example[Truth]]) -> Trained[Predictor]:
        raise NotImplementedError

    def _label_map(self, example: Example[Truth], shape: Shape) -> np.ndarray:
        """Return the image's class, or each grid cell's, as targets for the normalisation."""
        raise NotImplementedError

    def _without_gaps(self, examples: list[Example[Truth]]) -> list[Example[Truth]]:
        """Return the examples with their no-data pixels marked as void."""
        return examples

    def _is_native(self, predictor: Predictor) -> bool:
        """Whether the predictor sees images at their own scale, so magnification matters."""
        return False

    def _strata(self, truths: list[Truth]) -> list[Any] | None:
        """Return each image's class, for stratified hold-outs, or None if it has no one class."""
        return None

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
            raise OptionError(
                "--kernel-map needs a kernel to approximate, such as --kernel chi2 or --kernel rbf"
            )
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
        """Train on checked images and truths.

        `truth_key` is any storable value that changes when the truths do.
        """
        started, settings = time.monotonic(), self._settings()
        options = self._learned_options(settings, images[0])
        earlier = self._earlier(images, options)
        intensities = earlier.intensities if earlier else learn_intensities(images, self.channels)
        images = conformed(images, intensities)
        digests = tuple(image.digest for image in images)
        identity = options | {"solver": settings.solver, "images": digests, "labels": truth_key}
        identity["groups"] = given_groups
        checkpoint = Checkpoint(
            Path(self.checkpoint) if self.checkpoint else None,
            {name: fingerprint(value) for name, value in identity.items()},
            self.resume,
        )
        backbone = earlier.backbone if earlier else self._open_backbone(options["features"])
        import_module("scipy.linalg")  # load BLAS now, or the workspace cannot limit its threads
        with (
            keeping_decoded(self._decoded_bytes),
            watched(self.progress) as progress,
            open_workspace(len(images), backbone, self.jobs, self.scheduler, progress) as workspace,
        ):
            deadline = started + (self.max_time or math.inf)
            tuner = Tuner(workspace, settings, checkpoint, deadline, self.C == "auto", earlier)
            workspace.plan = {one.subject: one for one in earlier.training.plan} if earlier else {}
            if checkpoint.is_outdated:
                workspace.progress.note(
                    "the checkpoint is from another version, so training starts again"
                )
            examples, seen = _grouped(workspace, images, truths, given_groups, self._strata(truths))
            preprocessing = earlier.preprocessing if earlier else None
            if not isinstance(preprocessing, Preprocessing):
                preprocessing = fit_preprocessing(
                    workspace, examples, self.normalisation, self._label_map, settings.seed
                )
            expose = partial(preprocessing.exposed, training=True)
            exposed = workspace.on_images("reading the images", expose, images)
            examples = self._without_gaps(
                [replace(e, view=workspace.view(i)) for e, i in zip(examples, exposed, strict=True)]
            )
            predictor, baseline, fits, calibration, doubts = self._train(tuner, examples)
            self.stopped_: Status | None = tuner.stopped
            tuner.check_learned()
            if backbone is None and images[0].is_photo and (weak := _weak_score(fits)):
                workspace.progress.note(
                    f"the held-out score is only {weak}; on photographs, --features dinov2 mostly "
                    "does much better, for a download of 88 MB"
                )
            doubts = strongest(doubts)
            native = self._is_native(predictor)
            preprocessing = with_appearance(preprocessing, workspace, examples, native)
        options["kernel"] = tuner.own_kernel or self.kernel
        training = Training(
            len(images),
            self._described(options, settings),
            tuple(fits),
            self._validation_metric,
            time.monotonic() - started,
            tuple(tuner.warnings),
            digests,
            plan=tuple(workspace.plan.values()),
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
            seen,
        )
        self._cold_fit_size = self._cold_fit_size if earlier else len(images)
        for message in tuner.warnings:
            warnings.warn(message, stacklevel=3)
        return self

    def _earlier(self, images: list[ImageSource], options: dict[str, Any]) -> Model[Any] | None:
        """Return the model for a warm start, if it had these options and most of these images."""
        fitted = self.warm_start and self.__sklearn_is_fitted__()
        if not (fitted and isinstance(self._model.preprocessing, Preprocessing)):
            return None
        seen = set(self.training_.image_digests)
        self._cold_fit_size = self._cold_fit_size or len(seen)
        kept = sum(image.digest in seen for image in images)
        same = fingerprint(options) == fingerprint({k: self._model.options.get(k) for k in options})
        return self._model if same and len(images) < 2 * min(self._cold_fit_size, kept) else None

    def go_on_from(self, other: "ImageEstimator[Any, Any]") -> None:
        """Use another estimator's model as this one's warm start."""
        self._fitted, self._cold_fit_size = other._model, other._cold_fit_size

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
        if features == "classic":
            return None
        moved = self.weights != declared(type(self))["weights"].default
        return open_backbone(
            os.fspath(self.weights) if moved else features, self._patches, self._dense
        )

    @property
    def _dense(self) -> bool:
        """Whether the app reads a backbone's grid of features, and not only its pooled vector."""
        return True

    def _described(self, options: dict[str, Any], settings: Settings) -> dict[str, str]:
        """List the main options, and any others that differ from their defaults, for reports."""
        defaults = {name: _in_words(o.default) for name, o in declared(type(self)).items()}
        shown = {name: _in_words(value) for name, value in options.items()}
        shown["solver"] = "dual coordinate" if settings.solver == "auto" else settings.solver
        always = ("features", "kernel", "solver")
        return {k: v for k, v in shown.items() if k in always or v != defaults[k]}


def _grouped(
    workspace: Workspace,
    images: list[ImageSource],
    truths: list[Truth],
    given: list[str] | None,
    strata: list[Any] | None,
) -> tuple[list[Example[Truth]], SeenImages]:
    """Make an example of each image, grouped with its copies.

    Also return the thumbnails by which `evaluate` later recognises copies of these images.
    """
    thumbnails = thumbnails_of(images, partial(workspace.on_images, "looking for copies"))
    groups = find_groups(images, given, strata, thumbnails)
    if (count := len(set(groups))) < len(images):
        workspace.progress.note(describe_groups(len(images), count))
    examples = [Example(View(images[n]), one, 1.0, groups[n], n) for n, one in enumerate(truths)]
    return examples, SeenImages.of(
        [i.name for i in images], thumbnails, strata or [0] * len(images)
    )


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return "a class tree"
    if isinstance(value, np.ndarray | list | tuple):
        return "a cost matrix" if np.ndim(value) > 1 else ", ".join(map(str, value))
    return name_of(value) if callable(value) else str(value)


def _weak_score(fits: Sequence[Fit]) -> str | None:
    """Return the mean held-out score as text, if it is weak."""
    scores = [dict(fit.validation)[fit.C] for fit in fits if fit.validation]
    return f"{np.mean(scores):.3f}" if scores and np.mean(scores) < WEAK_SCORE else None
