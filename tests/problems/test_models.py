import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from small_models import MODELS, chain_case, graph_case, labellings, multilabel_case, with_gaps

from visionstruct import StructuredSVM, check_problem
from visionstruct.errors import OptionError, ProblemError
from visionstruct.inference import pairwise
from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel, multilabel
from visionstruct.ssvm.n_slack import NSlack
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import minimise, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

FORMS = [
    {},
    {"slack": "squared"},
    {"solver": "one-slack"},
    {"solver": "frank-wolfe"},
    {"qp": "cvxopt"},
]


@pytest.fixture
def approximate(monkeypatch):
    monkeypatch.setattr(pairwise, "MAX_ENUMERATED", 1)
    monkeypatch.setattr(multilabel, "MAX_LISTED_LABELS", 1)


def check_exhaustively(case):
    outputs = {
        id(x): labellings(case.problem._states, np.abs(y))
        for x, y in zip(case.xs, case.ys, strict=True)
    }
    check_problem(
        case.problem, case.xs[:3], case.ys[:3], labellings=lambda x: outputs[id(x)], trials=3
    )


@pytest.mark.parametrize("name", MODELS)
def test_oracles_agree_with_enumeration(name):
    check_exhaustively(with_gaps(MODELS[name]()))


@pytest.mark.parametrize("name", MODELS)
def test_every_solver_reaches_the_enumerated_optimum(name):
    case = MODELS[name]()
    optima = {slack: case.optimum(10, slack)[1] for slack in ("linear", "squared")}
    for form in FORMS:
        svm, slack = StructuredSVM(case.problem, 10, tol=1e-4, **form), form.get("slack", "linear")
        assert svm.fit(case.xs, case.ys).primal_ == pytest.approx(optima[slack], rel=2e-4), form
        assert svm.dual_ <= optima[slack] + 1e-7
    assert svm.primal_ == pytest.approx(case.objective(svm.w_, 10))


@pytest.mark.parametrize("name", ["multiclass", "all pairs"])
def test_slack_rescaling_reaches_the_enumerated_optimum(name):
    case = MODELS[name]()
    svm = StructuredSVM(case.problem, 10, rescaling="slack", tol=1e-4).fit(case.xs, case.ys)
    assert svm.primal_ == pytest.approx(case.optimum(10, rescaling="slack")[1], rel=2e-4)


@pytest.mark.parametrize("problem", [Chain(2), Graph(2), MultiLabel(15)], ids=repr)
def test_slack_rescaling_is_refused_without_an_exact_oracle(problem):
    with pytest.raises(ProblemError, match="slack rescaling needs"):
        StructuredSVM(problem, rescaling="slack").fit([None], [None])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["all pairs", "tree", "table", "potts"])
def test_bracketed_oracles_keep_the_certificate_true(name, approximate):
    case = MODELS[name]()
    check_exhaustively(with_gaps(MODELS[name]()))
    svm = StructuredSVM(case.problem, 30).fit(case.xs, case.ys)
    assert 0 < svm.dual_ <= case.optimum(30)[1] + 1e-7
    assert case.objective(svm.w_, 30) - 1e-7 <= svm.primal_ < np.inf
    assert svm.certificate_.status == "converged" or name != "tree"


def test_a_chain_is_a_graph_and_may_be_sparse():
    case = chain_case()
    graphs = [(x, [(t, t + 1) for t in range(len(x) - 1)]) for x in case.xs]
    texts = [sparse.csr_matrix(x) for x in case.xs]
    chain, graph = case.problem, Graph(3, class_weight=case.problem.class_weight)
    svm = StructuredSVM(chain, 10, tol=1e-6).fit(case.xs, case.ys)
    mixed = [(x, edges) for x, (_, edges) in zip(texts, graphs, strict=True)]
    for problem, xs in ((graph, graphs), (chain, texts), (graph, mixed)):
        other = StructuredSVM(problem, 10, tol=1e-6).fit(xs, case.ys)
        assert other.w_ == pytest.approx(svm.w_, abs=0.01)
        assert other.score(xs, case.ys) == svm.score(case.xs, case.ys)
        check_problem(problem, xs, case.ys, trials=2)


def test_sparse_matrices_of_examples_and_of_tags_give_the_same_model():
    case = multilabel_case()
    X, Y = np.array(case.xs), np.abs(case.ys)
    dense = StructuredSVM(MultiLabel(4)).fit(X, Y)
    thin = StructuredSVM(MultiLabel(4)).fit(sparse.csr_matrix(X), sparse.csr_matrix(Y))
    assert thin.w_ == pytest.approx(dense.w_)
    assert thin.score(sparse.csr_array(X), Y) == dense.score(X, Y)


def test_the_chow_liu_tree_follows_a_markov_chain():
    flips = np.random.default_rng(0).random((2000, 5)) < [0.5, 0.1, 0.2, 0.9, 0.1]
    labels = (flips.cumsum(axis=1) % 2)[:, [2, 0, 4, 1, 3]]
    assert sorted(multilabel.chow_liu_tree(labels).tolist()) == [[0, 3], [0, 4], [1, 3], [2, 4]]


def test_grid_search_leaves_the_problem_as_it_was():
    case, problem = multilabel_case(), MultiLabel(4, "tree", class_weight="balanced")
    before, grid = pickle.dumps(problem), {"C": [0.1, 10], "problem__edges": ["none", "tree"]}
    search = GridSearchCV(StructuredSVM(problem), grid, cv=2, error_score="raise")
    assert np.isfinite(search.fit(case.xs, case.ys, sample_weight=np.ones(10)).best_score_)
    svm = StructuredSVM(problem).fit(case.xs, case.ys)
    assert pickle.dumps(problem) == before
    assert (svm.problem_.n_features, len(svm.problem_.tree)) == (3, 3)
    assert np.array_equal([problem.inference(x, svm.w_) for x in case.xs], svm.predict(case.xs))


