"""A fitted `StructuredSVM`, as its model file holds it."""

from dataclasses import dataclass

import numpy as np

from visionstruct.persistence.archive import storable
from visionstruct.ssvm.problem import Problem
from visionstruct.summary import Certificate


@storable("structured-svm/2")
@dataclass(frozen=True, eq=False)
class SavedSVM:
    problem: Problem  # as the user gave it
    fitted_problem: Problem
    parameters: dict[str, str | float | None]
    w: np.ndarray
    history: tuple[Certificate, ...]
    C: float  # as given or chosen
    classes: np.ndarray | None
    feature_names: tuple[str, ...] | None
