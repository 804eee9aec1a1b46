"""The interface between an app and the command line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from visionstruct.datasets.options import ReadOptions
from visionstruct.learning.options import TrainOptions
from visionstruct.options import NoOptions

if TYPE_CHECKING:  # `--help` reads this module, and must start fast
    from visionstruct.datasets.images.source import ImageSource
    from visionstruct.datasets.records import Dataset, Sample, TaskName
    from visionstruct.learning.answer import Answerer
    from visionstruct.learning.editor import Editor
    from visionstruct.learning.estimator import ImageEstimator
    from visionstruct.metrics.baselines import Baseline
    from visionstruct.report.evaluation import Measure, Metrics, ReportContext

Estimator = TypeVar("Estimator", bound="ImageEstimator[Any, Any]")
Predictions = TypeVar("Predictions")
Written = dict[str, str]  # for each kind of result, its file or its folder with a final slash
TrueCounts = dict[str, dict[str, float] | None]  # by image and class; None for partial labels


class Commands(ABC, Generic[Estimator, Predictions]):
    """An app's implementation of each command."""

    figures: ClassVar[Mapping[str, "Measure"]]  # its reports' metrics, by key in metrics.json

    def learnable(self, dataset: "Dataset", note: Callable[[str], None]) -> "Dataset":
        """Return the data in the form that a model is trained and evaluated on."""
        return dataset

    def reading_for(self, model: Estimator, reading: ReadOptions) -> ReadOptions:
        """Return the options for reading data on which to evaluate this model."""
        return reading

    def check_training(self, model: Estimator, flags: Any) -> None:
        """Refuse bad options before any data is read. `flags` are the task's `train_flags`."""
        model.check_options()

    @abstractmethod
    def train(self, model: Estimator, dataset: "Dataset", flags: Any) -> None: ...

    @abstractmethod
    def predict(
        self, model: Estimator, images: Sequence["ImageSource"], out: Path, flags: Any
    ) -> Written:
        """Write the predictions and their gallery. `flags` are the task's `predict_flags`."""

    @abstractmethod
    def answerer(self, model: Estimator, flags: Any) -> "Answerer":
        """Return a function that predicts one image at a time, as a server or a video needs."""

    @abstractmethod
    def evaluate(
        self, model: Estimator, dataset: "Dataset", out: Path, context: "ReportContext", flags: Any
    ) -> "Metrics": ...

    @abstractmethod
    def read_predictions(self, path: Path, dataset: "Dataset", notes: list[str]) -> Predictions: ...

    @abstractmethod
    def score(
        self, predictions: Predictions, dataset: "Dataset", out: Path, context: "ReportContext"
    ) -> "Metrics": ...

    def reading_to_count(self, labels: Sequence[str], reading: ReadOptions) -> ReadOptions:
        """Return the options with which `total` reads the true labels of these classes."""
        return reading

    def true_counts(
        self, samples: Mapping[str, "Sample"], labels: Sequence[str], note: Callable[[str], None]
    ) -> TrueCounts:
        """Count the objects of each named sample. Only a task that `counts` needs this."""
        raise NotImplementedError

    @abstractmethod
    def baseline(self, dataset: "Dataset") -> "Baseline": ...


@dataclass(frozen=True)
class Task:
    """One app. Its three callables import its code lazily, so that `--help` starts fast."""

    name: "TaskName"
    summary: str
    estimator: Callable[[], type["ImageEstimator[Any, Any]"]]
    commands: Callable[[], Commands[Any, Any]]
    editor: Callable[[], type["Editor"]]
    options: type[TrainOptions]  # the estimator's arguments
    train_flags: type = NoOptions  # the extra flags of `train`
    predict_flags: type = NoOptions
    evaluate_flags: type = NoOptions
    counts: bool = False  # whether it counts objects, and so has the command `total`
