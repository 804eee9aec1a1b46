"""The localizer of the first file format: a grid of bins over each box, at a list of sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from visionstruct.persistence.archive import storable

_OVERHANG = 1.1  # a size up to this many times a grid's is cut to fit it
_VOTING_REACH = 5  # temperatures below a box's score, past which another has no vote


@storable("parts-layout/1")
@dataclass(frozen=True, eq=False)
class PartsLayout:
    """φ is a bias, then the sums of bins over the box and a ring of context, divided by √area."""

    down: int  # bins, the ring included
    across: int
    sizes: np.ndarray  # (count, 2): width and height in cells

    def __post_init__(self) -> None:
        if min(self.down, self.across) < 3 or self.sizes.shape[1:] != (2,) or self.sizes.min() < 1:
            raise ValueError("a parts layout needs a bin within its ring, and positive sizes")

    def detect(
        self,
        cells: np.ndarray,
        w: np.ndarray,
        limit: int,
        floor: float,
        overlap: float,
        temperature: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Boxes in cells and their scores, by greedy suppression and box voting."""
        tables, reach = list(self._tables(cells, w)), _VOTING_REACH * temperature
        lowest = min(floor, max(table.max() for _, table in tables)) - reach
        places = [(size, np.argwhere(table >= lowest)[:, ::-1]) for size, table in tables]
        boxes = np.concatenate([np.hstack([corners, corners + size]) for size, corners in places])
        scores = np.concatenate([table[table >= lowest] for _, table in tables])
        order = np.argsort(-scores, kind="stable")
        boxes, scores = boxes[order], scores[order]
        left, kept, voted = np.arange(max(int(np.sum(scores > floor)), 1)), list[float](), []
        while len(left) and len(kept) < limit:
            box, score = boxes[left[0]], scores[left[0]]
            near = np.flatnonzero((scores <= score) & (scores > score - reach))
            near = near[_overlaps(box, boxes[near]) > 0.5]
            voted.append(np.average(boxes[near], 0, np.exp((scores[near] - score) / temperature)))
            kept.append(score)
            left = left[_overlaps(box, boxes[left]) <= overlap]
        return np.array(voted), np.array(kept)

    def response(self, cells: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The best score of any box centred on each cell. The border gets the lowest."""
        heat = np.full(cells.shape[:2], -np.inf)
        for (width, height), table in self._tables(cells, w):
            centres = heat[height // 2 :, width // 2 :][: table.shape[0], : table.shape[1]]
            np.maximum(centres, table, out=centres)
        return np.where(np.isinf(heat), heat[np.isfinite(heat)].min(), heat)

    def _tables(self, cells: np.ndarray, w: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each size, and its score at each top left corner.

        The bins' sums telescope into one integral image for each corner of a bin.
        """
        grid = np.array(cells.shape[1::-1])
        fitting = (self.sizes <= grid * _OVERHANG).all(axis=1)
        sizes = np.minimum(self.sizes[fitting] if fitting.any() else self.sizes, grid)
        weights = np.pad(w[1:].reshape(self.down, self.across, -1), ((1, 1), (1, 1), (0, 0)))
        responses = np.tensordot(np.diff(np.diff(weights, axis=0), axis=1), cells, (2, 2))
        pad_x, pad_y = -_edges(grid[0], self.across)[0], -_edges(grid[1], self.down)[0]
        margins = (0, 0), (0, 0), (pad_y + 1, pad_y), (pad_x + 1, pad_x)
        integrals = np.pad(responses, margins).cumsum(axis=2).cumsum(axis=3)
        i, j = np.ogrid[: self.down + 1, : self.across + 1]
        for size in sizes:
            ys, xs = pad_y + _edges(size[1], self.down), pad_x + _edges(size[0], self.across)
            shape = tuple((grid - size + 1)[::-1])
            shifted = np.lib.stride_tricks.sliding_window_view(integrals, shape, axis=(2, 3))
            yield size, shifted[i, j, ys[i], xs[j]].sum(axis=(0, 1)) / np.sqrt(size.prod()) + w[0]


def _edges(length: int, bins: int) -> np.ndarray:
    """Of the bins along a side, the two of the ring included."""
    inner = bins - 2
    edges = (np.arange(inner + 1) * length + inner // 2) // inner
    ring = max(edges[1], 1)
    return np.array([-ring, *edges, length + ring])


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = others.T
    width = (np.minimum(x1, box[2]) - np.maximum(x0, box[0])).clip(0)
    shared = width * (np.minimum(y1, box[3]) - np.maximum(y0, box[1])).clip(0)
    return shared / ((x1 - x0) * (y1 - y0) + (box[2] - box[0]) * (box[3] - box[1]) - shared)
