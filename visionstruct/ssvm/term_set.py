"""n-slack's working sets for the ready models, as rows of terms (see `factors`)."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm import row_qp
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.factors import Factors, add_term, expanded, joined, locate, term_dot
from visionstruct.ssvm.master import State
from visionstruct.ssvm.planes import Ascent
from visionstruct.ssvm.qp import FAST, Blocks, settle
from visionstruct.ssvm.row_qp import Products, add_row, row_dot
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import FlatRows
from visionstruct.ssvm.working_set import Visit, WorkingSet

SAMPLED_ROWS = 2000


class _Used(NamedTuple):
    """Block b's planes use the terms `terms[starts[b]:starts[b + 1]]`."""

    terms: np.ndarray  # a row each: the term, then its `locate`
    starts: np.ndarray


class TermSet(WorkingSet):
    factored = True
    max_sweeps = 6  # the oracle costs as much as a few sweeps, so it is asked again that soon
    idle_passes = 1  # finding a constraint again is cheap

    def __init__(self, training_set: TrainingSet, settings: Settings) -> None:
        super().__init__(training_set, settings)
        self.factors = joined(training_set.factors)
        self.zeros, self.scratch = np.zeros(self.dimension), np.zeros(self.factors.terms)
        self.w: np.ndarray | None = None  # of the present α, once it has been summed

    @property
    def row_length(self) -> int:
        return len(self.scratch)

    @property
    def entries(self) -> int:
        return int(self._used.starts[-1] * len(self.factors.values) / len(self.factors.starts))

    def margins(self, w: np.ndarray) -> np.ndarray:
        return _margins(*self._layout, w, self.scratch)

    def rows(self, chosen: np.ndarray) -> sparse.csr_array:
        terms = sparse.csr_array(self.stored.matrix(self.row_length)[chosen])
        return expanded(self.factors, terms, self.owners[chosen], self.dimension)

    def summed(self, alpha: np.ndarray) -> np.ndarray:
        v = np.zeros(self.dimension)
        _add_planes(*self._layout, self.reach[:0], alpha, v, self.scratch)
        return v

    def mean_squares(self) -> np.ndarray:
        """Of an even sample of the rows, since written out they are many times as large."""
        rows = self.rows(np.arange(0, len(self.owners), len(self.owners) // SAMPLED_ROWS + 1))
        rows.sum_duplicates()
        return np.bincount(rows.indices, rows.data**2, self.dimension) / rows.shape[0]

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        self.w = self.summed(self.alpha) if self.w is None else self.w
        point = row_qp.dual_point(self.alpha, self.w, self.nonnegative)
        return self._ascend_from(point, tolerance, deadline)

    def assign(self, alpha: np.ndarray) -> None:
        self.alpha[:], self.w = alpha, None

    def restore(self, state: State, shrink: float) -> None:
        """A 0.2 checkpoint of a tree of tags has plain rows. Those are left, to be found again."""
        if "starts" in state and state["columns"].max(initial=0) < self.row_length:
            super().restore(state, shrink)

    def changed(self) -> None:
        super().changed()
        self.__dict__.pop("_used", None)

    @cached_property
    def _used(self) -> _Used:
        seen = np.full(self.row_length, -1)
        return _used_terms(self.factors, self.stored.flat, self.blocks, self.owners, seen)

    @property
    def _layout(self) -> tuple[Factors, FlatRows, Blocks, _Used]:
        return self.factors, self.stored.flat, self.blocks, self._used

    def _visit(self, point: row_qp.DualPoint) -> Visit:
        planes = *self._layout, self.reach
        if not self.products_are_current:
            self.products, unknown = row_qp.carry_products(self.blocks, self.products)
            _fill_products(*planes, self.products, unknown, self.zeros, self.scratch)
            self.products_are_current = True
        state = self.offsets, self.products, self.alpha, point.w, self.scratch
        return partial(_sweep, *planes, *state)


@njit(nogil=True)
def _used_terms(
    factors: Factors, rows: FlatRows, blocks: Blocks, owners: np.ndarray, seen: np.ndarray
) -> _Used:
    _, columns, row_starts = rows
    terms, starts = np.empty((row_starts[-1], 4), np.int64), np.zeros(len(blocks.starts), np.int64)
    count = 0
    for b in range(len(starts) - 1):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            for k in range(row_starts[i], row_starts[i + 1]):
                if seen[columns[k]] != b:
                    seen[columns[k]], terms[count, 0] = b, columns[k]
                    terms[count, 1], terms[count, 2], terms[count, 3] = locate(
                        factors, owners[i], columns[k]
                    )
                    count += 1
        starts[b + 1] = count
    return _Used(terms, starts)


@njit(nogil=True, fastmath=FAST, forceinline=True)
def _read(factors: Factors, used: _Used, b: int, w: np.ndarray, values: np.ndarray) -> None:
    """Set `values` to the block's terms' products with w."""
    terms = used.terms
    for t in range(used.starts[b], used.starts[b + 1]):
        values[terms[t, 0]] = term_dot(factors, terms[t, 1], terms[t, 2], terms[t, 3], w)


@njit(nogil=True, forceinline=True)
def _clear(used: _Used, b: int, values: np.ndarray) -> None:
    for t in range(used.starts[b], used.starts[b + 1]):
        values[used.terms[t, 0]] = 0


@njit(nogil=True, fastmath=FAST, forceinline=True)
def _write(
    factors: Factors, used: _Used, b: int, amounts: np.ndarray, reach: np.ndarray, w: np.ndarray
) -> None:
    """Add those amounts of the block's terms to w."""
    terms = used.terms
    for t in range(used.starts[b], used.starts[b + 1]):
        by = amounts[terms[t, 0]]
        if by != 0:
            add_term(factors, terms[t, 1], terms[t, 2], terms[t, 3], by, reach, w)


@njit(nogil=True, fastmath=FAST)
def _margins(
    factors: Factors,
    rows: FlatRows,
    blocks: Blocks,
    used: _Used,
    w: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    products = np.empty(len(blocks.members))
    for b in range(len(blocks.caps)):
        _read(factors, used, b, w, scratch)
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            products[blocks.members[m]] = row_dot(rows, blocks.members[m], scratch)
    return products


@njit(nogil=True, fastmath=FAST)
def _add_planes(
    factors: Factors,
    rows: FlatRows,
    blocks: Blocks,
    used: _Used,
    reach: np.ndarray,
    alpha: np.ndarray,
    w: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for b in range(len(blocks.caps)):
        _clear(used, b, scratch)
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            add_row(rows, blocks.members[m], alpha[blocks.members[m]], scratch)
        _write(factors, used, b, scratch, reach, w)


@njit(nogil=True, fastmath=FAST)
def _fill_products(
    factors: Factors,
    rows: FlatRows,
    blocks: Blocks,
    used: _Used,
    reach: np.ndarray,
    products: Products,
    unknown: np.ndarray,
    zeros: np.ndarray,
    scratch: np.ndarray,
) -> None:
    (values, lines, places), terms = products, used.terms
    for b in range(len(blocks.caps)):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            if unknown[i]:
                _clear(used, b, scratch)
                add_row(rows, i, 1.0, scratch)
                _write(factors, used, b, scratch, reach, zeros)
                _read(factors, used, b, zeros, scratch)
                for j in blocks.members[blocks.starts[b] : m + 1]:
                    product = row_dot(rows, j, scratch)
                    values[lines[i] + places[j]] = values[lines[j] + places[i]] = product
                for t in range(used.starts[b], used.starts[b + 1]):
                    zeros[terms[t, 3]] = 0
                    for k in range(np.uint64(terms[t, 1]), np.uint64(terms[t, 2])):
                        zeros[factors.places[k] + np.uint64(terms[t, 3])] = 0


@njit(nogil=True, fastmath=FAST)
def _sweep(
    factors: Factors,
    rows: FlatRows,
    blocks: Blocks,
    used: _Used,
    reach: np.ndarray,
    offsets: np.ndarray,
    products: Products,
    alpha: np.ndarray,
    w: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """As `row_qp.sweep`."""
    work, gaps = row_qp.work_for(blocks), np.empty(len(order))
    for visit, b in enumerate(order):
        start, count = blocks.starts[b], blocks.starts[b + 1] - blocks.starts[b]
        _read(factors, used, b, w, scratch)
        for k in range(count):
            i = blocks.members[start + k]
            work[0, k], work[1, k] = alpha[i], offsets[i] - row_dot(rows, i, scratch)
        first = products.lines[blocks.members[start]]
        gaps[visit] = settle(products.values, first, count, work, blocks.caps[b], blocks.ridges[b])
        _clear(used, b, scratch)
        for k in range(count):
            i = blocks.members[start + k]
            if work[0, k] != alpha[i]:
                add_row(rows, i, work[0, k] - alpha[i], scratch)
                alpha[i] = work[0, k]
        _write(factors, used, b, scratch, reach, w)
    return gaps
