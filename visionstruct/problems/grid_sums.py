"""The compiled sums of the grid problem. Features are float32 on disk, and every sum is float64.

Edges come in the order of `edge_ends`, and a negative label marks a void site.
"""

import numpy as np

from visionstruct.inference.graphs import GRID_STEPS
from visionstruct.persistence.compiled_cache import njit

_FAST = {"reassoc", "contract"}


@njit(nogil=True, fastmath=_FAST)
def weighted_rows(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute weights @ rows. Reading four rows at once keeps more memory requests in flight."""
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


@njit(nogil=True, fastmath=_FAST)
def row_products(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Compute rows @ vector, last rows first, since `weighted_rows` has just cached those."""
    products = np.empty(len(rows))
    for d in range(len(rows) - 1, -1, -1):
        total = 0.0
        for p in range(len(vector)):
            total += rows[d, p] * vector[p]
        products[d] = total
    return products


@njit(nogil=True, fastmath=_FAST)
def edge_terms(
    planes: np.ndarray, w: np.ndarray, valid: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """Return each edge's cost, and add the table's linear components to `gain`.

    `planes` is (directions, contrasts, rows, columns), and holds an edge at its first end.
    """
    (directions, contrasts), (height, width) = planes.shape[:2], valid.shape
    costs, edge = np.empty(directions * height * width), 0
    for direction in range(directions):
        down, across = GRID_STEPS[direction]
        rows = planes[direction].reshape(contrasts, height * width)
        plane = weighted_rows(rows, w[3:]).reshape(height, width)
        start, length = max(-across, 0), width - abs(across)
        for y in range(height - down):
            here, there = valid[y, start:], valid[y + down, start + across :]
            own, other = gain[y, start:], gain[y + down, start + across :]
            strength, out = plane[y, start:], costs[edge:]
            for x in range(length):
                out[x] = (here[x] & there[x]) * (w[2] + strength[x])
                own[x] += (here[x] & there[x]) * w[0]
            for x in range(length):
                other[x] += (here[x] & there[x]) * w[1]
            edge += length
    return costs[:edge]


@njit(nogil=True)
def edge_features(
    planes: np.ndarray, labels: np.ndarray, disagreement: np.ndarray | None
) -> np.ndarray:
    """Sum the pairwise features of a labelling. Half-labels come with their `disagreement`.

    The first two sums are meaningful only for two labels.
    """
    features, edge = np.zeros(3 + planes.shape[1]), 0
    first = second = 0.0
    for direction in range(len(planes)):
        down, across = GRID_STEPS[direction]
        start, length = max(-across, 0), labels.shape[1] - abs(across)
        for y in range(len(labels) - down):
            own, other = labels[y, start:], labels[y + down, start + across :]
            for x in range(length):
                if own[x] >= 0 and other[x] >= 0:
                    first += own[x] - 0.5
                    second += other[x] - 0.5
                    apart = own[x] != other[x] if disagreement is None else disagreement[edge + x]
                    if apart > 0:
                        features[2] -= apart
                        for c in range(planes.shape[1]):
                            features[3 + c] -= apart * planes[direction, c, y, start + x]
            edge += length
    features[0], features[1] = first, second
    return features
