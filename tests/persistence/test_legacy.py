"""What older files compute, against enumeration."""

import itertools

import numpy as np
import pytest
from small_problems import overlap

from visionstruct.inference import cuts
from visionstruct.persistence.legacy.graph_cut import cut, rounded_roof_dual
from visionstruct.persistence.legacy.parts_layout import PartsLayout

PARTS = PartsLayout(3, 4, np.array([[2, 1], [2, 2], [4, 2], [4, 3]]))


def scores_of(cells, w):
    """Each box's bins: its two halves, and a ring as wide as a bin."""
    padded, scores = np.pad(cells, ((4, 4), (4, 4), (0, 0))), {}
    for width, height in PARTS.sizes.tolist():
        for y, x in np.ndindex(len(cells) - height + 1, cells.shape[1] - width + 1):
            ys = itertools.pairwise(4 + y + height * np.arange(-1, 3))
            xs = itertools.pairwise(4 + x + width // 2 * np.arange(-1, 4))
            bins = [padded[slice(*a), slice(*b)].sum((0, 1)) for a, b in itertools.product(ys, xs)]
            box = x, y, x + width, y + height
            scores[box] = w[0] + w[1:] @ np.ravel(bins) / np.sqrt(width * height)
    return scores


@pytest.mark.parametrize("seed", range(8))
def test_detection_is_greedy_suppression_with_a_softmax_over_the_boxes_nearby(seed):
    random = np.random.default_rng(seed)
    cells, w = random.normal(size=(6, 7, 2)), random.normal(size=25) / 5 - np.eye(25)[0] * seed / 2
    left = scores = scores_of(cells, w)
    for corners, score in zip(*PARTS.detect(cells, w, 100, -0.77, 0.3, 0.3), strict=True):
        best = max(left, key=left.get)
        assert score == pytest.approx(left[best])
        drops = (left[best] - np.array([*scores.values()])) / 0.3
        votes = np.exp(-drops) * (drops >= 0) * (drops < 5)
        votes *= [overlap(box, best) > 0.5 for box in scores]
        assert corners == pytest.approx(np.average([*scores], 0, votes))
        left = {box: left[box] for box in left if overlap(box, best) <= 0.3}
    assert left is not scores
    assert max(left.values(), default=-1) <= -0.77


def test_the_heat_map_peaks_at_the_centre_of_the_best_box():
    random = np.random.default_rng(0)
    cells, w = random.normal(size=(9, 11, 2)), random.normal(size=25)
    scores, heat = scores_of(cells, w), PARTS.response(cells, w)
    x0, y0, x1, y1 = best = max(scores, key=scores.get)
    assert heat[(y0 + y1) // 2, (x0 + x1) // 2] == heat.max() == pytest.approx(scores[best])


@pytest.mark.parametrize("seed", range(4))
def test_the_cuts_agree_with_those_that_enumeration_checks(seed):
    random = np.random.default_rng(seed)
    gain, costs = random.normal(size=(7, 9)), random.normal(size=110)
    layers = [(random.integers(6, size=gain.shape), 0.1)]
    exact = cuts.best_labels(gain, abs(costs) / 3, [cuts.Cliques(*layers[0], 0.3)])
    assert np.array_equal(cut(gain, abs(costs) / 3, layers), exact)
    rounded = cuts.round_labels(cuts.roof_dual(gain, costs), gain, costs)
    assert np.array_equal(rounded_roof_dual(gain, costs), rounded)
