"""Problems small enough to enumerate, and their optimum by the reference QP."""

import itertools
from dataclasses import dataclass

import numpy as np
from reference_qp import solve_primal

from visionstruct.inference.boxes.goal import NO_BOX
from visionstruct.problems.box import BoxProblem, targets_of
from visionstruct.problems.box_layouts import WholeLayout
from visionstruct.problems.class_blocks import MulticlassProblem
from visionstruct.problems.grid import VOID_SITE, GridProblem
from visionstruct.problems.parts import (
    CompletedParts,
    PartsProblem,
    Patch,
    Placement,
    Templates,
    Truth,
)
from visionstruct.ssvm.vectors import as_vector, dense


@dataclass
class Case:
    problem: object
    xs: list
    ys: list
    outputs: object  # (x, y_true) -> every labelling

    def feature(self, x, y):
        return dense(as_vector(self.problem.joint_feature(x, y)))

    def constraints(self, rescaled=False):
        listed = [
            (n, self.problem.loss(y, other), self.feature(x, y) - self.feature(x, other))
            for n, (x, y) in enumerate(zip(self.xs, self.ys, strict=True))
            for other in self.outputs(x, y)
        ]
        examples, losses, rows = map(np.array, zip(*listed, strict=True))
        return examples, losses, rows * losses[:, None] if rescaled else rows

    def optimum(self, C, slack="linear", rescaling="margin", signs=True):
        nonnegative = list(self.problem.nonnegative) if signs else []
        constraints = self.constraints(rescaling == "slack")
        return solve_primal(*constraints, C / len(self.ys), nonnegative, slack == "squared")

    def objective(self, w, C, slack="linear", rescaling="margin"):
        examples, losses, rows = self.constraints(rescaling == "slack")
        slacks = np.zeros(len(self.ys))
        np.maximum.at(slacks, examples, losses - rows @ w)
        return w @ w / 2 + C * np.mean(slacks ** (2 if slack == "squared" else 1))


def class_case(seed=0, count=12):
    random = np.random.default_rng(seed)
    costs = random.uniform(0.5, 2, (3, 3)) * (1 - np.eye(3))
    ys = np.arange(count) % 3
    xs = random.normal(size=(count, 4)) + np.eye(3, 4)[ys]
    return Case(MulticlassProblem(costs), xs, ys, lambda x, y: range(3))


def grid_labellings(x, y):
    valid = y != VOID_SITE
    for bits in itertools.product((0, 1), repeat=valid.sum()):
        labels = y.copy()
        labels[valid] = bits
        yield labels


def grid_input(random, shape, contrasts=2, layers=0, unaries=3):
    parts = (
        random.uniform(size=(2 * contrasts, *shape)),
        random.integers(0, 3, (layers, *shape)),
        random.normal(size=(unaries, *shape)),
    )
    return np.concatenate(parts)


def grid_case(seed=0, layers=0, count=4, **options):
    """The truth is near a chessboard, so the pairwise weights would like to be negative."""
    random = np.random.default_rng(seed)
    xs = [grid_input(random, (2, 3), layers=layers) for _ in range(count)]
    board = np.indices((2, 3)).sum(axis=0) % 2
    ys = [(board ^ (random.random((2, 3)) < 0.15)).astype(np.int8) for _ in xs]
    for x, y in zip(xs, ys, strict=True):
        x[-1] += y - 0.5
    ys[0][0, 0] = VOID_SITE
    return Case(GridProblem(2, layers, **options), xs, ys, grid_labellings)


def overlap(a, b):
    cells_a, cells_b = (set(itertools.product(range(*v[::2]), range(*v[1::2]))) for v in (a, b))
    return len(cells_a & cells_b) / len(cells_a | cells_b)


def all_boxes(shape):
    height, width = shape[:2]
    sizes = itertools.product(range(1, width + 1), range(1, height + 1))
    return [
        (x, y, x + w, y + h)
        for w, h in sizes
        for x in range(width - w + 1)
        for y in range(height - h + 1)
    ]


def box_outputs(x, y):
    boxes = all_boxes(x.shape)
    if y.box == NO_BOX:
        boxes = [box for box in boxes if not any(overlap(box, truth) for truth in y.truths)]
    return [NO_BOX, *boxes]


def box_case(layout=None, seed=0, **options):
    layout = layout or WholeLayout(0.5)
    random = np.random.default_rng(seed)
    xs, ys = [], []
    for boxes in ([(0, 0, 2, 2)], [(1, 1, 4, 3), (0, 0, 2, 1)], []):
        cells = random.integers(0, 3, (3, 4, 2)).astype(float)
        for x0, y0, x1, y1 in boxes:
            cells[y0:y1, x0:x1, 0] += 2
        targets = targets_of(boxes, [False] * len(boxes))
        xs += [cells] * len(targets)
        ys += targets
    return Case(BoxProblem(layout, **options), xs, ys, box_outputs)


def part_outputs(x, y):
    places = [Placement(0, 0, *place) for place in np.argwhere(y[0].overlaps[0] >= 0)]
    return [(None, None), *((place, place) for place in places)]


def parts_case(seed=0):
    """Three objects and two windows of background, each with 2 × 3 centres and two sizes."""
    random = np.random.default_rng(seed)
    templates = Templates(3, 3, np.array([[1, 2], [2, 2]]), ((0, 2),), None, 0.5)
    shape = *np.add((2, 3), 2 * np.array(templates.lattice.reach)), 2
    xs, ys = [], []
    for first in [Placement(0, 0, 1, 0, 1)] * 3 + [None] * 2:
        cells = random.integers(0, 3, shape).astype(np.float32)
        overlaps = random.uniform(-0.2, 0.7, (2, 2, 3))
        overlaps[1, 0, 1] = 0.9
        xs.append([Patch(cells, np.ones((2, 1), np.float32))])
        ys.append((Truth((overlaps,), 0.8, first) if first else Truth((overlaps,)), first))
    return Case(CompletedParts(PartsProblem(templates)), xs, ys, part_outputs)
