"""Many examples' features in one array, from which constraints are made without a Python loop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.factors import Factors
from visionstruct.ssvm.vectors import Matrix, nonzero_entries


class Terms(NamedTuple):
    """Entries to add to the examples' constraints, in coordinate form."""

    examples: np.ndarray
    columns: np.ndarray
    amounts: np.ndarray


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, dtype=float)
    return sparse.vstack([sparse.csr_array(part) for part in parts], "csr", float)


def swaps(examples: np.ndarray, true: np.ndarray, found: np.ndarray) -> Terms:
    """Build terms with plus one in each entry's true column, and minus one in its
    predicted column."""
    columns = np.column_stack([true, found]).ravel()
    return Terms(np.repeat(examples, 2), columns, np.tile([1.0, -1.0], len(examples)))


class StackedRows:
    """The features of a shard's nodes, stored without their zeros.

    The weights are `pairwise` values, followed by a matrix of `width` columns.
    """

    def __init__(self, parts: Sequence[Matrix], pairwise: int, width: int) -> None:
        rows, lengths = stacked(parts), [part.shape[0] for part in parts]
        nodes, self.features = rows.shape
        if isinstance(rows, np.ndarray):
            entries = nonzero_entries(np.ascontiguousarray(rows), int(np.count_nonzero(rows)))
        else:
            entries = rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
        values, columns, starts = entries
        places = pairwise + width * np.insert(columns, starts[1:], self.features)
        biased = (
            np.insert(values, starts[1:], 1),
            places.astype(np.uint32),
            starts + np.arange(nodes + 1),
        )
        self.factors = Factors(*biased, np.append(0, np.cumsum(lengths)), int(pairwise), int(width))
        self.owners = np.repeat(np.arange(len(parts)), lengths)
        self.first_terms = pairwise + width * (
            np.arange(nodes) - self.factors.first_nodes[self.owners]
        )
        self.shape = len(parts), self.factors.terms

    def scores(self, w: np.ndarray) -> np.ndarray:
        return _scores(self.factors, w)

    def unary_terms(self, nodes: np.ndarray, columns: np.ndarray, amounts: np.ndarray) -> Terms:
        return Terms(self.owners[nodes], self.first_terms[nodes] + columns, amounts)

    def swapped(self, nodes: np.ndarray, truth: np.ndarray, found: np.ndarray) -> Terms:
        """Return the terms that the nodes add to ψ when they take the predicted states."""
        return self.unary_terms(*swaps(nodes, truth[nodes], found[nodes]))

    def constraints(self, *terms: Terms) -> sparse.csr_array:
        """Assemble the terms into a sparse row for each example."""
        examples, columns, amounts = map(np.concatenate, zip(*terms, strict=True))
        order = np.argsort(examples, kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(examples, minlength=self.shape[0])))
        return sparse.csr_array((amounts[order], columns[order], starts), shape=self.shape)


@njit(nogil=True, fastmath=True)
def _scores(factors: Factors, w: np.ndarray) -> np.ndarray:
    values, places, starts, _, _, width = factors
    scores = np.zeros((len(starts) - 1, width))
    for p in range(len(scores)):
        # Four features at a time, since the short inner loop costs as much to start as to run.
        last = starts[p + 1] - (starts[p + 1] - starts[p]) % 4
        for i in range(starts[p], last, 4):
            a, b, c, d = places[i], places[i + 1], places[i + 2], places[i + 3]
            u, v, s, t = values[i], values[i + 1], values[i + 2], values[i + 3]
            for k in range(np.uint64(width)):
                scores[p, k] += u * w[a + k] + v * w[b + k] + s * w[c + k] + t * w[d + k]
        for i in range(last, starts[p + 1]):
            a, u = places[i], values[i]
            for k in range(np.uint64(width)):
                scores[p, k] += u * w[a + k]
    return scores
