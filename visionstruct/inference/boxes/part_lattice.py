"""Which cell each part of a box lies on, for every size that is searched."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GROUP_SIZES = 16  # more share one bound, but loosen it


class Lattice(NamedTuple):
    sizes: np.ndarray  # (sizes, 2): width and height in cells
    offsets: np.ndarray  # (sizes, parts, 2): each part's row and column, from a patch's corner
    groups: np.ndarray  # (groups, 3): a component, its first size, and one past its last
    spans: np.ndarray  # (groups, parts, 4): the first and last row, then column, of each part
    reach: tuple[int, int]  # the rows and the columns that surround the centres
    bands: np.ndarray  # (down, 2): the first and the last row of each row of parts
    depth: int  # a power of two that no band's rows exceed
    reads: np.ndarray  # (3, count): part, row, column; each size's, then each group's distinct ones
    stops: np.ndarray  # (groups, parts + 1): where each part's reads begin, and the last one's end


def make_lattice(down: int, across: int, sizes: np.ndarray, owned: Sequence[range]) -> Lattice:
    """`down` and `across` count the ring of context. Each component owns a range of the sizes."""
    rows, columns = _spread(down, sizes[:, 1]), _spread(across, sizes[:, 0])
    reach = int(np.abs(rows).max()), int(np.abs(columns).max())
    both = np.broadcast_arrays(rows[:, :, None] + reach[0], columns[:, None, :] + reach[1])
    offsets = np.stack(both, axis=-1).reshape(len(sizes), -1, 2)
    groups = [
        (component, some[0], some[-1] + 1)
        for component, own in enumerate(owned)
        for some in np.array_split(own, math.ceil(len(own) / GROUP_SIZES))
    ]
    spans = [
        np.stack([offsets[first:end].min(axis=0), offsets[first:end].max(axis=0)], axis=-1)
        for _, first, end in groups
    ]
    bands = np.column_stack([rows.min(axis=0), rows.max(axis=0)]) + reach[0]
    depth = 1 << int(np.ptp(bands, axis=1).max()).bit_length()
    spanned = np.reshape(spans, (len(groups), -1, 4))
    return Lattice(
        sizes, offsets, np.array(groups), spanned, reach, bands, depth, *_reads(offsets, groups)
    )


def _reads(
    offsets: np.ndarray, groups: Sequence[tuple[int, int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    parts = offsets.shape[1]
    numbered = np.dstack([np.broadcast_to(np.arange(parts), offsets.shape[:2]), offsets])
    reads, stops = [numbered.reshape(-1, 3)], []
    for _, first, end in groups:
        distinct = np.unique(numbered[first:end].reshape(-1, 3), axis=0)
        stops.append(sum(map(len, reads)) + np.searchsorted(distinct[:, 0], range(parts + 1)))
        reads.append(distinct)
    return np.ascontiguousarray(np.concatenate(reads).T, np.int32), np.array(stops)


def _spread(parts: int, lengths: np.ndarray) -> np.ndarray:
    middles = (np.arange(parts) - 0.5) / (parts - 2)
    return np.floor(middles * lengths[:, None]).astype(np.int64) - lengths[:, None] // 2


def boxes_at(sizes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """x0, y0, x1, y1 in cells, along a new last axis. The arguments broadcast."""
    x0, y0 = columns - sizes[..., 0] // 2, rows - sizes[..., 1] // 2
    return np.stack(np.broadcast_arrays(x0, y0, x0 + sizes[..., 0], y0 + sizes[..., 1]), axis=-1)
