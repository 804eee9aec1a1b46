import numpy as np
import pytest

from visionstruct.datasets.records import VOID, Objects
from visionstruct.metrics import baselines


def test_the_commonest_class_breaks_ties_by_name():
    assert baselines.commonest_class(["z", "z", "b", "b", "a"]) == "b"
    assert baselines.baseline_scores("b", 2).labels == ("b", "b")


def test_the_mean_mask_is_the_majority_of_known_pixels_at_any_size():
    masks = [np.array([[1, 0]]), np.array([[VOID, 1]]), np.array([[VOID, VOID, 0, 0]] * 3)]
    mean = baselines.mean_mask(iter(masks))
    assert (mean[0, 0], mean[0, -1]) == pytest.approx((1, 1 / 3))
    assert baselines.baseline_mask(mean, (4, 2)).tolist() == [[1, 1, 0, 0]] * 2


def test_mean_boxes_are_relative_and_leave_out_difficult_ones():
    wide = Objects(np.array([[0, 0, 100, 50], [1, 1, 2, 2]]), ("a", "a"), np.array([False, True]))
    small = Objects(np.array([[5, 5, 10, 10]]), ("a",), np.array([False]))
    mean = baselines.mean_boxes([wide, small], [(200, 100), (10, 10)])
    assert mean == {"a": (0.25, 0.25, 0.75, 0.75)}
    assert baselines.baseline_detections(mean, (40, 8)).boxes.tolist() == [[10, 2, 30, 6]]
