"""A small network that takes a second look at each box: which class it holds, and its corners."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from visionstruct.datasets.batches import in_batches
from visionstruct.features.encoders import Affine
from visionstruct.features.network import outputs_of
from visionstruct.localize.cells import Scene
from visionstruct.persistence.archive import storable

CROP_CELLS = 10  # along each side of a box with its context, whatever its aspect
CONTEXT = 0.2  # of a side, added at each end
MOVE_UNIT = 0.1  # of a side: what an output of one moves an edge by
LONGEST_MOVE = 0.4  # of a side; the crop shows little beyond


class Opinions(NamedTuple):
    odds: np.ndarray  # the log odds that each box holds the class that it was found as
    moves: np.ndarray  # (boxes, 4): by how much of its side each edge should move


def crops_of(
    scene: Scene, boxes: np.ndarray, cells: int = CROP_CELLS, context: float = CONTEXT
) -> np.ndarray:
    return scene.describe(boxes + context * sides_of(boxes) * (-1, -1, 1, 1), (cells, cells))


def sides_of(boxes: np.ndarray) -> np.ndarray:
    """Width, height, width and height."""
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def turned_moves(moves: np.ndarray, turn: int) -> np.ndarray:
    """The same moves in a turned picture."""
    if turn & 4:
        moves = moves[:, [1, 0, 3, 2]]
    if turn & 2:
        moves = moves[:, [0, 3, 2, 1]] * np.array([1, -1, 1, -1], np.float32)
    return moves[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], np.float32) if turn & 1 else moves


@storable("reviewer/1")
@dataclass(frozen=True, eq=False)
class Reviewer:
    layers: tuple[Affine, ...]  # the last gives four moves, then a score for each class and none
    turns: int  # it averages over the turns below this
    cells: int = CROP_CELLS
    context: float = CONTEXT
    move_unit: float = MOVE_UNIT
    longest_move: float = LONGEST_MOVE

    def __call__(self, scene: Scene, boxes: np.ndarray, classes: np.ndarray) -> Opinions:
        parts = [self._outputs(scene, np.array(some)) for some in in_batches(iter(boxes))]
        moves, scores = np.hsplit(np.concatenate(parts).astype(float), [4])
        own = classes[:, None] == np.arange(scores.shape[1])
        odds = scores[own] - logsumexp(np.where(own, -np.inf, scores), axis=1)
        return Opinions(
            odds, np.clip(self.move_unit * moves, -self.longest_move, self.longest_move)
        )

    def _outputs(self, scene: Scene, boxes: np.ndarray) -> np.ndarray:
        crops, views = crops_of(scene, boxes, self.cells, self.context), []
        for turn in range(self.turns):
            outputs = outputs_of(
                self.layers, scene.cells.turned(crops, turn).reshape(len(crops), -1)
            )
            outputs[:, :4] = outputs[:, :4] @ turned_moves(np.eye(4), turn).T
            views.append(outputs)
        return np.mean(views, axis=0)
