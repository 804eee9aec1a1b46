"""Which classes a whole picture is likely to hold. A patch of fur alone is no cat and no dog."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.features.encoders import Affine, affine
from visionstruct.features.views import Extractor, View
from visionstruct.persistence.archive import storable

RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0)  # for descriptors of length about one


@storable("gist/1")
@dataclass(frozen=True, eq=False)
class Gist:
    descriptor: Extractor
    regression: Affine

    def __call__(self, view: View) -> np.ndarray:
        return self.regression(self.descriptor(view))


def fit_regression(
    vectors: np.ndarray, targets: np.ndarray, groups: Sequence[int]
) -> tuple[Affine, np.ndarray]:
    """Ridge regression, and what it gives each row when that row's group is left out."""
    gram = (vectors @ vectors.T).astype(float) + 1  # with a constant feature
    members = [np.flatnonzero(np.equal(groups, group)) for group in set(groups)]
    fits = []
    for ridge in RIDGES:
        inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        dual, errors = inverse @ targets, np.empty_like(targets)
        for own in members:
            errors[own] = np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
        fits.append((dual, errors))
    dual, errors = min(fits, key=lambda fit: np.sum(fit[1] ** 2))
    return affine(vectors.T @ dual.astype(np.float32), dual.sum(axis=0)), targets - errors
