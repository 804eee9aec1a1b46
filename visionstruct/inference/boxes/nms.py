"""Greedy non-maximum suppression, with box voting (Gidaris and Komodakis 2015)."""

import numpy as np

from visionstruct.persistence.compiled_cache import njit


def nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    overlaps: tuple[float, float],
    temperature: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Suppress overlapping boxes. Return the indices that are kept, best first, and their boxes.

    `overlaps` is the most that two boxes may have: of one class, and of two. Each box is a mean
    with those that it suppresses, weighted by a softmax of the scores.
    """
    boxes, order = np.ascontiguousarray(boxes, float), np.argsort(-scores, kind="stable")
    by_left = np.argsort(boxes[:, 0], kind="stable")
    x0, x1 = boxes[:, 0], boxes[:, 2]
    # A box that starts further left is too wide to overlap this one by that much.
    starts, ends = np.searchsorted(x0[by_left], [x1 - (x1 - x0) / min(overlaps), x1])
    owners = np.full(len(boxes), -1)
    _suppress(boxes, classes.astype(np.int64), order, by_left, starts, ends, *overlaps, owners)
    weights = np.exp((scores - scores[owners]) / temperature, dtype=float)
    sums = np.column_stack([np.bincount(owners, weights * v, len(boxes)) for v in (1, *boxes.T)])
    kept = order[owners[order] == order]
    return kept, sums[kept, 1:] / sums[kept, :1]


@njit(nogil=True)
def _suppress(
    boxes: np.ndarray,
    classes: np.ndarray,
    order: np.ndarray,
    by_left: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    within: float,
    across: float,
    owners: np.ndarray,
) -> None:
    """Set `owners` to the index of the box that suppresses each box, or of itself if kept."""
    for one in order:
        if owners[one] >= 0:
            continue
        owners[one] = one
        x0, y0, x1, y1 = boxes[one, 0], boxes[one, 1], boxes[one, 2], boxes[one, 3]
        for place in range(starts[one], ends[one]):
            other = by_left[place]
            width = min(x1, boxes[other, 2]) - max(x0, boxes[other, 0])
            height = min(y1, boxes[other, 3]) - max(y0, boxes[other, 1])
            if owners[other] < 0 and width > 0 and height > 0:
                area = (boxes[other, 2] - boxes[other, 0]) * (boxes[other, 3] - boxes[other, 1])
                either = (x1 - x0) * (y1 - y0) + area - width * height
                if width * height > either * (within if classes[one] == classes[other] else across):
                    owners[other] = one
