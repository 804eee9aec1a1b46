"""Joint features, dense or sparse, and a growing stack of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class SparseVector(NamedTuple):
    """Far cheaper to make than a scipy array. Entries at a repeated column add up."""

    columns: np.ndarray
    values: np.ndarray
    size: int


Vector = np.ndarray | SparseVector


def as_vector(feature: Any) -> Vector:
    if isinstance(feature, SparseVector):
        return feature
    if sparse.issparse(feature):
        row = sparse.coo_array(feature).reshape(1, -1)
        return SparseVector(row.col.astype(np.int64), row.data.astype(float), row.shape[1])
    vector = np.asarray(feature)
    return vector if vector.dtype in (np.float32, np.float64) else vector.astype(float)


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


def stack(vectors: Sequence[Vector]) -> Any:
    """The vectors as the rows of a NumPy array, or of a CSR array if all are sparse."""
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


def widen(array: np.ndarray, size: int) -> np.ndarray:
    """Pad the last axis with zeros: a joint kernel gains a coordinate with each new labelling."""
    missing = size - array.shape[-1]
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)]) if missing else array


class Rows:
    """A matrix that grows by rows, in the flat form that compiled loops read.

    Row i is `values[starts[i]:starts[i + 1]]`. A dense matrix has no `columns`. It can be most
    of a fit's memory, so it changes in place: hold no view of it across `append` or `keep`.
    """

    def __init__(self, first: Any) -> None:
        self.is_sparse = sparse.issparse(first)
        self.values = np.zeros(0, first.dtype)
        self.columns = np.zeros(0, np.int64)
        self.starts = np.zeros(1, np.int64)
        self.append(first)

    def append(self, matrix: Any) -> None:
        used = int(self.starts[-1])
        if self.is_sparse:
            matrix = sparse.csr_array(matrix)
            values, ends = matrix.data, matrix.indptr[1:].astype(np.int64)
            _write(self.columns, used, matrix.indices)
        else:
            values = (matrix.toarray() if sparse.issparse(matrix) else matrix).ravel()
            ends = matrix.shape[1] * np.arange(1, matrix.shape[0] + 1)
        _write(self.values, used, values)
        self.starts = np.concatenate([self.starts, used + ends])

    def keep(self, kept: np.ndarray) -> None:
        """`kept` lists rows in ascending order."""
        lengths = np.diff(self.starts)[kept]
        sources, self.starts = self.starts[kept], np.append(0, np.cumsum(lengths))
        for buffer in (self.values, self.columns) if self.is_sparse else (self.values,):
            for source, target, length in zip(sources, self.starts[:-1], lengths, strict=True):
                buffer[target : target + length] = buffer[source : source + length]

    def matrix(self, width: int) -> Any:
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
