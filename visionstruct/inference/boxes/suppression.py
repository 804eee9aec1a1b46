"""Greedy suppression of overlapping boxes."""

import numpy as np

from visionstruct.persistence.compiled_cache import njit


def leaders_of(
    boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, within: float, across: float
) -> np.ndarray:
    """For each box, the better box that suppresses it, or itself.

    Boxes of one class may overlap by `within`, and those of two classes by `across`.
    """
    order, by_left = np.argsort(-scores, kind="stable"), np.argsort(boxes[:, 0], kind="stable")
    return _leaders(boxes.astype(float), classes.astype(np.int64), order, by_left, within, across)


def voted(
    boxes: np.ndarray, scores: np.ndarray, leaders: np.ndarray, temperature: float
) -> np.ndarray:
    """Each leader's box, as a mean with those that it suppressed and that score nearly as well."""
    weights = np.exp((scores - scores[leaders]) / temperature, dtype=float)
    sums = np.column_stack([np.bincount(leaders, weights * v, len(boxes)) for v in (1, *boxes.T)])
    return sums[leaders, 1:] / sums[leaders, :1]


@njit(nogil=True)
def _leaders(
    boxes: np.ndarray,
    classes: np.ndarray,
    order: np.ndarray,
    by_left: np.ndarray,
    within: float,
    across: float,
) -> np.ndarray:
    leaders, lefts = np.full(len(boxes), -1), boxes[by_left, 0]
    for one in order:
        if leaders[one] >= 0:
            continue
        leaders[one] = one
        x0, y0, x1, y1 = boxes[one]
        # A box that starts further left is too wide to overlap this one by that much.
        start = np.searchsorted(lefts, x1 - (x1 - x0) / min(within, across))
        for other in by_left[start : np.searchsorted(lefts, x1)]:
            width = min(x1, boxes[other, 2]) - max(x0, boxes[other, 0])
            height = min(y1, boxes[other, 3]) - max(y0, boxes[other, 1])
            if leaders[other] < 0 and width > 0 and height > 0:
                area = (boxes[other, 2] - boxes[other, 0]) * (boxes[other, 3] - boxes[other, 1])
                either = (x1 - x0) * (y1 - y0) + area - width * height
                if width * height > either * (within if classes[one] == classes[other] else across):
                    leaders[other] = one
    return leaders
