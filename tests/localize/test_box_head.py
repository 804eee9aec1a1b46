import pytest

from visionstruct.localize.box_head_validation import DELTA_WEIGHTS, HEAD_WEIGHTS, settled
from visionstruct.localize.detector import Detector


def score(detector):
    return 0.5 + 0.1 * (detector.head_weight == 0.8) + 0.02 * (detector.delta_weight == 0.5)


@pytest.mark.parametrize(
    ("luck", "head_weight", "delta_weight"),
    [(0.01, 0.8, 0.5), (0.05, 0.8, DELTA_WEIGHTS[0]), (0.2, HEAD_WEIGHTS[0], DELTA_WEIGHTS[0])],
)
def test_a_setting_changes_only_for_more_than_luck(luck, head_weight, delta_weight):
    detector, reached = settled(Detector(None, None, (0.3, 0.5)), score, luck)
    assert (detector.head_weight, detector.delta_weight, reached) == (
        head_weight,
        delta_weight,
        score(detector),
    )
