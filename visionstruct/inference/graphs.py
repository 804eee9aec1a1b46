"""The edges of a graph: those of a grid, those at each node, and those of a spanning forest."""

from typing import NamedTuple

import numpy as np

from visionstruct.errors import OptionError
from visionstruct.persistence.compiled_cache import njit

# (down, across): right and below, then the two diagonals.
GRID_STEPS = (0, 1), (1, 0), (1, 1), (1, -1)


def grid_edges(shape: tuple[int, ...], neighbours: int = 4) -> np.ndarray:
    """List the edges of a grid whose nodes are numbered row by row.

    Parameters
    ----------
    shape : (rows, columns)
    neighbours : {4, 8}, default=4

    Returns
    -------
    ndarray of shape (edges, 2)
        Those to the right, then those downward and, with 8 neighbours, those down to the right
        and those down to the left.

    Examples
    --------
    >>> grid_edges((2, 2)).tolist()
    [[0, 1], [2, 3], [0, 2], [1, 3]]
    """
    if neighbours not in (4, 8):
        raise OptionError(f"neighbours must be 4 or 8; got {neighbours!r}")
    if len(shape) != 2 or min(shape) < 1:
        raise OptionError(f"a grid's shape must be (rows, columns), both positive; got {shape}")
    return np.ascontiguousarray(grid_ends(int(shape[0]), int(shape[1]), neighbours // 2).T, int)


@njit(nogil=True)
def grid_ends(rows: int, columns: int, directions: int) -> np.ndarray:
    """List a grid's edges as (2, edges), in the first `directions` of `GRID_STEPS`."""
    count = 2 * rows * columns - rows - columns + (directions - 2) * (rows - 1) * (columns - 1)
    ends, edge = np.empty((2, count), np.int32), 0
    for direction in range(directions):
        down, across = GRID_STEPS[direction]
        for y in range(rows - down):
            for p in range(y * columns + max(-across, 0), (y + 1) * columns - max(across, 0)):
                ends[0, edge], ends[1, edge] = p, p + down * columns + across
                edge += 1
    return ends


class Adjacency(NamedTuple):
    """Node p's links are `starts[p]:starts[p + 1]`; those from `later[p]` go to higher numbers."""

    starts: np.ndarray
    later: np.ndarray
    neighbours: np.ndarray
    edges: np.ndarray  # each link's edge


def checked_graph(scores: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Check a graph, and convert it for the compiled loops, which do not check their indices."""
    scores = np.require(scores, float, ["C", "W"])
    edges = np.require(edges, np.int64, ["C", "W"]).reshape(-1, 2)
    if scores.ndim != 2 or not scores.shape[1] or not np.isfinite(scores).all():
        raise ValueError("the scores must be a finite array of shape (nodes, states)")
    if len(edges) and (edges.min() < 0 or edges.max() >= len(scores)):
        raise ValueError("an edge leads to no node")
    if (edges[:, 0] == edges[:, 1]).any():
        raise ValueError("an edge joins a node to itself")
    return scores, edges


@njit(nogil=True)
def adjacency(nodes: int, edges: np.ndarray) -> Adjacency:
    starts, later = np.zeros(nodes + 1, np.int64), np.zeros(nodes, np.int64)
    for e in range(len(edges)):
        starts[edges[e, 0] + 1] += 1
        starts[edges[e, 1] + 1] += 1
        later[max(edges[e, 0], edges[e, 1])] += 1
    free = np.empty((nodes, 2), np.int64)
    for p in range(nodes):
        starts[p + 1] += starts[p]
        later[p] += starts[p]
        free[p, 0], free[p, 1] = starts[p], later[p]
    neighbours, own_edges = np.empty(starts[nodes], np.uint32), np.empty(starts[nodes], np.uint32)
    for e in range(len(edges)):
        for end in range(2):
            p, q = edges[e, end], edges[e, 1 - end]
            side = int(q > p)
            neighbours[free[p, side]], own_edges[free[p, side]] = q, e
            free[p, side] += 1
    return Adjacency(starts, later, neighbours, own_edges)


@njit(nogil=True)
def breadth_first(links: Adjacency) -> tuple[np.ndarray, int]:
    """Return each node's rank in a breadth-first search, and the number of connected components."""
    nodes = len(links.later)
    ranks, queue = np.full(nodes, -1), np.empty(nodes, np.int64)
    components = reached = 0
    for root in range(nodes):
        if ranks[root] < 0:
            components, head = components + 1, reached
            ranks[root], queue[reached] = reached, root
            reached += 1
            while head < reached:
                for link in range(links.starts[queue[head]], links.starts[queue[head] + 1]):
                    q = links.neighbours[link]
                    if ranks[q] < 0:
                        ranks[q], queue[reached] = reached, q
                        reached += 1
                head += 1
    return ranks, components


def forest_ranks(nodes: int, edges: np.ndarray) -> np.ndarray | None:
    """Rank a forest's nodes so that each follows its parent. Return None if there is a cycle."""
    if len(edges) >= max(nodes, 1):
        return None
    ranks, components = breadth_first(adjacency(nodes, edges))
    return ranks if len(edges) + components == nodes else None
