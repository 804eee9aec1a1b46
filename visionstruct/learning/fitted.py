"""What the fitted image estimators share: their record, and passing new images through them."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from visionstruct.datasets.data import list_unusable
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import Exif
from visionstruct.datasets.records import Unusable
from visionstruct.datasets.splits.groups import thumbnails_of
from visionstruct.errors import DataError, ModelError
from visionstruct.features.views import View, has_working_copy
from visionstruct.learning.inputs import as_images
from visionstruct.learning.journal import Journal
from visionstruct.learning.learner import Predictor
from visionstruct.learning.model import Model, holds_finished_model
from visionstruct.learning.ordering import label_order
from visionstruct.learning.preprocessing import (
    AnyPreprocessing,
    magnified,
    prepared,
    unfamiliar_note,
)
from visionstruct.learning.progress import Progress
from visionstruct.learning.workspace import Workspace, open_workspace
from visionstruct.metrics.baselines import Baseline
from visionstruct.options.parameters import not_fitted
from visionstruct.persistence.archive import write_archive
from visionstruct.persistence.legacy.preprocessing import FirstPreprocessing
from visionstruct.ssvm.workers import Workers, job_count, single_threaded
from visionstruct.summary import Doubt, Training

BATCH = 64  # the images predicted at a time; enough for eight workers

_Answer = TypeVar("_Answer")


class FittedModel(Generic[Predictor]):
    jobs: int
    progress: Progress | None
    _fitted: Model[Predictor]
    # Set by the commands:
    file_name = ""  # the model's file
    cluster: str | None = None  # the Dask scheduler to predict on
    journal: Journal | None = None  # stores each answer, for a later run

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that holds everything that prediction needs.

        Parameters
        ----------
        path : path
            A model whose training was stopped early does not replace a finished one there.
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
        """Whether the model gives probabilities."""
        return self._model.calibration is not None

    @property
    def is_checked(self) -> bool:
        """Whether the model is of a release that checks a file's arrays on reading."""
        return self._model.seen is not None

    def describe(self) -> str:
        """Say in words which model this is."""
        training, name = self.training_, Path(self.file_name).name or "a model"
        data = f" of {training.data}" if training.data else ""
        features = training.settings["features"]
        return f"{name}, trained on {training.images:,} images{data} with {features} features"

    def name_data(self, title: str) -> None:
        """Record the name of the training data, for reports."""
        self._fitted = replace(self._model, training=replace(self.training_, data=title))

    @property
    def reading(self) -> tuple[Exif, str | None]:
        """The `--exif` and the `--stack` of the training images."""
        return self._preprocessing.exif, self._preprocessing.stack

    def unfamiliar(self, images: Iterable[ImageLike]) -> list[bool]:
        """Mark the images that are unlike all the training images, whose predictions may be poor.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        list of bool
        """
        return [bool(image.unfamiliar) for image in self._opened(images)]

    def training_copies(self, images: Sequence[ImageSource]) -> dict[int, str]:
        """Find the images that copy a training image, as {index: the training image's name}."""
        seen, digests = self._model.seen, self.training_.image_digests
        names = dict(
            zip(digests, seen.names if seen else ["a training image"] * len(digests), strict=True)
        )
        found = {n: names[image.digest] for n, image in enumerate(images) if image.digest in names}
        if seen and len(found) < len(images):
            plain = {"adjustment": None, "fill": None, "intensities": self._model.intensities}
            read = [image.changed(**plain) for image in images]  # read as in training
            found = seen.sources(thumbnails_of(read)) | found
        return dict(sorted(found.items()))

    def label_order(self, images: Iterable[ImageLike]) -> list[int]:
        """Rank images by how much their labels would teach the model.

        Parameters
        ----------
        images : list of paths, arrays or Pillow images

        Returns
        -------
        list of int
            The images' indices, the most useful first.
        """
        sources = self._opened(images)
        with warnings.catch_warnings(action="ignore"):  # unfamiliar images are expected here
            uncertainties = self._uncertainties(sources)
        seen = [magnified(self._preprocessing, image) for image in sources]
        return label_order(seen, uncertainties, self._preprocessing.appearance)

    def _uncertainties(self, images: list[ImageSource]) -> list[float]:
        raise NotImplementedError

    def preprocessed(
        self, images: Sequence[ImageSource]
    ) -> tuple[list[ImageSource | None], list[Unusable]]:
        """Return each image as the model reads it, or None, and the list of the unusable ones."""
        preprocessing = self._preprocessing

        def one(image: ImageSource) -> ImageSource | Unusable:
            try:
                return prepared(preprocessing, image)
            except UnusableFile as fault:
                return Unusable(fault.file, fault.cause)

        images = preprocessing.conformed(images, self._model.intensities)
        workspace = Workspace(Workers(), self.progress or Progress(), None, job_count(self.jobs))
        with single_threaded():
            found = workspace.on_images("reading the images", one, images)
        unusable = [each for each in found if isinstance(each, Unusable)]
        return [None if isinstance(each, Unusable) else each for each in found], unusable

    def _opened(self, images: Iterable[ImageLike]) -> list[ImageSource]:
        sources = as_images(images, *self.reading)
        if all(image.unfamiliar is not None for image in sources):
            return sources
        read, unusable = self.preprocessed(sources)
        if unusable:
            raise DataError(f"the model cannot use these images:{list_unusable(unusable)}")
        return [image for image in read if image]

    @property
    def _preprocessing(self) -> AnyPreprocessing:
        return self._model.preprocessing or FirstPreprocessing()

    def check_probabilities(self) -> None:
        """Refuse a model that gives no probabilities."""
        self._calibration("probabilities")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def _model(self) -> Model[Predictor]:
        if not self.__sklearn_is_fitted__():
            raise not_fitted(f"this {type(self).__name__} is not fitted; call fit first")
        return self._fitted

    def _calibration(self, wanted: str) -> Any:
        if self._model.calibration is None:
            raise ModelError(
                f"this model has no {wanted}, which are fitted on held-out training images: it is "
                "from an earlier release, had too few images, or was stopped early; train it again"
            )
        return self._model.calibration

    def _shown_to_backbone(self, views: list[View]) -> list[View]:
        return views

    def _stream(
        self,
        answer: Callable[..., _Answer],
        images: Sequence[ImageSource],
        here: bool = False,
        extras: Sequence[object] | None = None,
        question: object = None,
    ) -> Iterator[_Answer]:
        """Yield each image's answer, computed in batches. The images come from `_opened`.

        `answer` takes a view or, with `extras`, the pair of a view and its extra. The journal
        keeps the answers to each `question` apart.
        """
        backbone = self._model.backbone
        if warning := unfamiliar_note(images):
            warnings.warn(warning, stacklevel=3)
        images = [magnified(self._preprocessing, image) for image in images]
        caches = bool(backbone) or any(has_working_copy(image.size) for image in images)
        with open_workspace(
            len(images), backbone, self.jobs, self.cluster, self.progress, caches=caches
        ) as workspace:
            quiet = replace(workspace, progress=Progress())
            workers = Workers() if here else workspace.workers

            def run(jobs: list[Any]) -> Iterator[_Answer]:
                views = jobs if extras is None else [view for view, _ in jobs]
                quiet.prepared(self._shown_to_backbone(views))
                return workers.map(answer, jobs)

            for start in range(0, len(images), BATCH):
                views = [workspace.view(image) for image in images[start : start + BATCH]]
                jobs: list[Any] = views
                if extras is not None:
                    jobs = list(zip(views, extras[start : start + BATCH], strict=True))
                results = self.journal.resumed(jobs, run, question) if self.journal else run(jobs)
                for done, result in enumerate(results, start + 1):
                    workspace.progress.count("predicting", done, len(images))
                    yield result
