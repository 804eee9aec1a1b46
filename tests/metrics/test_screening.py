"""The threshold that passes or fails whole images."""

import numpy as np
import pytest
from scipy import stats

from visionstruct.errors import ModelError
from visionstruct.metrics.screening import CONFIDENCE, Screen


def screen(positives, groups=None):
    scores = np.append(positives, np.linspace(-3, 0, 50))
    groups = [*(range(len(positives)) if groups is None else groups), *range(-50, 0)]
    return Screen.of(scores, np.arange(len(scores)) < len(positives), groups)


@pytest.mark.parametrize("count", [30, 60, 400])
def test_the_true_recall_reaches_what_is_asked_as_often_as_promised(count):
    draws = np.random.default_rng(0).normal(size=(300, count))
    recalls = stats.norm.sf([screen(own).threshold(0.9, "parts")[0] for own in draws])
    assert np.mean(recalls >= 0.9) >= CONFIDENCE - 0.03 and recalls.mean() < 0.975


def test_the_evidence_counts_the_caught_and_the_false_alarms():
    least, words = screen(np.arange(60) - 3.0).threshold(0.9, "parts")
    assert least == -1 and "58 of 60" in words and "17 of 50" in words


@pytest.mark.parametrize(
    ("scores", "groups", "recall", "cause"),
    [
        (np.arange(10.0), None, 0.9, "Train on about 23"),
        (np.arange(60.0), None, 1, "no number of images"),
        (np.repeat(np.arange(6.0), 10), np.repeat(range(6), 10), 0.9, "Train on about"),
        (np.append(np.arange(50.0), [-np.inf] * 10), None, 0.9, "10 got no answer"),
        (np.zeros(0), None, 0.9, "0 held-out parts"),
    ],
)
def test_a_recall_that_the_images_do_not_show_is_refused(scores, groups, recall, cause):
    with pytest.raises(ModelError, match=cause):
        screen(scores, groups).threshold(recall, "parts")
