import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visionstruct.datasets.records import ClassScores, Objects, Sample
from visionstruct.metrics.classification import accuracy, classification_metrics, mark_answers

CLASSES = ("c", "a", "b")


def labelled(labels):
    return [Sample(None, label) for label in labels]


def holding(**difficult):
    boxes = np.zeros((len(difficult), 4))
    return Sample(None, objects=Objects(boxes, tuple(difficult), np.array([*difficult.values()])))


def reference_ap(positive, scores):
    ranked = [hit for hit, _ in sorted(zip(positive, scores, strict=True), key=lambda p: -p[1])]
    precision = [sum(ranked[: k + 1]) / (k + 1) for k in range(len(ranked))]
    return np.mean([max(precision[k:]) for k, hit in enumerate(ranked) if hit])


score = st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 2.0])
row = st.tuples(st.sampled_from(CLASSES), st.tuples(score, score, score))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(row, min_size=1, max_size=12))
def test_metrics_agree_with_a_plain_reference(rows):
    truth, scores = np.array([r[0] for r in rows]), np.array([r[1] for r in rows])
    predicted = np.array(CLASSES)[scores.argmax(axis=1)]
    present = set(truth)
    metrics = classification_metrics(labelled(truth), ClassScores(CLASSES, scores, (*predicted,)))
    assert accuracy(truth, predicted) == metrics["accuracy"]
    assert metrics == pytest.approx(
        {
            "accuracy": np.mean(truth == predicted),
            "mean_class_accuracy": np.mean([np.mean(predicted[truth == c] == c) for c in present]),
            "mean_ap": np.mean(
                [reference_ap(truth == c, scores[:, CLASSES.index(c)]) for c in present]
            ),
        }
    )


def test_classes_match_by_name_and_an_unknown_one_is_never_found():
    scores = ClassScores(("b", "a"), np.array([[0.0, 2.0], [0.0, 1.0]]), ("a", "a"))
    answers = mark_answers(labelled(["a", "new"]), scores)
    assert answers.classes == ("a", "b", "new")
    assert answers.confusion().tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert answers.metrics() == {"accuracy": 0.5, "mean_class_accuracy": 0.5, "mean_ap": 0.5}


def test_an_image_is_positive_for_all_its_classes_and_ignored_for_difficult_ones():
    samples = [holding(a=True, b=False), holding(b=False), holding(a=False, b=False)]
    scores = ClassScores(("a", "b"), np.array([[9, 1], [5, 2], [1, 3]]), ("a", "a", "b"))
    answers = mark_answers(samples, scores)
    assert answers.correct.tolist() == [True, False, True]
    assert answers.confusion().tolist() == [[1, 0], [1, 1]]
    assert answers.rankings["a"].images.tolist() == [1, 2]
    assert {name: ranking.ap() for name, ranking in answers.rankings.items()} == {"a": 0.5, "b": 1}
