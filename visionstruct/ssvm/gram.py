"""Products with a kernel's Gram matrix, in bounded memory."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.errors import DataError
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.deadline import NEVER
from visionstruct.ssvm.kernels import Kernel, histograms, intersection

DEFAULT_CACHE_MB = 1024
_CHUNK_ENTRIES = 2**22  # 32 MB of kernel values at a time
# With more points to a dimension than this, prefix sums beat a product with the cached matrix.
_POINTS_PER_DIMENSION = 32
# Measured seconds per entry, for the estimate of a fit's cost.
_SORT_SECONDS, _PREFIX_SUM_SECONDS, _PRODUCT_SECONDS = 3e-7, 5e-9, 1e-9


class Cost(NamedTuple):
    setup_seconds: float
    product_seconds: float
    megabytes: float


class Gram:
    """The matrix K[i, j] = kernel(points[i], points[j]) + constant.

    Every product sweeps all rows in order, so the cache holds the first rows and never evicts.
    """

    deadline = NEVER

    def __init__(
        self,
        points: np.ndarray,
        kernel: Kernel,
        cache_mb: float = DEFAULT_CACHE_MB,
        constant: float = 0.0,
    ) -> None:
        self.points, self.kernel, self.constant = points, kernel, constant
        self.shortcut = (
            kernel == intersection and len(points) > _POINTS_PER_DIMENSION * points.shape[1]
        )
        room = int(cache_mb * 2**20 / (8 * max(len(points), 1)))
        self.cached_rows = 0 if self.shortcut else min(len(points), room)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Compute K @ coefficients, for a matrix of coefficients."""
        if self.shortcut:
            products = self._sorted.times(self._own_ranks, coefficients)
            return products + self.constant * coefficients.sum(axis=0)
        rest = self.at(self.points[self.cached_rows :], coefficients)
        return np.concatenate([self._cache @ coefficients, rest])

    def at(self, queries: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Evaluate the functions Σ_j coefficients[j] K(·, points[j]) at new points."""
        if self.shortcut:
            products = self._sorted.times(self._sorted.locate(queries), coefficients)
            return products + self.constant * coefficients.sum(axis=0)
        products = np.zeros((len(queries), coefficients.shape[1]))
        used = np.flatnonzero(coefficients.any(axis=1))
        if len(used) and len(queries):
            points, coefficients = self.points[used], coefficients[used]
            for chunk in _chunks(len(queries), len(used)):
                products[chunk] = self._evaluate(queries[chunk], points) @ coefficients
        return products

    def block_times(self, rows: np.ndarray, columns: np.ndarray, coefficients: Any) -> np.ndarray:
        """Compute K[rows, columns] @ coefficients, for sparse coefficients."""
        self.deadline.check()
        if self.cached_rows == len(self.points):
            return self._cache[np.ix_(rows, columns)] @ coefficients
        coefficients = sparse.csc_array(coefficients)
        products = np.zeros((len(rows), coefficients.shape[1]))
        for column in np.flatnonzero(np.diff(coefficients.indptr)):
            full = np.zeros((len(self.points), 1))
            full[columns] = coefficients[:, [column]].toarray()
            values = self.times(full)[rows] if self.shortcut else self.at(self.points[rows], full)
            products[:, column] = values[:, 0]
        return products

    def expansion(self, coefficients: np.ndarray) -> "Expansion":
        """Return the functions of `at` as an `Expansion` over the points with a coefficient."""
        used = coefficients.any(axis=1)
        return Expansion(self.kernel, self.points[used], coefficients[used])

    def mean_norm(self, points: np.ndarray) -> float:
        """Return the mean of K(x, x)."""
        return float(self._evaluate(points, points).diagonal().mean())

    def cost(self) -> Cost:
        """Estimate the time and memory of a fit, by timing a sample of the matrix."""
        count, width = self.points.shape
        held = self.points.nbytes + 8 * self.cached_rows * count
        if self.shortcut:
            return Cost(
                _SORT_SECONDS * count * width,
                _PREFIX_SUM_SECONDS * count * width,
                (held + 32 * count * width) / 2**20,
            )
        sample = self.points[:256]
        self._evaluate(sample[:1], sample)  # compiles
        started = time.perf_counter()
        self._evaluate(sample, sample)
        per_row = (time.perf_counter() - started) / len(sample) ** 2 * count
        product = per_row * (count - self.cached_rows) + _PRODUCT_SECONDS * self.cached_rows * count
        return Cost(per_row * self.cached_rows, product, held / 2**20)

    def _evaluate(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        self.deadline.check()
        products = np.asarray(self.kernel(a, b), float)
        if products.shape != (len(a), len(b)) or not np.isfinite(products).all():
            raise DataError(f"a kernel must return a finite {len(a)} × {len(b)} matrix here")
        return products + self.constant

    @cached_property
    def _cache(self) -> np.ndarray:
        cache = np.empty((self.cached_rows, len(self.points)))
        for chunk in _chunks(*cache.shape):
            cache[chunk] = self._evaluate(self.points[chunk], self.points)
        return cache

    @cached_property
    def _sorted(self) -> "_SortedPoints":
        return _SortedPoints(self.points)

    @cached_property
    def _own_ranks(self) -> "_Ranks":
        return self._sorted.locate(self.points)


@storable("expansion/1")
@dataclass(frozen=True, eq=False)
class Expansion:
    """The functions Σ_j coefficients[j] kernel(·, points[j]), one per column."""

    kernel: Kernel
    points: np.ndarray
    coefficients: np.ndarray

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        return self._gram.at(queries, self.coefficients)

    @cached_property
    def _gram(self) -> Gram:
        return Gram(self.points, self.kernel)


def _chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(_CHUNK_ENTRIES // width, 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


class _Ranks(NamedTuple):
    queries: Any  # CSC, so that each dimension's non-zero entries lie together
    below: np.ndarray  # for each entry, how many of the points' entries in that dimension are less


class _SortedPoints:
    """The intersection kernel through prefix sums.

    In one dimension, Σ_j c_j min(q, p_j) = Σ_{p_j < q} c_j p_j + q Σ_{p_j >= q} c_j.
    """

    def __init__(self, points: np.ndarray) -> None:
        entries = sparse.csc_array(histograms(points, "intersection"))
        dimension = np.repeat(np.arange(points.shape[1]), np.diff(entries.indptr))
        order = np.lexsort((entries.data, dimension))
        self.starts, self.owners = entries.indptr, entries.indices[order]
        self.values = entries.data[order]

    def locate(self, queries: np.ndarray) -> _Ranks:
        entries = sparse.csc_array(histograms(queries, "intersection"))
        below = [
            np.searchsorted(
                self.values[self.starts[d] : self.starts[d + 1]],
                entries.data[entries.indptr[d] : entries.indptr[d + 1]],
            )
            for d in range(queries.shape[1])
        ]
        return _Ranks(entries, np.concatenate(below))

    def times(self, ranks: _Ranks, coefficients: np.ndarray) -> np.ndarray:
        points = self.starts, self.owners, self.values
        queries = ranks.queries.indptr, ranks.queries.indices, ranks.queries.data, ranks.below
        products = np.zeros((coefficients.shape[1], ranks.queries.shape[0]))
        for column, out in zip(coefficients.T, products, strict=True):
            _add_prefix_sums(points, queries, np.ascontiguousarray(column, float), out)
        return products.T


@njit(nogil=True)
def _add_prefix_sums(points: Any, queries: Any, coefficients: np.ndarray, out: np.ndarray) -> None:
    starts, owners, values = points
    query_starts, query_owners, query_values, below = queries
    sums = np.zeros((len(coefficients) + 1, 2))
    for d in range(len(starts) - 1):
        mass = moment = 0.0
        for k in range(starts[d], starts[d + 1]):
            mass += coefficients[owners[k]]
            moment += coefficients[owners[k]] * values[k]
            sums[k - starts[d] + 1, 0] = mass
            sums[k - starts[d] + 1, 1] = moment
        for k in range(query_starts[d], query_starts[d + 1]):
            out[query_owners[k]] += sums[below[k], 1] + query_values[k] * (mass - sums[below[k], 0])
