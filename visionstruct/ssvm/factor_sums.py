"""Fast sums for a `FactorKernel`: one call of each base kernel serves all the pairs.

Pairs (x, y) share most of their factors' rows: every labelling of a chain has the same positions.
So each distinct row is kept once, and a pair is a count of (state, row).
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from visionstruct.ssvm.deadline import NEVER
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import FactorKernel, Kernel
from visionstruct.ssvm.metric import BlockMetric

Score = Callable[[Any, Any], float]
# The size of the cache for rows of new inputs. An oracle asks about the same few repeatedly.
REMEMBERED_ROWS = 4096


def has_blocks(kernel: object, x: Any, y: Any) -> bool:
    """Whether the fast path for factor kernels applies.

    A subclass may compute something else, and sparse rows are for a user's own base kernel.
    """
    return type(kernel) is FactorKernel and not any(
        sparse.issparse(factors(x, y)[0]) for factors, _ in kernel.terms
    )


class FactorSums:
    """Products with the kernel between pairs. `PairRows` does this for other joint kernels."""

    deadline = NEVER

    def __init__(self, kernel: FactorKernel, cache_mb: float) -> None:
        self.terms = [_Term(*term, cache_mb / len(kernel.terms)) for term in kernel.terms]

    def add(self, example: int, x: Any, y: Any) -> None:
        for term in self.terms:
            term.add(x, y)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Evaluate the function with these coefficients at each pair that has a coefficient."""
        values = np.zeros(len(coefficients))
        for term in filter(len, self.terms):
            term.gram.deadline = self.deadline
            table = term.gram.times(term.collapsed(coefficients))
            values += term.counts[: len(values)] @ table.T.ravel()
        return values

    def function(self, coefficients: np.ndarray, in_training: bool = True) -> Score:
        parts = [_Function(term, coefficients, in_training) for term in filter(len, self.terms)]
        return lambda x, y: sum(part(x, y) for part in parts)

    def between(self, a: Any, b: Any) -> np.ndarray:
        products = np.zeros((a.shape[0], b.shape[0]))
        for term in filter(len, self.terms):
            metric = BlockMetric(term.gram, copies=len(term.states))
            metric.stop_at(self.deadline)
            products += metric.between(a @ term.counts, b @ term.counts)
        return products


class _Term:
    def __init__(self, factors: Callable[[Any, Any], Any], kernel: Kernel, cache_mb: float) -> None:
        self.factors, self.kernel, self.cache_mb = factors, kernel, cache_mb
        self.rows: list[np.ndarray] = []
        self.places: dict[bytes, int] = {}  # the index of each distinct row
        self.states: dict[Any, int] = {}
        self.entries: list[tuple[int, int, int]] = []  # (pair, state, row)
        self.pairs = 0

    def __len__(self) -> int:
        return len(self.rows)

    def read(self, x: Any, y: Any) -> tuple[np.ndarray, Sequence[Any]]:
        rows, states = self.factors(x, y)
        return np.asarray(rows), np.asarray(states).tolist()

    def add(self, x: Any, y: Any) -> None:
        for row, state in zip(*self.read(x, y), strict=True):
            place = self.places.setdefault(row.tobytes(), len(self.rows))
            if place == len(self.rows):
                self.rows.append(row.copy())
                self.__dict__.pop("gram", None)
            self.entries.append(
                (self.pairs, self.states.setdefault(state, len(self.states)), place)
            )
        self.pairs += 1
        self.__dict__.pop("counts", None)

    @cached_property
    def gram(self) -> Gram:
        return Gram(np.array(self.rows), self.kernel, self.cache_mb)

    @cached_property
    def counts(self) -> sparse.csr_array:
        """The counts of (state, row): a row for each pair, and columns for each state."""
        pairs, states, places = np.array(self.entries).T
        shape = self.pairs, len(self.states) * len(self)
        return sparse.csr_array((np.ones(len(pairs)), (pairs, states * len(self) + places)), shape)

    def collapsed(self, coefficients: np.ndarray) -> np.ndarray:
        """Sum the coefficients of the first pairs into one for each row and state."""
        return (coefficients @ self.counts[: len(coefficients)]).reshape(-1, len(self)).T


class _Function:
    """One term of a score function. It copies its data, since training goes on adding pairs."""

    def __init__(self, term: _Term, coefficients: np.ndarray, in_training: bool) -> None:
        table = term.collapsed(coefficients)
        used = table.any(axis=1)
        self.term, self.states = term, dict(term.states)
        self.points, self.coefficients = term.gram.points[used], table[used]
        self.known = term.gram.times(table) if in_training else table[:0]
        self.remembered: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, x: Any, y: Any) -> float:
        rows, states = self.term.read(x, y)
        if not len(self.points):
            return 0.0
        if len(self.remembered) > REMEMBERED_ROWS:
            self.remembered = {}
        keys = [row.tobytes() for row in rows]
        values = [self._look_up(key) for key in keys]
        if new := [n for n, found in enumerate(values) if found is None]:
            block = self.term.kernel(rows[new], self.points) @ self.coefficients
            for n, found in zip(new, block, strict=True):
                # The row is kept too: in an array of objects, the key is made of addresses.
                values[n], self.remembered[keys[n]] = found, (found, rows[n])
        pairs = zip(values, map(self.states.get, states), strict=True)
        return sum(row[state] for row, state in pairs if row is not None and state is not None)

    def _look_up(self, key: bytes) -> np.ndarray | None:
        """Return a row's value in each state, or None if it is not cached."""
        if (place := self.term.places.get(key, len(self.known))) < len(self.known):
            return self.known[place]
        return self.remembered.get(key, (None,))[0]
