"""A labelling and an upper bound, by sequential tree-reweighted messages (Kolmogorov 2006).

score(y) = Σ_p scores[p, y_p] + Σ_pq table_pq[y_p, y_q]

A sweep rewrites the score as a constant plus terms that are never positive, so that constant is a
bound after any sweep and from any messages. Each edge keeps the last message sent along it.
"""

from typing import NamedTuple

import numpy as np

from visionstruct.inference.expansion import checked_costs
from visionstruct.inference.graphs import Adjacency, adjacency, checked_graph
from visionstruct.persistence.compiled_cache import njit

MAX_ROUNDS = 30  # the limit on forward and backward sweeps; the bound is valid after any
STALLED = 0.01  # stop when a round closes less than this share of the gap
POLISHING_SWEEPS = 5  # the sweeps of single-node changes; a few suffice
MAX_MIXED = 2**24  # the most entries in per-edge tables: 128 MB
_CLOSED = 1e-10  # a gap under this share of the scores' size is rounding


class Bounded(NamedTuple):
    labels: np.ndarray
    score: float
    upper: float  # no labelling scores more; it equals `score` if this one is proved the best

    def improved(self, labels: np.ndarray, score: float, upper: float, size: float) -> "Bounded":
        """Return this result, with that labelling or bound if it is better.

        `size` scales rounding.
        """
        labels, score = (labels, score) if score > self.score else (self.labels, self.score)
        upper = min(upper, self.upper)
        closed = upper - score <= _CLOSED * (size + abs(upper))
        return Bounded(labels, score, score if closed else upper)


class Goal(NamedTuple):
    """The stopping rule of a search.

    In training, a labelling that gains nearly all that can be gained over the truth's score,
    `floor`, serves as well as the best one.
    """

    floor: float = np.inf
    share: float = 0.0  # the bound may exceed the score by this share of the gain

    def is_met(self, best: Bounded) -> bool:
        return best.upper - best.score <= self.share * max(best.score - self.floor, 0)


THE_BEST = Goal()


class Pairwise(NamedTuple):
    """Pairwise terms. Edge e's table is Σ_f mix[e, f] tables[stride × e + f].

    With no tables, mix[e, 0] is its Potts cost.
    """

    edges: np.ndarray
    mix: np.ndarray
    tables: np.ndarray
    stride: int = 0  # 0 if the edges share their tables, and 1 if each has its own

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        """Return a labelling's score. This works for tables, and not for Potts costs."""
        own = self.stride * np.arange(len(self.edges))[:, None] + np.arange(self.mix.shape[1])
        entries = self.tables[own, labels[self.edges[:, :1]], labels[self.edges[:, 1:]]]
        return float(scores[np.arange(len(labels)), labels].sum() + np.vdot(self.mix, entries))


def mixed(terms: Pairwise) -> Pairwise:
    """Give each edge its own table, by one matrix product, if they fit in memory."""
    count, states = terms.tables.shape[:2]
    if count == 1 or len(terms.edges) * states**2 > MAX_MIXED or not len(terms.edges):
        return terms
    tables = (terms.mix @ terms.tables.reshape(count, -1)).reshape(-1, states, states)
    return Pairwise(terms.edges, np.ones((len(tables), 1)), tables, 1)


def potts_bound(
    scores: np.ndarray,
    edges: np.ndarray,
    costs: np.ndarray,
    max_rounds: int = MAX_ROUNDS,
    tolerance: float = 0.0,
    messages: np.ndarray | None = None,
) -> Bounded:
    """Bound the best score of a Potts model, with messages that take O(states) each.

    It stops once the gap is within `tolerance`. `messages` is a warm start of shape (edges,
    states), and is updated in place; zeros are a cold one.
    """
    scores, edges = checked_graph(scores, edges)
    terms = Pairwise(edges, checked_costs(costs, edges)[:, None].copy(), np.zeros((0, 0, 0)))
    return pass_messages(scores, terms, max_rounds, tolerance, messages)


def pass_messages(
    scores: np.ndarray,
    terms: Pairwise,
    max_rounds: int = MAX_ROUNDS,
    tolerance: float = 0.0,
    messages: np.ndarray | None = None,
    goal: Goal = THE_BEST,
) -> Bounded:
    links, shape = adjacency(len(scores), terms.edges), (len(terms.edges), scores.shape[1])
    messages = np.zeros(shape) if messages is None else messages
    if messages.shape != shape or messages.dtype != float or max_rounds < 1:
        raise ValueError(
            f"there must be a round, and the messages must be float64 of shape {shape}"
        )
    best, size = Bounded(np.zeros(0, np.int64), -np.inf, np.inf), np.abs(scores).max(initial=0)
    for _ in range(max_rounds):
        gap = best.upper - best.score
        _sweep(scores, terms, links, messages, True, False)
        upper = _sweep(scores, terms, links, messages, False, False)
        labels, score = _decode(scores, terms, links, messages)
        if len(terms.tables):  # Potts models are improved by alpha-expansion instead
            score += polish(scores, terms, links, labels)
        best = best.improved(labels, score, upper, size)
        left = best.upper - best.score
        if left <= tolerance or goal.is_met(best) or left > (1 - STALLED) * gap:
            break
    return best


