"""A grid of which only some sites' labels are known, as they are from boxes.

y is those labels, and h a whole labelling that agrees with them. φ is the grid's own, of h, and Δ
counts the known sites alone.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from visionstruct.problems.class_grid import ClassGridProblem
from visionstruct.problems.grid import GridProblem
from visionstruct.ssvm.latent_problem import LatentProblem
from visionstruct.ssvm.problem import Bracket, labelling_of

_BINDING = -1e6  # a loss weight so negative that no known site changes its label


class PartlyKnown(NamedTuple):
    labels: np.ndarray  # with a first guess at the hidden sites
    choices: np.ndarray  # the class that a hidden site may take besides ground; 0 at a known site


class HiddenGridProblem(LatentProblem):
    """A grid problem whose unlabelled sites are latent variables.

    Any y but the truth is a whole labelling, and so its own h.
    """

    def __init__(self, grid: GridProblem | ClassGridProblem) -> None:
        self.grid, self.nonnegative, self.shard_size = grid, grid.nonnegative, grid.shard_size

    def joint_feature(self, x: Any, y: PartlyKnown | np.ndarray, h: np.ndarray) -> Any:
        return self.grid.joint_feature(x, h)

    def loss(self, y_true: PartlyKnown, y: PartlyKnown | np.ndarray) -> float:
        labels = y.labels if isinstance(y, PartlyKnown) else y
        return self.grid.loss(y_true.labels, np.where(y_true.choices, y_true.labels, labels))

    def initial_latent(self, x: Any, y: PartlyKnown) -> np.ndarray:
        return y.labels

    def latent_inference(self, x: Any, y: PartlyKnown, w: np.ndarray) -> np.ndarray:
        stakes = _BINDING * (y.choices == 0)
        found = labelling_of(self.grid.loss_augmented_inference(x, y.labels, w, stakes))
        return np.where((y.choices > 0) & ((found == 0) | (found == y.choices)), found, y.labels)

    def inference(self, x: Any, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self.grid.inference(x, w)
        return labels, labels

    def loss_augmented_inference(
        self, x: Any, y_true: PartlyKnown, w: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | Bracket:
        found = self.grid.loss_augmented_inference(x, y_true.labels, w, y_true.choices == 0)
        pair = labelling_of(found), labelling_of(found)
        return replace(found, labelling=pair) if isinstance(found, Bracket) else pair
