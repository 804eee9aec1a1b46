"""The report and the gallery of `classify`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.classes import ABSTAINED
from visionstruct.datasets.records import ClassScores, Dataset
from visionstruct.datasets.tables.tags import tags_in
from visionstruct.metrics.baselines import baseline_scores
from visionstruct.metrics.bootstrap import accuracy_interval
from visionstruct.metrics.classification import Answers, classification_metrics, mark_answers
from visionstruct.report.confusion import confusion_table
from visionstruct.report.evaluation import (
    BEST_GUESS,
    Count,
    Evaluation,
    Measure,
    ReportContext,
)
from visionstruct.report.gallery import (
    LEAST_CONFIDENT_FIRST,
    WORST_FIRST,
    Card,
    Filters,
    Gallery,
    Predicted,
    Tag,
    build_gallery,
    write_gallery,
)
from visionstruct.report.page import Cell, Link, Plot, Table, number, percent
from visionstruct.report.plots import plot_precision_recall

FIGURES = {
    "accuracy": Measure("Accuracy", "Share of images given a right class."),
    "mean_class_accuracy": Measure(
        "Mean class accuracy", "Accuracy with equal weight on each class."
    ),
    "mean_ap": Measure(
        "Mean AP", "Average precision: how well each class's score ranks its images first."
    ),
    BEST_GUESS: Measure(
        "Always the commonest class", "The accuracy of giving every image the commonest class here."
    ),
    "coverage": Measure("Answered", "Share of images that are not left to a person."),
    "selective_accuracy": Measure(
        "Accuracy of those", "Share of the answered images that are right."
    ),
    "recall": Measure("Recall", "Share of the positive class's images that are given that class."),
    "false_alarm_rate": Measure(
        "False alarm rate", "Share of the other images that are given the positive class."
    ),
}
_SEVERAL_CLASSES = (
    "The truth comes from boxes, so an image can hold several classes, and a prediction is right "
    "if the image holds that class."
)


def evaluate_labels(dataset: Dataset, scores: ClassScores, context: ReportContext) -> Evaluation:
    assert isinstance(context.baseline, str)
    samples = dataset.samples
    answers = mark_answers(samples, scores)
    baseline = classification_metrics(samples, baseline_scores(context.baseline, len(samples)))
    del baseline["mean_ap"]  # meaningless here, since tied scores rank by file order
    truths = [[answers.classes[k] for k in np.flatnonzero(held)] for held in answers.held]
    correct, confidence = answers.correct, _confidence(scores)
    per_class, guess = _per_class(answers), float(answers.held.mean(axis=0).max())
    return Evaluation(
        headline="accuracy",
        figures=answers.metrics() | ({BEST_GUESS: guess} if guess > baseline["accuracy"] else {}),
        wording=FIGURES,
        interval=accuracy_interval(correct),
        baseline=baseline,
        baseline_rule=f"always answers “{context.baseline}”",
        details={
            "per_class": per_class,
            "classes": list(answers.classes),
            "confusion": answers.confusion().tolist(),
        },
        counts={"accuracy": Count(correct.sum(), len(correct), "images")},
        plots=_plots(answers),
        by_class=answers.class_accuracies(),
        tables=[
            confusion_table(answers.confusion(), answers.classes, "Counts of images."),
            _class_table(answers, per_class),
        ],
        gallery=_answer_gallery(dataset, scores, truths, correct),
        results=[
            {
                "image": sample.image.name,
                "truth": ";".join(truths[n]),
                "label": scores.labels[n],
                "score": float(confidence[n]),
                "correct": int(correct[n]),
            }
            for n, sample in enumerate(samples)
        ],
        notes=(_SEVERAL_CLASSES,) if any(sample.label is None for sample in samples) else (),
    )


def with_abstention(evaluation: Evaluation, abstained: Sequence[bool]) -> Evaluation:
    results = [
        row | {ABSTAINED: int(left)}
        for row, left in zip(evaluation.results, abstained, strict=True)
    ]
    right = [row["correct"] for row in results if not row[ABSTAINED]]
    rates = {
        "coverage": Count(len(right), len(results), "images"),
        "selective_accuracy": Count(sum(right), len(right), "images"),
    }
    return replace(evaluation.with_rates(rates, FIGURES), results=results)


def with_recall(
    evaluation: Evaluation, dataset: Dataset, scores: ClassScores, positive: str
) -> Evaluation:
    """Add how well one class or tag is told from the rest."""
    true = np.array([positive in (one.tags or [one.label]) for one in dataset.samples])
    tagged = dataset.samples[0].tags is not None
    given = np.array([positive in (tags_in(a) if tagged else [a]) for a in scores.labels])
    rates = {
        "recall": Count(int(given[true].sum()), int(true.sum()), f"images of {positive}"),
        "false_alarm_rate": Count(int(given[~true].sum()), int((~true).sum()), "other images"),
    }
    return evaluation.with_rates(rates, FIGURES)


def write_classification_gallery(
    out: Path,
    images: Sequence[ImageSource],
    scores: ClassScores,
    about: Predicted,
    tags: bool = False,
    abstained: Sequence[bool] = (),
) -> None:
    """Write gallery.html: each image with its predicted class, or its tags."""

    def card_of(n: int) -> Card:
        labels = tags_in(scores.labels[n]) if tags else [scores.labels[n]]
        verdict, detail = ", ".join(labels) or "no tags", _best_scores(scores, n)
        outcome = "left to a person" if left[n] else "answered" if left.any() else ""
        verdict = f"{verdict}? {outcome.capitalize()}" if left[n] else verdict
        found = [Tag(label, outcome) for label in labels or [""]]
        return Card(images[n], verdict=verdict, detail=detail, tags=found)

    confidence = np.abs(scores.scores).min(axis=1) if tags else _confidence(scores)
    familiar = np.array([not image.unfamiliar for image in images])
    left = np.array(abstained or [False] * len(images))
    cards = [card_of(n) for n in np.lexsort((confidence, familiar, ~left))]
    caption = "Each image has its answer and its two highest scores."
    filters = Filters("Predicted tag" if tags else "Predicted class")
    write_gallery(out, about, build_gallery(cards, LEAST_CONFIDENT_FIRST, caption, filters=filters))


def _confidence(scores: ClassScores) -> np.ndarray:
    """Return the score of each image's predicted class."""
    rows = (dict(zip(scores.classes, row, strict=True)) for row in scores.scores)
    return np.array([row.get(name, -np.inf) for row, name in zip(rows, scores.labels, strict=True)])


