import cvxopt
import numpy as np
import pytest
from reference_qp import solve_primal
from scipy import sparse
from sklearn.datasets import load_digits
from small_problems import Case, box_case, class_case, grid_case

from visionstruct import CrammerSingerSVM, Problem, StructuredSVM, check_problem, kernels
from visionstruct.errors import DataError, OptionError
from visionstruct.problems.box import BoxProblem
from visionstruct.problems.box_layouts import CountLayout
from visionstruct.problems.grid import KernelGridProblem
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.metric import BlockMetric
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

SOLVERS = pytest.mark.parametrize("solver", ["one-slack", "n-slack"])
SLACKS = pytest.mark.parametrize("slack", ["linear", "squared"])


class KernelOnly(Problem):
    """A case's problem through its joint kernel alone, with enumerating oracles."""

    def __init__(self, case):
        self.case = case

    def joint_kernel(self, x, y, other_x, other_y):
        return self.case.feature(x, y) @ self.case.feature(other_x, other_y)

    def loss(self, y_true, y):
        return self.case.problem.loss(y_true, y)

    def inference(self, x, w):
        return max(self.case.outputs(x, None), key=lambda y: w(x, y))

    def loss_augmented_inference(self, x, y_true, w):
        return max(self.case.outputs(x, y_true), key=lambda y: self.loss(y_true, y) + w(x, y))


@SLACKS
def test_both_solvers_in_both_forms_agree_with_the_enumerated_qp(slack):
    case = class_case()
    w, optimum = case.optimum(10, slack)
    check_problem(KernelOnly(case), case.xs, case.ys, trials=3)
    for solver in ("one-slack", "n-slack"):
        for problem in (case.problem, KernelOnly(case)):
            svm = StructuredSVM(problem, 10, solver=solver, slack=slack, tol=1e-6)
            svm.fit(case.xs, case.ys)
            assert (svm.primal_, svm.dual_) == pytest.approx((optimum, optimum), rel=2e-6)
            assert svm.predict(case.xs) == [case.problem.inference(x, w) for x in case.xs]
        # The support pairs are the model: w = Σ α ψ.
        rebuilt = sum(
            alpha * (case.feature(case.xs[n], case.ys[n]) - case.feature(case.xs[n], y))
            for n, y, alpha in svm.support_
        )
        assert rebuilt == pytest.approx(w, abs=0.01)
        assert svm.w_(case.xs[0], 1) == pytest.approx(rebuilt @ case.feature(case.xs[0], 1))


def test_a_tiny_kernel_cache_and_a_warm_start_reach_the_same_optimum():
    case = class_case(count=6)
    svm = StructuredSVM(KernelOnly(case), 1, cache_mb=1e-4, warm_start=True)
    for C in (1, 10):
        svm.set_params(C=C).fit(case.xs, case.ys)
        assert svm.primal_ == pytest.approx(case.optimum(C)[1], rel=1e-3)
    assert svm._space.products.held_bytes <= 1e-4 * 2**20


