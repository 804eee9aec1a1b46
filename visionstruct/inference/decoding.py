"""The public forms of the searches, which check their input."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.errors import ProblemError
from visionstruct.inference import expansion
from visionstruct.inference.boxes.goal import Box, make_goal
from visionstruct.inference.boxes.strip_search import StripSearch
from visionstruct.inference.chains import best_paths
from visionstruct.inference.pairwise import potts_labels


def viterbi(unary: ArrayLike, transitions: ArrayLike) -> np.ndarray:
    """Find the labels of a chain that maximise Σ unary[t, y_t] + Σ transitions[y_t, y_t+1].

    Parameters
    ----------
    unary : array of shape (positions, states)
    transitions : array of shape (states, states)

    Returns
    -------
    array of shape (positions,)

    Examples
    --------
    >>> viterbi([[2, 0], [0, 1], [2, 0]], [[1, 0], [0, 1]]).tolist()
    [0, 0, 0]
    """
    scores = checked_scores(unary, "unary", "positions", "states")
    pairs = checked_scores(transitions, "transitions", *[scores.shape[1]] * 2)
    return best_paths(scores, pairs, np.ones(len(scores), bool))


def graph_cut(unary: ArrayLike, edges: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """Find the labels, 0 or 1, that maximise Σ unary[p, y_p] − Σ weights[e] [y_p ≠ y_q], exactly.

    Parameters
    ----------
    unary : array of shape (nodes, 2)
    edges : array of shape (edges, 2)
        Of node numbers; see `grid_edges`.
    weights : array of shape (edges,)
        Not negative.

    Returns
    -------
    array of shape (nodes,)

    Examples
    --------
    >>> graph_cut([[0, 3], [1, 0], [0, 3]], [[0, 1], [1, 2]], [1, 1]).tolist()
    [1, 1, 1]
    """
    scores = checked_scores(unary, "unary", "nodes", 2)
    pairs = checked_edges(edges, len(scores))
    costs = checked_weights(weights, "weights", len(pairs))
    if not len(scores):
        return np.zeros(0, np.int64)
    return potts_labels(scores, pairs, costs)


def alpha_expansion(unary: ArrayLike, edges: ArrayLike, weights: ArrayLike) -> np.ndarray:
    """Label a Potts model of any number of states (Boykov, Veksler and Zabih 2001).

    With more than two it is approximate: no set of nodes gains by taking one state together.

    Parameters
    ----------
    unary : array of shape (nodes, states)
    edges : array of shape (edges, 2)
    weights : array of shape (edges,)
        Not negative.

    Returns
    -------
    array of shape (nodes,)

    Examples
    --------
    >>> alpha_expansion([[0, 0, 3], [1, 0, 0], [0, 0, 3]], [[0, 1], [1, 2]], [1, 1]).tolist()
    [2, 2, 2]
    """
    scores = checked_scores(unary, "unary", "nodes", "states")
    if scores.shape[1] == 2:
        return graph_cut(scores, edges, weights)
    pairs = checked_edges(edges, len(scores))
    costs = checked_weights(weights, "weights", len(pairs))
    return expansion.alpha_expansion(scores, pairs, costs, max_cycles=100)


def best_box(scores: ArrayLike) -> Box:
    """Find the box (x0, y0, x1, y1) for which `scores[y0:y1, x0:x1]` has the highest sum.

    It holds at least one cell, and is found exactly, by branch-and-bound (Lampert et al. 2009).

    Parameters
    ----------
    scores : array of shape (rows, columns)

    Returns
    -------
    (x0, y0, x1, y1)

    Examples
    --------
    >>> best_box([[-1, 2, 2], [-1, -1, 2], [-1, -1, -1]])
    (1, 0, 3, 2)
    """
    cells = checked_scores(scores, "scores", "rows", "columns")
    if not cells.size:
        raise ProblemError("scores has no cells")
    return StripSearch(cells, 0).best(make_goal()).point


def checked_scores(values: ArrayLike, name: str, *shape: int | str) -> np.ndarray:
    """Check scores, and copy them as float64. A word in `shape` allows any length on that axis."""
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ProblemError(f"{name} must be an array of numbers: {error}") from None
    check_shape(array.shape, name, *shape)
    if not np.isfinite(array).all():
        raise ProblemError(
            f"{name} holds NaN or infinite values; to rule a choice out, give it a very low score"
        )
    return array


def check_shape(found: tuple[int, ...], name: str, *shape: int | str) -> None:
    if len(found) != len(shape) or any(
        length == 0 if wanted == "states" else isinstance(wanted, int) and wanted != length
        for wanted, length in zip(shape, found, strict=True)
    ):
        raise ProblemError(
            f"{name} must have the shape ({', '.join(map(str, shape))}); got {found}"
        )


def checked_weights(values: ArrayLike, name: str, *shape: int | str) -> np.ndarray:
    weights = checked_scores(values, name, *shape)
    if weights.min(initial=0) < 0:
        raise ProblemError(f"{name} must not be negative; got {weights.min():g}")
    return weights


def checked_edges(edges: ArrayLike, nodes: int) -> np.ndarray:
    given = checked_scores(edges if np.size(edges) else np.zeros((0, 2)), "edges", "edges", 2)
    pairs = given.astype(np.int64)
    if (wrong := ((pairs != given) | (pairs < 0) | (pairs >= nodes)).any(axis=1)).any():
        raise ProblemError(f"the edge {given[wrong][0]} leads to no node; there are {nodes}")
    if (loops := pairs[:, 0] == pairs[:, 1]).any():
        raise ProblemError(f"an edge joins node {pairs[loops][0, 0]} to itself")
    return pairs
