"""Localizing one class: an output is a box on the cell grid, or NO_BOX, whose φ is zero."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.inference.boxes.branch_and_bound import Found
from visionstruct.inference.boxes.goal import (
    NO_BOX,
    OVERLAP_LOSS,
    ZERO_ONE_LOSS,
    Box,
    BoxSearch,
    Goal,
    best_overlap,
    make_goal,
)
from visionstruct.problems.box_layouts import CountLayout, WholeLayout
from visionstruct.problems.lazy_input import RecentInput
from visionstruct.ssvm import vectors
from visionstruct.ssvm.problem import Bracket, Problem

LOSSES = {"overlap": OVERLAP_LOSS, "zero-one": ZERO_ONE_LOSS}
KEPT_FEATURES = 8  # the joint features cached per image; its examples share a few answers


class Target(NamedTuple):
    """A true box, or NO_BOX for the background, which competes with boxes that touch no object."""

    box: Box
    truths: tuple[Box, ...]  # every true box of the image, the difficult ones too


def targets_of(boxes: Sequence[Box], difficult: Sequence[bool]) -> list[Target]:
    """Make an image's examples: one per box that is not difficult, and one for its background."""
    easy = [box for box, hard in zip(boxes, difficult, strict=True) if not hard]
    return [Target(box, tuple(boxes)) for box in [*easy, NO_BOX]]


class BoxProblem(Problem):
    """Box localization with the overlap loss, and branch-and-bound as the oracle.

    Inputs are arrays (rows, columns, features). Keep an image's examples next to each other.
    """

    shard_size = 32  # an image's examples share one search, so a shard should hold several images

    def __init__(
        self, layout: WholeLayout, loss: str = "overlap", budget: int | None = None
    ) -> None:
        self.layout, self.loss_kind, self.budget = layout, LOSSES[loss], budget
        self._recent = RecentInput()

    def joint_feature(self, x: ArrayLike, y: Box | Target) -> vectors.Vector:
        box = y.box if isinstance(y, Target) else y
        cells, known = self._recent.open(x)
        if box not in known:
            if len(known) > KEPT_FEATURES:
                known.clear()
            known[box] = self.layout.feature(cells, box) if box != NO_BOX else self._zero(cells)
        return known[box]

    def loss(self, y_true: Target, y: Box | Target) -> float:
        box = y.box if isinstance(y, Target) else y
        if NO_BOX in (box, y_true.box):
            return float(box != y_true.box)
        overlap = best_overlap(box, np.array(y_true.truths))
        return 1 - overlap if self.loss_kind == OVERLAP_LOSS else float(overlap < 1)

    def inference(self, x: ArrayLike, w: np.ndarray) -> Box:
        return self.layout.search(np.asarray(x), w).best(make_goal(floor=0)).point

    def loss_augmented_inference(
        self, x: ArrayLike, y_true: Target, w: np.ndarray
    ) -> Box | Bracket:
        return self.batch_loss_augmented_inference([x], [y_true], w)[0]

    def batch_loss_augmented_inference(
        self, xs: Sequence[ArrayLike], ys: Sequence[Target], w: np.ndarray
    ) -> list[Box | Bracket]:
        answers, image = [], None
        for x, y in zip(xs, ys, strict=True):
            if x is not image:
                image, search, shared = x, self.layout.search(np.asarray(x), w), {}
            key = y.box == NO_BOX, y.truths
            if key not in shared:
                shared[key] = _answer(search.best(self.goal(y)))
            answers.append(shared[key])
        return answers

    def slack_rescaled_inference(
        self, x: ArrayLike, y_true: Target, w: np.ndarray
    ) -> Box | Bracket:
        margin = 1 - vectors.dot(w, self.joint_feature(x, y_true))
        found = self.layout.search(np.asarray(x), w).best(self.goal(y_true, margin))
        # Below zero, the true box itself is the maximiser.
        return _answer(found._replace(point=y_true.box) if found.value <= 0 else found)

    def goal(self, y_true: Target, margin: float = math.nan) -> Goal:
        """Pose the loss-augmented search. The floor is the value of "no object"."""
        if y_true.box == NO_BOX:
            return make_goal(self.loss_kind, avoid=y_true.truths, floor=0, budget=self.budget)
        floor = 1 if math.isnan(margin) else max(margin, 0)
        return make_goal(
            self.loss_kind, y_true.truths, margin=margin, floor=floor, budget=self.budget
        )

    def _zero(self, cells: np.ndarray) -> vectors.Vector:
        size = self.layout.dimension(cells)
        if isinstance(self.layout, CountLayout):
            return vectors.SparseVector(np.zeros(0, np.int64), np.zeros(0), size)
        return np.zeros(size, cells.dtype)


def detect(search: BoxSearch, *, limit: int, floor: float, overlap: float) -> list[Found]:
    """Find the best box, then more above `floor` that overlap earlier ones by at most `overlap`."""
    found = [search.best(make_goal())]
    while len(found) < limit:
        avoid = [earlier.point for earlier in found]
        following = search.best(make_goal(avoid=avoid, allowed_overlap=overlap, floor=floor))
        if following.point == NO_BOX:
            break
        found.append(following)
    return found


def _answer(found: Found) -> Box | Bracket:
    return Bracket(found.point, found.upper) if found.upper > found.value else found.point
