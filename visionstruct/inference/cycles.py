"""A tighter bound and a better labelling, from a graph's short cycles (Sontag et al. 2008).

Messages along edges leave a gap where the tables agree in pairs but not around a cycle. Here the
edges of each triangle and square are also made to agree as a whole. The edges' beliefs always sum
to at least the score, so a bound on that sum is a bound on the score.
"""

from dataclasses import dataclass

import numpy as np

from visionstruct.inference.graphs import Adjacency, adjacency
from visionstruct.inference.message_passing import (
    MAX_MIXED,
    Bounded,
    Goal,
    Pairwise,
    pass_messages,
    polish,
)
from visionstruct.persistence.compiled_cache import njit

MAX_DEGREE = 32  # the largest degree allowed; listing the cycles costs its cube
CYCLES_PER_EDGE = 8  # the limit on density, beyond which the sweeps cost too much
SWEEPS, MAX_ROUNDS = 6, 8  # the sweeps in a round, which ends in a labelling, and the most rounds
DECODING_ROUNDS = 3  # the rounds of message passing that turn beliefs into a labelling
STALLED = 0.1  # stop when a round closes less than this share of the gap
_NONE = -1  # marks a missing edge: a triangle's second side
_LOW = -1e100


@dataclass
class Memory:
    """One graph's messages from its last call, as a warm start. They change little in training."""

    room: float  # the most values that it may keep
    messages: np.ndarray | None = None
    is_new: bool = True


def tightened(
    scores: np.ndarray, terms: Pairwise, best: Bounded, goal: Goal, memory: Memory | None
) -> Bounded | None:
    """Improve on the result of `pass_messages`, for tables.

    None if the graph has no short cycles, or too many.
    """
    states = scores.shape[1]
    if 2 * len(terms.edges) * states**2 > MAX_MIXED:
        return None
    edges, tables = _one_table_a_pair(terms, len(scores))
    links = adjacency(len(scores), edges)
    if np.diff(links.starts).max() > MAX_DEGREE:
        return None
    cycles = _short_cycles(links, CYCLES_PER_EDGE * len(edges))
    if not 0 < len(cycles) * 4 * states**2 <= MAX_MIXED:
        return None
    messages = memory.messages if memory else None
    messages = np.zeros((len(cycles), 4, states, states)) if messages is None else messages
    if memory and messages.size <= memory.room:
        memory.messages = messages
    own, gap = Pairwise(edges, np.ones((len(edges), 1)), tables, 1), np.inf
    unary, beliefs = scores.copy(), _with_messages(tables, cycles, messages)
    for _ in range(MAX_ROUNDS):
        _sweeps(unary, beliefs, links, cycles, messages, SWEEPS)
        labels, _, upper = pass_messages(unary, own._replace(tables=beliefs), DECODING_ROUNDS)
        polish(scores, own, links, labels)
        best = best.improved(labels, own.score(scores, labels), upper, np.abs(scores).max())
        if goal.is_met(best) or upper - best.score > (1 - STALLED) * gap:
            break
        gap = upper - best.score
    return best


