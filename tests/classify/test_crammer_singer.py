import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks
from small_problems import class_case

from visionstruct import CrammerSingerSVM, kernels
from visionstruct.errors import DataError
from visionstruct.problems.class_costs import cost_matrix


@pytest.mark.parametrize("solver", ["auto", "one-slack", "n-slack", "frank-wolfe"])
def test_digits_reach_the_published_optimum(solver):
    X, y = load_digits(return_X_y=True)
    svm = CrammerSingerSVM(C=179.7, solver=solver, tol=1e-3).fit(X / 16, y)
    scores = X / 16 @ svm.coef_.T
    slacks = (scores + 1 - np.eye(10)[y]).max(axis=1) - scores[np.arange(len(y)), y]
    assert svm.primal_ == pytest.approx(np.sum(svm.coef_**2) / 2 + 0.1 * slacks.sum())
    assert svm.primal_ == pytest.approx(35.2731, rel=1e-3)
    assert all(bounds.dual <= 35.27315 and bounds.primal >= 35.27305 for bounds in svm.history_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_coordinate_ascent_matches_liblinear(dtype):
    X, y = load_iris(return_X_y=True)
    peer = LinearSVC(multi_class="crammer_singer", C=0.1, tol=1e-5, random_state=0).fit(X, y)
    svm = CrammerSingerSVM(C=15, fit_intercept=True, tol=1e-7).fit(X.astype(dtype), y)
    assert svm.coef_ == pytest.approx(peer.coef_, abs=2e-3)
    assert svm.intercept_ == pytest.approx(peer.intercept_, abs=2e-3)


@pytest.mark.parametrize("kernel", ["linear", kernels.linear], ids=["primal", "dual"])
@pytest.mark.parametrize("form", [{}, {"slack": "squared"}, {"rescaling": "slack"}], ids=str)
def test_cost_matrix_reaches_the_enumerated_optimum_along_a_warm_path(kernel, form):
    case = class_case()
    case.xs[0] = 0
    svm = CrammerSingerSVM(
        kernel=kernel, loss=case.problem.costs, tol=1e-6, warm_start=True, **form
    )
    for C in (1, 30, 5):
        w, optimum = case.optimum(C, **form)
        assert svm.set_params(C=C).fit(case.xs, case.ys).primal_ == pytest.approx(optimum, rel=2e-6)
        assert svm.decision_function(case.xs) == pytest.approx(
            case.xs @ w.reshape(3, 4).T, abs=0.02
        )


def test_hierarchical_loss_is_half_the_distance_in_the_tree():
    expected = [[0, 1, 1.5], [1, 0, 1.5], [1.5, 1.5, 0]]
    assert cost_matrix("hierarchical", ["pet/cat", "pet/dog", "car"]).tolist() == expected
    tree = {"cat": "pet", "dog": "pet", "car": None}
    assert cost_matrix(tree, ["cat", "dog", "car"]).tolist() == expected


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("hierarchical", "nested class folders"),
        ({"a": "b", "b": "a"}, "cycle"),
        ({"a": None}, "does not mention the class 'b'"),
        ([[0, -1], [1, 0]], "never negative"),
        ([[0]], "2 × 2"),
    ],
)
def test_bad_losses_are_named(loss, message):
    with pytest.raises(DataError, match=message):
        cost_matrix(loss, ["a", "b"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([CrammerSingerSVM(max_passes=200), CrammerSingerSVM(kernel="rbf")])
def test_follows_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_works_in_a_pipeline_under_grid_search():
    pipeline = make_pipeline(StandardScaler(), CrammerSingerSVM(fit_intercept=True))
    search = GridSearchCV(pipeline, {"crammersingersvm__C": [0.01, 100]}, cv=3)
    assert search.fit(*load_iris(return_X_y=True)).best_params_ == {"crammersingersvm__C": 100}
    assert search.best_score_ > 0.93
