import doctest
import inspect
from itertools import combinations, product

import numpy as np
import pytest

from visionstruct import StructuredSVM, inference
from visionstruct.errors import ProblemError
from visionstruct.inference import alpha_expansion, best_box, graph_cut, grid_edges, viterbi
from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel


def every(nodes, states):
    return np.array(list(product(range(states), repeat=nodes)))


def potts(unary, edges, weights, labels):
    apart = labels[..., edges[:, 0]] != labels[..., edges[:, 1]]
    return unary[np.arange(len(unary)), labels].sum(axis=-1) - apart @ weights


@pytest.mark.parametrize("seed", range(8))
def test_each_search_agrees_with_enumeration(seed):
    random = np.random.default_rng(seed)
    unary, transitions = random.normal(size=(6, 3)), random.normal(size=(3, 3))
    given, listed = unary.copy(), every(6, 3)
    chains = unary[np.arange(6), listed].sum(1) + transitions[listed[:, :-1], listed[:, 1:]].sum(1)
    assert viterbi(unary, transitions).tolist() == listed[chains.argmax()].tolist()

    edges = grid_edges((2, 3), 8)
    graph = edges, random.random(len(edges))
    best = potts(unary[:, :2], *graph, every(6, 2)).max()
    for search in graph_cut, alpha_expansion:
        assert potts(unary, *graph, search(unary[:, :2], *graph)) == pytest.approx(best)
    found = alpha_expansion(unary, *graph)
    moves = np.where(every(6, 2)[:, None], np.arange(3)[:, None], found)
    assert potts(unary, *graph, moves).max() == pytest.approx(potts(unary, *graph, found))

    spans = product(combinations(range(4), 2), combinations(range(7), 2))
    sums = {(x0, y0, x1, y1): unary[y0:y1, x0:x1].sum() for (x0, x1), (y0, y1) in spans}
    assert best_box(unary) == max(sums, key=sums.get)
    assert np.array_equal(unary, given)


def test_no_nodes_and_no_edges_are_fine():
    assert viterbi(np.zeros((0, 2)), np.eye(2)).shape == (0,)
    for search in graph_cut, alpha_expansion:
        assert search(np.zeros((0, 2)), [], []).shape == (0,)
    assert graph_cut(np.eye(2), [], []).tolist() == [0, 1]
    assert alpha_expansion(np.eye(3), [], []).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("search", "arguments", "message"),
    [
        (viterbi, ([[0, np.nan]], np.eye(2)), "unary holds NaN"),
        (viterbi, (np.eye(2), np.eye(3)), r"transitions must have the shape \(2, 2\)"),
        (viterbi, ([1, 2], np.eye(2)), r"\(positions, states\); got \(2,\)"),
        (viterbi, ([["a"]], [[0]]), "array of numbers"),
        (graph_cut, (np.eye(3), [[0, 1]], [1]), r"\(nodes, 2\)"),
        (graph_cut, (np.eye(2), [[0, 1]], [-1]), "must not be negative"),
        (graph_cut, (np.eye(2), [[0, 1]], [np.nan]), "weights holds NaN"),
        (graph_cut, (np.eye(2), [[0, 2]], [1]), "leads to no node"),
        (graph_cut, (np.eye(2), [[0, 0.5]], [1]), "leads to no node"),
        (alpha_expansion, (np.eye(3), [[1, 1]], [1]), "node 1 to itself"),
        (alpha_expansion, (np.eye(3), [[0, 1]], [1, 1]), "weights must have the shape"),
        (best_box, (np.zeros((0, 3)),), "no cells"),
    ],
)
def test_bad_input_is_named(search, arguments, message):
    with pytest.raises(ProblemError, match=message):
        search(*arguments)


@pytest.mark.parametrize("name", inference.__all__)
def test_the_examples_run(name):
    text = inspect.getdoc(getattr(inference, name))
    example = doctest.DocTestParser().get_doctest(text, vars(inference).copy(), name, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > result.failed == 0


def test_a_ready_models_named_weights_give_its_predictions():
    random, edges = np.random.default_rng(0), grid_edges((2, 3))
    X = random.normal(size=(12, 6, 4))
    Y = (X[..., 0] + X[..., 1].mean(axis=1, keepdims=True) > 0).astype(int)

    def unary(svm, x):
        return x @ svm.unary_weights_ + svm.bias_

    chain = StructuredSVM(Chain(2)).fit(X, Y)
    found = [viterbi(unary(chain, x), chain.pairwise_weights_) for x in X]
    assert np.array_equal(found, chain.predict(X))
    graph = StructuredSVM(Graph(2, "potts")).fit([(x, edges) for x in X], Y)
    found = [graph_cut(unary(graph, x), edges, graph.pairwise_weights_.repeat(7)) for x in X]
    assert np.array_equal(found, graph.predict([(x, edges) for x in X]))
    plain = StructuredSVM(Multiclass(2)).fit(X[:, 0], Y[:, 0])
    assert np.array_equal(unary(plain, X[:, 0]).argmax(axis=1), plain.predict(X[:, 0]))
    tags, spins = StructuredSVM(MultiLabel(6)).fit(X[:, 0], Y), every(6, 2) - 0.5
    scores = unary(tags, X[:, 0]) @ spins.T + (spins @ tags.pairwise_weights_ * spins).sum(axis=1)
    assert np.array_equal(every(6, 2)[scores.argmax(axis=1)], tags.predict(X[:, 0]))


@pytest.mark.parametrize("model", [Chain, Graph, Multiclass, MultiLabel])
def test_help_on_a_ready_model_is_short_and_gives_the_layout(model):
    assert "`w_` is" in inspect.getdoc(model)
    members = [model, *(own for _, own in inspect.getmembers(model, inspect.isfunction))]
    assert max(len(str(inspect.signature(member))) for member in members) < 200
