"""The best binary labelling of a grid or a graph, by PyMaxflow.

score(y) = Σ_p gain_p y_p − Σ_pq cost_pq [y_p ≠ y_q] − Σ_cliques robust Potts cost
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import maxflow
import numpy as np

from visionstruct.inference import graphs
from visionstruct.persistence.compiled_cache import njit

TRUNCATION = 0.3  # a clique's cost stops growing once this share of its sites disagrees
_ROUNDING_SWEEPS = 5  # the sweeps of local search that round half-labels; a few suffice


class Cliques(NamedTuple):
    """Robust Pⁿ Potts terms (Kohli et al. 2009), one per segment."""

    segments: np.ndarray  # each site's segment, or -1
    weight: float
    truncation: float = TRUNCATION


def edge_ends(shape: tuple[int, ...], neighbours: int = 4) -> np.ndarray:
    """Return the flat site numbers of both ends of every edge, in the order of `grid_edges`."""
    return graphs.grid_ends(shape[0], shape[1], neighbours // 2)


def _ends_of(shape: tuple[int, ...], costs: np.ndarray) -> np.ndarray:
    """Return the grid's edges. The number of costs tells whether the diagonals are among them."""
    straight = 2 * shape[0] * shape[1] - shape[0] - shape[1]
    return edge_ends(shape, 4 if len(costs) == straight else 8)


def clique_cost(segments: np.ndarray, labels: np.ndarray, truncation: float = TRUNCATION) -> float:
    """Return Σ min(size, minority / truncation) over the segments."""
    inside = segments >= 0
    sizes, ones = np.bincount(segments[inside]), np.bincount(segments[inside], labels[inside])
    return float(np.minimum(sizes, np.minimum(ones, sizes - ones) / truncation).sum())


def best_labels(gain: np.ndarray, costs: np.ndarray, cliques: Sequence[Cliques] = ()) -> np.ndarray:
    """Find the best labelling exactly. `costs` follows `edge_ends`, and must not be negative."""
    _check_finite(gain, costs, *(np.array(term.weight) for term in cliques))
    if costs.min(initial=0) < 0 or any(term.weight < 0 for term in cliques):
        raise ValueError("a graph cut needs pairwise and clique weights that are not negative")
    first, second = _ends_of(gain.shape, costs)
    if not cliques:
        flat = np.array(gain, float).ravel()
        labels, undecided, *rest = _reduced(flat, first, second, np.asarray(costs, float))
        if len(undecided):
            labels[undecided] = best_binary(*rest)
        return labels.reshape(gain.shape)
    graph, sites = _graph(gain.ravel(), first, second, costs)
    for term in cliques:
        _add_cliques(graph, term)
    graph.maxflow()
    return graph.get_grid_segments(sites).reshape(gain.shape)


@njit(nogil=True)
def _reduced(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Label the sites that need no cut. Return the labels, the other sites, and their graph.

    A site whose gain outweighs all its edges keeps its own label. Most sites of a large image do,
    and building their graph would take longer than cutting it.
    """
    sites, reach = len(gain), np.zeros(len(gain))
    for edge in range(len(costs)):
        reach[first[edge]] += costs[edge]
        reach[second[edge]] += costs[edge]
    labels, numbers, count = np.empty(sites, np.bool_), np.empty(sites, np.int32), 0
    undecided, gains = np.empty(sites, np.int64), np.empty(sites)
    for p in range(sites):
        labels[p], numbers[p] = gain[p] > 0, -1
        if abs(gain[p]) <= reach[p]:
            numbers[p], undecided[count], gains[count] = count, p, gain[p]
            count += 1
    ends, kept, used = np.empty((2, len(costs)), np.int32), np.empty(len(costs)), 0
    for edge in range(len(costs)):
        p, q, cost = first[edge], second[edge], costs[edge]
        if numbers[p] >= 0 and numbers[q] >= 0:
            ends[0, used], ends[1, used], kept[used] = numbers[p], numbers[q], cost
            used += cost > 0
        elif numbers[p] >= 0:
            gains[numbers[p]] += cost if labels[q] else -cost
        elif numbers[q] >= 0:
            gains[numbers[q]] += cost if labels[p] else -cost
    return labels, undecided[:count], gains[:count], ends[0, :used], ends[1, :used], kept[:used]


def best_binary(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Find the best binary labelling of any graph. Edge e joins `first[e]` and `second[e]`."""
    _check_finite(gain, costs)
    graph, nodes = _graph(gain, first, second, costs)
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def roof_dual(gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Solve the LP relaxation, for costs of any sign. The labels are 0, ½ or 1.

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
    """Return the best edge marginals that are consistent with the half-labels."""
    a, b = (labels.ravel()[end] for end in _ends_of(labels.shape, costs))
    return np.where(costs < 0, np.minimum(a + b, 2 - a - b), np.abs(a - b))


def round_labels(labels: np.ndarray, gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Round the half-labels by local search. The other labels are already optimal."""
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
    """Build the flow graph, in which label 1 is the sink's side."""
    graph = maxflow.GraphFloat(len(gain), len(costs))
    sites = graph.add_nodes(len(gain))
    if len(costs):
        graph.add_edges(first, second, costs, costs)
    graph.add_grid_tedges(sites, np.maximum(-gain, 0), np.maximum(gain, 0))
    return graph, sites


def _add_cliques(graph: Any, term: Cliques) -> None:
    """Add the robust Potts terms to the graph.

    Up to a constant the cost is min(slope × ones, cap) + min(slope × zeros, cap); one extra node
    chooses the branch of each minimum.
    """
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
