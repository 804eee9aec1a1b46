"""The hinge for graphs and grids: score(y) = Σ_p unary[p, y_p] − Σ_e weights[e] [y_p ≠ y_q]."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from visionstruct.inference.decoding import checked_edges, checked_scores, checked_weights
from visionstruct.inference.graphs import grid_edges
from visionstruct.inference.pairwise import potts_labels
from visionstruct.nn import hinge
from visionstruct.nn.hinge import UNLABELLED, favouring

_Graph = tuple[np.ndarray, np.ndarray, np.ndarray]  # scores, edges and weights


def graph_hinge(
    unary: Tensor,
    edges: Tensor,
    weights: Tensor,
    labels: Tensor,
    class_weight: Tensor | None = None,
) -> Tensor:
    """Compute the structured hinge of a batch of graphs, with the Hamming loss.

    It is exact for two states, on forests and on tiny graphs. Elsewhere both maxima are
    approximate, and it is still never negative.

    Parameters
    ----------
    unary : (batch, nodes, states)
    edges : (edges, 2) or (batch, edges, 2)
        Pad a smaller graph with unlabelled nodes, and with edges of no weight.
    weights : (batch, edges)
        Not negative, and paid where an edge's ends differ.
    labels : (batch, nodes)
        -1 is unlabelled: no state costs anything there, and the truth takes its best one.
    class_weight : (states,) or None
        What a mistake costs at a node of each true state.

    Returns
    -------
    scalar tensor

    Examples
    --------
    >>> graph_hinge(torch.zeros(1, 2, 2), [[0, 1]], torch.ones(1, 1), torch.tensor([[0, 1]]))
    tensor(2.)
    """
    graphs, (batch, nodes, states) = _graphs(unary, edges, weights), unary.shape
    truth = hinge.whole_numbers(labels, "labels", batch, nodes)
    costs = hinge.mistake_costs(truth, states, class_weight)
    open_ended, clamped = np.flatnonzero((truth == UNLABELLED).any(axis=1)).tolist(), []
    for n in open_ended:
        scores, pairs, own = graphs[n]
        reach = np.bincount(pairs.ravel(), np.repeat(own, 2), nodes)
        clamped.append((favouring(scores, truth[n], np.ptp(scores, 1) + reach + 1), pairs, own))
    for n, completed in zip(open_ended, _decoded(clamped), strict=True):
        truth[n] = completed
    augmented = [
        (favouring(scores, truth[n], -costs[n]), pairs, own, truth[n])
        for n, (scores, pairs, own) in enumerate(graphs)
    ]
    found, saved = np.zeros_like(truth), np.zeros(weights.shape)
    for n, answer in enumerate(_decoded(augmented)):
        first, second = graphs[n][1].T
        found[n] = answer
        saved[n] = 1.0 * (truth[n, first] != truth[n, second]) - (answer[first] != answer[second])
    firsts, changed = states * np.arange(truth.size), np.flatnonzero(saved)
    return hinge.mean_hinge(
        float(np.sum(costs * (found != truth))),
        hinge.swaps(unary, firsts + found.ravel(), firsts + truth.ravel()),
        (weights, changed, saved.ravel()[changed]),
    )


def graph_decode(unary: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    """Find each graph's best labels.

    Parameters
    ----------
    unary, edges, weights
        As for `graph_hinge`.

    Returns
    -------
    (batch, nodes)

    Examples
    --------
    >>> graph_decode(torch.tensor([[[0.0, 3], [1, 0]]]), [[0, 1]], torch.tensor([[2.0]]))
    tensor([[1, 1]])
    """
    labels = np.array(_decoded(_graphs(unary, edges, weights)), np.int64)
    return torch.from_numpy(labels.reshape(unary.shape[:2])).to(unary.device)


def grid_hinge(
    unary: Tensor, right: Tensor, down: Tensor, labels: Tensor, class_weight: Tensor | None = None
) -> Tensor:
    """Compute `graph_hinge` for pictures, whose pixels each have four neighbours.

    Parameters
    ----------
    unary : (batch, states, rows, columns)
    right : (batch, rows, columns - 1)
    down : (batch, rows - 1, columns)
        Not negative, and paid where a pixel differs from the next one in that direction.
    labels : (batch, rows, columns)
    class_weight : (states,) or None

    Returns
    -------
    scalar tensor

    Examples
    --------
    >>> right, down = torch.ones(1, 2, 1), torch.ones(1, 1, 2)
    >>> grid_hinge(torch.zeros(1, 2, 2, 2), right, down, torch.zeros(1, 2, 2, dtype=torch.long))
    tensor(4.)
    """
    graph = _as_graph(unary, right, down)
    truth = hinge.whole_numbers(labels, "labels", len(unary), *unary.shape[2:])
    return graph_hinge(*graph, torch.from_numpy(truth).flatten(1), class_weight)


def grid_decode(unary: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Find each picture's best labels.

    Parameters
    ----------
    unary, right, down
        As for `grid_hinge`.

    Returns
    -------
    (batch, rows, columns)

    Examples
    --------
    >>> grid_decode(torch.eye(2).reshape(1, 2, 1, 2), torch.zeros(1, 1, 1), torch.zeros(1, 0, 2))
    tensor([[[0, 1]]])
    """
    return graph_decode(*_as_graph(unary, right, down)).reshape(len(unary), *unary.shape[2:])


def _as_graph(unary: Tensor, right: Tensor, down: Tensor) -> tuple[Tensor, Any, Tensor]:
    batch, _, rows, columns = hinge.scores_of(
        unary, "unary", "batch", "states", "rows", "columns"
    ).shape
    for name, values, shape in (
        ("right", right, (batch, rows, columns - 1)),
        ("down", down, (batch, rows - 1, columns)),
    ):
        checked_weights(hinge.scores_of(values, name, *shape), name, *shape)
    weights = torch.cat([right.flatten(1), down.flatten(1)], 1)
    return unary.flatten(2).transpose(1, 2), grid_edges((rows, columns)), weights


def _graphs(unary: Tensor, edges: Tensor, weights: Tensor) -> list[_Graph]:
    scores = hinge.scores_of(unary, "unary", "batch", "nodes", "states")
    scores, given = checked_scores(scores, "unary", *scores.shape), hinge.to_numpy(edges)
    batch, nodes = scores.shape[:2]
    if given.ndim == 3:
        own = hinge.whole_numbers(given, "edges", batch, "edges", 2)
        pairs, count = [checked_edges(one, nodes) for one in own], own.shape[1]
    else:
        pairs, count = [checked_edges(given, nodes)] * batch, len(given)
    costs = hinge.scores_of(weights, "weights", batch, count)
    return list(zip(scores, pairs, checked_weights(costs, "weights", batch, count), strict=True))


def _decoded(jobs: list[Any]) -> list[np.ndarray]:
    return hinge.run_oracle(potts_labels, jobs, "processes")  # PyMaxflow holds the GIL
