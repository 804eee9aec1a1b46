"""Matching the objects of two masks that number them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

MATCH_IOU = 0.5  # two objects match from this IoU


def object_counts(
    truth: np.ndarray, predicted: np.ndarray, void: np.ndarray | None = None
) -> tuple[int, int, int]:
    """Count the matched, the true and the predicted objects, at an IoU of 0.5. 0 is no object.

    Void pixels count for nothing, and nor does a predicted object that lies mostly on them.
    """
    inside = (truth > 0) | (predicted > 0)
    true, found = truth[inside], predicted[inside]
    if void is not None:
        known = ~void[inside]
        scored = 2 * np.bincount(found, known) >= np.bincount(found)
        true, found = true[known], (found * scored[found])[known]
    # A pixel of neither is added, so that number 0 keeps the first place.
    true, found = (np.unique(np.append(v, 0), return_inverse=True)[1] for v in (true, found))
    shared = sparse.coo_array((np.ones(len(true)), (true, found)))
    shared.sum_duplicates()
    union = np.bincount(true)[shared.row] + np.bincount(found)[shared.col] - shared.data
    close = (shared.data >= MATCH_IOU * union) & (shared.row > 0) & (shared.col > 0)
    # At exactly a half, an object can fit two others.
    matched = min(len(np.unique(side[close])) for side in (shared.row, shared.col))
    return matched, int(true.max()), int(found.max())


def object_metrics(counts: Sequence[Sequence[int]] | np.ndarray) -> dict[str, float]:
    """Compute the object F1 and the count errors, from each image's `object_counts`."""
    matched, true, found = np.reshape(counts, (-1, 3)).T
    wrong = np.abs(found - true)
    return {
        "object_f1": float(2 * matched.sum() / total)
        if (total := true.sum() + found.sum())
        else 1.0,
        "count_error": float(wrong.mean()),
        "relative_count_error": float(wrong.sum() / max(true.sum(), 1)),
    }