def _one_table_a_pair(terms: Pairwise, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge repeated edges, and direct each from its lower node to its higher."""
    tables = terms.tables if terms.stride else np.tensordot(terms.mix, terms.tables, 1)
    backward = terms.edges[:, 0] > terms.edges[:, 1]
    tables = np.where(backward[:, None, None], tables.transpose(0, 2, 1), tables)
    keys = np.sort(terms.edges) @ [nodes, 1]
    order = np.argsort(keys, kind="stable")
    pairs, firsts = np.unique(keys[order], return_index=True)
    tables = np.add.reduceat(tables[order], firsts) if len(pairs) < len(keys) else tables[order]
    return np.column_stack(np.divmod(pairs, nodes)), np.ascontiguousarray(tables)


@njit(nogil=True)
def _short_cycles(links: Adjacency, limit: int) -> np.ndarray:
    """List the triangles and the chordless squares, or none if there are more than `limit`.

    A row is the four edges in order, and then for each whether it is walked backwards.
    """
    starts, later, neighbours, edges = links
    cycles, count = np.empty((limit, 8), np.int64), 0
    to_first = np.full(len(later), _NONE)  # each node's edge to the cycle's lowest node, a
    to_second = np.full(len(later), _NONE)
    for a in range(len(later)):
        for link in range(starts[a], starts[a + 1]):
            to_first[neighbours[link]] = edges[link]
        for ab in range(later[a], starts[a + 1]):
            b = neighbours[ab]
            for link in range(starts[b], starts[b + 1]):
                to_second[neighbours[link]] = edges[link]
            for ad in range(ab + 1, starts[a + 1]):
                d = neighbours[ad]
                for dc in range(starts[d], starts[d + 1]):
                    c = neighbours[dc]
                    is_square = to_second[d] == _NONE and to_first[c] == _NONE and c > a
                    if c != b and not (is_square and to_second[c] != _NONE):
                        continue
                    if count == limit:
                        return cycles[:0]
                    row = cycles[count]
                    row[0], row[1], row[2], row[3] = edges[ab], to_second[c], edges[dc], edges[ad]
                    row[4], row[5], row[6], row[7] = False, b > c, c > d, True
                    count += 1
            for link in range(starts[b], starts[b + 1]):
                to_second[neighbours[link]] = _NONE
        for link in range(starts[a], starts[a + 1]):
            to_first[neighbours[link]] = _NONE
    return cycles[:count]


@njit(nogil=True)
def _with_messages(tables: np.ndarray, cycles: np.ndarray, messages: np.ndarray) -> np.ndarray:
    beliefs, states = tables.copy(), tables.shape[1]
    for cycle in range(len(cycles)):
        for side in range(4):
            e, backward = cycles[cycle, side], cycles[cycle, 4 + side]
            for j in range(0 if e == _NONE else states):
                for k in range(states):
                    sent = messages[cycle, side, k, j] if backward else messages[cycle, side, j, k]
                    beliefs[e, j, k] += sent
    return beliefs


@njit(nogil=True, fastmath=True)
def _sweeps(
    unary: np.ndarray,
    beliefs: np.ndarray,
    links: Adjacency,
    cycles: np.ndarray,
    messages: np.ndarray,
    count: int,
) -> None:
    states = unary.shape[1]
    work = np.zeros((7, states, states + -states % 4))
    for sweep in range(count):
        _agree_at_nodes(unary, beliefs, links)
        for step in range(len(cycles)):
            cycle = step if sweep % 2 else len(cycles) - 1 - step
            _agree_on_cycle(beliefs, cycles, messages, cycle, work)


@njit(nogil=True, fastmath=True)
def _agree_at_nodes(unary: np.ndarray, beliefs: np.ndarray, links: Adjacency) -> None:
    """Update each node: share its max-marginals equally among its edges."""
    nodes, states = unary.shape
    best = np.empty((MAX_DEGREE, states))
    for p in range(nodes):
        start, degree = links.starts[p], links.starts[p + 1] - links.starts[p]
        for i in range(degree):
            e, is_first = links.edges[start + i], start + i >= links.later[p]
            for j in range(states):
                top = _LOW
                for k in range(states):
                    top = max(top, beliefs[e, j, k] if is_first else beliefs[e, k, j])
                best[i, j] = top
                unary[p, j] += top
        for i in range(degree):
            e, is_first = links.edges[start + i], start + i >= links.later[p]
            for j in range(states):
                best[i, j] = unary[p, j] / degree - best[i, j]
            for j in range(states):
                for k in range(states):
                    beliefs[e, j, k] += best[i, j] if is_first else best[i, k]
        for j in range(states if degree else 0):
            unary[p, j] = 0.0


@njit(nogil=True, fastmath=True, forceinline=True)
def _agree_on_cycle(
    beliefs: np.ndarray, cycles: np.ndarray, messages: np.ndarray, cycle: int, work: np.ndarray
) -> None:
    """Update one cycle: give each edge an equal share of the cycle's max-marginals."""
    states = beliefs.shape[1]
    for side in range(4):
        e, backward = cycles[cycle, side], cycles[cycle, 4 + side]
        for j in range(states):
            for k in range(states):
                if e == _NONE:
                    work[side, j, k] = 0.0 if j == k else _LOW
                else:
                    held = beliefs[e, k, j] if backward else beliefs[e, j, k]
                    work[side, j, k] = held - messages[cycle, side, j, k]
    _join(work, 0, 1, 4)
    _join(work, 2, 3, 5)
    share = 1 / 3 if cycles[cycle, 1] == _NONE else 1 / 4
    for side in range(4):
        e, backward = cycles[cycle, side], cycles[cycle, 4 + side]
        if e == _NONE:
            continue
        far = 5 if side < 2 else 4
        _join(work, far if side % 2 else side + 1, side - 1 if side % 2 else far, 6)
        for j in range(states):
            for k in range(states):
                belief = share * (work[side, j, k] + work[6, k, j])
                messages[cycle, side, j, k] = belief - work[side, j, k]
                beliefs[e, k if backward else j, j if backward else k] = belief


@njit(nogil=True, fastmath=True)
def _join(work: np.ndarray, first: int, second: int, out: int) -> None:
    """Compute the max-plus product of two tables, four columns at a time."""
    states = work.shape[1]
    for i in range(states):
        for k in range(0, np.uint64(states), 4):
            a = b = c = d = _LOW
            for j in range(states):
                held, row = work[first, i, j], np.uint64(k)
                a = max(a, held + work[second, j, row])
                b = max(b, held + work[second, j, row + np.uint64(1)])
                c = max(c, held + work[second, j, row + np.uint64(2)])
                d = max(d, held + work[second, j, row + np.uint64(3)])
            work[out, i, k], work[out, i, k + 1] = a, b
            work[out, i, k + 2], work[out, i, k + 3] = c, d
