"""Merging repeated examples into weights, so that repeats and weights train the same model."""

from typing import NamedTuple

import numpy as np

_SAMPLED_COLUMNS = 64  # the columns checked for repeats; enough to tell nearly all rows apart


class Distinct(NamedTuple):
    examples: np.ndarray  # one index per distinct example with any weight, in a canonical order
    weights: np.ndarray  # each distinct example's total weight
    kinds: np.ndarray  # each given example's place in `examples`, or -1 if it has no weight


def may_repeat(X: np.ndarray) -> bool:
    head = X[:, :_SAMPLED_COLUMNS]
    keys = np.einsum("nd,d->n", head, np.random.default_rng(0).random(head.shape[1]))
    return len(np.unique(keys)) < len(X)


def distinct(X: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Distinct:
    kept = np.flatnonzero(weights)
    rows = np.column_stack([labels[kept], X[kept]])
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, own_kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
    kinds = np.full(len(X), -1)
    kinds[kept] = own_kinds
    return Distinct(kept[firsts], np.bincount(own_kinds, weights[kept]), kinds)
