import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from visionstruct.datasets.records import VOID
from visionstruct.metrics.segmentation import confusion, segmentation_metrics

true_mask = arrays(np.uint8, (4, 6), elements=st.sampled_from([0, 1, VOID]), fill=st.nothing())
half_size_mask = arrays(bool, (2, 3))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(true_mask, half_size_mask), min_size=1, max_size=3))
def test_pooled_metrics_agree_with_counting_pixels(pairs):
    pixels = [
        (label, predicted[y // 2, x // 2])
        for truth, predicted in pairs
        for (y, x), label in np.ndenumerate(truth)
        if label != VOID
    ]
    ious = [
        np.mean([a == b for a, b in pixels if label in (a, b)] or 1.0) for label in (False, True)
    ]
    assert segmentation_metrics(sum(confusion(*pair) for pair in pairs)) == pytest.approx(
        {
            "pixel_accuracy": np.mean([a == b for a, b in pixels] or 1.0),
            "foreground_iou": ious[1],
            "mean_iou": np.mean(ious),
        }
    )


def test_rows_are_the_truth_and_void_is_left_out():
    counts = confusion(np.array([[0, 0, 0, 1, VOID]]), np.array([[0, 1, 1, 1, 1]]))
    assert counts.tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize("label", [0, 1])
def test_agreeing_on_a_mask_of_one_class_is_perfect(label):
    mask = np.full((3, 3), label)
    assert set(segmentation_metrics(confusion(mask, mask)).values()) == {1.0}
