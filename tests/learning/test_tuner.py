import math

import numpy as np
import pytest

from visionstruct.learning.search import PATH_STEP, best_place

FACTORS = PATH_STEP ** np.arange(-2, 4)
USUAL = 2


@pytest.mark.parametrize(("cases", "place"), [(30, USUAL), (3000, 5), (math.inf, 5)])
def test_a_small_gain_moves_c_only_when_many_cases_show_it(cases, place):
    assert best_place(FACTORS, [0.58, 0.58, 0.6, 0.6, 0.62, 0.64], cases) == place


def test_a_clear_gain_moves_c_on_few_cases():
    assert best_place(FACTORS, [0.3, 0.4, 0.5, 0.7, 0.9, 0.9], 30) > USUAL + 1


def test_perfect_scores_keep_the_usual_c():
    assert best_place(FACTORS, [1 + 1e-15] * 6, 30) == USUAL
