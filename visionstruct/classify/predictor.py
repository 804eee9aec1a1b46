"""A class model, applied to descriptors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from visionstruct.features.cache import Extractor
from visionstruct.persistence.archive import storable
from visionstruct.ssvm.gram import Expansion


@storable("class-predictor/1")
@dataclass(frozen=True, eq=False)
class ClassPredictor:
    extractor: Extractor
    classes: tuple[Any, ...]
    weights: np.ndarray | Expansion  # (features, classes), or a kernel expansion
    sources: np.ndarray | None = None  # the training image of each of the expansion's points

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        return self.weights(vectors) if callable(self.weights) else vectors @ self.weights
