"""The compiled loops of `term_set`: those of `row_qp`, with each term read once for a block."""

from typing import NamedTuple

import numpy as np

from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm import row_qp
from visionstruct.ssvm.factors import Factors, locate
from visionstruct.ssvm.qp import FAST, Blocks, solve_block
from visionstruct.ssvm.row_qp import Products, add_row, row_dot
from visionstruct.ssvm.vectors import FlatRows


class Table(NamedTuple):
    """The nodes' features, one node after another."""

    values: np.ndarray
    places: np.ndarray  # each value's feature; empty if the nodes are dense
    pairwise: np.ndarray  # the value of each pairwise term


class Used(NamedTuple):
    """Block b's planes use the terms `terms[starts[b]:starts[b + 1]]`."""

    terms: np.ndarray  # a row each: the term, the span of its values, and its first weight
    starts: np.ndarray


@njit(nogil=True)
def used_terms(
    factors: Factors,
    features: int,
    rows: FlatRows,
    blocks: Blocks,
    owners: np.ndarray,
    seen: np.ndarray,
) -> Used:
    _, columns, row_starts = rows
    terms, starts = np.empty((row_starts[-1], 4), np.uint64), np.zeros(len(blocks.starts), np.int64)
    count = 0
    for b in range(len(starts) - 1):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            for k in range(row_starts[i], row_starts[i + 1]):
                if seen[columns[k]] != b:
                    start, end, column = locate(factors, owners[i], columns[k])
                    first = column if start == end else factors.pairwise + column * features
                    seen[columns[k]], terms[count, 0] = b, columns[k]
                    terms[count, 1], terms[count, 2], terms[count, 3] = start, end, first
                    count += 1
        starts[b + 1] = count
    return Used(terms, starts)


@njit(nogil=True, fastmath=FAST)
def _read(table: Table, used: Used, b: int, w: np.ndarray, products: np.ndarray) -> None:
    """Set `products` to the products of the block's terms with w."""
    terms, values, places = used.terms, table.values, table.places
    for t in range(np.uint64(used.starts[b]), np.uint64(used.starts[b + 1])):
        start, end, first = terms[t, 1], terms[t, 2], terms[t, 3]
        total = w[first] if start == end else 0.0
        if len(places):
            for k in range(start, end):
                total += values[k] * w[first + places[k]]
        else:
            for k in range(end - start):
                total += values[start + k] * w[first + k]
        products[terms[t, 0]] = total


@njit(nogil=True, fastmath=FAST)
def _write(table: Table, used: Used, b: int, amounts: np.ndarray, w: np.ndarray) -> None:
    """Add the block's terms to w, each times its entry of `amounts`."""
    terms, values, places, pairwise = used.terms, table.values, table.places, table.pairwise
    for t in range(np.uint64(used.starts[b]), np.uint64(used.starts[b + 1])):
        by, start, end, first = amounts[terms[t, 0]], terms[t, 1], terms[t, 2], terms[t, 3]
        if by == 0:
            continue
        if start == end:
            w[first] += by * pairwise[first]
        elif len(places):
            for k in range(start, end):
                w[first + places[k]] += by * values[k]
        else:
            for k in range(end - start):
                w[first + k] += by * values[start + k]


@njit(nogil=True)
def _erase(table: Table, used: Used, b: int, w: np.ndarray) -> None:
    """Set to zero all the weights that the block's terms touch."""
    terms, places = used.terms, table.places
    for t in range(np.uint64(used.starts[b]), np.uint64(used.starts[b + 1])):
        start, end, first = terms[t, 1], terms[t, 2], terms[t, 3]
        w[first] = 0
        if len(places):
            for k in range(start, end):
                w[first + places[k]] = 0
        else:
            for k in range(end - start):
                w[first + k] = 0


@njit(nogil=True, forceinline=True)
def _clear(used: Used, b: int, amounts: np.ndarray) -> None:
    for t in range(used.starts[b], used.starts[b + 1]):
        amounts[used.terms[t, 0]] = 0


@njit(nogil=True, fastmath=FAST)
def margins(
    table: Table,
    rows: FlatRows,
    blocks: Blocks,
    used: Used,
    w: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    products = np.empty(len(blocks.members))
    for b in range(len(blocks.caps)):
        _read(table, used, b, w, scratch)
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            products[blocks.members[m]] = row_dot(rows, blocks.members[m], scratch)
    return products


@njit(nogil=True, fastmath=FAST)
def add_planes(
    table: Table,
    rows: FlatRows,
    blocks: Blocks,
    used: Used,
    alpha: np.ndarray,
    w: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for b in range(len(blocks.caps)):
        _clear(used, b, scratch)
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            add_row(rows, blocks.members[m], alpha[blocks.members[m]], scratch)
        _write(table, used, b, scratch, w)


@njit(nogil=True, fastmath=FAST)
def fill_products(
    table: Table,
    rows: FlatRows,
    blocks: Blocks,
    used: Used,
    steps: Table,
    products: Products,
    unknown: np.ndarray,
    zeros: np.ndarray,
    scratch: np.ndarray,
) -> None:
    values, lines, places = products
    for b in range(len(blocks.caps)):
        for m in range(blocks.starts[b], blocks.starts[b + 1]):
            i = blocks.members[m]
            if unknown[i]:
                _clear(used, b, scratch)
                add_row(rows, i, 1.0, scratch)
                _write(steps, used, b, scratch, zeros)
                _read(table, used, b, zeros, scratch)
                for j in blocks.members[blocks.starts[b] : m + 1]:
                    product = row_dot(rows, j, scratch)
                    values[lines[i] + places[j]] = values[lines[j] + places[i]] = product
                _erase(table, used, b, zeros)


@njit(nogil=True, fastmath=FAST)
def sweep(
    table: Table,
    rows: FlatRows,
    blocks: Blocks,
    used: Used,
    steps: Table,
    offsets: np.ndarray,
    products: Products,
    alpha: np.ndarray,
    w: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Sweep over the blocks as `row_qp.sweep` does, for constraints that are held as terms."""
    work, gaps = row_qp.work_for(blocks), np.empty(len(order))
    for visit, b in enumerate(order):
        start, count = blocks.starts[b], blocks.starts[b + 1] - blocks.starts[b]
        _read(table, used, b, w, scratch)
        for k in range(count):
            i = blocks.members[start + k]
            work[0, k], work[1, k] = alpha[i], offsets[i] - row_dot(rows, i, scratch)
        first = products.lines[blocks.members[start]]
        gaps[visit] = solve_block(
            products.values, first, count, work, blocks.caps[b], blocks.ridges[b]
        )
        _clear(used, b, scratch)
        for k in range(count):
            i = blocks.members[start + k]
            if work[0, k] != alpha[i]:
                add_row(rows, i, work[0, k] - alpha[i], scratch)
                alpha[i] = work[0, k]
        _write(steps, used, b, scratch, w)
    return gaps
