"""Max-marginals of a pairwise graph: the best score with one node held in each state."""

import numpy as np

from visionstruct.inference.graphs import checked_graph, forest_ranks
from visionstruct.inference.message_passing import Bounded
from visionstruct.inference.pairwise import is_tiny, listed_scores


def max_marginals(
    scores: np.ndarray,
    edges: np.ndarray,
    mix: np.ndarray,
    tables: np.ndarray,
    best: Bounded,
    listed: bool = False,
) -> np.ndarray:
    """Compute max-marginals, from the arguments and the result of `best_with_tables`.

    They are exact on a forest, on a tiny graph, and with `listed`. Elsewhere each is the score of
    the best labelling with that one node changed, which is a lower bound.
    """
    scores, edges = checked_graph(scores, edges)
    if (ranks := forest_ranks(len(scores), edges)) is not None:
        beliefs = _forest_beliefs(scores, edges, mix, tables, ranks)
        return beliefs - beliefs.max(axis=1, keepdims=True) + best.score
    if listed or is_tiny(scores):
        labellings, values = listed_scores(scores, edges, mix, tables)
        held = (labellings == state for state in range(scores.shape[1]))
        return np.column_stack([np.where(at, values[:, None], -np.inf).max(axis=0) for at in held])
    beliefs, (first, second) = scores.copy(), edges.T
    for weights, table in zip(mix.T, tables, strict=True):
        np.add.at(beliefs, first, weights[:, None] * table.T[best.labels[second]])
        np.add.at(beliefs, second, weights[:, None] * table[best.labels[first]])
    return beliefs - np.take_along_axis(beliefs, best.labels[:, None], 1) + best.score


def _forest_beliefs(
    scores: np.ndarray, edges: np.ndarray, mix: np.ndarray, tables: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """Pass max-product messages up to the roots and down again, and return the beliefs."""
    beliefs, upward = scores.copy(), np.zeros((len(edges), scores.shape[1]))
    order = np.argsort(ranks[edges].max(axis=1, initial=0))

    def from_parent(e: int) -> tuple[int, int, np.ndarray]:
        (p, q), table = edges[e], np.tensordot(mix[e], tables, 1)
        return (p, q, table) if ranks[p] < ranks[q] else (q, p, table.T)

    for e in order[::-1]:
        parent, child, table = from_parent(e)
        upward[e] = (table + beliefs[child]).max(axis=1)
        beliefs[parent] += upward[e]
    for e in order:
        parent, child, table = from_parent(e)
        beliefs[child] += ((beliefs[parent] - upward[e])[:, None] + table).max(axis=0)
    return beliefs
