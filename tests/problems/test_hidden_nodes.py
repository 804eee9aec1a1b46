import numpy as np
import pytest
from small_models import MODELS, accuracy, labellings, noisy_chains, with_gaps

from visionstruct import StructuredSVM
from visionstruct.errors import ProblemError
from visionstruct.problems import Chain, Graph

JOINED = [name for name in MODELS if name not in ("multiclass", "no pairs")]


def scored(case, x, y, w):
    """Every full labelling's score, its loss, and whether it keeps the given labels."""
    every = labellings(case.problem._states, np.abs(y))
    scores = np.array([w @ case.feature(x, other) for other in every])
    losses = np.array([case.problem.loss(y, other) for other in every])
    return scores, losses, ((np.array(every) == y) | (y < 0)).all(axis=1)


@pytest.mark.parametrize("name", JOINED)
def test_the_gaps_are_filled_and_then_cost_nothing(name):
    case, random = with_gaps(MODELS[name]()), np.random.default_rng(0)
    for x, y in [(case.xs[n], case.ys[n]) for n in (0, 1, 3)] * 3:
        w = random.normal(size=len(case.feature(x, y)))
        w[list(case.problem.nonnegative)] **= 2
        scores, losses, keeps = scored(case, x, y, w)
        filled = case.problem.completed(x, y, w)
        assert w @ case.feature(x, filled) == pytest.approx(scores[keeps].max())
        found = case.problem.loss_augmented_inference(x, filled, w)
        value = case.problem.loss(filled, found) + w @ case.feature(x, found)
        assert value == pytest.approx((scores + losses).max())


@pytest.mark.parametrize("solver", ["n-slack", "one-slack", "frank-wolfe"])
@pytest.mark.parametrize("name", JOINED)
def test_the_objective_is_that_of_hidden_variables(name, solver):
    case = with_gaps(MODELS[name]())
    svm = StructuredSVM(case.problem, 10, solver=solver, tol=1e-5).fit(case.xs, case.ys)
    listed = [scored(case, x, y, svm.w_) for x, y in zip(case.xs, case.ys, strict=True)]
    slacks = [(scores + losses).max() - scores[keeps].max() for scores, losses, keeps in listed]
    assert svm.primal_ == pytest.approx(svm.w_ @ svm.w_ / 2 + 10 * np.mean(slacks), rel=1e-4)


@pytest.mark.parametrize("model", [Chain, Graph])
def test_with_every_second_node_unlabelled_the_transitions_are_still_learned(model):
    (X, Y), (new, truths) = noisy_chains(60, 0.7), noisy_chains(100, 0.7, 1)
    if model is Graph:
        X, new = ([(x, [(t, t + 1) for t in range(11)]) for x in xs] for xs in (X, new))
    half = [np.where(np.arange(12) % 2, -1, y) for y in Y]
    fits = (StructuredSVM(model(3), 10, tol=0.01).fit(X, labels) for labels in (Y, half))
    whole, partly = (accuracy(svm, new, truths) for svm in fits)
    assert partly > whole - 0.04 > 0.85


def test_a_gap_that_no_allowed_path_crosses_is_refused():
    problem = Chain(forbidden=[("a", "b")])
    with pytest.raises(ProblemError, match="cannot be filled"):
        StructuredSVM(problem).fit([np.eye(3)], [["a", None, "b"]])
