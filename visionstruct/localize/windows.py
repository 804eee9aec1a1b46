"""Training windows: a few levels around each true box, and around hard negatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.views import View
from visionstruct.inference.boxes.part_lattice import boxes_at
from visionstruct.localize.cells import Cells, ImageCells, box_matrix
from visionstruct.localize.proposals import ClassModel, Proposals, Proposer, inside
from visionstruct.localize.pyramid import Level, Pyramid
from visionstruct.localize.survey import level_of
from visionstruct.metrics.detection import box_overlaps, covered
from visionstruct.problems.parts import RULED_OUT, Patch, Placement, Truth

CLOSE_OVERLAP = 0.7  # a placement with this overlap counts as the true box
CLOSE_SHARE = 0.9  # or with this share of the best overlap, where the lattice fits poorly
BACKGROUND_OVERLAP = 0.3  # a placement with at most this overlap is background
HARD_SCORE = -1.1  # background above this score is mined: it has slack, or nearly
MAX_SHIFT = 0.3  # a window's centres reach this share of the object's side from its own
FINE_SIDE = 8  # with this many cells along a box, neighbouring levels are searched too


class Window(NamedTuple):
    """What the solver is given for one example."""

    patches: tuple[Patch, ...]
    truth: Truth


class Positive(NamedTuple):
    """An object of an image, and a symmetry to see it under."""

    model: int
    row: int
    symmetry: int


class HardNegative(NamedTuple):
    model: int
    score: float
    place: Sequence[int]  # the level, and the row and the column of the centre


@dataclass(frozen=True, eq=False)
class WindowSampler:
    """Cuts windows for each class. It runs on the workers."""

    cells: Cells
    proposer: Proposer

    def first_windows(
        self, job: tuple[View, Objects, Sequence[Positive], int, Sequence[int]]
    ) -> list[tuple[int, Window]]:
        """Cut the positive windows, and some random background for each class."""
        view, objects, positives, count, seed = job
        image, random = ImageCells(self.cells, view), np.random.default_rng(seed)
        windows = [(one.model, self._around(image, objects, one)) for one in positives]
        for k, model in enumerate(self.proposer.models * count):
            number = int(random.integers(*model.scale.levels, endpoint=True))
            level = self._pyramid.level(image.size, number)
            place = level.number, *random.integers(level.shape)
            windows.append(
                (k % len(self.proposer.models), self._background(image, objects, model, place))
            )
        return windows

    def proposals(self, view: View) -> Proposals:
        return self.proposer.propose(ImageCells(self.cells, view), finer=False)

    def hard_negatives(self, found: Proposals, objects: Objects, count: int) -> list[HardNegative]:
        """Return the `count` highest-scoring background boxes of each class."""
        rows: list[int] = []
        for k, model in enumerate(self.proposer.models):
            wrong = (found.classes == k) & (found.scores > HARD_SCORE)
            wrong &= _is_background(found.boxes, objects, model.label)
            rows += np.flatnonzero(wrong)[:count].tolist()
        return [HardNegative(found.classes[n], found.scores[n], found.places[n]) for n in rows]

    def windows_at(
        self, job: tuple[View, Objects, Sequence[HardNegative]]
    ) -> list[tuple[int, Window]]:
        view, objects, negatives = job
        image, models = ImageCells(self.cells, view), self.proposer.models
        return [(k, self._background(image, objects, models[k], at)) for k, _, at in negatives]

    @property
    def _pyramid(self) -> Pyramid:
        return self.proposer.pyramid

    def _background(
        self, image: ImageCells, objects: Objects, model: ClassModel, place: Sequence[int]
    ) -> Window:
        level = self._pyramid.level(image.size, place[0])
        patch, boxes, seen = self._patch(image, model, level, place[1:], 0, 0)
        allowed = seen & _is_background(boxes, objects, model.label).reshape(seen.shape)
        return Window((patch,), Truth((np.where(allowed, 0, RULED_OUT).astype(np.float32),)))

    def _around(self, image: ImageCells, objects: Objects, positive: Positive) -> Window:
        model, box = self.proposer.models[positive.model], objects.boxes[positive.row]
        rivals = np.array(objects.labels, str) == model.label
        sides = np.maximum(box[2:] - box[:2], 1) / self._pyramid.unit(image.size)
        own = np.clip(level_of(np.log(sides).mean(), model.scale.side), *model.scale.levels)
        fine = model.scale.side >= FINE_SIDE
        searched = self._pyramid.penalties(model.scale, image.size) if fine else {}
        patches, overlaps = [], []
        for number in [own, *(other for other in (own - 1, own + 1) if other in searched)]:
            level = self._pyramid.level(image.size, int(number))
            middle = ((box[:2] + box[2:]) / 2 / level.cell[:2]).astype(int)[::-1]
            shift = round(MAX_SHIFT * model.scale.side)
            patch, boxes, seen = self._patch(image, model, level, middle, shift, positive.symmetry)
            near = box_overlaps(box, boxes)[0]
            # A box that fits another object better is ruled out, and not counted as an error.
            fair = near >= box_overlaps(objects.boxes[rivals], boxes).max(axis=0)
            patches.append(patch)
            overlaps.append(np.where(fair & seen.ravel(), near, RULED_OUT).reshape(seen.shape))
        each = tuple(values.astype(np.float32) for values in overlaps)
        number = int(np.argmax([values.max() for values in each]))
        size, row, column = map(int, np.unravel_index(each[number].argmax(), each[number].shape))
        close = min(CLOSE_OVERLAP, CLOSE_SHARE * float(each[number].max()))
        return Window(tuple(patches), Truth(each, close, Placement(number, 0, size, row, column)))

    def _patch(
        self,
        image: ImageCells,
        model: ClassModel,
        level: Level,
        middle: Sequence[int],
        shift: int,
        symmetry: int,
    ) -> tuple[Patch, np.ndarray, np.ndarray]:
        """Return a patch, each placement's box in the image, and whether its centre lies inside."""
        reach = np.add(model.templates.lattice.reach, shift)[:: -1 if symmetry & 4 else 1]
        (top, left), (bottom, right) = middle - reach, middle + reach + 1
        cells = self._pyramid.describe(image, level, (left, top, right, bottom))
        steps = np.arange(-shift, shift + 1)
        boxes = boxes_at(model.templates.sizes[:, None, None], steps[:, None], steps)
        boxes = ((boxes - 0.5) @ box_matrix(symmetry).T + 0.5 + np.tile(middle[::-1], 2)).reshape(
            -1, 4
        )
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        seen = ((centres >= 0) & (centres <= level.shape[::-1])).all(axis=1)
        patch = model.patch(self.cells.transformed(cells, symmetry), level.number)
        return (
            patch,
            inside(boxes * level.cell, image.size),
            seen.reshape(-1, len(steps), len(steps)),
        )


def with_first(window: Window, first: Placement | None) -> Window:
    return Window(window.patches, replace(window.truth, first=first))


def _is_background(boxes: np.ndarray, objects: Objects, label: str) -> np.ndarray:
    own = np.array(objects.labels, str) == label
    clear = box_overlaps(boxes, objects.boxes[own]).max(axis=1, initial=0) <= BACKGROUND_OVERLAP
    unsure = objects.boxes[own & objects.difficult]  # crowds too, which hold many objects
    return clear & (covered(boxes, unsure).max(axis=1, initial=0) <= BACKGROUND_OVERLAP)