def solve_forest(scores: np.ndarray, terms: Pairwise) -> Bounded:
    """Find the best labelling of a forest in which every node is numbered after its parent."""
    links, messages = (
        adjacency(len(scores), terms.edges),
        np.zeros((len(terms.edges), scores.shape[1])),
    )
    _sweep(scores, terms, links, messages, False, True)
    labels, score = _decode(scores, terms, links, messages)
    return Bounded(labels, score, score)


@njit(nogil=True, fastmath=True, forceinline=True)
def _entry(terms: Pairwise, e: int, p: int, own: int, other: int) -> float:
    """Return edge e's score when its end p is in the state `own`."""
    row, column = (own, other) if terms.edges[e, 0] == p else (other, own)
    total = 0.0
    for f in range(terms.mix.shape[1]):
        total += terms.mix[e, f] * terms.tables[terms.stride * e + f, row, column]
    return total


@njit(nogil=True, fastmath=True)
def _sweep(
    scores: np.ndarray,
    terms: Pairwise,
    links: Adjacency,
    messages: np.ndarray,
    forward: bool,
    whole: bool,
) -> float:
    """Pass messages in one direction, and return the bound.

    With `whole`, each edge gets the node's whole belief, which is exact on a forest.
    """
    nodes, states = scores.shape
    belief, line, sent, bound = np.empty(states), np.empty(states), np.zeros(states), 0.0
    mix, tables, own_edges, potts = terms.mix, terms.tables, links.edges, len(terms.tables) == 0
    for step in range(nodes):
        p = step if forward else nodes - 1 - step
        start, middle, end = links.starts[p], links.later[p], links.starts[p + 1]
        for k in range(states):
            belief[k] = scores[p, k]
        for link in range(start, end):
            e = own_edges[link]
            for k in range(states):
                belief[k] += messages[e, k]
        leader, top = 0, belief[0]
        for k in range(states):
            if belief[k] > top:
                leader, top = k, belief[k]
        bound += top
        share = 1.0 if whole else 1 / max(middle - start, end - middle, 1)
        for k in range(states):
            belief[k] = share * (belief[k] - top)
        for link in range(middle, end) if forward else range(start, middle):
            e = own_edges[link]
            top = -messages[e, leader]
            if potts:
                for k in range(states):
                    top = max(top, belief[k] - messages[e, k])
                floor = -mix[e, 0]
                for k in range(states):
                    messages[e, k] = max(belief[k] - messages[e, k] - top, floor)
            else:
                own, is_first = terms.stride * e, terms.edges[e, 0] == p
                for j in range(states):  # the table's rows, whichever end sends
                    for k in range(states):
                        line[k] = mix[e, 0] * tables[own, j, k]
                    for f in range(1, mix.shape[1]):
                        for k in range(states):
                            line[k] += mix[e, f] * tables[f, j, k]
                    if is_first:
                        held = belief[j] - messages[e, j]
                        for k in range(states):
                            sent[k] = max(sent[k], held + line[k]) if j else held + line[k]
                    else:
                        top = line[0] + belief[0] - messages[e, 0]
                        for k in range(states):
                            top = max(top, line[k] + belief[k] - messages[e, k])
                        sent[j] = top
                top = sent[0]
                for k in range(states):
                    top = max(top, sent[k])
                for k in range(states):
                    messages[e, k] = sent[k] - top
            bound += top
    return bound


@njit(nogil=True, fastmath=True)
def _decode(
    scores: np.ndarray, terms: Pairwise, links: Adjacency, messages: np.ndarray
) -> tuple[np.ndarray, float]:
    """Label the nodes in order, from the labels so far and the messages of a backward sweep."""
    nodes, states = scores.shape
    labels, given, ahead = np.zeros(nodes, np.int64), np.empty(states), np.empty(states)
    score = 0.0
    for p in range(nodes):
        for k in range(states):
            given[k], ahead[k] = scores[p, k], 0.0
        for link in range(links.starts[p], links.later[p]):
            e, other = links.edges[link], labels[links.neighbours[link]]
            if len(terms.tables):
                for k in range(states):
                    given[k] += _entry(terms, e, p, k, other)
            else:
                given[other] += terms.mix[e, 0]
                score -= terms.mix[e, 0]
        for link in range(links.later[p], links.starts[p + 1]):
            e = links.edges[link]
            for k in range(states):
                ahead[k] += messages[e, k]
        top = given[0] + ahead[0]
        for k in range(states):
            if given[k] + ahead[k] > top:
                labels[p], top = k, given[k] + ahead[k]
        score += given[labels[p]]
    return labels, score


@njit(nogil=True, fastmath=True)
def polish(scores: np.ndarray, terms: Pairwise, links: Adjacency, labels: np.ndarray) -> float:
    """Give each node its best state, given its neighbours' (ICM), in place. Return the gain."""
    values, gain = np.empty(scores.shape[1]), 0.0
    for _ in range(POLISHING_SWEEPS):
        before = gain
        for p in range(len(labels)):
            for k in range(len(values)):
                values[k] = scores[p, k]
                for link in range(links.starts[p], links.starts[p + 1]):
                    values[k] += _entry(
                        terms, links.edges[link], p, k, labels[links.neighbours[link]]
                    )
            for k in range(len(values)):
                if values[k] > values[labels[p]]:
                    gain, labels[p] = gain + values[k] - values[labels[p]], k
        if gain == before:
            break
    return gain
