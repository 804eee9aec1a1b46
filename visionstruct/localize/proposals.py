"""Box proposals: the structured models of all classes, run over an image in one pass of tiles."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.inference.boxes.nms import nms
from visionstruct.inference.boxes.part_lattice import boxes_at
from visionstruct.inference.boxes.part_scan import peaks
from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.localize.cells import ImageCells
from visionstruct.localize.pyramid import ClassScale, Level, Pyramid, Span
from visionstruct.persistence.archive import storable
from visionstruct.problems.parts import Patch, Templates

SCORE_FLOOR = -1.5  # the lowest proposal; training pushes hard objects below −1 with the background
CONFIDENT_SCORE = -0.3  # every box above it is kept, however many there are
TOP_K = 100  # weaker boxes are limited to this many per tile, level and class
PROPOSAL_OVERLAP = 0.45  # a loose NMS limit, since a later step may prefer the second box
VOTE_TEMPERATURE = 0.1  # box voting refines a corner beyond the lattice's step
# With a box head, each object keeps several proposals, which vote after regression. The best one
# alone is nearly tied with others, so the seed would decide the box.
WIDE_OVERLAP, WIDE_TEMPERATURE, WIDE_FACTOR = 0.65, 0.2, 2


class Proposals(NamedTuple):
    boxes: np.ndarray  # in pixels
    scores: np.ndarray
    classes: np.ndarray
    places: np.ndarray  # (count, 3): the level, and the row and the column of the centre

    def take(self, rows: np.ndarray | slice) -> "Proposals":
        return Proposals(*(column[rows] for column in self))


def joined(parts: list[Proposals]) -> Proposals:
    return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


@storable("class-model/1", max_weak="doubtful")
@dataclass(frozen=True, eq=False)
class ClassModel:
    label: str
    scale: ClassScale
    templates: Templates
    w: np.ndarray
    max_weak: int  # the most proposals under `confident`, in an image of the training size

    def patch(self, cells: np.ndarray, level: int) -> Patch:
        return Patch(np.ascontiguousarray(cells), self.scale.terms(self.templates.sizes, level))

    def search(self, cells: np.ndarray, level: int) -> PartSearch:
        patch = self.patch(cells, level)
        return self.templates.search(patch, self.templates.posed(self.w, patch.terms.shape[1]))


@storable("finder/1", confident="sure", top_k="centres")
@dataclass(frozen=True, eq=False)
class Proposer:
    pyramid: Pyramid
    models: tuple[ClassModel, ...]
    floor: float = SCORE_FLOOR
    confident: float = CONFIDENT_SCORE
    top_k: int = TOP_K
    overlap: float = PROPOSAL_OVERLAP
    temperature: float = VOTE_TEMPERATURE

    def widened(self) -> "Proposer":
        """Return the same models, set to give more proposals that may overlap more."""
        models = tuple(replace(one, max_weak=WIDE_FACTOR * one.max_weak) for one in self.models)
        return replace(self, models=models, overlap=WIDE_OVERLAP, temperature=WIDE_TEMPERATURE)

    def propose(self, image: ImageCells, finer: bool = True) -> Proposals:
        """Propose each class's boxes, best first. `finer` also tries smaller sizes."""
        wanted = [self.pyramid.penalties(m.scale, image.size, finer) for m in self.models]
        found: list[list[Proposals]] = [[] for _ in self.models]
        for number in sorted({number for levels in wanted for number in levels}, reverse=True):
            level = self.pyramid.level(image.size, number)
            classes = [k for k, levels in enumerate(wanted) if number in levels]
            down, across = np.max([self.models[k].templates.lattice.reach for k in classes], axis=0)
            for x0, y0, x1, y1 in level.tiles():
                span = x0 - across, y0 - down, x1 + across, y1 + down
                cells = self.pyramid.describe(image, level, span)
                for k in classes:
                    own = self._in_tile(k, cells, level, (x0, y0, x1, y1), wanted[k][number])
                    found[k].append(own._replace(boxes=inside(own.boxes, image.size)))
        area = 1 if self.pyramid.grid else np.prod(image.size) / self.pyramid.lengths[1] ** 2
        limits = [round(model.max_weak * max(area, 1)) for model in self.models]
        return joined([self._suppressed(joined(f), n) for f, n in zip(found, limits, strict=True)])

    def _in_tile(
        self, k: int, cells: np.ndarray, level: Level, tile: Span, penalty: float
    ) -> Proposals:
        model, (x0, y0, x1, y1) = self.models[k], tile
        spare = np.subtract(cells.shape[:2], (y1 - y0, x1 - x0)) // 2
        top, left = spare - model.templates.lattice.reach
        search = model.search(
            cells[top : len(cells) - top, left : cells.shape[1] - left], level.number
        )
        limits = self.floor + penalty, self.confident + penalty, self.top_k
        scores, sizes = peaks(search, *limits)
        rows, columns = np.nonzero(np.isfinite(scores))
        boxes = boxes_at(model.templates.sizes[sizes[rows, columns]], rows + y0, columns + x0)
        places = np.column_stack([np.full_like(rows, level.number), rows + y0, columns + x0])
        values = scores[rows, columns].astype(float) - penalty
        return Proposals(boxes * level.cell, values, np.full_like(rows, k), places)

    def _suppressed(self, found: Proposals, max_weak: int) -> Proposals:
        overlaps = self.overlap, self.overlap
        kept, boxes = nms(found.boxes, found.scores, found.classes, overlaps, self.temperature)
        found = found.take(kept)._replace(boxes=boxes)
        return found.take(slice(np.count_nonzero(found.scores > self.confident) + max_weak))


def inside(boxes: np.ndarray, size: Size) -> np.ndarray:
    """Clip boxes to the image, keeping at least a pixel each way."""
    corner = np.clip(boxes[:, :2], 0, np.subtract(size, 1))
    return np.hstack([corner, np.clip(boxes[:, 2:], corner + 1, size)])
