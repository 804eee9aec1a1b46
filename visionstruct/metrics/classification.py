"""Accuracy, confusion and AP of a classifier, for one label an image or for VOC's several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.records import ClassScores, Sample
from visionstruct.metrics.ranking import Ranking, mean_over_classes


@dataclass(frozen=True, eq=False)
class Answers:
    """A classifier's answers beside the truth, with the classes of both matched by name."""

    classes: tuple[str, ...]
    predicted: np.ndarray  # (images,) index into `classes`
    held: np.ndarray  # (images, classes) bool, difficult objects included
    positive: np.ndarray  # (images, classes) bool, difficult objects left out
    rankings: dict[str, Ranking]  # of the classes that have a positive image

    @property
    def correct(self) -> np.ndarray:
        """Whether each image holds the class predicted for it."""
        return self.held[np.arange(len(self.held)), self.predicted]

    def confusion(self) -> np.ndarray:
        """Count the images by true class (rows) and predicted class (columns).

        An image with several classes counts once on the diagonal if the answer is right, and in
        the row of each of its classes if it is wrong.
        """
        correct = self.correct
        counts = np.diag(np.bincount(self.predicted[correct], minlength=len(self.classes)))
        images, rows = np.nonzero(self.positive & ~correct[:, None])
        np.add.at(counts, (rows, self.predicted[images]), 1)
        return counts

    def class_accuracies(self) -> dict[str, float]:
        """Return the accuracy of each class that has images."""
        rows = enumerate(zip(self.classes, self.confusion(), strict=True))
        return {name: float(row[k] / row.sum()) for k, (name, row) in rows if row.any()}

    def metrics(self) -> dict[str, float]:
        return {
            "accuracy": float(self.correct.mean()),
            "mean_class_accuracy": mean_over_classes(self.class_accuracies().values()),
            "mean_ap": mean_over_classes(ranking.ap() for ranking in self.rankings.values()),
        }


def accuracy(truth: Sequence[str], predicted: Sequence[str]) -> float:
    """Return the share of labels that agree."""
    return float(np.mean([a == b for a, b in zip(truth, predicted, strict=True)]))


def classification_metrics(samples: Sequence[Sample], scores: ClassScores) -> dict[str, float]:
    """Compute `accuracy`, `mean_class_accuracy` and `mean_ap`."""
    return mark_answers(samples, scores).metrics()


def mark_answers(samples: Sequence[Sample], scores: ClassScores) -> Answers:
    """Compare each prediction with its sample's label or, without one, with its objects."""
    classes, held, positive, rankings = mark_truths(samples, scores, scores.labels)
    predicted = np.array([classes.index(label) for label in scores.labels], int)
    return Answers(classes, predicted, held, positive, rankings)


def mark_truths(
    samples: Sequence[Sample], scores: ClassScores, more_classes: Sequence[str]
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray, dict[str, Ranking]]:
    """Compute the fields of `Answers`, except the predicted class."""
    truths = [_labels_and_difficulty(sample) for sample in samples]
    true_classes = {label for truth in truths for label, _ in truth}
    classes = tuple(sorted({*true_classes, *scores.classes, *more_classes}))
    column = {name: k for k, name in enumerate(classes)}
    held, positive = np.zeros((2, len(samples), len(classes)), bool)
    for image, truth in enumerate(truths):
        for label, difficult in truth:
            held[image, column[label]] = True
            positive[image, column[label]] |= not difficult

    rankings = {}
    for name, k in column.items():
        if not positive[:, k].any():
            continue
        ranked = np.zeros(0, int)  # a class that the classifier does not know is never found
        if name in scores.classes:
            ranked = np.argsort(-scores.scores[:, scores.classes.index(name)], kind="stable")
            ranked = ranked[held[ranked, k] == positive[ranked, k]]
        rankings[name] = Ranking(positive[ranked, k], ranked, positive[:, k].astype(int))
    return classes, held, positive, rankings


def _labels_and_difficulty(sample: Sample) -> list[tuple[str, bool]]:
    if sample.label is not None:
        return [(sample.label, False)]
    if sample.objects is None:
        return [(tag, False) for tag in sample.tags or ()]
    return list(zip(sample.objects.labels, sample.objects.difficult.tolist(), strict=True))
