"""What `classify` does in each command."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from visionstruct.classify import report, tag_report
from visionstruct.classify.options import LossFiles, ScoreFiles
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.classes import Answer, read_class_scores, stream_class_scores
from visionstruct.datasets.predictions.tags import read_tag_scores
from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.splits.subsets import object_crops
from visionstruct.datasets.tables.class_files import read_class_costs, read_class_tree
from visionstruct.datasets.tables.tags import joined
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.task import Answerer, Commands
from visionstruct.metrics.baselines import Baseline, commonest_class
from visionstruct.options import NoOptions
from visionstruct.report.evaluation import Metrics, ReportContext
from visionstruct.report.gallery import Predicted

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.classify.estimator import Classifier


class ClassifyCommands(Commands["Classifier", ClassScores]):
    figures = tag_report.FIGURES | report.FIGURES

    def learnable(self, dataset: Dataset, note: Callable[[str], None]) -> Dataset:
        """Of data with boxes, the objects' crops."""
        if dataset.samples[0].objects is None or _is_tagged(dataset):
            return dataset
        crops = object_crops(dataset)
        if not crops.samples:
            raise DataError(f"{dataset.title} has no objects to classify")
        note(f"classifying the crops of {len(crops.samples):,} objects")
        return crops

    def reading_for(self, model: "Classifier", reading: ReadOptions) -> ReadOptions:
        if reading.tags and not model.tags:
            raise OptionError("this model gives an image one class; leave out --tags")
        return replace(reading, tags=model.tags)

    def check_training(self, model: "Classifier", flags: LossFiles) -> None:
        if flags.costs and (flags.tree or model.loss != "zero-one"):
            raise OptionError("give either --costs or a hierarchical loss")
        if model.tags and (flags.costs or flags.tree):
            raise OptionError(
                "tags are trained with the Hamming loss; leave out --costs and --tree"
            )
        model.check_options()

    def train(self, model: "Classifier", dataset: Dataset, flags: LossFiles) -> None:
        if flags.tree:
            model.loss = read_class_tree(flags.tree, dataset.classes)
        elif flags.costs:
            model.loss = read_class_costs(flags.costs, dataset.classes)
        model.tags = _is_tagged(dataset)
        labels = [s.tags if s.tags is not None else str(s.label) for s in dataset.samples]
        model.fit(dataset.images, labels, dataset.groups)

    def predict(
        self, model: "Classifier", images: Sequence[ImageSource], out: Path, flags: ScoreFiles
    ) -> Path:
        if flags.probabilities:
            model.check_probabilities()
        classes, rows = tuple(map(str, model.classes_)), []

        def answers() -> Iterator[Answer]:
            for image, row in zip(images, model.lazy_scores(images), strict=True):
                rows.append(row)
                yield _answer(model, row, image, flags)

        written = stream_class_scores(
            out, images, classes, answers(), flags.format, flags.probabilities
        )
        about = Predicted("classify", model.describe(), written.relative_to(out).as_posix())
        report.write_classification_gallery(
            out, images, _named(model, np.array(rows)), about, model.tags
        )
        return written

    def answerer(self, model: "Classifier", flags: ScoreFiles) -> Answerer:
        if flags.probabilities:
            model.check_probabilities()

        def answer(image: ImageSource) -> dict[str, Any]:
            (scores,) = model.lazy_scores([image])
            label, score, _, chance = _answer(model, scores, image, flags)
            row = {"label": label, "score": score} | (
                {"probability": chance} if flags.probabilities else {}
            )
            by_class = zip(map(str, model.classes_), scores.tolist(), strict=True)
            return {"predictions": [row], "scores": dict(by_class)}

        return answer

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
        return (read_tag_scores if _is_tagged(dataset) else read_class_scores)(path, dataset, notes)

    def score(
        self, predictions: ClassScores, dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        if _is_tagged(dataset):
            return tag_report.write_tag_report(out, dataset, predictions, context)
        return report.write_classification_report(out, dataset, predictions, context)

    def baseline(self, dataset: Dataset) -> Baseline:
        if _is_tagged(dataset):
            return commonest_class(joined(sample.tags or ()) for sample in dataset.samples)
        labels = [sample.label for sample in dataset.samples if sample.label is not None]
        labels += [name for s in dataset.samples if s.objects for name in set(s.objects.labels)]
        return commonest_class(labels or [""])


def _answer(model: "Classifier", row: np.ndarray, image: ImageSource, flags: ScoreFiles) -> Answer:
    chances = model.probabilities(row, image) if flags.probabilities else row
    if model.tags:  # an answer is as sure as its most doubtful tag
        score, chance = np.abs(row).min(), np.where(row > 0, chances, 1 - chances).prod()
    else:
        score, chance = row.max(), chances[row.argmax()]
    return Answer(_label(model, row), float(score), row, float(chance))


def _is_tagged(dataset: Dataset) -> bool:
    return dataset.samples[0].tags is not None


def _label(model: "Classifier", scores: np.ndarray) -> str:
    return joined(model.answer(scores)) if model.tags else str(model.answer(scores))


def _named(model: "Classifier", scores: np.ndarray) -> ClassScores:
    return ClassScores(
        tuple(map(str, model.classes_)), scores, tuple(_label(model, row) for row in scores)
    )