def test_jobs_and_warm_starts_work_on_stacked_shards():
    case = chain_case()
    case.problem.shard_size = 2
    one, two = (
        StructuredSVM(case.problem, jobs=n, warm_start=True).fit(case.xs, case.ys) for n in (1, 2)
    )
    assert np.array_equal(one.w_, two.w_)
    assert one.set_params(C=10).fit(case.xs, case.ys).primal_ == pytest.approx(
        case.optimum(10)[1], rel=2e-3
    )


def test_a_large_tree_of_tags_has_the_exact_compiled_oracle(approximate):
    case = multilabel_case("tree")
    assert case.problem.constraint_finder(case.xs, case.ys)
    svm = StructuredSVM(case.problem, 10, tol=1e-5).fit(case.xs, case.ys)
    assert svm.primal_ == pytest.approx(case.optimum(10)[1], rel=2e-5)


def test_a_released_checkpoint_with_plain_rows_still_resumes():
    """0.2 trained a tree of over 14 tags on plain rows."""
    case, settings = multilabel_case("tree"), Settings(10, "n-slack", tol=1e-5)
    with open_training_set(case.problem, case.xs, case.ys, Workers()) as examples:
        stopped = replace(settings, max_passes=3)
        state = minimise(NSlack(examples, stopped), stopped).state
        resumed = solve(examples, settings, state).certificate
    assert resumed.primal == pytest.approx(case.optimum(10)[1], rel=2e-5)


def test_a_subclass_with_its_own_loss_is_not_bypassed():
    class Doubled(Chain):
        def loss(self, y_true, y):
            return 2 * super().loss(y_true, y)

        def loss_augmented_inference(self, x, y_true, w):
            return super().loss_augmented_inference(x, y_true, w / 2)

    case = replace(with_gaps(chain_case()), problem=Doubled(3))
    svm = StructuredSVM(case.problem, 10).fit(case.xs, case.ys)
    assert svm.primal_ == pytest.approx(case.optimum(10)[1], rel=2e-3)


ROWS, PATH = np.ones((3, 2)), [(0, 1), (1, 2)]
GOOD = {
    Chain: (ROWS, [0, 1, 0]),
    Graph: ((ROWS, PATH), [0, 1, 0]),
    Multiclass: (ROWS[0], 0),
    MultiLabel: (ROWS[0], [0, 1]),
}


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (Graph, (np.ones((0, 2)), []), "empty"),
        (Chain, np.ones(3), "shape"),
        (Chain, np.ones((3, 5)), "5 features"),
        (Chain, [[1, 2], [3]], "rectangular"),
        (Chain, [["a", "b"]], "numbers"),
        (Chain, sparse.csr_array(ROWS * np.nan), "NaN"),
        (Graph, ROWS, "nodes, edges"),
        (Graph, (ROWS, [(0, 3)]), r"\[0, 3\] leads to no node"),
        (Graph, (ROWS, [(-1, 0)]), "leads to no node"),
        (Graph, (ROWS, [(1, 1)]), "itself"),
        (Graph, (ROWS, [(0, 1.5)]), "whole numbers"),
        (Graph, (ROWS, [(0, 1, 2)]), "shape"),
        (Graph, (ROWS, PATH, np.ones((3, 1))), "edge features must have the shape"),
        (Graph, (ROWS, PATH, np.ones((2, 4))), "4 edge features"),
        (Graph, (ROWS, PATH, [np.inf, 1]), "infinite"),
        (Multiclass, ROWS, "shape"),
        (MultiLabel, [np.nan, 1], "NaN"),
    ],
)
def test_a_bad_input_is_named_in_fit_and_in_predict(model, x, message):
    good, y = GOOD[model]
    svm = StructuredSVM(model(2))
    with pytest.raises(ProblemError, match=f"example 1: .*{message}"):
        svm.fit([good, x], [y, y])
    with pytest.raises(ProblemError, match=f"example 1: .*{message}"):
        svm.fit([good, good], [y, 1 - np.array(y)]).predict([good, x])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (Chain, [0, 1], "shape"),
        (Chain, [0, 2, 0], "state 2 is out of range"),
        (Graph, [0, -2, 0], "state -2 is out of range"),
        (Multiclass, "cat", "numbers"),
        (MultiLabel, [0, np.nan], "NaN"),
        (MultiLabel, [0, 1, 1], "shape"),
    ],
)
def test_a_bad_output_is_named(model, y, message):
    x, good = GOOD[model]
    with pytest.raises(ProblemError, match=f"example 1: .*{message}"):
        StructuredSVM(model(2)).fit([x, x], [good, y])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Chain(0), "n_states"),
        (lambda: Chain(2, class_weight=[1, -1]), "class_weight"),
        (lambda: Chain(2, class_weight={5: 1}), "class_weight"),
        (lambda: Graph(2, "ising"), "pairwise"),
        (lambda: MultiLabel(3, "star"), "edges"),
        (lambda: MultiLabel(3, [(0, 3)]), "from 0 to 2"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(OptionError, match=message):
        make()


def test_direct_calls_check_the_weights():
    with pytest.raises(ProblemError, match="needs 30 weights"):
        Graph(3).inference(graph_case().xs[0], np.zeros(7))
