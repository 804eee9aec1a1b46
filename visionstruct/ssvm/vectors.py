"""Joint features, dense or sparse, and a growing stack of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit


class SparseVector(NamedTuple):
    """A sparse vector that is far cheaper to make than scipy's. Repeated columns add up."""

    columns: np.ndarray
    values: np.ndarray
    size: int


Vector = np.ndarray | SparseVector
Matrix: TypeAlias = np.ndarray | sparse.csr_array  # entries at a repeated column add up
FlatRows = tuple[np.ndarray, np.ndarray, np.ndarray]  # the values, columns and starts of `Rows`
MOVED_AT_ONCE = 2**16  # the entries moved at a time when compacting dense rows, to save memory
SPARSE_SHARE = 0.2  # store rows as sparse below this density; a sparse entry costs 5 dense reads


def as_vector(feature: Any) -> Vector:
    if isinstance(feature, SparseVector):
        return feature
    if not isinstance(feature, np.ndarray) and sparse.issparse(feature):
        row = sparse.coo_array(feature).reshape(1, -1)
        return SparseVector(row.col.astype(np.int64), row.data.astype(float), row.shape[1])
    vector = np.asarray(feature)
    return vector if vector.dtype in (np.float32, np.float64) else vector.astype(float)


def copied(feature: Any) -> Vector:
    """Copy a joint feature, since the problem may write its next one into the same buffer."""
    vector = as_vector(feature)
    if isinstance(vector, SparseVector):
        return SparseVector(vector.columns.copy(), vector.values.copy(), vector.size)
    return vector.copy()


def dense(vector: Vector) -> np.ndarray:
    if isinstance(vector, SparseVector):
        return np.bincount(vector.columns, vector.values, vector.size)
    return vector


def subtract(a: Vector, b: Vector) -> Vector:
    if isinstance(a, SparseVector) and isinstance(b, SparseVector):
        columns = np.concatenate([a.columns, b.columns])
        return SparseVector(columns, np.concatenate([a.values, -b.values]), max(a.size, b.size))
    return dense(a) - dense(b)


def scale(vector: Vector, factor: float) -> Vector:
    if isinstance(vector, SparseVector):
        return vector._replace(values=vector.values * factor)
    return vector * factor


def dot(w: Any, vector: Vector) -> float:
    if isinstance(vector, SparseVector):
        return float(w[vector.columns] @ vector.values)
    return float(w @ vector)


def stack(vectors: Sequence[Vector]) -> Matrix:
    """Stack the vectors as the rows of a NumPy array, or of a CSR array if all are sparse."""
    rows = [vector for vector in vectors if isinstance(vector, SparseVector)]
    if len(rows) < len(vectors):
        return np.stack([dense(vector) for vector in vectors])
    starts = np.cumsum([0] + [len(row.columns) for row in rows])
    values = np.concatenate([row.values for row in rows])
    columns = np.concatenate([row.columns for row in rows])
    shape = len(rows), max(row.size for row in rows)
    matrix = sparse.csr_array((values, columns, starts), shape=shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def thin(rows: Matrix) -> Matrix:
    """Convert dense rows to a CSR array if they are mostly zeros."""
    if not isinstance(rows, np.ndarray) or rows.dtype != np.float64:
        return rows
    entries = nonzero_entries(rows, int(SPARSE_SHARE * rows.size))
    return sparse.csr_array(entries, shape=rows.shape) if entries[2][-1] >= 0 else rows


@njit(nogil=True)
def nonzero_entries(rows: np.ndarray, limit: int) -> FlatRows:
    """Convert dense rows to CSR arrays.

    The last start is -1 if there are more entries than `limit`.
    """
    values, columns = np.empty(limit + rows.shape[1]), np.empty(limit + rows.shape[1], np.int64)
    starts, used = np.zeros(len(rows) + 1, np.int64), np.uint64(0)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            values[used], columns[used] = rows[i, j], j
            used += np.uint64(rows[i, j] != 0)
        starts[i + 1] = used
        if starts[i + 1] > limit:
            starts[-1] = -1
            break
    return values[:used], columns[:used], starts


def clipped(v: np.ndarray, nonnegative: np.ndarray) -> np.ndarray:
    """Return a copy of v, with the `nonnegative` coordinates clipped at zero."""
    w = v.astype(float)
    w[nonnegative] = np.maximum(w[nonnegative], 0)
    return w


def widen(array: np.ndarray, size: int) -> np.ndarray:
    """Pad the last axis with zeros: a joint kernel gains a coordinate with each new labelling."""
    missing = size - array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array


class Rows:
    """A matrix that grows by rows, in the flat form that compiled loops read.

    Row i is `values[starts[i]:starts[i + 1]]`. A dense matrix has no `columns`. It can be most
    of a fit's memory, so it changes in place: hold no view of it across `append` or `keep`.
    """

    def __init__(self, first: Matrix) -> None:
        self.is_sparse = sparse.issparse(first)
        self.values = np.zeros(0, first.dtype)
        self.columns = np.zeros(0, np.uint32)  # unsigned, so that indexing needs no test for -1
        self.starts = np.zeros(1, np.int64)
        self.append(first)

    def append(self, matrix: Matrix) -> None:
        used = int(self.starts[-1])
        if self.is_sparse:
            entries = sparse.csr_array(matrix) if isinstance(matrix, np.ndarray) else matrix
            values, ends = entries.data, entries.indptr[1:].astype(np.int64)
            _write(self.columns, used, entries.indices)
        else:
            values = (matrix if isinstance(matrix, np.ndarray) else matrix.toarray()).ravel()
            ends = matrix.shape[1] * np.arange(1, matrix.shape[0] + 1)
        _write(self.values, used, values)
        self.starts = np.concatenate([self.starts, used + ends])

    def keep(self, kept: np.ndarray) -> None:
        """Drop all rows but `kept`, which lists them in ascending order."""
        lengths = np.diff(self.starts)
        if self.is_sparse:
            stays = np.zeros(len(lengths), bool)
            stays[kept] = True
            entries = np.flatnonzero(np.repeat(stays, lengths))
            for buffer in (self.values, self.columns):
                buffer[: len(entries)] = buffer[entries]
        elif len(kept):
            rows = self.values[: self.starts[-1]].reshape(len(lengths), -1)
            step = max(MOVED_AT_ONCE // max(rows.shape[1], 1), 1)
            for first in range(0, len(kept), step):
                rows[first : min(first + step, len(kept))] = rows[kept[first : first + step]]
        self.starts = np.append(0, np.cumsum(lengths[kept]))

    @property
    def flat(self) -> FlatRows:
        return self.values, self.columns, self.starts

    def matrix(self, width: int) -> Matrix:
        used, count = self.starts[-1], len(self.starts) - 1
        if self.is_sparse:
            parts = self.values[:used], self.columns[:used], self.starts
            return sparse.csr_array(parts, shape=(count, width))
        return self.values[:used].reshape(count, width)


def _write(buffer: np.ndarray, at: int, values: np.ndarray) -> None:
    end = at + len(values)
    if end > len(buffer):
        buffer.resize(end + end // 8, refcheck=False)
    buffer[at:end] = values
