import numpy as np
from tiny_data import Notes, estimator, examples

from visionstruct.datasets.records import Objects


def test_boxes_too_small_for_the_grid_are_announced():
    images, truths = examples("localize")
    speck = Objects(np.array([[10.0, 10, 12, 12]]), ("cup",), np.zeros(1, bool))
    notes = Notes()
    estimator("localize", progress=notes).fit(images, [speck, *truths[1:]])
    assert any("best overlap is 0.0" in line and "--grid 40" in line for line in notes.lines)
