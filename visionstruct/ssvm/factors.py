"""Constraints of the built-in problems, as short sums of terms.

A term is one pairwise weight, or one node's features in one column of the matrix of weights. An
example's constraints share most of their terms, so working on terms saves most of the arithmetic.
Within an example, term t < pairwise is that weight, and the rest count (node, column) row by row.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.qp import FAST
from visionstruct.ssvm.vectors import FlatRows


class Factors(NamedTuple):
    """Node p's features are `values[starts[p]:starts[p + 1]]`, its bias included."""

    values: np.ndarray
    places: np.ndarray  # where each feature's row of the matrix starts in w
    starts: np.ndarray
    first_nodes: np.ndarray  # each example's first node, then the number of nodes
    pairwise: int
    width: int  # the matrix's columns

    @property
    def terms(self) -> int:
        """The largest number of terms that an example can have."""
        return self.pairwise + int(np.diff(self.first_nodes).max()) * self.width


class ConstraintFinder(NamedTuple):
    """The result of a built-in problem's `constraint_finder(xs, ys)`.

    `find(w)` returns each example's most violated constraint, exactly: its loss, and its ψ as a row
    of terms.
    """

    factors: Factors
    find: Callable[[np.ndarray], tuple[np.ndarray, sparse.csr_array]]


def joined(parts: Sequence[Factors]) -> Factors:
    values, places, starts, first_nodes, pairwise, width = zip(*parts, strict=True)

    def chained(marks: Sequence[np.ndarray]) -> np.ndarray:
        return np.append(0, np.cumsum(np.concatenate([np.diff(part) for part in marks])))

    entries = np.concatenate(values), np.concatenate(places), chained(starts)
    return Factors(*entries, chained(first_nodes), pairwise[0], width[0])


def flat(rows: sparse.csr_array) -> FlatRows:
    return rows.data, rows.indices.astype(np.uint32), rows.indptr.astype(np.int64)


def expanded(
    factors: Factors, rows: sparse.csr_array, examples: np.ndarray, size: int
) -> sparse.csr_array:
    """Expand rows of terms into sparse rows of `size` columns."""
    return sparse.csr_array(_expand(factors, flat(rows), examples), shape=(rows.shape[0], size))


@njit(nogil=True, error_model="numpy", forceinline=True)
def locate(factors: Factors, example: int, term: int) -> tuple[int, int, np.int64]:
    """Return the span of a term's features, and its column. A pairwise term has no features."""
    if term < factors.pairwise:
        return 0, 0, np.int64(term)
    node, column = divmod(np.uint32(term - factors.pairwise), np.uint32(factors.width))
    node += factors.first_nodes[example]
    return factors.starts[node], factors.starts[node + 1], np.int64(column)


@njit(nogil=True, fastmath=FAST, forceinline=True)
def term_dot(factors: Factors, start: int, end: int, column: np.int64, w: np.ndarray) -> float:
    total = w[column] if start == end else 0.0
    for k in range(np.uint64(start), np.uint64(end)):
        total += factors.values[k] * w[factors.places[k] + np.uint64(column)]
    return total


@njit(nogil=True, fastmath=FAST)
def margins(factors: Factors, rows: FlatRows, w: np.ndarray) -> np.ndarray:
    """Compute <w, ψ> for each example, where ψ is a row of terms."""
    values, terms, starts = rows
    products = np.zeros(len(starts) - 1)
    for n in range(len(products)):
        for k in range(starts[n], starts[n + 1]):
            start, end, column = locate(factors, n, terms[k])
            products[n] += values[k] * term_dot(factors, start, end, column, w)
    return products


@njit(nogil=True)
def _expand(factors: Factors, rows: FlatRows, examples: np.ndarray) -> FlatRows:
    amounts, terms, term_starts = rows
    starts = np.zeros(len(term_starts), np.int64)
    for n in range(len(starts) - 1):
        starts[n + 1] = starts[n]
        for k in range(term_starts[n], term_starts[n + 1]):
            start, end, _ = locate(factors, examples[n], terms[k])
            starts[n + 1] += max(end - start, 1)
    values, columns, used = np.empty(starts[-1]), np.empty(starts[-1], np.int64), 0
    for n in range(len(starts) - 1):
        for k in range(term_starts[n], term_starts[n + 1]):
            start, end, column = locate(factors, examples[n], terms[k])
            values[used], columns[used] = amounts[k], column
            for i in range(start, end):
                values[used + i - start] = amounts[k] * factors.values[i]
                columns[used + i - start] = column + factors.places[i]
            used += max(end - start, 1)
    return values, columns, starts
