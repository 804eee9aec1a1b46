"""n-slack for the built-in problems, on rows of terms (see `factors`)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm import qp, row_qp
from visionstruct.ssvm.factors import Factors, add_term, joined, locate, term_dot
from visionstruct.ssvm.n_slack import NSlack
from visionstruct.ssvm.qp import FAST, Blocks
from visionstruct.ssvm.row_qp import Products, add_row, row_dot, settle
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import FlatRows

# The oracle costs as much as a few sweeps, so it is asked again that soon.
SWEEPS_PER_PASS = 6


class _Used(NamedTuple):
    """Block b's planes use the terms `terms[starts[b]:starts[b + 1]]`."""

    terms: np.ndarray  # a row each: the term, then its `locate`
    starts: np.ndarray


class FactoredNSlack(NSlack):
    factored = True
    idle_passes = 1  # finding a constraint again is cheap

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        super().__init__(training_set, settings, real_only)
        self.factors = joined(training_set.factors)
        self.terms = self.factors.terms
        self.zeros = np.zeros(self.dimension)
        self.layout: tuple[Blocks, _Used] | None = None
        self.w: np.ndarray | None = None  # of the present α, once it has been summed

    @property
    def row_length(self) -> int:
        return self.terms

    def margins(self, w: np.ndarray) -> np.ndarray:
        return _margins(self.factors, self.rows.flat, *self._layout(), w, np.zeros(self.terms))

    def changed(self) -> None:
        self.layout = None

    def ascend(self, blocks: qp.Blocks, tolerance: float) -> tuple[np.ndarray, float]:
        used, scratch = self._layout()[1], np.zeros(self.terms)
        planes = self.factors, self.rows.flat, blocks, used
        self.products, unknown = row_qp.carry_products(blocks, self.products)
        _fill_products(*planes, self.products, unknown, self.zeros, scratch)
        if self.w is None:
            self.w = np.zeros(self.dimension)
            _add_planes(*planes, self.alpha, self.w, scratch)
        visit = partial(_sweep, *planes, self.offsets, self.products, self.alpha, self.w, scratch)
        row_qp.ascend(visit, len(blocks.caps), tolerance, SWEEPS_PER_PASS, self.random)
        return self.w.copy(), self.dual_value(self.w)

    def blocks(self) -> Blocks:
        return self._layout()[0]

    def _layout(self) -> tuple[Blocks, _Used]:
        if self.layout is None:
            blocks = super().blocks()
            seen = np.full(self.terms, -1)
            self.layout = (
                blocks,
                _used_terms(self.factors, self.rows.flat, blocks, self.owners, seen),
            )
        return self.layout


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
def _write(factors: Factors, used: _Used, b: int, amounts: np.ndarray, w: np.ndarray) -> None:
    """Add those amounts of the block's terms to w."""
    terms = used.terms
    for t in range(used.starts[b], used.starts[b + 1]):
        if amounts[terms[t, 0]] != 0:
            add_term(factors, terms[t, 1], terms[t, 2], terms[t, 3], amounts[terms[t, 0]], w)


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
    alpha: np.ndarray,
    w: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for b in range(len(blocks.caps)):
        _clear(used, b, scratch)
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            add_row(rows, blocks.members[m], alpha[blocks.members[m]], scratch)
        _write(factors, used, b, scratch, w)


@njit(nogil=True, fastmath=FAST)
def _fill_products(
    factors: Factors,
    rows: FlatRows,
    blocks: Blocks,
    used: _Used,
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
                _write(factors, used, b, scratch, zeros)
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
        _write(factors, used, b, scratch, w)
    return gaps
