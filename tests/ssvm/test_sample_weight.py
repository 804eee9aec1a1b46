from dataclasses import replace

import numpy as np
import pytest
from small_models import chain_case
from small_problems import class_case, grid_case

from visionstruct import CrammerSingerSVM, StructuredSVM, kernels
from visionstruct.classify.solvers import open_classes
from visionstruct.errors import DataError, OptionError
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.workers import Workers

FORMS = [
    {"solver": solver, "slack": slack, "qp": qp}
    for solver in ("one-slack", "n-slack")
    for slack in ("linear", "squared")
    for qp in ("builtin", "cvxopt")
] + [{"solver": "frank-wolfe", "slack": "linear"}]


def weighted(case):
    weights = np.resize([2, 0, 1, 3], len(case.ys))
    order = np.repeat(np.arange(len(weights)), weights)
    return weights, replace(case, xs=[case.xs[n] for n in order], ys=[case.ys[n] for n in order])


@pytest.mark.parametrize("make", [class_case, grid_case, chain_case])
def test_a_weight_repeats_its_example_in_every_solver(make):
    case = make()
    weights, repeated = weighted(case)
    optima = {slack: repeated.optimum(10, slack)[1] for slack in ("linear", "squared")}
    for form in FORMS:
        svm = StructuredSVM(case.problem, 10, tol=1e-4, **form).fit(case.xs, case.ys, weights)
        assert svm.primal_ == pytest.approx(optima[form["slack"]], rel=2e-4), form
        assert svm.dual_ <= optima[form["slack"]] + 1e-7
    assert svm.score(case.xs, case.ys, weights) == pytest.approx(
        svm.score(repeated.xs, repeated.ys)
    )


@pytest.mark.parametrize("kernel", ["linear", kernels.linear], ids=["primal", "dual"])
@pytest.mark.parametrize(
    "form", [{}, {"qp": "cvxopt"}, {"solver": "n-slack", "qp": "cvxopt"}], ids=str
)
def test_weighted_classes_reach_the_repeated_optimum(kernel, form):
    case = class_case()
    weights, repeated = weighted(case)
    svm = CrammerSingerSVM(10, kernel=kernel, loss=case.problem.costs, tol=1e-5, **form)
    assert svm.fit(case.xs, case.ys, weights).primal_ == pytest.approx(
        repeated.optimum(10)[1], rel=2e-5
    )
    assert all(weights[example] for example, _, _ in getattr(svm, "support_", ()))


def test_coordinate_ascent_takes_zero_weights():
    case = class_case()
    weights, repeated = weighted(case)
    with open_classes(case.xs, case.ys, case.problem.costs, Workers(), weights) as solve:
        primal = solve(Settings(10, tol=1e-5), None, None).certificate.primal
    assert primal == pytest.approx(repeated.optimum(10)[1], rel=2e-5)


def test_equal_weights_change_nothing_and_new_ones_end_a_warm_start():
    case = grid_case()
    svm = StructuredSVM(case.problem, 10, warm_start=True).fit(case.xs, case.ys)
    assert np.array_equal(
        StructuredSVM(case.problem, 10).fit(case.xs, case.ys, [0.3] * 4).w_, svm.w_
    )
    weights, repeated = weighted(case)
    assert svm.fit(case.xs, case.ys, weights).dual_ <= repeated.optimum(10)[1] + 1e-7


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], "shape"),
        ([1, -1, 1, 1], "example 1"),
        ([1, 1, np.nan, 1], "example 2"),
        ([0] * 4, "zero"),
    ],
)
def test_bad_weights_are_named(weights, message):
    case = grid_case()
    with pytest.raises(DataError, match=message):
        StructuredSVM(case.problem).fit(case.xs, case.ys, weights)


def test_frank_wolfe_refuses_a_qp_back_end():
    with pytest.raises(OptionError, match="has no QP"):
        Settings(solver="frank-wolfe", qp="cvxopt")
