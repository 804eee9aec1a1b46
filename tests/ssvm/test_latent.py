import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from small_problems import Case

from visionstruct import LatentProblem, LatentSVM, StructuredSVM, check_problem
from visionstruct.errors import ProblemError
from visionstruct.ssvm.latent_problem import Completed

PAIRS = list(itertools.product(range(2), range(4)))


class Window(LatentProblem):
    """One of an input's four rows shows its class."""

    def joint_feature(self, x, y, h):
        return np.outer(np.eye(2)[y], x[h]).ravel()

    def loss(self, y_true, y):
        return float(y != y_true)

    def initial_latent(self, x, y):
        return 0

    def latent_inference(self, x, y, w):
        return int(np.argmax(x @ w.reshape(2, -1)[y]))

    def inference(self, x, w, bonus=0):
        return PAIRS[np.argmax(w.reshape(2, -1) @ x.T + bonus)]

    def loss_augmented_inference(self, x, y_true, w):
        return self.inference(x, w, 1 - np.eye(2)[:, [y_true]])


def altered(**methods):
    return type("Altered", (Window,), methods)()


def examples(count=40):
    random, Y = np.random.default_rng(0), np.arange(count) % 2
    X, places = random.normal(0, 0.7, (count, 4, 3)), random.integers(0, 4, count)
    X[np.arange(count), places, Y] += 3.5
    X[:, 0, 2] += 2 * Y - 1  # a false lead for the first round
    return X, Y, places


SPARSE = altered(joint_feature=lambda *a: sparse.coo_array(Window.joint_feature(*a)))


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        (Window(), "n-slack"),
        (Window(), "one-slack"),
        (Window(), "frank-wolfe"),
        (SPARSE, "n-slack"),
    ],
)
def test_the_objective_falls_to_the_optimum_of_the_last_step(problem, solver):
    X, Y, places = examples()
    svm = LatentSVM(problem, 10, solver=solver, tol=1e-4).fit(X, Y)
    assert len(svm.objectives_) > 2
    assert (np.diff(svm.objectives_) <= 1e-9).all()
    last = Case(Completed(problem), X, list(zip(Y, svm.latent_, strict=True)), lambda x, y: PAIRS)
    assert svm.dual_ - 1e-7 <= last.optimum(10)[1] <= svm.primal_ + 1e-7
    assert svm.certificate_.gap <= 1e-4
    assert "last convex step" in repr(svm.certificate_)
    assert np.mean(places == svm.latent_) > 0.9
    assert svm.score(X, Y) == 0


def test_weights_jobs_and_cross_validation():
    X, Y, _ = examples()
    weights = np.arange(40) % 3
    one, two = (LatentSVM(Window(), 10, jobs=n, tol=1e-5).fit(X, Y, weights) for n in (1, 2))
    repeated = LatentSVM(Window(), 10, tol=1e-5).fit(X.repeat(weights, 0), Y.repeat(weights))
    assert np.array_equal(one.w_, two.w_)
    assert one.primal_ == pytest.approx(repeated.primal_, rel=1e-4)
    assert cross_val_score(LatentSVM(Window(), 10), X, Y, cv=2).mean() > -0.1


@pytest.mark.parametrize(
    ("limit", "message"), [({"max_rounds": 1}, "1 rounds"), ({"max_time": 1e-9}, "time")]
)
def test_limits_warn(limit, message):
    with pytest.warns(ConvergenceWarning, match=message):
        assert len(LatentSVM(Window(), 10, **limit).fit(*examples()[:2]).objectives_) == 1


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"latent_inference": lambda *a: 0}, "latent_inference is wrong on example 0"),
        (
            {"loss_augmented_inference": lambda s, x, y, w: s.inference(x, w)},
            "loss_augmented_inference is wrong",
        ),
        ({"loss_augmented_inference": lambda *a: 1}, r"must return \(y, h\)"),
        ({"initial_latent": LatentProblem.initial_latent}, "needs initial_latent"),
    ],
)
def test_check_problem_says_what_is_wrong(methods, message):
    X, Y, _ = examples(6)
    check_problem(Window(), X, Y, labellings=lambda x: PAIRS, trials=4)
    with pytest.raises(ProblemError, match=message):
        check_problem(altered(**methods), X, Y, labellings=lambda x: PAIRS)


def test_the_plain_estimator_points_to_the_latent_one():
    with pytest.raises(ProblemError, match="LatentSVM"):
        StructuredSVM(Window()).fit(*examples()[:2])
