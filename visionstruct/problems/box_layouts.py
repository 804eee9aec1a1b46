"""How a box pools cell features, and which boxes are searched. φ starts with a bias."""

from dataclasses import dataclass

import numpy as np

from visionstruct.inference.boxes.goal import Box, BoxSearch
from visionstruct.inference.boxes.histogram_search import HistogramSearch
from visionstruct.inference.boxes.lattice_search import LatticeSearch, pool_bins
from visionstruct.inference.boxes.strip_search import StripSearch
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.vectors import SparseVector, Vector

_OVERHANG = 1.1  # a size up to this many times a grid's is cut to fit it


@storable("whole-layout/1")
@dataclass(frozen=True, eq=False)
class WholeLayout:
    """One summed bin, searched over every box. `scale` brings a usual box's sum near one."""

    scale: float = 1.0

    def dimension(self, cells: np.ndarray) -> int:
        return 1 + cells.shape[2]

    def feature(self, cells: np.ndarray, box: Box) -> Vector:
        return np.append(1.0, self.scale * _summed(cells, box))

    def search(self, cells: np.ndarray, w: np.ndarray) -> BoxSearch:
        return StripSearch(self.response(cells, w), w[0])

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """What each cell adds to the score of a box that holds it."""
        return self.scale * (cells @ w[1:])

    def snap(self, box: np.ndarray, shape: tuple[int, ...]) -> Box:
        x0, y0 = np.clip(np.round(box[:2]), 0, (shape[1] - 1, shape[0] - 1))
        x1, y1 = np.clip(np.round(box[2:]), (x0 + 1, y0 + 1), (shape[1], shape[0]))
        return int(x0), int(y0), int(x1), int(y1)


@storable("count-layout/1")
@dataclass(frozen=True, eq=False)
class CountLayout(WholeLayout):
    """The kernel form of `WholeLayout`, on cells of counts: one atom per bin and count.

    An additive kernel between two regions depends on nothing else, so this is exact.
    """

    counts: int = 1  # one more than the largest count

    def points(self) -> np.ndarray:
        """The value that the kernel sees for each count."""
        return self.scale * np.arange(self.counts)[:, None]

    def dimension(self, cells: np.ndarray) -> int:
        return 1 + cells.shape[2] * self.counts

    def feature(self, cells: np.ndarray, box: Box) -> Vector:
        atoms = 1 + self.counts * np.arange(cells.shape[2]) + _summed(cells, box).astype(np.int64)
        return SparseVector(np.append(0, atoms), np.ones(len(atoms) + 1), self.dimension(cells))

    def search(self, cells: np.ndarray, w: np.ndarray) -> BoxSearch:
        return HistogramSearch(cells, w[1:].reshape(-1, self.counts), w[0])

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Each bin's mean gain per count, up to a quarter of the image's total."""
        table = w[1:].reshape(-1, self.counts)
        reach = np.ceil(cells.sum(axis=(0, 1)) / 4).astype(np.int64)
        return cells @ ((table[np.arange(len(table)), reach] - table[:, 0]) / np.maximum(reach, 1))


@storable("parts-layout/1")
@dataclass(frozen=True, eq=False)
class PartsLayout:
    """For the files of release 0.1: bins over the box and a ring of context, divided by √area."""

    down: int  # bins, the ring included
    across: int
    sizes: np.ndarray  # (count, 2): width and height in cells

    def __post_init__(self) -> None:
        # These may come from a file, and the compiled search does not check its indices.
        if min(self.down, self.across) < 3 or self.sizes.shape[1:] != (2,) or self.sizes.min() < 1:
            raise ValueError("a parts layout needs a bin within its ring, and positive sizes")

    def dimension(self, cells: np.ndarray) -> int:
        return 1 + self.down * self.across * cells.shape[2]

    def feature(self, cells: np.ndarray, box: Box) -> np.ndarray:
        feature = np.ones(self.dimension(cells), cells.dtype)
        feature[1:] = pool_bins(cells, box, self.down, self.across).ravel()
        return feature

    def search(self, cells: np.ndarray, w: np.ndarray) -> LatticeSearch:
        weights = w[1:].reshape(self.down, self.across, -1)
        return LatticeSearch(cells, weights, float(w[0]), self.sizes_for(cells.shape))

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The best score of any box centred on each cell. The border gets the lowest."""
        table = self.search(cells, w).table
        heat = np.full(cells.shape[:2], -np.inf)
        scores = table.scores.reshape(-1, table.stride)
        for (width, height), first in zip(table.sizes, table.first_rows, strict=False):
            own = scores[first : first + len(heat) - height + 1, : table.width - width + 1]
            centres = heat[height // 2 :, width // 2 :][: own.shape[0], : own.shape[1]]
            np.maximum(centres, own, out=centres)
        return np.where(np.isinf(heat), heat[np.isfinite(heat)].min(), heat)

    def sizes_for(self, shape: tuple[int, ...]) -> np.ndarray:
        """The sizes that fit a grid. Those that nearly fit, or all if none does, are cut to it."""
        limit = np.array([shape[1], shape[0]])
        fitting = (self.sizes <= limit * _OVERHANG).all(axis=1)
        return np.minimum(self.sizes[fitting] if fitting.any() else self.sizes, limit)

    def snap(self, box: np.ndarray, shape: tuple[int, ...]) -> Box:
        sizes = self.sizes_for(shape)
        corners = np.clip(
            np.round((box[:2] + box[2:] - sizes) / 2), 0, (shape[1], shape[0]) - sizes
        )
        candidates = np.hstack([corners, corners + sizes])
        x0, y0, x1, y1 = map(int, candidates[overlaps(box, candidates).argmax()])
        return x0, y0, x1, y1


Layout = WholeLayout | PartsLayout


def overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    return shared / (
        (others[:, 2:] - others[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared
    )


def _summed(cells: np.ndarray, box: Box) -> np.ndarray:
    return cells[box[1] : box[3], box[0] : box[2]].sum(axis=(0, 1), dtype=float)
