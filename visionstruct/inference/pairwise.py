"""The best labelling of any pairwise graph: exact where that is cheap, and bounded elsewhere."""

from functools import lru_cache

import numpy as np

from visionstruct.inference.cuts import best_binary
from visionstruct.inference.cycles import Memory, tightened
from visionstruct.inference.expansion import alpha_expansion, potts_score
from visionstruct.inference.graphs import checked_graph, forest_ranks
from visionstruct.inference.message_passing import (
    THE_BEST,
    Bounded,
    Goal,
    Pairwise,
    mixed,
    pass_messages,
    solve_forest,
)

MAX_ENUMERATED = 2**12  # the most labellings to enumerate, which then costs as much as messages
FIRST_ROUNDS = 1  # the rounds of edge messages before cycles, which close the gap faster
_NO_TABLES = np.zeros((0, 0, 0))


def best_with_potts(
    scores: np.ndarray,
    edges: np.ndarray,
    costs: np.ndarray,
    truth: np.ndarray | None = None,
    share: float = 0.0,
) -> Bounded:
    """Label a Potts model, with a bound. Edge e costs `costs[e]`, of any sign, if its ends differ.

    In training, `truth` and `share` make the search's `Goal`.
    """
    if costs.min(initial=0) < 0 or scores.shape[1] == 2 or is_tiny(scores):
        tables = np.eye(scores.shape[1])[None] - 1
        return best_with_tables(scores, edges, costs[:, None], tables, truth, share)
    scores, edges = checked_graph(scores, edges)
    terms = Pairwise(edges, np.array(costs[:, None], float, order="C"), _NO_TABLES)
    goal = THE_BEST if truth is None else Goal(potts_score(scores, edges, costs, truth), share)
    found = _on_forest(scores, terms) or pass_messages(scores, terms, goal=goal)
    if not goal.is_met(found):
        labels = alpha_expansion(scores, edges, costs, found.labels)
        score = potts_score(scores, edges, costs, labels)
        return Bounded(labels, score, max(found.upper, score))
    return found


def potts_labels(
    scores: np.ndarray, edges: np.ndarray, costs: np.ndarray, rival: np.ndarray | None = None
) -> np.ndarray:
    """Label a Potts model, no worse than `rival`.

    This gives no bound, and needs costs of 0 or more.
    """
    if scores.shape[1] == 2 and len(scores):
        first, second = edges.T
        return best_binary(scores[:, 1] - scores[:, 0], first, second, costs).astype(np.int64)
    found = best_with_potts(scores, edges, costs)
    if rival is not None and potts_score(scores, edges, costs, rival) > found.score:
        return alpha_expansion(scores, edges, costs, rival)
    return found.labels


def best_with_tables(
    scores: np.ndarray,
    edges: np.ndarray,
    mix: np.ndarray,
    tables: np.ndarray,
    truth: np.ndarray | None = None,
    share: float = 0.0,
    memory: Memory | None = None,
) -> Bounded:
    """Label a model with pairwise tables, with a bound.

    Edge e = (p, q) scores Σ_f mix[e, f] tables[f, y_p, y_q].

    In training, `truth` and `share` make the search's `Goal`.
    """
    scores, edges = checked_graph(scores, edges)
    mix, tables = np.require(mix, float, ["C", "W"]), np.require(tables, float, ["C", "W"])
    states = scores.shape[1]
    if not len(tables) or (mix.shape, tables.shape[1:]) != (
        (len(edges), len(tables)),
        (states,) * 2,
    ):
        raise ValueError("the tables must be (terms, states, states), and their mix (edges, terms)")
    given = Pairwise(edges, mix, tables)
    terms = mixed(given)
    exact = _on_forest(scores, terms) or _by_cut(scores, given) or _by_enumeration(scores, given)
    if exact:
        return exact
    messages, size = np.zeros((len(edges), states)), np.abs(scores).max()
    best, goal = pass_messages(scores, terms, FIRST_ROUNDS, 0.0, messages), THE_BEST
    if truth is not None:
        goal = Goal(terms.score(scores, truth), share)
        best = best.improved(truth.copy(), goal.floor, best.upper, size)
    # A training graph's first call always goes on, so that all compiling happens in the first pass.
    if goal.is_met(best) and not (memory and memory.is_new):
        return best
    if memory:
        memory.is_new = False
    by_cycles = tightened(scores, terms, best, goal, memory)
    return by_cycles or best.improved(
        *pass_messages(scores, terms, messages=messages, goal=goal), size
    )


@lru_cache(maxsize=32)
def all_labellings(nodes: int, states: int) -> np.ndarray:
    """List every labelling, one to a row."""
    return np.arange(states**nodes)[:, None] // states ** np.arange(nodes) % states


def listed_scores(
    scores: np.ndarray, edges: np.ndarray, mix: np.ndarray, tables: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return every labelling, and the score of each."""
    listed, (first, second) = all_labellings(*scores.shape), edges.T
    own = np.tensordot(mix, tables, 1)
    values = scores[np.arange(len(scores)), listed].sum(axis=1)
    return listed, values + own[np.arange(len(own)), listed[:, first], listed[:, second]].sum(
        axis=1
    )


def is_tiny(scores: np.ndarray) -> bool:
    return len(scores) * np.log2(scores.shape[1]) <= np.log2(MAX_ENUMERATED)


def _on_forest(scores: np.ndarray, terms: Pairwise) -> Bounded | None:
    if (ranks := forest_ranks(len(scores), terms.edges)) is None:
        return None
    found = solve_forest(scores[np.argsort(ranks)], terms._replace(edges=ranks[terms.edges]))
    return found._replace(labels=found.labels[ranks])


def _by_cut(scores: np.ndarray, terms: Pairwise) -> Bounded | None:
    if scores.shape[1] != 2:
        return None
    neither, second, first, both = (terms.mix @ terms.tables.reshape(-1, 4)).T
    costs = (neither + both - first - second) / 2
    if costs.min() < 0:
        return None
    gain = scores[:, 1] - scores[:, 0]
    for end, alone in zip(terms.edges.T, (first, second), strict=True):
        gain += np.bincount(end, alone - neither + costs, len(gain))
    labels = best_binary(gain, terms.edges[:, 0], terms.edges[:, 1], costs).astype(np.int64)
    apart = labels[terms.edges[:, 0]] != labels[terms.edges[:, 1]]
    score = float(scores[:, 0].sum() + neither.sum() + gain @ labels - costs @ apart)
    return Bounded(labels, score, score)


def _by_enumeration(scores: np.ndarray, terms: Pairwise) -> Bounded | None:
    if not is_tiny(scores):
        return None
    listed, values = listed_scores(scores, terms.edges, terms.mix, terms.tables)
    return Bounded(listed[values.argmax()].copy(), float(values.max()), float(values.max()))
