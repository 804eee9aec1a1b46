"""What `classify` does in each command."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.classify import report
from visionstruct.classify.options import LossFiles, ScoreFiles
from visionstruct.datasets.class_files import read_class_costs, read_class_tree
from visionstruct.datasets.images import ImageSource
from visionstruct.datasets.predictions.classes import read_class_scores, stream_class_scores
from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.splits import object_crops
from visionstruct.errors import DataError, OptionError
from visionstruct.metrics.baselines import Baseline, commonest_class
from visionstruct.options import NoOptions
from visionstruct.report.evaluation import Metrics, ReportContext
from visionstruct.task import Commands

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.classify.estimator import Classifier


class ClassifyCommands(Commands["Classifier", ClassScores]):
    figures = report.FIGURES

    def learnable(self, dataset: Dataset, note: Callable[[str], None]) -> Dataset:
        """Of data with boxes, the objects' crops."""
        if dataset.samples[0].objects is None:
            return dataset
        crops = object_crops(dataset)
        if not crops.samples:
            raise DataError(f"{dataset.title} has no objects to classify")
        note(f"classifying the crops of {len(crops.samples):,} objects")
        return crops

    def check_training(self, model: "Classifier", flags: LossFiles) -> None:
        if flags.costs and (flags.tree or model.loss != "zero-one"):
            raise OptionError("give either --costs or a hierarchical loss")
        model.check_options()

    def train(self, model: "Classifier", dataset: Dataset, flags: LossFiles) -> None:
        if flags.tree:
            model.loss = read_class_tree(flags.tree, dataset.classes)
        elif flags.costs:
            model.loss = read_class_costs(flags.costs, dataset.classes)
        model.fit(dataset.images, [str(sample.label) for sample in dataset.samples])

    def predict(
        self, model: "Classifier", images: Sequence[ImageSource], out: Path, flags: ScoreFiles
    ) -> Path:
        classes, rows = tuple(map(str, model.classes_)), []

        def answers() -> Iterator[tuple[str, np.ndarray]]:
            for row in model.lazy_scores(images):
                rows.append(row)
                yield classes[row.argmax()], row

        written = stream_class_scores(out, images, classes, answers(), flags.format)
        report.write_classification_gallery(out, images, _named(model, np.array(rows)))
        return written

    def evaluate(
        self,
        model: "Classifier",
        dataset: Dataset,
        out: Path,
        context: ReportContext,
        flags: NoOptions,
    ) -> Metrics:
        return self.score(
            _named(model, model.decision_function(dataset.images)), dataset, out, context
        )

    def read_predictions(self, path: Path, dataset: Dataset, notes: list[str]) -> ClassScores:
        return read_class_scores(path, dataset, notes)

    def score(
        self, predictions: ClassScores, dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        return report.write_classification_report(out, dataset, predictions, context)

    def baseline(self, dataset: Dataset) -> Baseline:
        labels = [sample.label for sample in dataset.samples if sample.label is not None]
        labels += [name for s in dataset.samples if s.objects for name in set(s.objects.labels)]
        return commonest_class(labels or [""])


def _named(model: "Classifier", scores: np.ndarray) -> ClassScores:
    classes = tuple(map(str, model.classes_))
    return ClassScores(classes, scores, tuple(classes[best] for best in scores.argmax(axis=1)))
