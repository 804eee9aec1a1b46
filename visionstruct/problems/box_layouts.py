"""How a box of the layout `whole` pools its cells. φ starts with a bias."""

from dataclasses import dataclass

import numpy as np

from visionstruct.inference.boxes.goal import Box, BoxSearch
from visionstruct.inference.boxes.histogram_search import HistogramSearch
from visionstruct.inference.boxes.strip_search import StripSearch
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.vectors import SparseVector, Vector


@storable("whole-layout/1")
@dataclass(frozen=True, eq=False)
class WholeLayout:
    """Scores a box by the sum of its cells. `scale` brings a usual box's sum near one."""

    scale: float = 1.0

    def dimension(self, cells: np.ndarray) -> int:
        return 1 + cells.shape[2]

    def feature(self, cells: np.ndarray, box: Box) -> Vector:
        return np.append(1.0, self.scale * _summed(cells, box))

    def search(self, cells: np.ndarray, w: np.ndarray) -> BoxSearch:
        return StripSearch(self.response(cells, w), w[0])

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Return what each cell adds to the score of a box that holds it."""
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
        """Return the value that the kernel sees for each count."""
        return self.scale * np.arange(self.counts)[:, None]

    def dimension(self, cells: np.ndarray) -> int:
        return 1 + cells.shape[2] * self.counts

    def feature(self, cells: np.ndarray, box: Box) -> Vector:
        atoms = 1 + self.counts * np.arange(cells.shape[2]) + _summed(cells, box).astype(np.int64)
        return SparseVector(np.append(0, atoms), np.ones(len(atoms) + 1), self.dimension(cells))

    def search(self, cells: np.ndarray, w: np.ndarray) -> BoxSearch:
        return HistogramSearch(cells, w[1:].reshape(-1, self.counts), w[0])

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Map each cell's gain, from each bin's mean gain up to a quarter of its total count."""
        table = w[1:].reshape(-1, self.counts)
        reach = np.ceil(cells.sum(axis=(0, 1)) / 4).astype(np.int64)
        return cells @ ((table[np.arange(len(table)), reach] - table[:, 0]) / np.maximum(reach, 1))


def _summed(cells: np.ndarray, box: Box) -> np.ndarray:
    return cells[box[1] : box[3], box[0] : box[2]].sum(axis=(0, 1), dtype=float)
