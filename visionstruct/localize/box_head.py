"""The box head: a small network that classifies each proposal, and regresses its corners."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from visionstruct.datasets.batches import in_batches
from visionstruct.features.encoders import Affine
from visionstruct.features.network import outputs_of
from visionstruct.localize.cells import ImageCells, box_matrix
from visionstruct.persistence.archive import storable

CROP_CELLS = 10  # the cells along each side of a crop, whatever the box's aspect
PATCH_CELLS = 2  # the cells along each side of a patch; patches share the first layer
CONTEXT = 0.2  # the share of a side that is added at each end of a box
DELTA_UNIT = 0.1  # the share of a side by which an output of 1 moves an edge
MAX_DELTA = 0.4  # the largest move, as a share of a side; the crop shows little beyond


class HeadOutputs(NamedTuple):
    logits: np.ndarray  # the log odds that each box holds the class that it was proposed as
    deltas: np.ndarray  # (boxes, 4): the share of its side by which each edge should move


def crops_of(
    image: ImageCells, boxes: np.ndarray, cells: int = CROP_CELLS, context: float = CONTEXT
) -> np.ndarray:
    return image.describe(boxes + context * sides_of(boxes) * (-1, -1, 1, 1), (cells, cells))


def in_patches(crops: np.ndarray, side: int) -> np.ndarray:
    """Regroup (boxes, rows, columns, features) as (boxes, patches, all the features of a patch)."""
    count = crops.shape[1] // side
    blocks = crops.reshape(len(crops), count, side, count, -1).swapaxes(2, 3)
    return blocks.reshape(len(crops), count * count, -1)


def sides_of(boxes: np.ndarray) -> np.ndarray:
    """Return each box's width, height, width and height."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


@storable("reviewer/2", symmetries="turns", delta_unit="move_unit", max_delta="longest_move")
@dataclass(frozen=True, eq=False)
class BoxHead:
    # An ensemble. Each network gives four deltas, then a score for each class and for none.
    networks: tuple[tuple[Affine, ...], ...]
    symmetries: int  # it averages over this many dihedral transforms of a crop
    cells: int = CROP_CELLS
    context: float = CONTEXT
    delta_unit: float = DELTA_UNIT
    max_delta: float = MAX_DELTA
    patch: int = PATCH_CELLS

    def __call__(self, image: ImageCells, boxes: np.ndarray, classes: np.ndarray) -> HeadOutputs:
        parts = [self._outputs(image, np.array(some)) for some in in_batches(iter(boxes))]
        deltas, scores = np.hsplit(np.concatenate(parts).astype(float), [4])
        own = classes[:, None] == np.arange(scores.shape[1])
        logits = scores[own] - logsumexp(np.where(own, -np.inf, scores), axis=1)
        return HeadOutputs(
            logits, np.clip(self.delta_unit * deltas, -self.max_delta, self.max_delta)
        )

    def _outputs(self, image: ImageCells, boxes: np.ndarray) -> np.ndarray:
        crops, views = crops_of(image, boxes, self.cells, self.context), []
        for symmetry in range(self.symmetries):
            seen = in_patches(image.cells.transformed(crops, symmetry), self.patch)
            outputs = np.mean([outputs_of(layers, seen) for layers in self.networks], axis=0)
            outputs[:, :4] = outputs[:, :4] @ box_matrix(symmetry).T
            views.append(outputs)
        return np.mean(views, axis=0)
