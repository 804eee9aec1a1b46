"""Max-marginals, the k best labellings and forbidden transitions, against brute force."""

import itertools

import numpy as np
import pytest
from small_models import MODELS, chain_case, labellings
from small_problems import Case, class_case

from visionstruct import StructuredSVM, check_problem
from visionstruct.errors import OptionError, ProblemError
from visionstruct.inference import pairwise
from visionstruct.problems import Chain, Graph, multilabel

FORBIDDEN = [(0, 1), (2, 2), (1, 0)]


def allowed(y, forbidden=FORBIDDEN):
    return not set(itertools.pairwise(np.ravel(y).tolist())) & set(forbidden)


def randomised(case, seed):
    svm = StructuredSVM(case.problem, 1, tol=0.5).fit(case.xs, case.ys)
    svm.w_ = np.random.default_rng(seed).normal(size=len(svm.w_))
    svm.w_[list(case.problem.nonnegative)] **= 2
    return svm


def listed(case, x, y, w):
    every = case.outputs(x, np.abs(y))
    return np.reshape(every, (len(every), -1)), np.array([w @ case.feature(x, o) for o in every])


def brute_marginals(every, scores, states):
    held = every[..., None] == np.arange(states)
    return np.where(held, scores[:, None, None], -np.inf).max(axis=0)


def forbidding_case(forbidden=FORBIDDEN):
    xs = chain_case().xs
    ys = [np.resize([[0, 2], [1, 1, 2]][n % 2], len(x)) for n, x in enumerate(xs)]

    def outputs(x, y):
        return [other for other in labellings(3, y) if allowed(other, forbidden)]

    return Case(Chain(3, forbidden=forbidden), xs, ys, outputs)


CASES = MODELS | {
    "forbidden": forbidding_case,
    "dead end": lambda: forbidding_case([(0, 0), (1, 0), (0, 1), (2, 2)]),
}


@pytest.mark.parametrize("name", CASES)
def test_max_marginals(name):
    case = CASES[name]()
    for svm in (randomised(case, seed) for seed in range(4)):
        for x, y, found in zip(case.xs, case.ys, svm.decision_function(case.xs), strict=True):
            expected = brute_marginals(*listed(case, x, y, svm.w_), len(svm.classes_))
            assert found.shape == expected.shape
            assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", ["tree", "all pairs", "table", "potts"])
def test_max_marginals_without_enumeration_are_exact_on_a_tree_and_else_below(name, monkeypatch):
    monkeypatch.setattr(pairwise, "MAX_ENUMERATED", 1)
    monkeypatch.setattr(multilabel, "MAX_LISTED_LABELS", 1)
    svm = randomised(case := MODELS[name](), 0)
    answers = svm.decision_function(case.xs), svm.predict(case.xs)
    for x, y, found, best in zip(case.xs, case.ys, *answers, strict=True):
        every, scores = listed(case, x, y, svm.w_)
        near = ((every != best).sum(axis=1) <= 1) | (name == "tree")
        for node, values in enumerate(found):
            others = np.delete(every != best, node, axis=1).any(axis=1) & (name != "tree")
            kept = near & ~others
            assert values == pytest.approx(
                brute_marginals(every[kept], scores[kept], len(values))[node]
            )


@pytest.mark.parametrize("k", [1, 5, 200])
@pytest.mark.parametrize("name", ["multiclass", "chain", "forbidden", "dead end"])
def test_the_k_best(name, k):
    case = CASES[name]()
    for svm in (randomised(case, seed) for seed in range(4)):
        answers = svm.predict_top(case.xs, k), svm.predict(case.xs)
        for x, y, top, best in zip(case.xs, case.ys, *answers, strict=True):
            every, scores = listed(case, x, y, svm.w_)
            order = np.argsort(-scores)[:k]
            assert [np.ravel(found).tolist() for found, _ in top] == every[order].tolist()
            assert [score for _, score in top] == pytest.approx(scores[order])
            assert np.array_equal(best, top[0][0])


def test_tied_labellings_are_each_given_once():
    svm = randomised(chain_case(), 0)
    svm.w_[:] = 0
    (top,) = svm.predict_top([np.ones((40, 3))], 30)
    assert len({tuple(y) for y, _ in top}) == 30


@pytest.mark.parametrize("solver", ["n-slack", "one-slack", "frank-wolfe"])
def test_training_leaves_out_the_forbidden_labellings(solver):
    case = forbidding_case()
    check_problem(case.problem, case.xs, case.ys, labellings=lambda x: labellings(3, [0] * len(x)))
    svm = StructuredSVM(case.problem, 10, solver=solver, tol=1e-5).fit(case.xs, case.ys)
    assert svm.primal_ == pytest.approx(case.optimum(10)[1], rel=2e-5)


def test_a_state_or_a_length_that_is_ruled_out():
    svm = StructuredSVM(Chain(forbidden=[(0, 0), (1, 1), (1, 0)])).fit([np.eye(2)], [[0, 1]])
    assert np.isneginf(svm.decision_function([np.eye(2)])[0]).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ProblemError, match="example 0: every labelling of length 3"):
        svm.predict([np.ones((3, 2))])


def test_a_problem_without_them_says_so():
    svm = randomised(case := class_case(), 0)
    with pytest.raises(ProblemError, match="decision_function needs max_marginals"):
        svm.decision_function(case.xs)
    svm = StructuredSVM(Graph()).fit([(np.eye(2), [])], [[0, 1]])
    with pytest.raises(ProblemError, match="predict_top needs top_labellings"):
        svm.predict_top([(np.eye(2), [])])
    with pytest.raises(OptionError, match="k must be"):
        svm.predict_top([], k=0)
