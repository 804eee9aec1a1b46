"""The default localizer, applied to an image: proposals, the box head, then NMS."""

from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.images.source import Size
from visionstruct.datasets.records import Detections
from visionstruct.features.grids import resample
from visionstruct.features.views import View
from visionstruct.inference.boxes.nms import nms
from visionstruct.inference.boxes.part_scan import table
from visionstruct.localize.box_head import BoxHead, HeadOutputs, sides_of
from visionstruct.localize.cells import Cells, ImageCells
from visionstruct.localize.proposals import Proposals, Proposer, inside
from visionstruct.persistence.archive import storable

LOGITS_PER_MARGIN = 4.0  # converts the box head's log odds to the scale of the SVM's scores
LOWEST_SCORE = -2.0  # boxes that score less are not reported
VOTE_TEMPERATURE = 0.2  # the softmax temperature with which suppressed boxes vote on the corners
HEAT_SIDE = 256  # the most cells along a heat map


@storable(
    "detector/1",
    proposer="finder",
    box_head="reviewer",
    head_weight="trust",
    delta_weight="stride",
    logits_per_margin="odds_per_margin",
)
@dataclass(frozen=True, eq=False)
class Detector:
    cells: Cells
    proposer: Proposer
    overlaps: tuple[float, float]  # the NMS limits: within a class, and between classes
    box_head: BoxHead | None = None
    head_weight: float = 0.0  # the box head's share of a score
    delta_weight: float = 0.0  # the share of its deltas that is applied
    logits_per_margin: float = LOGITS_PER_MARGIN
    lowest: float = LOWEST_SCORE
    temperature: float = VOTE_TEMPERATURE

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(model.label for model in self.proposer.models)

    def __call__(self, view: View) -> Detections:
        return self.decide(*self.raw_outputs(view), view.size)

    def raw_outputs(self, view: View) -> tuple[Proposals, HeadOutputs | None]:
        image = ImageCells(self.cells, view)
        found = self.proposer.propose(image)
        return found, self.box_head(image, found.boxes, found.classes) if self.box_head else None

    def decide(self, found: Proposals, head: HeadOutputs | None, size: Size) -> Detections:
        boxes, scores, classes = found.boxes, found.scores, found.classes
        if head:
            scores = (
                1 - self.head_weight
            ) * scores + self.head_weight * head.logits / self.logits_per_margin
            boxes = inside(boxes + self.delta_weight * head.deltas * sides_of(boxes), size)
        kept, boxes = nms(boxes, scores, classes, self.overlaps, self.temperature)
        wanted = scores[kept] > self.lowest
        # Always keep each class's best.
        wanted[np.unique(classes[kept], return_index=True)[1]] = True
        kept, labels = kept[wanted], self.labels
        return Detections(
            inside(boxes[wanted], size), tuple(labels[k] for k in classes[kept]), scores[kept]
        )

    def heat_map(self, view: View, label: str) -> np.ndarray:
        """Map the structured model's best score for a box centred on each cell."""
        image, model = ImageCells(self.cells, view), self.proposer.models[self.labels.index(label)]
        pyramid, (down, across) = self.proposer.pyramid, model.templates.lattice.reach
        penalties = pyramid.penalties(model.scale, view.size, finer=False)
        levels = [pyramid.level(view.size, number) for number in penalties]
        shape = view.grid(min(max(levels[0].shape), HEAT_SIDE))
        heat = np.full(shape, -np.inf, np.float32)
        for level in levels:
            best = np.empty(level.shape, np.float32)
            for x0, y0, x1, y1 in level.tiles():
                span = x0 - across, y0 - down, x1 + across, y1 + down
                search = model.search(pyramid.describe(image, level, span), level.number)
                best[y0:y1, x0:x1] = table(search).max(axis=(0, 1))
            heat = np.maximum(heat, resample(best, shape) - penalties[level.number])
        return heat