def _best_scores(scores: ClassScores, n: int) -> str:
    row = scores.scores[n]
    best = [k for k in np.argsort(-row, kind="stable")[:2] if np.isfinite(row[k])]
    return " · ".join(f"{scores.classes[k]}:\N{NO-BREAK SPACE}{number(row[k])}" for k in best)


def _per_class(answers: Answers) -> dict[str, dict[str, Any]]:
    accuracies = answers.class_accuracies()
    return {
        name: {
            "images": int(ranking.positives.sum()),
            "accuracy": accuracies.get(name),
            "ap": ranking.ap(),
        }
        for name, ranking in answers.rankings.items()
    }


def _plots(answers: Answers) -> list[Plot]:
    curves = {name: ranking.curve() for name, ranking in answers.rankings.items()}
    return [
        Plot(
            "Precision and recall",
            "Images ranked by each class's score. Where there are many classes, the weakest are "
            "in colour.",
            plot_precision_recall(curves),
        ),
    ]


def _class_table(answers: Answers, per_class: dict[str, dict[str, Any]]) -> Table:
    mistakes = answers.confusion()
    np.fill_diagonal(mistakes, 0)
    taken_for: dict[str, Cell] = {
        name: Link(f"{other} ({row.max():,})", name, other=other) if row.any() else "–"
        for name, row in zip(answers.classes, mistakes, strict=True)
        for other in [answers.classes[row.argmax()]]
    }
    rows = [
        (
            Link(name, name),
            percent(figures["accuracy"]),
            percent(figures["ap"]),
            answers.rankings[name],
            f"{figures['images']:,}",
            taken_for[name],
        )
        for name, figures in sorted(per_class.items(), key=lambda item: item[1]["ap"])
    ]
    columns = "Class", "Accuracy", "AP", "Precision-recall", "Images", "Most often taken for"
    return Table("Classes", "Lowest AP first.", columns, rows)


def _answer_gallery(
    dataset: Dataset, scores: ClassScores, truths: list[list[str]], correct: np.ndarray
) -> Gallery:
    def card_of(n: int) -> Card:
        label, right = scores.labels[n], bool(correct[n])
        truth = ", ".join(truths[n]) or "no object"
        return Card(
            dataset.samples[n].image,
            verdict=label if right else f"{truth}, taken for {label}",
            detail=_best_scores(scores, n),
            wrong=not right,
            tags=[Tag(name, "right" if right else "wrong", label) for name in truths[n] or [""]],
        )

    confidence = _confidence(scores)
    ranked = np.lexsort((np.where(correct, confidence, -confidence), correct))
    caption = "The most confident mistakes come first. Each image has its two highest scores."
    return build_gallery(
        [*map(card_of, ranked)], WORST_FIRST, caption, filters=Filters("True class")
    )
