"""A good labelling under Potts terms, by alpha-expansion (Boykov, Veksler and Zabih 2001).

score(y) = Σ_p scores[p, y_p] − Σ_pq costs_pq [y_p ≠ y_q]

A move lets any nodes take one state, and the best move is a graph cut. Most nodes can be shown to
stay as they are, so the cut is made on the few that remain.
"""

import numpy as np

from visionstruct.inference.cuts import best_binary
from visionstruct.inference.graphs import Adjacency, adjacency, checked_graph
from visionstruct.persistence.compiled_cache import njit

MAX_CYCLES = 10  # the limit on cycles over all states; nearly all the gain is in the first two
_MIN_GAIN = 1e-12  # the least gain of a move, relative to the largest term; less is rounding


def potts_score(
    scores: np.ndarray, edges: np.ndarray, costs: np.ndarray, labels: np.ndarray
) -> float:
    apart = labels[edges[:, 0]] != labels[edges[:, 1]]
    return float(scores[np.arange(len(labels)), labels].sum() - costs @ apart)


def checked_costs(costs: np.ndarray, edges: np.ndarray) -> np.ndarray:
    costs = np.require(costs, float, ["C", "W"])
    if costs.shape != (len(edges),) or not (np.isfinite(costs) & (costs >= 0)).all():
        raise ValueError("each edge needs one cost, which is finite and not negative")
    return costs


def alpha_expansion(
    scores: np.ndarray,
    edges: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray | None = None,
    max_cycles: int = MAX_CYCLES,
) -> np.ndarray:
    """Improve the labelling `start` until no expansion move helps.

    `scores` is (nodes, states), `edges` is (edges, 2) and `costs` is (edges,).
    """
    scores, edges = checked_graph(scores, edges)
    costs, (nodes, states) = checked_costs(costs, edges), scores.shape
    labels = scores.argmax(axis=1) if start is None else np.array(start, np.int64)
    if labels.shape != (nodes,) or ((labels < 0) | (labels >= states)).any():
        raise ValueError("the start must hold a state for each node")
    links = adjacency(nodes, edges)
    link_costs, by_state = costs[links.edges], np.ascontiguousarray(scores.T)
    at_stake = sum(np.bincount(end, costs, nodes) for end in edges.T) + np.zeros(nodes)
    own = scores[np.arange(nodes), labels]
    least = _MIN_GAIN * max(np.abs(own).max(initial=0), costs.max(initial=0))
    # Try common states first. They remove specks, which leaves less for the other states to try.
    order = np.argsort(-np.bincount(labels, minlength=states), kind="stable")
    untried = states
    for state in np.tile(order, max_cycles):
        free, gain, ends, move_costs = _move(
            links, link_costs, at_stake, by_state[state] - own, labels, state
        )
        if len(free):
            moved = best_binary(gain, ends[0], ends[1], move_costs)
            if gain @ moved - move_costs @ (moved[ends[0]] != moved[ends[1]]) > least:
                labels[free[moved]], own[free[moved]] = state, by_state[state, free[moved]]
                untried = states
        untried -= 1
        if not untried:
            break
    return labels


@njit(nogil=True)
def _movable(
    links: Adjacency,
    costs: np.ndarray,
    at_stake: np.ndarray,
    change: np.ndarray,
    labels: np.ndarray,
    state: int,
) -> np.ndarray:
    """Flag the nodes that could gain from the move, whatever their movable neighbours do."""
    starts, neighbours, nodes = links.starts, links.neighbours, len(labels)
    movable, best_gain = np.empty(nodes, np.bool_), np.empty(nodes)
    for p in range(nodes):
        best_gain[p] = change[p] + at_stake[p]
        movable[p] = (best_gain[p] > 0) & (labels[p] != state)
    stack, height = np.empty(nodes, np.int64), 0
    for p in range(nodes):
        if movable[p]:
            lost = 0.0
            for link in range(starts[p], starts[p + 1]):
                q = neighbours[link]
                stays = (not movable[q]) & (labels[q] != state)
                lost += costs[link] * stays * (1 + (labels[q] == labels[p]))
            best_gain[p] -= lost
            if best_gain[p] <= 0:
                stack[height] = p
                height += 1
    for k in range(height):
        movable[stack[k]] = False
    while height:
        height -= 1
        p = stack[height]
        for link in range(starts[p], starts[p + 1]):
            q = neighbours[link]
            if movable[q]:
                best_gain[q] -= costs[link] * (1 + (labels[q] == labels[p]))
                if best_gain[q] <= 0:
                    movable[q], stack[height] = False, q
                    height += 1
    return movable


@njit(nogil=True)
def _move(
    links: Adjacency,
    costs: np.ndarray,
    at_stake: np.ndarray,
    change: np.ndarray,
    labels: np.ndarray,
    state: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Build a move's binary problem: the movable nodes, their gains, the edges and their costs."""
    movable = _movable(links, costs, at_stake, change, labels, state)
    numbers, free = np.empty(len(labels), np.int32), np.empty(len(labels), np.int64)
    count = room = 0
    for p in range(len(labels)):
        if movable[p]:
            numbers[p], free[count] = count, p
            count, room = count + 1, room + links.starts[p + 1] - links.later[p]
    gain, ends, move_costs = np.empty(count), np.empty((2, room), np.int32), np.empty(room)
    used = 0
    for i in range(count):
        p = free[i]
        gain[i] = change[p]
        for link in range(links.starts[p], links.starts[p + 1]):
            q, cost = links.neighbours[link], costs[link]
            if movable[q]:
                if labels[q] != labels[p]:  # paid unless both move
                    cost /= 2
                    gain[i] += cost
                if q > p:
                    ends[0, used], ends[1, used], move_costs[used] = i, numbers[q], cost
                    used += 1
            elif labels[q] == state:
                gain[i] += cost
            elif labels[q] == labels[p]:
                gain[i] -= cost
    return free[:count], gain, ends[:, :used], move_costs[:used]
