"""Which cell each part of a box lies on, for every size that is searched."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

GROUP_SIZES = 16  # the most sizes that share one bound; more would loosen it


class Lattice(NamedTuple):
    offsets: np.ndarray  # (sizes, parts, 2): each part's row and column, from a patch's corner
    groups: np.ndarray  # (groups, 3): a component, its first size, and one past its last
    spans: np.ndarray  # (groups, parts, 4): the first and last row, then column, of each part
    reach: tuple[int, int]  # the rows and the columns that surround the centres


def make_lattice(down: int, across: int, sizes: np.ndarray, owned: Sequence[range]) -> Lattice:
    """Lay out the cells that each part reads, for every box size.

    `down` and `across` count the ring of context. Each component owns a range of the sizes.
    """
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
    return Lattice(offsets, np.array(groups), np.reshape(spans, (len(groups), -1, 4)), reach)


def _spread(parts: int, lengths: np.ndarray) -> np.ndarray:
    middles = (np.arange(parts) - 0.5) / (parts - 2)
    return np.floor(middles * lengths[:, None]).astype(np.int64) - lengths[:, None] // 2


def boxes_at(sizes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return boxes as x0, y0, x1, y1 in cells, along a new last axis. The arguments broadcast."""
    x0, y0 = columns - sizes[..., 0] // 2, rows - sizes[..., 1] // 2
    return np.stack(np.broadcast_arrays(x0, y0, x0 + sizes[..., 0], y0 + sizes[..., 1]), axis=-1)
