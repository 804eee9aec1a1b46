"""The cuts of the first segmenter, on a grid with four neighbours.

They maximise Σ gain × label − Σ cost × [labels differ] − robust Potts costs of segments. The costs
are those of the edges to the right, then of those downward.
"""

from collections.abc import Iterable
from typing import Any

import maxflow
import numpy as np

_TRUNCATION = 0.3


def cut(
    gain: np.ndarray, costs: np.ndarray, layers: Iterable[tuple[np.ndarray, float]]
) -> np.ndarray:
    """Exact, for costs that are not negative. A layer is each site's segment, and a weight."""
    graph, sites = _graph(gain.ravel(), *_ends(gain), costs)
    for segments, weight in layers:
        segment, caps = segments.ravel(), weight * np.bincount(segments.ravel())
        slopes, nothing = np.full(gain.size, weight / _TRUNCATION), np.zeros(gain.size)
        many_ones, few_zeros = graph.add_nodes(len(caps)), graph.add_nodes(len(caps))
        graph.add_grid_tedges(many_ones, caps, np.zeros(len(caps)))
        graph.add_edges(many_ones[segment], sites, slopes, nothing)
        graph.add_grid_tedges(few_zeros, np.zeros(len(caps)), caps)
        graph.add_edges(sites, few_zeros[segment], slopes, nothing)
    graph.maxflow()
    return graph.get_grid_segments(sites).reshape(gain.shape)


def rounded_roof_dual(gain: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """For costs of any sign: QPBO, then local search on the sites that it leaves open."""
    (first, second), size, repulsive = _ends(gain), gain.size, costs < 0
    graph, sites = _graph(
        np.concatenate([gain.ravel(), -gain.ravel()]),
        np.concatenate([first, first + size]),
        np.concatenate([second + size * repulsive, second + size * ~repulsive]),
        np.tile(np.abs(costs), 2),
    )
    graph.maxflow()
    own, twin = graph.get_grid_segments(sites).reshape(2, -1)
    labels, colour = (own + 1.0 - twin) / 2, np.indices(gain.shape).sum(axis=0).ravel() % 2
    for sweep in range(10):
        spins = 2 * labels - 1
        pull = np.bincount(first, costs * spins[second], size)
        pull += np.bincount(second, costs * spins[first], size)
        moving = (own == twin) & (colour == sweep % 2)
        labels[moving] = (gain.ravel() + pull)[moving] > 0
    return labels.reshape(gain.shape) > 0.5


def _ends(gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sites = np.arange(gain.size).reshape(gain.shape)
    return np.append(sites[:, :-1], sites[:-1]), np.append(sites[:, 1:], sites[1:])


def _graph(
    gain: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray
) -> tuple[Any, np.ndarray]:
    if not (np.isfinite(gain).all() and np.isfinite(costs).all()):  # PyMaxflow would never return
        raise ValueError("a graph cut was given a NaN or infinite score")
    graph = maxflow.GraphFloat(len(gain), len(costs))
    sites = graph.add_nodes(len(gain))
    if len(costs):
        graph.add_edges(first, second, costs, costs)
    graph.add_grid_tedges(sites, np.maximum(-gain, 0), np.maximum(gain, 0))
    return graph, sites
