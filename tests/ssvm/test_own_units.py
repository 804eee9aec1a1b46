"""Features of very different sizes: the same objective, and still its optimum."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from small_models import labellings, noisy_chains
from small_problems import Case

from visionstruct import CrammerSingerSVM, StructuredSVM
from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel, grid_edges
from visionstruct.problems.class_blocks import MulticlassProblem
from visionstruct.ssvm import interior_point

KINDS = "classes", "own", "chain", "tags", "table", "potts"
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def scaled_case(kind, seed):
    """A small random problem, each of whose columns is multiplied by 1e-3 to 1e4."""
    random = np.random.default_rng(seed)
    count, width = random.integers(6, 25), random.integers(2, 9)
    units, centres = 10 ** random.uniform(-3, 4, width), random.normal(size=(8, width))
    shift = random.choice([0, 5], width)

    def rows(y):
        return (centres[y] + shift + random.normal(size=(*np.shape(y), width))) * units

    if kind in ("classes", "own"):
        ys = np.arange(count) % 3
        problem = Multiclass(3) if kind == "classes" else MulticlassProblem(1 - np.eye(3))
        return Case(problem, rows(ys), ys, lambda x, y: range(3))
    states = 2 if kind == "tags" else 3
    ys = list(random.integers(states, size=(count, 3)))
    if kind == "tags":
        problem, xs = MultiLabel(3), [rows(y @ [1, 2, 4]) for y in ys]
    elif kind == "chain":
        problem, xs = Chain(3), [rows(y) for y in ys]
    else:
        edges, sizes = [(0, 1), (1, 2), (2, 0)], 10 ** random.uniform(-3, 4, 2)
        problem, xs = Graph(3, kind), [(rows(y), edges, random.random((3, 2)) * sizes) for y in ys]
    return Case(problem.fitted_to(xs, ys), xs, ys, lambda x, y: labellings(states, y))


def assert_optimal(svm, case, optimum, w, slack="linear"):
    assert svm.certificate_.status == "converged"
    assert svm.primal_ == pytest.approx(case.objective(w, svm.C, slack), rel=1e-6)
    assert svm.dual_ - 1e-6 * optimum - 1e-9 <= optimum
    assert optimum - 1e-9 <= svm.primal_ * (1 + 1e-6) <= optimum / (1 - 1.01 * svm.tol) + 1e-9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(6))
def test_every_solver_reaches_the_enumerated_optimum(kind, seed):
    case, C = scaled_case(kind, seed), 10.0 ** (seed % 4)
    forms = [("auto", "linear"), ("one-slack", "linear"), ("frank-wolfe", "linear")]
    forms += [("n-slack", "linear"), ("n-slack", "squared"), ("one-slack", "squared")]
    optima = {slack: case.optimum(C, slack)[1] for slack in ("linear", "squared")}
    for solver, slack in forms:
        svm = StructuredSVM(case.problem, C, solver=solver, slack=slack).fit(case.xs, case.ys)
        assert_optimal(svm, case, optima[slack], svm.w_, slack)


@pytest.mark.parametrize("seed", range(12))
def test_coordinate_ascent_reaches_the_enumerated_optimum(seed):
    case, C = scaled_case("own", seed), 10.0 ** (seed % 4)
    svm = CrammerSingerSVM(C).fit(case.xs, case.ys)
    assert_optimal(svm, case, case.optimum(C)[1], svm.coef_.ravel())


@pytest.mark.parametrize("solver", ["n-slack", "one-slack"])
@pytest.mark.parametrize("seed", range(4))
def test_the_kernel_dual_reaches_the_enumerated_optimum(seed, solver):
    case = scaled_case("own", seed)
    svm = CrammerSingerSVM(10, kernel=lambda a, b: a @ b.T, solver=solver).fit(case.xs, case.ys)
    assert_optimal(svm, case, case.optimum(10)[1], (svm.dual_coef_ @ svm.support_vectors_).ravel())


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_raw_tables_converge_in_a_few_passes(load):
    X, y = load(return_X_y=True)
    for svm in (StructuredSVM(Multiclass()), CrammerSingerSVM()):
        assert svm.set_params(C=len(y), max_passes=40).fit(X, y).certificate_.gap <= 1e-3


@pytest.mark.parametrize("size", [1e4, 1e9])
@pytest.mark.parametrize("second_order", [True, False])
def test_one_large_column_in_a_chain(size, second_order, monkeypatch):
    """A working set that is too large for the second-order step has the proximal sweeps alone."""
    if not second_order:
        monkeypatch.setattr(interior_point, "seconds", lambda *sizes: np.inf)
    (X, Y), random = noisy_chains(40, 0.4), np.random.default_rng(1)
    wide = [np.c_[x, random.normal(5 * size, size, 12)] for x in X]
    svm = StructuredSVM(Chain(3), 10, max_passes=200).fit(wide, Y)
    # The further column can only lower the optimum, and being noise, not by much.
    assert 0.8 < svm.dual_ / StructuredSVM(Chain(3), 10).fit(X, Y).primal_ <= 1


@pytest.mark.parametrize("kind", ["chain", "potts"])
def test_the_proximal_sweeps_alone_reach_the_enumerated_optimum(kind, monkeypatch):
    monkeypatch.setattr(interior_point, "seconds", lambda *sizes: np.inf)
    case = scaled_case(kind, 0)
    svm = StructuredSVM(case.problem, 10).fit(case.xs, case.ys)
    assert_optimal(svm, case, case.optimum(10)[1], svm.w_)


def test_more_columns_than_planes():
    X, y = (part[:12] for part in load_digits(return_X_y=True))
    X = X * 10 ** np.random.default_rng(0).uniform(-3, 4, 64)
    case = replace(scaled_case("own", 0), xs=X, ys=y % 3)
    for solver in ("n-slack", "one-slack"):
        svm = StructuredSVM(case.problem, 1, solver=solver).fit(X, y % 3)
        assert svm.certificate_.status == "converged"
        assert svm.primal_ == pytest.approx(case.objective(svm.w_, 1), rel=1e-6)


def test_many_edge_features_on_grids_converge():
    random, edges = np.random.default_rng(0), grid_edges((4, 4))
    Y = [random.integers(7, size=16) for _ in range(20)]

    def pairs(y):
        noise = random.random((len(edges), 60)) < 0.1
        return np.eye(60)[7 * y[edges[:, 0]] + y[edges[:, 1]]] + noise

    X = [(np.eye(7)[y] + random.normal(0, 1, (16, 7)), edges, pairs(y)) for y in Y]
    assert StructuredSVM(Graph(7), 10, tol=0.05).fit(X, Y).certificate_.gap <= 0.05
