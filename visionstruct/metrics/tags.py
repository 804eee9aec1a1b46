"""The metrics of tags."""

import numpy as np


def tag_metrics(
    true: np.ndarray, given: np.ndarray, ignored: np.ndarray | None = None
) -> dict[str, float]:
    """Score tags from boolean arrays (images, tags). An `ignored` tag is right either way."""
    counted = np.ones_like(true) if ignored is None else ~ignored
    wrong, both = (true != given) & counted, np.count_nonzero(true & given & counted)
    return {
        "exact_match": float(np.mean(~wrong.any(axis=1))),
        "hamming_loss": float(wrong.sum() / max(counted.sum(), 1)),
        "micro_f1": float(2 * both / (2 * both + wrong.sum())) if both or wrong.any() else 1.0,
    }
