"""The inner product between planes, which is all that the solvers know of a kernel.

A plane is one flat vector: its explicit part, then coefficients over atoms of the kernel's feature
space. With M the identity on the first part and the atoms' Gram matrix on the second,
<a, b> = aᵀ M b. A kernel problem thus returns coefficients as its joint feature, and scores with
M w, the model's value at each atom.
"""

from typing import Any

import numpy as np

from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.gram import Gram


class Metric:
    """The plain dot product."""

    kernel = False
    grows = False  # whether training adds atoms

    def dimension(self, first: int) -> int:
        """Return a plane's present length, given the length of the first joint feature."""
        return first

    def explicit(self, first: int) -> int:
        return first

    def stop_at(self, deadline: Deadline) -> None:
        """Set the deadline. A slow metric may raise `OutOfTime` from then on."""

    def apply(self, vector: np.ndarray) -> np.ndarray:
        """Return M @ vector."""
        return vector

    def scorer(self, w: np.ndarray, applied: np.ndarray) -> Any:
        """Return the weights in the form that the oracle takes."""
        return applied

    def between(self, a: Any, b: Any) -> np.ndarray:
        """Return a M bᵀ, for CSR arrays of planes."""
        return (a @ b.T).toarray()


class BlockMetric(Metric):
    """The inner product over `copies` orthogonal blocks of atoms, each a copy of the same points.

    For classes a block is a class and a point is an example; for a grid there is one block of
    sites; for boxes a block is a histogram bin and a point is a count.
    """

    kernel = True

    def __init__(self, gram: Gram, copies: int = 1, explicit: int = 0) -> None:
        self.gram, self.copies, self.head = gram, copies, explicit

    def explicit(self, first: int) -> int:
        return self.head

    def stop_at(self, deadline: Deadline) -> None:
        self.gram.deadline = deadline

    def apply(self, vector: np.ndarray) -> np.ndarray:
        blocks = vector[self.head :].reshape(self.copies, -1)
        return np.concatenate([vector[: self.head], self.gram.times(blocks.T).T.ravel()])

    def between(self, a: Any, b: Any) -> np.ndarray:
        a, b = a.tocsc(), b.tocsc()
        products = super().between(a[:, : self.head], b[:, : self.head])
        size = len(self.gram.points)
        for start in range(self.head, a.shape[1], size):
            left, right = a[:, start : start + size], b[:, start : start + size]
            rows, columns = (np.flatnonzero(np.diff(part.indptr)) for part in (left, right))
            if len(rows) and len(columns):
                products += left[:, rows] @ self.gram.block_times(
                    rows, columns, right[:, columns].T
                )
        return products
