"""The best set of nodes in a forest, of which none lies inside another."""

import numpy as np

from visionstruct.persistence.compiled_cache import njit


@njit(nogil=True)
def best_regions(scores: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Choose the best nodes. Return how many objects each stands for, or 0 if it is not chosen.

    `scores[n, k]` is gained if node n stands for k + 1 objects. A node comes before its parent,
    and a root has the parent -1. One pass from the leaves finds the best of each subtree, and one
    from the roots keeps the highest nodes that beat theirs.
    """
    counts, below = np.zeros(len(parents), np.int64), np.zeros(len(parents))
    for node, parent in enumerate(parents):
        best = scores[node].argmax()
        if scores[node, best] > below[node]:
            counts[node], below[node] = best + 1, scores[node, best]
        if parent >= 0:
            below[parent] += below[node]
    covered = np.zeros(len(parents), np.bool_)
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        if parent >= 0 and (covered[parent] or counts[parent]):
            covered[node], counts[node] = True, 0
    return counts


@njit(nogil=True)
def owners_of(counts: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return, for each node, the chosen node that contains it, or -1."""
    owners = np.full(len(parents), -1)
    for node in range(len(parents) - 1, -1, -1):
        above = owners[parents[node]] if parents[node] >= 0 else -1
        owners[node] = node if counts[node] and above < 0 else above
    return owners
