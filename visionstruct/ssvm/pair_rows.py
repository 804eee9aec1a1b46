"""Products with any joint kernel, one call per value, through a least-recently-used cache."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np

from visionstruct.ssvm.deadline import NEVER
from visionstruct.ssvm.factor_sums import Score

PairKey = tuple[int, bytes]


def pair_key(example: int, y: Any) -> PairKey:
    # The pickle is only a key, and is never loaded. Equal labellings of two types get two atoms.
    return example, pickle.dumps(y)


class PairRows:
    """The kernel's values between the pairs (x, y) seen in training."""

    def __init__(self, kernel: Callable[..., float], cache_mb: float) -> None:
        self.kernel, self.deadline = kernel, NEVER
        self.pairs: list[tuple[Any, Any]] = []
        self.examples: dict[int, int] = {}  # maps an input's id() to its example number
        self.rows: OrderedDict[PairKey, np.ndarray] = OrderedDict()
        self.cache_bytes, self.held_bytes = cache_mb * 2**20, 0

    def add(self, example: int, x: Any, y: Any) -> None:
        self.pairs.append((x, y))
        self.examples.setdefault(id(x), example)

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """Evaluate the function with these coefficients at each pair that has a coefficient."""
        score = self.function(coefficients)
        return np.array([score(*pair) for pair in self.pairs[: len(coefficients)]])

    def function(self, coefficients: np.ndarray) -> Score:
        if not coefficients.any():
            return lambda x, y: 0.0
        return lambda x, y: float(self._row(x, y, len(coefficients)) @ coefficients)

    def between(self, a: Any, b: Any) -> np.ndarray:
        """Return a K bᵀ, for CSR arrays of coefficients."""
        applied = np.zeros((a.shape[1], b.shape[0]))
        for pair in np.unique(a.indices):
            applied[pair] = b @ self._row(*self.pairs[pair], b.shape[1])
        return a @ applied

    def _row(self, x: Any, y: Any, count: int) -> np.ndarray:
        """Return the kernel between (x, y) and the first `count` pairs, cached in training."""
        self.deadline.check()
        if id(x) not in self.examples:
            return np.array([self.kernel(*pair, x, y) for pair in self.pairs[:count]], float)
        key = pair_key(self.examples[id(x)], y)
        row = self.rows.pop(key, np.zeros(0))
        if missing := self.pairs[len(row) : count]:
            row = np.concatenate([row, [self.kernel(*pair, x, y) for pair in missing]])
            self.held_bytes += row.itemsize * len(missing)
        self.rows[key] = row
        while self.held_bytes > self.cache_bytes:
            self.held_bytes -= self.rows.popitem(last=False)[1].nbytes
        return row[:count]
