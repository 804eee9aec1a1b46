import pytest

from visionstruct.localize.detector import Detector
from visionstruct.localize.reviewing import STRIDES, TRUSTS, settled


def score(detector):
    return 0.5 + 0.1 * (detector.trust == 0.8) + 0.02 * (detector.stride == 0.5)


@pytest.mark.parametrize(
    ("luck", "trust", "stride"),
    [(0.01, 0.8, 0.5), (0.05, 0.8, STRIDES[0]), (0.2, TRUSTS[0], STRIDES[0])],
)
def test_a_setting_changes_only_for_more_than_luck(luck, trust, stride):
    detector, reached = settled(Detector(None, None, (0.3, 0.5)), score, luck)
    assert (detector.trust, detector.stride, reached) == (trust, stride, score(detector))
