from functools import partial

import numpy as np
import pytest
from reference_qp import solve_primal
from sklearn.exceptions import ConvergenceWarning
from small_problems import box_case, class_case, grid_case, parts_case

from visionstruct import StructuredSVM
from visionstruct.errors import DataError, OptionError, ProblemError
from visionstruct.problems.grid import GridProblem
from visionstruct.ssvm import cvxopt_qp, gram_qp, interior_point, qp, row_qp
from visionstruct.ssvm.deadline import NEVER

CASES = {
    "classes": class_case,
    "grid": grid_case,
    "cliques": lambda: grid_case(layers=1, balanced=True),
    "whole": box_case,
    "parts": parts_case,
}
FORMS = [
    (solver, slack)
    for solver in ("one-slack", "n-slack", "frank-wolfe")
    for slack in ("linear", "squared")
    if (solver, slack) != ("frank-wolfe", "squared")
]


def assert_reaches_optimum(case, C, solver, **form):
    svm = StructuredSVM(case.problem, C, solver=solver, tol=1e-5, **form).fit(case.xs, case.ys)
    w, optimum = case.optimum(C, **form)
    assert svm.certificate_.status == "converged"
    assert svm.primal_ == pytest.approx(optimum, rel=2e-5)
    assert svm.primal_ == pytest.approx(case.objective(svm.w_, C, **form))
    assert svm.w_ == pytest.approx(w, abs=0.03)
    for bounds in svm.history_:
        assert bounds.dual - 1e-7 <= optimum <= bounds.primal + 1e-7


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("solver", "slack"), FORMS)
def test_solver_reaches_the_enumerated_optimum(name, solver, slack):
    assert_reaches_optimum(CASES[name](), 10, solver, slack=slack)


@pytest.mark.parametrize("name", ["classes", "whole", "parts"])
@pytest.mark.parametrize(("solver", "slack"), FORMS)
def test_slack_rescaling_reaches_the_enumerated_optimum(name, solver, slack):
    assert_reaches_optimum(CASES[name](), 10, solver, slack=slack, rescaling="slack")


@pytest.mark.parametrize("slack", ["linear", "squared"])
def test_the_grid_case_has_an_active_sign_constraint(slack):
    case = grid_case()
    assert case.optimum(10, slack)[1] > 1.1 * case.optimum(10, slack, signs=False)[1]


@pytest.mark.parametrize("squared", [False, True])
def test_the_dual_qps_agree_with_the_primal_reference(squared):
    for seed in range(8):
        random = np.random.default_rng(seed)
        rows, offsets = random.normal(size=(30, 6)), random.uniform(size=30)
        rows[1], offsets[1] = rows[0], offsets[0]
        owners, signed = np.arange(30) // 6, np.array([0, 3])
        _, optimum = solve_primal(owners, offsets, rows, 2.0, signed, squared)
        blocks = qp.blocks_of(
            owners, *np.outer((np.inf, 0.25) if squared else (2.0, 0.0), np.ones(5))
        )
        columns = rows[:, signed].T.copy()
        gram, alpha = rows @ rows.T, np.zeros(30)
        dual, _ = gram_qp.ascend(gram, offsets, columns, alpha, blocks, 1e-9, 10**5)
        assert dual == pytest.approx(optimum)
        cvxopt_qp.solve(gram, offsets, columns, alpha := np.zeros(30), blocks, NEVER)
        by_gram = interior_point.solve_gram(gram, offsets, blocks, columns, 1e-9, NEVER)
        by_rows = interior_point.solve(rows, offsets, blocks, signed, 1e-9, NEVER)
        for found in (alpha, by_gram.alpha, by_rows.alpha):
            dual, _ = gram_qp.ascend(gram, offsets, columns, found, blocks, 0.0, 0)
            assert dual == pytest.approx(optimum)
        flat = rows.ravel(), np.zeros(0, np.uint32), 6 * np.arange(31)
        planes, point = (
            (flat, np.zeros(0), blocks),
            row_qp.dual_point(np.zeros(30), np.zeros(6), signed),
        )
        products = row_qp.fill_products(*planes, row_qp.unknown_products(30), np.zeros(6))
        visit = partial(row_qp.sweep, *planes, offsets, products, point)
        row_qp.ascend(visit, 5, 1e-9, 10**5, random, NEVER)
        ridge = blocks.ridges @ np.bincount(owners, point.alpha) ** 2
        assert point.alpha @ offsets - (point.w @ point.w + ridge) / 2 == pytest.approx(optimum)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("solver", "slack"), FORMS)
