"""A class model, applied to descriptors."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.views import Extractor
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.gram import Expansion

Label = str | int


@storable("class-predictor/1")
@dataclass(frozen=True, eq=False)
class ClassPredictor:
    extractor: Extractor
    classes: tuple[Label, ...]
    weights: np.ndarray | Expansion  # (features, classes), or a kernel expansion
    sources: np.ndarray | None = None  # the training image of each of the expansion's points

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return self.weights(vectors) if callable(self.weights) else vectors @ self.weights
