"""Training the box head, on proposals and on jittered true boxes."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.features.encoders import affine, softmax
from visionstruct.features.network import AdamW, layer_shapes
from visionstruct.features.views import View
from visionstruct.localize.box_head import (
    DELTA_UNIT,
    PATCH_CELLS,
    BoxHead,
    crops_of,
    in_patches,
    sides_of,
)
from visionstruct.localize.cells import Cells, ImageCells, box_matrix
from visionstruct.localize.proposals import Proposals, inside
from visionstruct.metrics.detection import box_overlaps, covered
from visionstruct.persistence.compiled_cache import njit

JITTER = 0.1  # the deviation of a jittered edge, as a share of the side
# The overlaps from which a box counts as an object, and from which it is regressed to one.
OBJECT_OVERLAP, NEAR_OVERLAP = 0.5, 0.35
HIDDEN = 32, 96, 96  # the hidden layers; the first is applied to each patch
# The box head's AdamW settings and dropout rate.
BATCH, LEARNING_RATE, DECAY, DROPOUT = 128, 6e-3, 0.1, 0.2
EPOCHS, CLASS_EPOCHS = 7, 1.3  # the base number of epochs, and the extra for each class
STEPS = 200, 2400  # the limits on the steps, whatever the number of samples
REGRESSION_WEIGHT = 1.2  # relative to the cross-entropy
_STEP = np.float32(1 / 1024)  # crops are stored as int16, since numba has no float16


class Samples(NamedTuple):
    crops: np.ndarray  # int16, in units of _STEP
    classes: np.ndarray  # one past the last class means background
    deltas: np.ndarray  # the move to the true box; NaN where none is near


def samples_of(
    cells: Cells,
    labels: Sequence[str],
    job: tuple[View, Objects, np.ndarray, np.ndarray, Sequence[int]],
) -> Samples:
    """Cut one image's training crops: jittered copies of its objects, and the proposed boxes."""
    view, objects, copies, proposed, seed = job
    image, random = ImageCells(cells, view), np.random.default_rng(seed)
    true = np.repeat(objects.boxes, copies, axis=0)
    boxes = inside(true + sides_of(true) * random.normal(0, JITTER, true.shape), image.size)
    boxes = np.vstack([boxes, proposed])
    numbers = {label: k for k, label in enumerate(labels)}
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
    crops = np.rint(crops_of(image, boxes) / _STEP).clip(-32767, 32767).astype(np.int16)
    return Samples(crops[fair], classes[fair], deltas[fair].astype(np.float32))


def hard_boxes(
    found: Proposals, objects: Objects, count: int, random: np.random.Generator
) -> np.ndarray:
    """Choose `count` proposed boxes to learn from, with the hard negatives first.

    Hits add little to the jittered copies of the true boxes.
    """
    hit = box_overlaps(found.boxes, objects.boxes).max(axis=1, initial=0) >= OBJECT_OVERLAP
    order = np.argsort(hit * random.uniform(0, 3, len(hit)) - found.scores, kind="stable")
    return found.boxes[order[:count]]


def fit_box_head(
    cells: Cells, classes: int, symmetries: int, seed: int, samples: Samples, chosen: np.ndarray
) -> BoxHead:
    """Train the box head on the `chosen` rows of the samples."""
    random = np.random.default_rng(seed)
    sample = samples.crops[random.permutation(chosen)[: BATCH * 2]] * _STEP
    seen = np.concatenate([cells.transformed(sample, symmetry) for symmetry in range(symmetries)])
    seen, shape = seen.reshape(-1, cells.features), in_patches(sample, PATCH_CELLS).shape[1:]
    deviation = seen.std(axis=0)
    mean = np.resize(seen.mean(axis=0), shape)
    gain = np.resize(1 / (deviation + deviation.mean() + 1e-3), shape)
    sizes = [shape[1], *HIDDEN, 4 + classes + 1]
    optimiser = AdamW(layer_shapes(sizes, shape[0]), LEARNING_RATE, DECAY, random)
    # Dropout masks are drawn once and reused, since drawing costs more than the rest of a step.
    masks = (random.random((2 * BATCH, gain.size)) >= DROPOUT) * gain.ravel() / (1 - DROPOUT)
    masks, inputs = masks.astype(np.float32), np.empty((BATCH, *shape), np.float32)
    # A symmetry is a signed permutation, which transforming the numbers 1, 2, … reveals.
    counting = np.arange(1, gain.size + 1).reshape(sample[:1].shape)
    turned = [
        in_patches(cells.transformed(counting, n), PATCH_CELLS).ravel() for n in range(symmetries)
    ]
    orders = [((np.abs(own) - 1).astype(np.uint32), np.sign(own) * _STEP) for own in turned]
    crops = samples.crops.reshape(len(samples.crops), -1)
    steps = int(np.clip((EPOCHS + CLASS_EPOCHS * classes) * len(chosen) / BATCH, *STEPS))
    for step in range(1, steps + 1):
        batch, symmetry = random.choice(chosen, BATCH), step % symmetries
        gains = masks[random.integers(BATCH) :]
        _gather(crops, batch, *orders[symmetry], mean.ravel(), gains, inputs.reshape(BATCH, -1))
        deltas = samples.deltas[batch] @ box_matrix(symmetry)
        optimiser.take(step, steps, inputs, partial(_loss_gradient, samples.classes[batch], deltas))
    (weights, offset), *later = optimiser.layers
    first = affine(weights * gain[0, :, None], offset - (mean * gain)[0] @ weights)
    return BoxHead(((first, *(affine(*layer) for layer in later)),), symmetries)


@njit(nogil=True, fastmath=True)
def _gather(
    crops: np.ndarray,
    batch: np.ndarray,
    order: np.ndarray,
    units: np.ndarray,
    mean: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the batch's crops to `out`: rearranged, in their true units, centred and scaled."""
    moved = np.empty(len(order), np.int16)
    for row in range(len(batch)):
        own = crops[batch[row]]
        for n in range(len(order)):
            moved[n] = own[order[n]]
        for n in range(len(order)):
            out[row, n] = (np.float32(moved[n]) * units[n] - mean[n]) * gains[row, n]


def _loss_gradient(classes: np.ndarray, deltas: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the gradient of the mean cross-entropy, plus Huber's loss on the deltas."""
    gradient = np.hstack(
        [np.clip(np.nan_to_num(outputs[:, :4] - deltas), -1, 1), softmax(outputs[:, 4:])]
    )
    gradient[:, :4] *= REGRESSION_WEIGHT
    gradient[np.arange(len(classes)), 4 + classes] -= 1
    return gradient / len(classes)
