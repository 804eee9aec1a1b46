"""The best binary labelling of a grid or a graph, by PyMaxflow.

score(y) = Σ_p gain_p y_p − Σ_pq cost_pq [y_p ≠ y_q] − Σ_cliques robust Potts cost
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import maxflow
import numpy as np

from visionstruct.inference import graphs
from visionstruct.persistence.compiled_cache import njit

TRUNCATION = 0.3  # a clique's cost stops growing once this share of its sites disagrees
_ROUNDING_SWEEPS = 5  # local search settles within a few


class Cliques(NamedTuple):
    """Robust Pⁿ Potts terms (Kohli et al. 2009), one per segment."""

    segments: np.ndarray  # each site's segment, or -1
    weight: float
    truncation: float = TRUNCATION


@lru_cache(maxsize=4)
def edge_ends(shape: tuple[int, ...], neighbours: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """The two flat site numbers of every edge, in the order of `grid_edges`."""
    first, second = np.ascontiguousarray(graphs.grid_edges(shape, neighbours).T, np.int32)
    return first, second


def _ends_of(shape: tuple[int, ...], costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of costs tells whether the diagonals have edges."""
    straight = 2 * shape[0] * shape[1] - shape[0] - shape[1]
    return edge_ends(shape, 4 if len(costs) == straight else 8)


def clique_cost(segments: np.ndarray, labels: np.ndarray, truncation: float = TRUNCATION) -> float:
    """Σ min(size, minority / truncation) over the segments."""
    inside = segments >= 0
    sizes, ones = np.bincount(segments[inside]), np.bincount(segments[inside], labels[inside])
    return float(np.minimum(sizes, np.minimum(ones, sizes - ones) / truncation).sum())


def best_labels(gain: np.ndarray, costs: np.ndarray, cliques: Sequence[Cliques] = ()) -> np.ndarray:
    """The exact maximiser. `costs` follows `edge_ends`, and must not be negative."""
    _check_finite(gain, costs, *(np.array(term.weight) for term in cliques))
    if costs.min(initial=0) < 0 or any(term.weight < 0 for term in cliques):
        raise ValueError("a graph cut needs pairwise and clique weights that are not negative")
    ends = _ends_of(gain.shape, costs)
    if not cliques:
        labels, undecided, *rest = _settled(gain, *ends, np.asarray(costs, float))
        if len(undecided):
            labels[undecided] = best_binary(*rest)
        return labels.reshape(gain.shape)
    graph, sites = _graph(gain.ravel(), *ends, costs)
    for term in cliques:
        _add_cliques(graph, term)
    graph.maxflow()
    return graph.get_grid_segments(sites).reshape(gain.shape)


