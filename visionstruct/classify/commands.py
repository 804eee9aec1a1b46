"""What `classify` does in each command."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.classify import report, tag_report
from visionstruct.classify.abstention import chance_right
from visionstruct.classify.options import AnswerRule, LossFiles, ScoreFiles
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.classes import (
    ABSTAINED,
    ClassAnswer,
    read_class_scores,
    stream_class_scores,
)
from visionstruct.datasets.predictions.tags import read_tag_scores
from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.splits.subsets import object_crops
from visionstruct.datasets.tables.class_files import read_class_costs, read_class_tree
from visionstruct.datasets.tables.tags import joined
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.answer import Answer, Answerer, Rows
from visionstruct.learning.task import Commands, Written
from visionstruct.metrics.baselines import Baseline, commonest_class
from visionstruct.report.evaluation import Evaluation, Metrics, ReportContext, write_report
from visionstruct.report.gallery import Predicted

if TYPE_CHECKING:  # `score` needs no solver
    from visionstruct.classify.estimator import Classifier


class ClassifyCommands(Commands["Classifier", ClassScores]):
    figures = tag_report.FIGURES | report.FIGURES

    def learnable(self, dataset: Dataset, note: Callable[[str], None]) -> Dataset:
        """Return the data set to classify: for data with boxes, the crops of its objects."""
        if dataset.samples[0].objects is None or _is_tagged(dataset):
            return dataset
        crops = object_crops(dataset)
        if not crops.samples:
            raise DataError(f"{dataset.title} has no objects to classify")
        note(f"classifying the crops of {len(crops.samples):,} objects")
        return crops

    def reading_for(self, model: "Classifier", reading: ReadOptions) -> ReadOptions:
        if reading.tags and not model.tags:
            raise OptionError("this model predicts one class for each image; leave out --tags")
        return replace(reading, tags=model.tags)

    def check_training(self, model: "Classifier", flags: LossFiles) -> None:
        if flags.costs and (flags.tree or model.loss != "zero-one"):
            raise OptionError(
                "--costs cannot be combined with a hierarchical loss; leave out one of them"
            )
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
    ) -> Written:
        answer, rows, abstained = _answers(model, flags), [], []

        def answers() -> Iterator[ClassAnswer]:
            for image, row in zip(images, model.lazy_scores(images), strict=True):
                found = answer(row, image)
                rows.append(found.scores)
                abstained.append(bool(flags.accuracy and found.more[-1]))
                yield found

        classes = tuple(map(str, model.classes_))
        path = stream_class_scores(out, images, classes, answers(), flags.format, _columns(flags))
        written = {"Predictions": path.relative_to(out).as_posix()}
        about, scores = (
            Predicted("classify", model.describe(), written),
            _named(model, np.array(rows)),
        )
        report.write_classification_gallery(out, images, scores, about, model.tags, abstained)
        if flags.accuracy and model.progress:
            model.progress.note(f"left to a person: {sum(abstained):,} of {len(images):,} images")
        return written

    def answerer(self, model: "Classifier", flags: ScoreFiles) -> Answerer:
        if flags.format != "csv":
            raise OptionError("--format does not apply to videos; leave it out")
        answer_for, columns = _answers(model, flags), ["label", "score", *_columns(flags)]

        def answer(image: ImageSource) -> Answer:
            (row,) = model.lazy_scores([image])
            label, score, scores, more = answer_for(row, image)
            by_class = dict(zip(map(str, model.classes_), scores.tolist(), strict=True))
            verdict = label + "?" * bool(flags.accuracy and more[-1])
            return Answer(
                {"predictions": Rows(columns, [[label, score, *more]])}, verdict, scores=by_class
            )

        return answer

    def evaluate(
        self,
        model: "Classifier",
        dataset: Dataset,
        out: Path,
        context: ReportContext,
        flags: AnswerRule,
    ) -> Metrics:
        abstains, shift = model.abstention(flags.accuracy), model.shift(flags)
        scores = _named(model, model.class_scores(dataset.images) + shift)
        evaluation = _evaluation(scores, dataset, context)
        if flags.positive is not None:
            evaluation = report.with_recall(evaluation, dataset, scores, flags.positive)
        if flags.accuracy:
            abstained = list(map(abstains, scores.scores, dataset.images))
            evaluation = report.with_abstention(evaluation, abstained)
        return write_report(out, dataset, context, evaluation)

    def read_predictions(self, path: Path, dataset: Dataset, notes: list[str]) -> ClassScores:
        return (read_tag_scores if _is_tagged(dataset) else read_class_scores)(path, dataset, notes)

    def score(
        self, predictions: ClassScores, dataset: Dataset, out: Path, context: ReportContext
    ) -> Metrics:
        return write_report(out, dataset, context, _evaluation(predictions, dataset, context))

    def baseline(self, dataset: Dataset) -> Baseline:
        if _is_tagged(dataset):
            return commonest_class(joined(sample.tags or ()) for sample in dataset.samples)
        labels = [sample.label for sample in dataset.samples if sample.label is not None]
        labels += [name for s in dataset.samples if s.objects for name in set(s.objects.labels)]
        return commonest_class(labels or [""])


def _evaluation(scores: ClassScores, dataset: Dataset, context: ReportContext) -> Evaluation:
    evaluate = tag_report.evaluate_tags if _is_tagged(dataset) else report.evaluate_labels
    return evaluate(dataset, scores, context)


def _columns(flags: ScoreFiles) -> list[str]:
    return ["probability"] * flags.probabilities + [ABSTAINED] * bool(flags.accuracy)


def _answers(
    model: "Classifier", flags: ScoreFiles
) -> Callable[[np.ndarray, ImageSource], ClassAnswer]:
    if flags.probabilities:
        model.check_probabilities()
    abstains, shift = model.abstention(flags.accuracy), model.shift(flags)

    def answer(plain: np.ndarray, image: ImageSource) -> ClassAnswer:
        row = plain + shift
        # With tags, a prediction is as sure as its most doubtful tag.
        score = np.abs(row).min() if model.tags else row.max()
        more = []
        if flags.probabilities:
            more.append(chance_right(row, model.probabilities(plain, image), model.tags))
        more += [int(abstains(row, image))] if flags.accuracy else []
        return ClassAnswer(_label(model, row), float(score), row, more)

    return answer


def _is_tagged(dataset: Dataset) -> bool:
    return dataset.samples[0].tags is not None


def _label(model: "Classifier", scores: np.ndarray) -> str:
    return joined(model.answer(scores)) if model.tags else str(model.answer(scores))


def _named(model: "Classifier", scores: np.ndarray) -> ClassScores:
    return ClassScores(
        tuple(map(str, model.classes_)), scores, tuple(_label(model, row) for row in scores)
    )
