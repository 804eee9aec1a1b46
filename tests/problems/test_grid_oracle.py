import itertools

import numpy as np
import pytest
from scipy.optimize import linprog
from small_problems import grid_input, grid_labellings

from visionstruct.inference import cuts
from visionstruct.problems.grid import VOID_SITE, GridProblem
from visionstruct.ssvm.problem import Bracket


def random_case(problem, seed):
    random = np.random.default_rng(seed)
    shape = [(3, 3), (2, 4), (1, 5), (1, 1)][seed % 4]
    x = grid_input(random, shape, layers=problem.layers)
    y = random.choice([0, 1, VOID_SITE], shape, p=[0.45, 0.4, 0.15]).astype(np.int8)
    w = random.normal(size=problem.explicit + 3)
    if seed % 3 == 0:  # ties
        x, w = np.round(x), np.round(w)
    if seed % 5 == 0:  # every site prefers the background
        x[-3:], w[-3:] = np.abs(x[-3:]), -np.abs(w[-3:])
    w[list(problem.nonnegative)] = np.abs(w[list(problem.nonnegative)]) / 4
    return x, y, w


@pytest.mark.parametrize(
    "options", [{}, {"balanced": True}, {"layers": 2}, {"pairwise": "none"}], ids=str
)
def test_cut_matches_enumeration(options):
    problem = GridProblem(2, **options)
    for seed in range(30):
        x, y, w = random_case(problem, seed)
        found = problem.loss_augmented_inference(x, y, w)
        assert np.array_equal(found == VOID_SITE, y == VOID_SITE)
        values = [
            problem.loss(y, z) + w @ problem.joint_feature(x, z)
            for z in [found, *grid_labellings(x, y)]
        ]
        assert values[0] == pytest.approx(max(values), abs=1e-9)
        everything = [problem.inference(x, w), *grid_labellings(x, np.zeros_like(y))]
        scores = [w @ problem.joint_feature(x, z) for z in everything]
        assert scores[0] == pytest.approx(max(scores), abs=1e-9)


def test_roof_dual_brackets_the_maximum_on_frustrated_grids():
    problem, fractional = GridProblem(2, pairwise="any"), 0
    for seed in range(80):
        x, y, w = random_case(problem, seed)
        w[2:5] = [-4, 30, -20]
        best = max(
            problem.loss(y, z) + w @ problem.joint_feature(x, z) for z in grid_labellings(x, y)
        )
        answer = problem.loss_augmented_inference(x, y, w)
        if isinstance(answer, Bracket):
            fractional += 1
            assert answer.relaxed_loss + w @ answer.relaxed_feature >= best - 1e-9
            assert set(answer.labelling.ravel()) <= {0, 1, VOID_SITE}
            found = answer.labelling
            assert problem.loss(y, found) + w @ problem.joint_feature(x, found) <= best + 1e-9
        else:
            assert problem.loss(y, answer) + w @ problem.joint_feature(x, answer) == pytest.approx(
                best
            )
    assert fractional >= 5


def test_roof_dual_solves_the_linear_programme():
    first, second = cuts.edge_ends((3, 4))
    for seed in range(20):
        random = np.random.default_rng(seed)
        gain, costs = random.normal(size=(3, 4)) / 3, random.normal(size=17)
        a, b, apart = np.eye(29)[first], np.eye(29)[second], np.eye(29)[12:]
        limits = np.vstack([a - b - apart, b - a - apart, apart - a - b, apart + a + b])
        programme = linprog(
            np.append(-gain, costs), limits, np.repeat([0, 0, 0, 2], 17), bounds=(0, 1)
        )
        halves = cuts.roof_dual(gain, costs)
        value = np.vdot(gain, halves) - costs @ cuts.relaxed_disagreement(halves, costs)
        assert value == pytest.approx(-programme.fun)


def test_features_and_losses_of_a_grid_worked_by_hand():
    x = np.array([[[0.5, 0.25, 9]], [[9, 9, 9]], [[0, 0, 0]], [[1, 2, 4]]], float)
    y = np.array([[1, 0, 0]], np.int8)
    expected = np.array([0, -1, -1, -0.5, -3, (1 - 2 - 4) / np.sqrt(2)]) / 3
    assert GridProblem(1, 1).joint_feature(x, y) == pytest.approx(expected)
    zeros, void = np.zeros_like(y), np.array([[1, VOID_SITE, 0]], np.int8)
    assert GridProblem(1).loss(y, zeros) == pytest.approx(1 / 3)
    assert GridProblem(1).loss(void, zeros) == pytest.approx(1 / 2)
    assert GridProblem(1, balanced=True).loss(y, zeros) == pytest.approx(1 / 2)
    assert GridProblem(1, balanced=True).loss(zeros, y) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("gain", "cost"), [(np.nan, 1), *itertools.product([0], [np.nan, np.inf, -1])]
)
def test_bad_scores_never_reach_the_cut(gain, cost):
    with pytest.raises(ValueError, match="graph cut"):
        cuts.best_labels(np.full((1, 2), gain, float), np.array([cost], float))


@pytest.mark.parametrize("options", [{"ratio": 3}, {"layers": 1}, {"pairwise": "any"}], ids=str)
def test_eight_neighbours_match_enumeration(options):
    problem = GridProblem(1, neighbours=8, **options)
    for seed in range(16):
        x, y, w = random_case(problem, seed)
        answer = problem.loss_augmented_inference(x, y, w)
        found, *others = (
            problem.loss(y, z) + w @ problem.joint_feature(x, z)
            for z in [getattr(answer, "labelling", answer), *grid_labellings(x, y)]
        )
        if isinstance(answer, Bracket):
            assert answer.relaxed_loss + w @ answer.relaxed_feature >= max(others) - 1e-9
        else:
            assert found == pytest.approx(max(others), abs=1e-9)


def test_diagonal_edges_and_a_cost_ratio_worked_by_hand():
    x = np.append([1.0, 10, 100, 1000], 0)[:, None, None] * np.ones((2, 2))
    y, problem = np.array([[0, 1], [0, 0]], np.int8), GridProblem(1, neighbours=8, ratio=3)
    assert 4 * problem.joint_feature(x, y)[2:4] == pytest.approx([-3, -1011])
    assert (problem.loss(y, 0 * y), problem.loss(0 * y, y)) == (3 / 4, 1 / 4)
