"""One class's model on a single grid: the layout `whole`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.datasets.records import Detections
from visionstruct.features.cache import extract
from visionstruct.features.views import GridExtractor, View
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.parts_layout import PartsLayout
from visionstruct.problems.box import detect
from visionstruct.problems.box_layouts import CountLayout, WholeLayout
from visionstruct.ssvm.kernels import Kernel

MAX_DETECTIONS = 25  # per image and class; each one is a search from scratch
SCORE_FLOOR = -1.25  # training pushes the background below −1
SUPPRESSION_OVERLAP = 0.3  # well under the 0.5 of a hit, so that duplicates are rare


@storable("on-grid/1")
@dataclass(frozen=True, eq=False)
class OnGrid:
    """Cell features at one grid size. Each class has its own."""

    cells: GridExtractor
    grid: int

    def __call__(self, view: View) -> np.ndarray:
        return self.cells(view, self.grid)


@storable("box-predictor/2")
@dataclass(frozen=True, eq=False)
class BoxPredictor:
    label: str
    extractor: OnGrid
    layout: WholeLayout | PartsLayout
    w: np.ndarray  # with a kernel: the bias, then a coefficient per bin and count
    kernel: Kernel | None
    limit: int  # the most detections in an image
    floor: float = SCORE_FLOOR
    overlap: float = SUPPRESSION_OVERLAP
    temperature: float = 0.0  # for box voting, which only a `PartsLayout` has

    def detect(self, cells: ArrayLike, size: tuple[int, int]) -> Detections:
        cells = np.asarray(cells)
        layout, w = self._scorer(cells)
        if isinstance(layout, PartsLayout):
            limits = self.limit, self.floor, self.overlap
            boxes, scores = layout.detect(cells, w, *limits, self.temperature)
        else:
            search = layout.search(cells, w)
            found = detect(search, limit=self.limit, floor=self.floor, overlap=self.overlap)
            boxes, scores = np.array([f.point for f in found]), np.array([f.value for f in found])
        boxes = np.clip(boxes / np.tile(cells.shape[1::-1], 2), 0, 1) * np.tile(size, 2)
        # In an image of a few pixels, a box of cells may be less than one, or lie in the margin.
        boxes[:, :2] = np.minimum(boxes[:, :2], np.subtract(size, 1))
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
        return Detections(boxes, (self.label,) * len(scores), scores)

    def heat_map(self, cells: np.ndarray) -> np.ndarray:
        layout, w = self._scorer(cells)
        return layout.response(cells, w)

    def _scorer(self, cells: np.ndarray) -> tuple[WholeLayout | PartsLayout, np.ndarray]:
        if not (self.kernel and isinstance(self.layout, CountLayout)):
            return self.layout, self.w
        # A new image may hold larger counts than any training image did.
        layout = replace(self.layout, counts=int(cells.sum(axis=(0, 1)).max()) + 1)
        products = self.kernel(self.layout.points(), layout.points())
        return layout, np.append(self.w[0], self.w[1:].reshape(-1, self.layout.counts) @ products)


def detect_all(predictors: Sequence[BoxPredictor], view: View) -> Detections:
    extractors = {predictor.extractor.grid: predictor.extractor for predictor in predictors}
    cells = {grid: extract(extractor, view) for grid, extractor in extractors.items()}
    return best_first([p.detect(cells[p.extractor.grid], view.size) for p in predictors])


def best_first(found: Sequence[Detections]) -> Detections:
    scores = np.concatenate([part.scores for part in found])
    labels = [label for part in found for label in part.labels]
    order = np.argsort(-scores, kind="stable")
    boxes = np.concatenate([part.boxes for part in found])
    return Detections(boxes[order], tuple(labels[i] for i in order), scores[order])
