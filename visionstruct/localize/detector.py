"""A whole parts model, applied to an image: find, review, and report each object once."""

from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.records import Detections
from visionstruct.features.grids import resample
from visionstruct.features.views import View
from visionstruct.inference.boxes.nms import nms
from visionstruct.localize.cells import Cells, Scene
from visionstruct.localize.finder import Candidates, Finder, inside
from visionstruct.localize.reviewer import Opinions, Reviewer, sides_of
from visionstruct.persistence.archive import storable

ODDS_PER_MARGIN = 4.0  # log odds that mean about as much as a score of one
LOWEST_SCORE = -2.0
VOTE_TEMPERATURE = 0.2
HEAT_SIDE = 256  # the most cells along a heat map


@storable("detector/1")
@dataclass(frozen=True, eq=False)
class Detector:
    cells: Cells
    finder: Finder
    overlaps: tuple[float, float]  # the most that two boxes may have: of one class, and of two
    reviewer: Reviewer | None = None
    trust: float = 0.0  # the reviewer's share of a score
    stride: float = 0.0  # how much of its moves is taken
    odds_per_margin: float = ODDS_PER_MARGIN
    lowest: float = LOWEST_SCORE
    temperature: float = VOTE_TEMPERATURE

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(model.label for model in self.finder.models)

    def __call__(self, view: View) -> Detections:
        return self.decide(*self.look(view), view.size)

    def look(self, view: View) -> tuple[Candidates, Opinions | None]:
        scene = Scene(self.cells, view)
        found = self.finder.find(scene)
        return found, self.reviewer(scene, found.boxes, found.classes) if self.reviewer else None

    def decide(self, found: Candidates, opinions: Opinions | None, size: Size) -> Detections:
        boxes, scores, classes = found.boxes, found.scores, found.classes
        if opinions:
            scores = (1 - self.trust) * scores + self.trust * opinions.odds / self.odds_per_margin
            boxes = inside(boxes + self.stride * opinions.moves * sides_of(boxes), size)
        kept, boxes = nms(boxes, scores, classes, self.overlaps, self.temperature)
        wanted = scores[kept] > self.lowest
        wanted[np.unique(classes[kept], return_index=True)[1]] = True  # each class's best
        kept, labels = kept[wanted], self.labels
        return Detections(
            inside(boxes[wanted], size), tuple(labels[k] for k in classes[kept]), scores[kept]
        )

    def heat_map(self, view: View, label: str) -> np.ndarray:
        """The structured model's best score for a box centred on each cell."""
        scene, model = Scene(self.cells, view), self.finder.models[self.labels.index(label)]
        pyramid, (down, across) = self.finder.pyramid, model.templates.lattice.reach
        penalties = pyramid.penalties(model.scale, view.size, finer=False)
        levels = [pyramid.level(view.size, number) for number in penalties]
        shape = view.grid(min(max(levels[0].shape), HEAT_SIDE))
        heat = np.full(shape, -np.inf, np.float32)
        for level in levels:
            best = np.empty(level.shape, np.float32)
            for x0, y0, x1, y1 in level.tiles():
                span = x0 - across, y0 - down, x1 + across, y1 + down
                search = model.search(pyramid.describe(scene, level, span), level.number)
                best[y0:y1, x0:x1] = search.table().max(axis=(0, 1))
            heat = np.maximum(heat, resample(best, shape) - penalties[level.number])
        return heat
