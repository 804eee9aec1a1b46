import numpy as np

from visionstruct.learning.search import PATH_STEP, best_place

FACTORS = PATH_STEP ** np.arange(-2, 4)
USUAL = 2


def test_a_gain_moves_c():
    assert best_place(FACTORS, [0.58, 0.58, 0.6, 0.6, 0.62, 0.64]) == 5
    assert best_place(FACTORS, [0.3, 0.4, 0.5, 0.7, 0.9, 0.9]) > USUAL + 1


def test_perfect_scores_keep_the_usual_c():
    assert best_place(FACTORS, [1 + 1e-15] * 6) == USUAL
