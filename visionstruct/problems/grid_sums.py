"""The compiled sums of the grid problem. Features are float32 on disk, and every sum is float64.

Edges come in the order of `edge_ends`, and a negative label marks a void site.
"""

import numpy as np
from numba import njit

_FAST = {"reassoc", "contract"}


@njit(cache=True, nogil=True, fastmath=_FAST)
def weighted_rows(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ rows. Reading four rows at once keeps more memory requests in flight."""
    total = np.zeros(rows.shape[1])
    for d in range(0, len(rows) - 3, 4):
        a, b, c, e = weights[d], weights[d + 1], weights[d + 2], weights[d + 3]
        for p in range(len(total)):
            total[p] += (
                a * rows[d, p] + b * rows[d + 1, p] + c * rows[d + 2, p] + e * rows[d + 3, p]
            )
    for d in range(len(rows) // 4 * 4, len(rows)):
        for p in range(len(total)):
            total[p] += weights[d] * rows[d, p]
    return total


@njit(cache=True, nogil=True, fastmath=_FAST)
def row_products(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """rows @ vector, last rows first, since `weighted_rows` has just left those in the cache."""
    products = np.empty(len(rows))
    for d in range(len(rows) - 1, -1, -1):
        total = 0.0
        for p in range(len(vector)):
            total += rows[d, p] * vector[p]
        products[d] = total
    return products


@njit(cache=True, nogil=True, fastmath=_FAST)
def edge_terms(
    channels: np.ndarray, contrasts: int, w: np.ndarray, valid: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Each edge's cost. Adds the table's linear components to `gain`."""
    height, width = valid.shape
    costs, edge = np.empty(2 * height * width - height - width), 0
    for down in range(2):
        planes = channels[down * contrasts : (down + 1) * contrasts].reshape(contrasts, -1)
        plane = weighted_rows(planes, w[3:]).reshape(height, width)
        length = width - 1 + down
        for y in range(height - down):
            both = valid[y, :length] & valid[y + down, 1 - down :]
            own, other, out = gain[y], gain[y + down, 1 - down :], costs[edge:]
            for x in range(length):
                out[x] = both[x] * (w[2] + plane[y, x])
                own[x] += both[x] * w[0]
            for x in range(length):
                other[x] += both[x] * w[1]
            edge += length
    return costs


@njit(cache=True, nogil=True)
def edge_features(
    channels: np.ndarray, contrasts: int, labels: np.ndarray, disagreement: np.ndarray | None
) -> np.ndarray:
    features, edge = np.zeros(3 + contrasts), 0
    first = second = 0.0
    for down in range(2):
        for y in range(len(labels) - down):
            own, other = labels[y], labels[y + down, 1 - down :]
            for x in range(len(other)):
                if own[x] >= 0 and other[x] >= 0:
                    first += own[x] - 0.5
                    second += other[x] - 0.5
                    apart = (
                        abs(own[x] - other[x]) if disagreement is None else disagreement[edge + x]
                    )
                    if apart > 0:
                        features[2] -= apart
                        for c in range(contrasts):
                            features[3 + c] -= apart * channels[down * contrasts + c, y, x]
            edge += len(other)
    features[0], features[1] = first, second
    return features
