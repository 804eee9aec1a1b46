"""Training the box head, on proposals and on jittered true boxes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.encoders import affine, softmax
from visionstruct.features.network import AdamW
from visionstruct.features.views import View
from visionstruct.localize.box_head import DELTA_UNIT, BoxHead, crops_of, sides_of
from visionstruct.localize.cells import Cells, ImageCells, box_matrix
from visionstruct.localize.proposals import Proposer, inside
from visionstruct.metrics.detection import box_overlaps, covered

JITTER = 0.1  # the deviation of a jittered edge, as a share of the side
OBJECT_OVERLAP, NEAR_OVERLAP = 0.5, 0.35  # from which a box holds an object, or is regressed to it
HIDDEN = 192, 96
BATCH, LEARNING_RATE, DECAY, DROPOUT = 128, 1.5e-3, 0.3, 0.2
EPOCHS, STEPS = 16, (200, 2000)
REGRESSION_WEIGHT = 0.5  # beside the cross-entropy


class Samples(NamedTuple):
    crops: np.ndarray  # float16
    classes: np.ndarray  # one past the last for none
    deltas: np.ndarray  # to the true box; NaN where none is near


def samples_of(
    cells: Cells, proposer: Proposer, job: tuple[View, Objects, np.ndarray, int, Sequence[int]]
) -> Samples:
    """The job gives how many jittered copies of each object, and how many proposals to take."""
    view, objects, copies, count, seed = job
    image, random = ImageCells(cells, view), np.random.default_rng(seed)
    true = np.repeat(objects.boxes, copies, axis=0)
    boxes = inside(true + sides_of(true) * random.normal(0, JITTER, true.shape), image.size)
    if count:
        found = proposer.propose(image, finer=False)
        # Confident hits add little to the jittered boxes, so hard negatives come first.
        hit = box_overlaps(found.boxes, objects.boxes).max(axis=1, initial=0) >= OBJECT_OVERLAP
        order = np.argsort(hit * random.uniform(0, 3, len(hit)) - found.scores, kind="stable")
        boxes = np.vstack([boxes, found.boxes[order[:count]]])
    numbers = {model.label: k for k, model in enumerate(proposer.models)}
    easy = objects.boxes[~objects.difficult]
    known = [
        numbers[a] for a, hard in zip(objects.labels, objects.difficult, strict=True) if not hard
    ]
    overlaps = np.column_stack([box_overlaps(boxes, easy), np.zeros(len(boxes))])
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    classes = np.where(overlap >= OBJECT_OVERLAP, np.array([*known, 0])[nearest], len(numbers))
    deltas = (np.vstack([easy, np.zeros(4)])[nearest] - boxes) / sides_of(boxes) / DELTA_UNIT
    deltas[overlap < NEAR_OVERLAP] = np.nan
    unsure = covered(boxes, objects.boxes[objects.difficult]).max(axis=1, initial=0) > NEAR_OVERLAP
    fair = ~unsure | (overlap >= OBJECT_OVERLAP)
    crops = crops_of(image, boxes).astype(np.float16)
    return Samples(crops[fair], classes[fair], deltas[fair].astype(np.float32))


def fit_box_head(
    cells: Cells, classes: int, symmetries: int, seed: int, samples: Samples, chosen: np.ndarray
) -> BoxHead:
    """On the `chosen` rows of the samples."""
    random = np.random.default_rng(seed)
    sample = samples.crops[random.permutation(chosen)[: 4 * BATCH]]
    seen = np.concatenate(
        [cells.transformed(sample, symmetry) for symmetry in range(symmetries)]
    ).reshape(-1, cells.features)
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
        batch, symmetry = random.choice(chosen, BATCH), step % symmetries
        inputs = cells.transformed(samples.crops[batch], symmetry).reshape(BATCH, -1)
        inputs -= mean
        inputs *= masks[random.integers(3 * BATCH) :][:BATCH]
        deltas = samples.deltas[batch] @ box_matrix(symmetry)
        optimiser.take(step, steps, inputs, partial(_loss_gradient, samples.classes[batch], deltas))
    (weights, offset), *later = optimiser.layers
    first = affine(weights * gain[:, None], offset - (mean * gain) @ weights)
    return BoxHead((first, *(affine(*layer) for layer in later)), symmetries)


def _loss_gradient(classes: np.ndarray, deltas: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Of the mean cross-entropy, plus Huber's loss on the deltas."""
    gradient = np.hstack(
        [np.clip(np.nan_to_num(outputs[:, :4] - deltas), -1, 1), softmax(outputs[:, 4:])]
    )
    gradient[:, :4] *= REGRESSION_WEIGHT
    gradient[np.arange(len(classes)), 4 + classes] -= 1
    return gradient / len(classes)
