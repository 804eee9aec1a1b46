import numpy as np
import pytest

from visionstruct.inference import pairwise
from visionstruct.inference.cycles import Memory, _short_cycles
from visionstruct.inference.graphs import adjacency, grid_edges
from visionstruct.inference.message_passing import Pairwise, pass_messages

GRAPHS = {
    "squares": grid_edges((2, 4)),
    "triangles": grid_edges((2, 4), 8),
    "both ways, and a lone node": np.vstack([grid_edges((2, 3)), grid_edges((2, 3))[:, ::-1]]),
}


@pytest.mark.parametrize(("neighbours", "triangles", "squares"), [(4, 0, 6), (8, 24, 2)])
def test_the_short_cycles_of_a_grid(neighbours, triangles, squares):
    cycles = _short_cycles(adjacency(12, grid_edges((3, 4), neighbours)), 100)
    assert np.bincount(cycles[:, 1] < 0, minlength=2).tolist() == [squares, triangles]


@pytest.mark.parametrize("name", GRAPHS)
def test_the_bound_is_true_and_tighter_than_that_of_the_edges(name, monkeypatch):
    monkeypatch.setattr(pairwise, "MAX_ENUMERATED", 1)
    random, gaps = np.random.default_rng(0), np.zeros(2)
    edges, memory = random.permutation(8)[GRAPHS[name]], Memory(np.inf)
    for _ in range(20):
        scores, mix = 0.2 * random.normal(size=(8, 3)), random.normal(size=(len(edges), 4))
        graph = scores, edges, mix, random.normal(size=(4, 3, 3))
        every, values = pairwise.listed_scores(*graph)
        for kept in (memory, None):  # messages from other tables must still give a bound
            found = pairwise.best_with_tables(*graph, memory=kept)
            assert found.score == pytest.approx(values[(every == found.labels).all(axis=1)][0])
            assert found.upper >= values.max() - 1e-9
        by_edges = pass_messages(scores, Pairwise(*graph[1:]))
        gaps += [found.upper - found.score, by_edges.upper - by_edges.score]
    assert gaps[0] < gaps[1] / 5
