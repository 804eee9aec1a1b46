import itertools

import numpy as np
import pytest
from small_problems import Case

from visionstruct import StructuredSVM
from visionstruct.problems.class_grid import ClassGridProblem
from visionstruct.problems.grid import VOID_SITE
from visionstruct.ssvm.problem import Bracket, labelling_of


def labellings(x, y):
    for states in itertools.product(range(3), repeat=np.count_nonzero(y != VOID_SITE)):
        labels = y.copy()
        labels[y != VOID_SITE] = states
        yield labels


def small_case(seed, count=3):
    random = np.random.default_rng(seed)
    ys = [np.sort(random.integers(0, 3, 6)).reshape(2, 3) for _ in range(count)]
    hints = [random.normal(size=(3, 2, 3)) + np.moveaxis(np.eye(3)[y], 2, 0) for y in ys]
    ys[0][1, 1] = VOID_SITE
    xs = [np.concatenate([random.uniform(size=(4, 2, 3)), hint]) for hint in hints]
    return Case(ClassGridProblem(np.array([0.5, 1, 2]), 1), xs, ys, labellings)


def test_a_grid_worked_by_hand():
    contrasts = np.array([1.0, 10, 100, 1000])[:, None, None] * np.ones((2, 2))
    x, y = np.concatenate([contrasts, np.arange(12.0).reshape(3, 2, 2)]), np.array([[0, 0], [2, 0]])
    problem = ClassGridProblem(np.array([1, 2, 3]), 1)
    assert 4 * problem.joint_feature(x, y) == pytest.approx([-3, -1011, 0 + 1 + 10 + 3, 3, 0, 1])
    assert problem.loss(y, np.array([[1, 0], [0, 0]])) == (1 + 3) / 4


def test_the_oracle_brackets_the_enumerated_maximum():
    exact = 0
    for seed in range(12):
        case, w = small_case(seed, 1), np.random.default_rng(seed).normal(size=6)
        w[:2] = np.abs(w[:2]) / 4
        problem, x, y = case.problem, case.xs[0], case.ys[0]
        answer = problem.loss_augmented_inference(x, y, w)
        found, *others = (
            problem.loss(y, z) + w @ problem.joint_feature(x, z)
            for z in [labelling_of(answer), *labellings(x, y)]
        )
        assert isinstance(answer, Bracket)
        assert found - 1e-9 <= max(others) <= answer.upper_bound + 1e-9
        exact += found == pytest.approx(max(others))
    assert exact >= 11


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["n-slack", "one-slack"])
def test_the_certificate_encloses_the_enumerated_optimum(solver):
    case = small_case(0)
    svm = StructuredSVM(case.problem, 30, solver=solver).fit(case.xs, case.ys)
    optimum = case.optimum(30)[1]
    assert svm.dual_ - 1e-7 <= optimum <= case.objective(svm.w_, 30) + 1e-7 <= svm.primal_ + 2e-7
    assert svm.certificate_.gap < 0.02
