import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from visionstruct.inference import pairwise
from visionstruct.inference.chains import best_paths
from visionstruct.inference.expansion import alpha_expansion, potts_score
from visionstruct.inference.graphs import grid_edges
from visionstruct.inference.message_passing import potts_bound


def values(scores, edges, tables, labellings=None):
    if labellings is None:
        labellings = list(itertools.product(range(scores.shape[1]), repeat=len(scores)))
    listed = np.atleast_2d(labellings)
    total = sum(row[listed[:, p]] for p, row in enumerate(scores))
    return total + sum(
        t[listed[:, p], listed[:, q]] for (p, q), t in zip(edges, tables, strict=True)
    )


def potts_tables(costs, states):
    return costs[:, None, None] * (np.eye(states) - 1)


def potts_instance(seed, shape=(2, 4), states=3):
    random, edges = np.random.default_rng(seed), grid_edges(shape, 8)
    scores = random.normal(size=(shape[0] * shape[1], states))
    return scores, edges, random.uniform(size=len(edges)) * random.choice([0.2, 0.6, 1.2])


@pytest.fixture
def no_enumeration(monkeypatch):
    monkeypatch.setattr(pairwise, "MAX_ENUMERATED", 1)


@pytest.mark.parametrize("neighbours", [4, 8])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (3, 1), (3, 4)])
def test_grid_edges_join_each_pair_of_neighbours_once(shape, neighbours):
    places = itertools.combinations(enumerate(np.ndindex(shape)), 2)
    near = [
        [p, q] for (p, a), (q, b) in places if np.hypot(*np.subtract(a, b)) ** 2 < neighbours / 3
    ]
    assert sorted(grid_edges(shape, neighbours).tolist()) == near


def test_viterbi_finds_the_best_of_each_chain():
    linked, edges = np.array([0, 1, 1, 1, 0, 0, 1], bool), [(0, 1), (1, 2), (2, 3), (5, 6)]
    for seed in range(30):
        random = np.random.default_rng(seed)
        scores, table = random.normal(size=(7, 3)), random.normal(size=(3, 3)) * (seed % 4)
        found = best_paths(scores.copy(), table, linked)
        best = values(scores, edges, [table] * 4).max()
        assert values(scores, edges, [table] * 4, found) == pytest.approx(best)


def test_no_expansion_move_improves_the_labelling():
    masks = np.array(list(itertools.product((False, True), repeat=8)))
    for seed in range(60):
        scores, edges, costs = potts_instance(seed, states=4)
        start, tables = np.random.default_rng(seed).integers(0, 4, 8), potts_tables(costs, 4)
        found = alpha_expansion(scores, edges, costs, start if seed % 2 else None)
        moves = np.concatenate([np.where(masks, state, found) for state in range(4)])
        best = values(scores, edges, tables, moves).max()
        assert potts_score(scores, edges, costs, found) == pytest.approx(best)
        assert not seed % 2 or best >= values(scores, edges, tables, start)[0] - 1e-12


def test_the_potts_bound_holds_from_any_messages():
    for seed in range(30):
        scores, edges, costs = potts_instance(seed)
        best = values(scores, edges, potts_tables(costs, 3)).max()
        noise = np.random.default_rng(seed).normal(size=(len(edges), 3))
        for rounds, messages in ((1, None), (1, noise), (30, None)):
            found = potts_bound(scores, edges, costs, rounds, messages=messages)
            assert found.score == pytest.approx(potts_score(scores, edges, costs, found.labels))
            assert found.score - 1e-9 <= best <= found.upper + 1e-9


def test_the_potts_bound_nears_that_of_the_linear_programme():
    scores, edges, costs = potts_instance(3, (8, 8), 4)
    incidence = sparse.eye_array(64, format="csr")
    differences = sparse.kron(incidence[edges[:, 0]] - incidence[edges[:, 1]], sparse.eye_array(4))
    size = differences.shape[0]  # Potts is the positive part of the difference of the marginals
    relaxed = linprog(
        np.append(-scores, np.repeat(costs, 4)),
        sparse.hstack([differences, -sparse.eye_array(size)]),
        np.zeros(size),
        sparse.hstack([sparse.kron(incidence, np.ones((1, 4))), sparse.csr_array((64, size))]),
        np.ones(64),
    )
    assert -relaxed.fun - 1e-6 <= potts_bound(scores, edges, costs).upper <= -relaxed.fun + 0.1


@pytest.mark.parametrize("kind", ["forest", "submodular", "loopy", "potts", "repulsive"])
def test_every_route_brackets_the_best_and_the_exact_ones_reach_it(kind, no_enumeration):
    for seed in range(25):
        random, states = np.random.default_rng(seed), 2 if kind == "submodular" else 3
        scores, edges, costs = potts_instance(seed, states=states)
        if kind == "forest":
            edges = random.permutation(8)[[[0, 1], [2, 1], [1, 3], [4, 3], [6, 5]]]
        mix, tables = random.uniform(size=(len(edges), 2)), random.normal(size=(2, states, states))
        tables += 5 * np.eye(states) * (kind == "submodular")
        found, full = (
            pairwise.best_with_tables(scores, edges, mix, tables),
            np.tensordot(mix, tables, 1),
        )
        if kind in ("potts", "repulsive"):
            costs -= 0.3 * (kind == "repulsive")
            found, full = pairwise.best_with_potts(scores, edges, costs), potts_tables(costs, 3)
        assert found.score == pytest.approx(values(scores, edges, full, found.labels)[0])
        assert found.score - 1e-9 <= values(scores, edges, full).max() <= found.upper + 1e-9
        assert found.upper == found.score or kind not in ("forest", "submodular")


@pytest.mark.parametrize("function", [alpha_expansion, potts_bound])
@pytest.mark.parametrize(
    ("score", "edge", "cost", "message"),
    [(np.nan, 1, 1, "finite"), (0, 2, 1, "no node"), (0, 0, 1, "itself"), (0, 1, -1, "negative")],
)
def test_bad_arrays_never_reach_the_compiled_code(function, score, edge, cost, message):
    with pytest.raises(ValueError, match=message):
        function(np.full((2, 3), score), np.array([[0, edge]]), np.array([cost]))