def optimum_from_gram(examples, losses, explicit, gram, weight, nonnegative=(), squared=False):
    """Factor the constraints' Gram matrix into explicit features, for the reference QP."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-10
    rows = np.hstack([explicit, vectors[:, kept] * np.sqrt(values[kept])])
    return solve_primal(examples, losses, rows, weight, nonnegative, squared)[1]


def solved(problem, xs, ys, metric, **settings):
    with open_training_set(problem, xs, ys, Workers(), metric) as examples:
        return solve(examples, Settings(10, tol=1e-5, **settings))


@SOLVERS
@SLACKS
@pytest.mark.parametrize("kernel", [kernels.chi2, kernels.intersection, kernels.RBF(0.5)], ids=str)
def test_kernel_grid_reaches_the_optimum_of_its_joint_kernel(kernel, slack, solver):
    case = grid_case()
    sites = [np.abs(x[4:].reshape(3, -1).T) for x in case.xs]
    base = kernel(np.concatenate(sites), np.concatenate(sites))
    # One indicator per site and label spells out Σ k(x_p, x'_p') [y_p = y'_p'].
    indicators = []
    for n, (x, y) in enumerate(zip(case.xs, case.ys, strict=True)):
        for other in case.outputs(x, y):
            change = np.zeros((2, 4, 6))
            change[:, n] = [1.0 * (y == k).ravel() - (other == k).ravel() for k in (0, 1)]
            indicators.append(change.ravel() / (y >= 0).sum())
    gram = np.array(indicators) @ np.kron(np.eye(2), base) @ np.array(indicators).T
    examples, losses, rows = case.constraints()
    optimum = optimum_from_gram(
        examples, losses, rows[:, :5], gram, 2.5, [2, 3, 4], slack == "squared"
    )

    metric = BlockMetric(Gram(np.concatenate(sites), kernel), explicit=5)
    inputs = [(x, 6 * n) for n, x in enumerate(case.xs)]
    solution = solved(KernelGridProblem(24, 2), inputs, case.ys, metric, solver=solver, slack=slack)
    assert solution.certificate.primal == pytest.approx(optimum, rel=2e-5)
    assert (solution.w[2:5] >= 0).all()


@SOLVERS
@pytest.mark.parametrize("kernel", [kernels.chi2, kernels.intersection, kernels.linear], ids=str)
def test_kernel_boxes_reach_the_optimum_of_their_joint_kernel(kernel, solver):
    case = box_case()
    pairs = [(x, y, z) for x, y in zip(case.xs, case.ys, strict=True) for z in case.outputs(x, y)]
    true, other = (np.array([case.feature(p[0], p[k])[1:] for p in pairs]) for k in (1, 2))
    gram = kernel(true, true) - kernel(true, other) - kernel(other, true) + kernel(other, other)
    examples, losses, rows = case.constraints()
    optimum = optimum_from_gram(examples, losses, rows[:, :1], gram, 10 / len(case.ys))

    layout = CountLayout(0.5, 50)
    metric = BlockMetric(Gram(layout.points(), kernel), copies=2, explicit=1)
    solution = solved(BoxProblem(layout), case.xs, case.ys, metric, solver=solver)
    assert solution.certificate.primal == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("cache_mb", [100, 0.002])
def test_kernel_grid_oracle_matches_enumeration(cache_mb):
    for seed in range(6):
        case, random = grid_case(seed), np.random.default_rng(seed)
        support, coefficients = random.uniform(size=(200, 3)), random.normal(size=(200, 1)) / 20
        for kernel in (kernels.chi2, kernels.intersection):
            x, y = case.xs[0], case.ys[0]
            sites = np.abs(x[4:].reshape(3, -1).T)
            values = Gram(support, kernel, cache_mb).at(sites, coefficients).ravel()
            assert values == pytest.approx((kernel(sites, support) @ coefficients).ravel())
            w = np.append(random.uniform(size=5) / 10, values)
            one = Case(KernelGridProblem(6, 2), None, None, None)
            found = one.problem.loss_augmented_inference((x, 0), y, w)
            reached = [
                one.problem.loss(y, z) + w @ one.feature((x, 0), z)
                for z in [found, *case.outputs(x, y)]
            ]
            assert reached[0] == pytest.approx(max(reached))


@pytest.mark.parametrize("kernel", [kernels.chi2, kernels.intersection, kernels.RBF(1)], ids=str)
@pytest.mark.parametrize("cache_mb", [100, 0.05, 0])
def test_gram_products_do_not_depend_on_the_cache_or_the_shortcut(kernel, cache_mb):
    random = np.random.default_rng(0)
    points, coefficients = np.round(random.uniform(size=(150, 4)), 1), random.normal(size=(150, 2))
    gram, matrix = Gram(points, kernel, cache_mb, constant=1), kernel(points, points) + 1
    assert gram.shortcut == (kernel == kernels.intersection)
    assert gram.cached_rows * 150 * 8 <= cache_mb * 2**20
    assert gram.times(coefficients) == pytest.approx(matrix @ coefficients)
    rows, columns = np.arange(0, 150, 7), np.arange(3, 150, 5)
    block = gram.block_times(rows, columns, sparse.csr_array(coefficients[columns]))
    assert block == pytest.approx(matrix[np.ix_(rows, columns)] @ coefficients[columns])


@SOLVERS
@pytest.mark.parametrize("kernel", ["rbf", "intersection"])
def test_digits_reach_the_dual_optimum_of_cvxopt(kernel, solver):
    X, y = load_digits(n_class=5, return_X_y=True)
    X, y, C = X[:80] / 16, y[:80], 40
    if kernel == "rbf":
        base = np.exp(-0.1 * ((X[:, None] - X) ** 2).sum(axis=2))
    else:
        base = np.minimum(X[:, None], X).sum(axis=2)
    example, label = np.nonzero(np.arange(5) != y[:, None])
    signs = np.eye(5)[y[example]] - np.eye(5)[label]
    limits = np.vstack([-np.eye(320), np.eye(80)[:, example]])
    matrices = (
        base[np.ix_(example, example)] * (signs @ signs.T),
        -np.ones(320),
        limits,
        np.repeat([0, C / 80], [320, 80]),
    )
    reference = cvxopt.solvers.qp(*map(cvxopt.matrix, matrices), options={"show_progress": False})

    svm = CrammerSingerSVM(C, kernel=kernel, gamma=0.1, solver=solver, tol=1e-4).fit(X, y)
    assert (svm.primal_, svm.dual_) == pytest.approx(
        (-reference["primal objective"],) * 2, rel=2e-4
    )
    scores = base[:, example] @ (np.array(reference["x"]) * signs)
    assert svm.decision_function(X) == pytest.approx(scores, abs=0.03)
    assert (
        np.bincount(*np.array([(n, a) for n, _, a in svm.support_], object).T.tolist()).max()
        <= C / 80 + 1e-9
    )


def test_base_kernels_and_their_sums_worked_by_hand():
    a, b = np.array([[1.0, 0, 3]]), np.array([[3.0, 0, 1]])
    assert kernels.chi2(a, b) == pytest.approx(3)
    assert kernels.intersection(a, b) == pytest.approx(2)
    assert kernels.RBF(0.25)(a, b) == pytest.approx(np.exp(-2))
    assert kernels.SumKernel([(kernels.chi2, slice(2)), (kernels.linear, [2])])(
        a, b
    ) == pytest.approx(4.5)
    joint = kernels.FactorKernel([(lambda x, y: (x, y), kernels.linear)])
    assert joint(a.T, [0, 1, 1], b.T, [1, 0, 0]) == pytest.approx(1 * 1 + 3 * 3)


def test_kernel_refusals_name_what_works():
    X, y = np.array([[-1.0], [1]]), [0, 1]
    with pytest.raises(DataError, match="rbf kernel takes signed"):
        CrammerSingerSVM(kernel="chi2").fit(X, y)
    with pytest.raises(OptionError, match="use the solver one-slack"):
        CrammerSingerSVM(kernel="rbf", solver="frank-wolfe").fit(X, y)
    with pytest.raises(DataError, match="finite 2 × 2 matrix"):
        CrammerSingerSVM(kernel=lambda a, b: 1.0).fit(X, y)
