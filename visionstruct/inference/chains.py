"""The best labellings of chains, by dynamic programming.

score(y) = Σ_t scores[t, y_t] + Σ_t transitions[y_t, y_t+1]
"""

import numpy as np

from visionstruct.persistence.compiled_cache import njit

RULED_OUT = -1e100  # the score of a forbidden choice; fastmath does not allow infinity


@njit(nogil=True, fastmath=True)
def best_paths(scores: np.ndarray, transitions: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Run Viterbi on many chains laid end to end. `linked[t]` says whether t follows t − 1.

    `scores` is overwritten, with the best score of a path that ends in each state.
    """
    length, states = scores.shape
    # Prune: a state that trails the leader by more than any transition can recover is on no best
    # path.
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


def max_marginals(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the best score of a path through each position and state of one chain."""
    through = _best_endings(scores, transitions) + _best_beginnings(scores, transitions) - scores
    return np.where(through > RULED_OUT / 2, through, -np.inf)


def top_paths(
    scores: np.ndarray, transitions: np.ndarray, k: int
) -> list[tuple[np.ndarray, float]]:
    """Return the k best paths of one chain with their scores, or as many as exist.

    It extends k prefixes, ranked with the best that each can still gain, so none is missed.
    """
    ahead = _best_beginnings(scores, transitions) - scores
    totals = np.zeros(1)
    steps: list[tuple[np.ndarray, np.ndarray]] = []  # each prefix's parent, and its last state
    for t in range(len(scores)):
        extended = totals[:, None] + scores[t] + (transitions[steps[-1][1]] if t else 0)
        best_totals = (extended + ahead[t]).ravel()
        kept = np.argsort(-best_totals, kind="stable")[:k]
        kept = kept[best_totals[kept] > RULED_OUT / 2]
        totals = extended.ravel()[kept]
        steps.append(np.divmod(kept, scores.shape[1]))
    paths, prefixes = np.empty((len(totals), len(scores)), np.int64), np.arange(len(totals))
    for t, (parents, states) in reversed(list(enumerate(steps))):
        paths[:, t], prefixes = states[prefixes], parents[prefixes]
    return list(zip(paths, totals.tolist(), strict=True))


def _best_endings(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the best score of a path from the start to each position and state."""
    endings = np.array(scores, order="C")
    best_paths(endings, np.ascontiguousarray(transitions), np.arange(len(scores)) > 0)
    return endings


def _best_beginnings(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    return _best_endings(scores[::-1], transitions.T)[::-1]