@pytest.mark.parametrize("oracle", ["roof dual", "budget"])
def test_certificate_of_an_approximate_oracle_encloses_the_optimum(oracle, solver, slack):
    statuses = set()
    for seed in range(3):
        if oracle == "budget":
            case = box_case(seed=seed, budget=2)
        else:
            case = grid_case(seed, pairwise="any")
            for x, y in zip(case.xs, case.ys, strict=True):  # edges that mostly tell the truth
                x[0, :, :-1], x[2, :-1] = y[:, 1:] != y[:, :-1], y[1:] != y[:-1]
                x[0, 0, seed % 2] = 1 - x[0, 0, seed % 2]
        svm = StructuredSVM(case.problem, 100, solver=solver, slack=slack).fit(case.xs, case.ys)
        optimum = case.optimum(100, slack)[1]
        assert svm.certificate_.working_gap <= 1e-3
        assert 0 < svm.dual_ <= optimum + 1e-7
        assert optimum <= case.objective(svm.w_, 100, slack) + 1e-7 <= svm.primal_ + 2e-7
        assert (svm.certificate_.status == "converged") == (svm.certificate_.gap <= 1e-3)
        statuses.add(svm.certificate_.status)
    assert "approximate" in statuses


@pytest.mark.parametrize("solver", ["one-slack", "n-slack", "frank-wolfe"])
def test_warm_starts_follow_C_both_ways_and_forget_other_data(solver):
    case, other = grid_case(), grid_case(seed=1)
    svm = StructuredSVM(case.problem, solver=solver, tol=1e-4, warm_start=True)
    for data, C in [(case, 10), (case, 100), (case, 1), (other, 1)]:
        svm.set_params(C=C).fit(data.xs, data.ys)
        assert svm.dual_ - 1e-7 <= data.optimum(C)[1] <= svm.primal_ + 1e-7
    assert svm.fit(other.xs, other.ys).certificate_.passes == 1


@pytest.mark.parametrize("solver", ["one-slack", "n-slack"])
def test_the_number_of_jobs_does_not_change_the_model(solver):
    case = grid_case()
    case.problem.shard_size = 1
    one, two = (
        StructuredSVM(case.problem, 10, solver=solver, jobs=jobs).fit(case.xs, case.ys)
        for jobs in (1, 2)
    )
    assert np.array_equal(one.w_, two.w_)


@pytest.mark.parametrize("slack", ["linear", "squared"])
@pytest.mark.slow
def test_a_start_from_a_sample_reaches_the_same_optimum_with_any_jobs(slack):
    case = grid_case(count=100)
    one, two = (
        StructuredSVM(case.problem, 100, slack=slack, tol=1e-5, jobs=jobs).fit(case.xs, case.ys)
        for jobs in (1, 2)
    )
    assert one.history_[0].primal != pytest.approx(case.objective(0 * one.w_, 100, slack))
    assert one.primal_ == pytest.approx(case.optimum(100, slack)[1], rel=2e-5)
    assert np.array_equal(one.w_, two.w_)


def test_a_bad_example_in_the_sample_keeps_its_own_number():
    case = grid_case(count=100)
    loss = case.problem.loss
    case.problem.loss = lambda truth, y: -1 if truth is case.ys[26] else loss(truth, y)
    with pytest.raises(ProblemError, match="example 26 has a negative loss"):
        StructuredSVM(case.problem).fit(case.xs, case.ys)


@pytest.mark.parametrize(
    ("limit", "status"), [({"max_passes": 2}, "max_passes"), ({"max_time": 1e-9}, "max_time")]
)
def test_stopping_early_warns(limit, status):
    case = class_case()
    with pytest.warns(ConvergenceWarning, match="certified gap"):
        svm = StructuredSVM(case.problem, 100, **limit).fit(case.xs, case.ys)
    assert svm.certificate_.status == status


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"solver": "frank-wolfe", "slack": "squared"}, OptionError, "use the solver n-slack"),
        ({"rescaling": "slack"}, ProblemError, "needs slack_rescaled_inference"),
        ({"C": 0}, OptionError, "C must be a positive"),
        ({"solver": "newton"}, OptionError, "solver must be one of"),
    ],
)
def test_unsupported_settings_are_refused_before_training(options, error, message):
    case = grid_case()
    with pytest.raises(error, match=message):
        StructuredSVM(case.problem, **options).fit([None], [None])


def test_bad_examples_are_named():
    case = class_case()
    with pytest.raises(DataError, match="no training examples"):
        StructuredSVM(case.problem).fit([], [])
    case.xs[3, 0] = np.nan
    with pytest.raises(ProblemError, match="example 3 has a NaN"):
        StructuredSVM(case.problem, solver="n-slack").fit(case.xs, case.ys)


@pytest.mark.parametrize("C", [1e3, 1e6])
def test_separable_masks_need_few_passes_at_any_c(C):
    random, masks = np.random.default_rng(0), np.zeros((4, 16, 20), np.int8)
    for mask, (y, x) in zip(masks, random.integers(2, 8, (4, 2)), strict=True):
        mask[y : y + 7, x : x + 9] = 1
    xs = [
        np.float32([*random.random((2, 16, 20)), 2 * mask - 1 + random.normal(0, 0.2, mask.shape)])
        for mask in masks
    ]
    svm = StructuredSVM(GridProblem(1), C, tol=0.01).fit(xs, list(masks))
    assert (svm.certificate_.status, svm.certificate_.passes < 40) == ("converged", True)
