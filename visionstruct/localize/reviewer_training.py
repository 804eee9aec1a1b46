"""Teaching the reviewer, on the structured model's boxes and on shaken true ones."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.encoders import affine, softmax
from visionstruct.features.network import AdamW
from visionstruct.features.views import View
from visionstruct.localize.cells import Cells, Scene
from visionstruct.localize.finder import Finder, inside
from visionstruct.localize.reviewer import MOVE_UNIT, Reviewer, crops_of, sides_of, turned_moves
from visionstruct.metrics.detection import box_overlaps, covered

SHAKE = 0.1  # the deviation of a shaken edge, as a share of the side
OBJECT_OVERLAP, NEAR_OVERLAP = 0.5, 0.35  # from which a box holds an object, or can be moved to it
HIDDEN = 192, 96
BATCH, LEARNING_RATE, DECAY, DROPOUT = 128, 1.5e-3, 0.3, 0.2
EPOCHS, STEPS = 16, (200, 2000)
MOVE_WEIGHT = 0.5  # beside the cross-entropy


class Lessons(NamedTuple):
    crops: np.ndarray  # float16
    classes: np.ndarray  # one past the last for none
    moves: np.ndarray  # to the true box; NaN where none is near


def lessons_of(
    cells: Cells, finder: Finder, job: tuple[View, Objects, np.ndarray, int, Sequence[int]]
) -> Lessons:
    """The job gives how often to shake each object, and how many found boxes to take."""
    view, objects, shakes, count, seed = job
    scene, random = Scene(cells, view), np.random.default_rng(seed)
    true = np.repeat(objects.boxes, shakes, axis=0)
    boxes = inside(true + sides_of(true) * random.normal(0, SHAKE, true.shape), scene.size)
    if count:
        found = finder.find(scene, finer=False)
        # Sure hits teach less than the shaken boxes do, so mistakes come first.
        hit = box_overlaps(found.boxes, objects.boxes).max(axis=1, initial=0) >= OBJECT_OVERLAP
        order = np.argsort(hit * random.uniform(0, 3, len(hit)) - found.scores, kind="stable")
        boxes = np.vstack([boxes, found.boxes[order[:count]]])
    numbers = {model.label: k for k, model in enumerate(finder.models)}
    easy = objects.boxes[~objects.difficult]
    known = [
        numbers[a] for a, hard in zip(objects.labels, objects.difficult, strict=True) if not hard
    ]
    overlaps = np.column_stack([box_overlaps(boxes, easy), np.zeros(len(boxes))])
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    classes = np.where(overlap >= OBJECT_OVERLAP, np.array([*known, 0])[nearest], len(numbers))
    moves = (np.vstack([easy, np.zeros(4)])[nearest] - boxes) / sides_of(boxes) / MOVE_UNIT
    moves[overlap < NEAR_OVERLAP] = np.nan
    unsure = covered(boxes, objects.boxes[objects.difficult]).max(axis=1, initial=0) > NEAR_OVERLAP
    fair = ~unsure | (overlap >= OBJECT_OVERLAP)
    crops = crops_of(scene, boxes).astype(np.float16)
    return Lessons(crops[fair], classes[fair], moves[fair].astype(np.float32))


def fit_reviewer(
    cells: Cells, classes: int, turns: int, seed: int, lessons: Lessons, chosen: np.ndarray
) -> Reviewer:
    """On the `chosen` rows of the lessons."""
    random = np.random.default_rng(seed)
    sample = lessons.crops[random.permutation(chosen)[: 4 * BATCH]]
    seen = np.concatenate([cells.turned(sample, turn) for turn in range(turns)]).reshape(
        -1, cells.features
    )
    places = sample[0].size // cells.features
    deviation = seen.std(axis=0)
    mean, gain = (
        np.tile(seen.mean(axis=0), places),
        np.tile(1 / (deviation + deviation.mean() + 1e-3), places),
    )
    optimiser = AdamW([len(mean), *HIDDEN, 4 + classes + 1], LEARNING_RATE, DECAY, random)
    # Drawing masks afresh would cost more than the rest of a step.
    masks = ((random.random((4 * BATCH, len(mean))) >= DROPOUT) * gain / (1 - DROPOUT)).astype(
        np.float32
    )
    steps = int(np.clip(EPOCHS * len(chosen) / BATCH, *STEPS))
    for step in range(1, steps + 1):
        batch, turn = random.choice(chosen, BATCH), step % turns
        inputs = cells.turned(lessons.crops[batch], turn).reshape(BATCH, -1)
        inputs -= mean
        inputs *= masks[random.integers(3 * BATCH) :][:BATCH]
        moves = turned_moves(lessons.moves[batch], turn)
        optimiser.take(step, steps, inputs, partial(loss_slope, lessons.classes[batch], moves))
    (weights, offset), *later = optimiser.layers
    first = affine(weights * gain[:, None], offset - (mean * gain) @ weights)
    return Reviewer((first, *(affine(*layer) for layer in later)), turns)


def loss_slope(classes: np.ndarray, moves: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Of the mean cross-entropy, plus Huber's loss on the moves."""
    slope = np.hstack(
        [np.clip(np.nan_to_num(outputs[:, :4] - moves), -1, 1), softmax(outputs[:, 4:])]
    )
    slope[:, :4] *= MOVE_WEIGHT
    slope[np.arange(len(classes)), 4 + classes] -= 1
    return slope / len(classes)
