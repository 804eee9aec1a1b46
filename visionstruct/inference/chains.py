"""The best labelling of chains, by dynamic programming.

score(y) = Σ_t scores[t, y_t] + Σ_t transitions[y_t, y_t+1]
"""

import numpy as np

from visionstruct.persistence.compiled_cache import njit


@njit(nogil=True, fastmath=True)
def best_paths(scores: np.ndarray, transitions: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Many chains laid end to end: `linked[t]` says whether t follows t − 1 in its chain.

    `scores` is overwritten, with the best score of a path that ends in each state.
    """
    length, states = scores.shape
    # A state that trails the leader by more than a transition can make up starts no best path.
    lead = np.zeros((states, states))
    for i in range(states):
        for j in range(states):
            most = transitions[j, 0] - transitions[i, 0]
            for k in range(states):
                most = max(most, transitions[j, k] - transitions[i, k])
            lead[i, j] = most
    best = np.empty(states)
    for t in range(1, length):
        if linked[t]:
            leader = 0
            for j in range(states):
                if scores[t - 1, j] > scores[t - 1, leader]:
                    leader = j
            top = scores[t - 1, leader]
            for k in range(states):
                best[k] = top + transitions[leader, k]
            for j in range(states):
                before = scores[t - 1, j]
                if before + lead[leader, j] > top:
                    for k in range(states):
                        best[k] = max(best[k], before + transitions[j, k])
            for k in range(states):
                scores[t, k] += best[k]
    labels = np.zeros(length, np.int64)
    for t in range(length - 1, -1, -1):
        followed, top = t + 1 < length and linked[t + 1], 0.0
        for j in range(states):
            value = scores[t, j] + (transitions[j, labels[t + 1]] if followed else 0.0)
            if j == 0 or value > top:
                labels[t], top = j, value
    return labels