def _settled(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Labels, the sites whose label is still open, and the graph of those.

    A site whose gain outweighs all its edges keeps its own label. Most sites of a large image do,
    and building their graph would take longer than cutting it.
    """
    gain = np.array(gain, float).ravel()
    labels, is_open = gain > 0, np.abs(gain) <= _reach(len(gain), first, second, costs)
    kept = _absorb_settled(gain, labels, is_open, first, second, costs)
    number, undecided = np.cumsum(is_open) - 1, np.flatnonzero(is_open)
    ends = number[first[kept]], number[second[kept]]
    return labels, undecided, gain[undecided], *ends, costs[kept]


@njit(nogil=True)
def _reach(sites: int, first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> np.ndarray:
    reach = np.zeros(sites)
    for edge in range(len(costs)):
        reach[first[edge]] += costs[edge]
        reach[second[edge]] += costs[edge]
    return reach


@njit(nogil=True)
def _absorb_settled(
    gain: np.ndarray,
    labels: np.ndarray,
    is_open: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    costs: np.ndarray,
) -> np.ndarray:
    """Add each settled site's pull to its open neighbours. Returns the edges between open ones."""
    kept, count = np.empty(len(costs), np.int64), 0
    for edge in range(len(costs)):
        p, q, cost = first[edge], second[edge], costs[edge]
        if is_open[p] and is_open[q]:
            kept[count] = edge
            count += 1
        elif is_open[p]:
            gain[p] += cost if labels[q] else -cost
        elif is_open[q]:
            gain[q] += cost if labels[p] else -cost
    return kept[:count]


def best_binary(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """The same on any graph, without cliques. Edge e joins `first[e]` and `second[e]`."""
    _check_finite(gain, costs)
    graph, nodes = _graph(gain, first, second, costs)
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def roof_dual(gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The maximiser of the LP relaxation, for costs of any sign. Labels are 0, ½ or 1.

    Each site gets a twin with the opposite label, and a repulsive edge joins a site to its
    neighbour's twin, where it attracts.
    """
    _check_finite(gain, costs)
    first, second = _ends_of(gain.shape, costs)
    size, repulsive = gain.size, costs < 0
    graph, sites = _graph(
        np.concatenate([gain.ravel(), -gain.ravel()]),
        np.concatenate([first, first + size]),
        np.concatenate([second + size * repulsive, second + size * ~repulsive]),
        np.tile(np.abs(costs), 2),
    )
    graph.maxflow()
    own, twin = graph.get_grid_segments(sites).reshape(2, *gain.shape)
    return (own + 1.0 - twin) / 2


def relaxed_disagreement(labels: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The edge marginals that go with half-labels: as small or as large as the costs would like."""
    a, b = (labels.ravel()[end] for end in _ends_of(labels.shape, costs))
    return np.where(costs < 0, np.minimum(a + b, 2 - a - b), np.abs(a - b))


def round_labels(labels: np.ndarray, gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Settle the half-labels by local search. The others are optimal as they stand."""
    first, second = _ends_of(gain.shape, costs)
    current, free = labels.ravel().copy(), labels.ravel() == 0.5
    # Sites of one colour share no edge, so they can all move at once.
    y, x = np.indices(gain.shape).reshape(2, -1)
    diagonal = (np.abs(y[first] - y[second]) + np.abs(x[first] - x[second]) > 1).any()
    colour, colours = (y % 2 * 2 + x % 2, 4) if diagonal else ((y + x) % 2, 2)
    for sweep in range(_ROUNDING_SWEEPS * colours if free.any() else 0):
        spins = 2 * current - 1
        pull = np.bincount(first, costs * spins[second], gain.size)
        pull += np.bincount(second, costs * spins[first], gain.size)
        moving = free & (colour == sweep % colours)
        current[moving] = (gain.ravel() + pull)[moving] > 0
    return current.reshape(gain.shape) > 0.5


def _check_finite(*arrays: np.ndarray) -> None:
    # PyMaxflow never returns from a graph that holds a NaN.
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("a graph cut was given a NaN or infinite score")


def _graph(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Label 1 is the sink's side."""
    graph = maxflow.GraphFloat(len(gain), len(costs))
    sites = graph.add_nodes(len(gain))
    if len(costs):
        graph.add_edges(first, second, costs, costs)
    graph.add_grid_tedges(sites, np.maximum(-gain, 0), np.maximum(gain, 0))
    return graph, sites


def _add_cliques(graph: Any, term: Cliques) -> None:
    """Up to a constant the cost is min(slope × ones, cap) + min(slope × zeros, cap); one extra
    node chooses the branch of each minimum."""
    members = np.flatnonzero(term.segments >= 0)
    if not len(members):
        return
    segment = term.segments.ravel()[members]
    caps = term.weight * np.bincount(segment)
    slopes, nothing = np.full(len(members), term.weight / term.truncation), np.zeros(len(members))
    many_ones, few_zeros = graph.add_nodes(len(caps)), graph.add_nodes(len(caps))
    graph.add_grid_tedges(many_ones, caps, np.zeros(len(caps)))
    graph.add_edges(many_ones[segment], members, slopes, nothing)
    graph.add_grid_tedges(few_zeros, np.zeros(len(caps)), caps)
    graph.add_edges(members, few_zeros[segment], slopes, nothing)
