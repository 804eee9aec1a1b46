import numpy as np
import pytest

from visionstruct.localize.box_head_validation import (
    DELTA_WEIGHTS,
    HEAD_WEIGHTS,
    with_tuned_weights,
)
from visionstruct.localize.detector import Detector


def score(detector):
    return 0.5 + 0.1 * (detector.head_weight > 0.8) + 0.02 * (detector.delta_weight == 0.6)


@pytest.mark.parametrize(
    ("luck", "head_weight", "delta_weight"),
    [(0.002, 0.85, 0.6), (50, np.mean(HEAD_WEIGHTS), np.mean(DELTA_WEIGHTS))],
)
def test_the_best_setting_prevails_only_by_more_than_luck(luck, head_weight, delta_weight):
    detector, reached = with_tuned_weights(Detector(None, None, (0.3, 0.5)), score, luck)
    found = detector.head_weight, detector.delta_weight, reached
    assert found == pytest.approx((head_weight, delta_weight, score(detector)), abs=0.005)


def test_a_near_tie_between_two_weights_gives_one_between_them():
    def weight(lead):
        scores = {0.45: 0.9, 0.65: 0.9 + lead}
        blank = Detector(None, None, (0.3, 0.5))
        return with_tuned_weights(blank, lambda one: scores.get(one.head_weight, 0.5), 0.01)[
            0
        ].head_weight

    assert 0.53 < weight(-0.001) < weight(0.001) < 0.57
