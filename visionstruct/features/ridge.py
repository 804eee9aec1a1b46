"""Ridge regression, with closed-form leave-one-group-out predictions."""

from collections.abc import Sequence

import numpy as np

from visionstruct.features.encoders import Affine, affine

RIDGES = (0.01, 0.03, 0.1, 0.3, 1.0)  # the penalties to try, for descriptors of about unit length
MOST_ROWS = 4000  # the most rows to fit on; the time is cubic in them


def fit_regression(
    vectors: np.ndarray, targets: np.ndarray, groups: Sequence[int]
) -> tuple[Affine, np.ndarray]:
    """Fit the regression. Return it, and each row's prediction when its group is left out."""
    if len(vectors) <= MOST_ROWS:
        return _leaving_out(vectors, targets, np.asarray(groups))
    names = np.random.default_rng(0).permutation(np.unique(groups))
    used = np.isin(groups, names[: max(len(names) * MOST_ROWS // len(vectors), 1)])
    regression, left_out = _leaving_out(vectors[used], targets[used], np.asarray(groups)[used])
    answers = regression(vectors)
    answers[used] = left_out
    return regression, answers


def _leaving_out(
    vectors: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> tuple[Affine, np.ndarray]:
    gram = (vectors @ vectors.T).astype(float) + 1  # with a constant feature
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    fits = []
    for ridge in RIDGES:
        inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        dual, errors = inverse @ targets, np.empty_like(targets)
        for own in members:
            errors[own] = np.linalg.solve(inverse[np.ix_(own, own)], dual[own])
        fits.append((dual, errors))
    dual, errors = min(fits, key=lambda fit: np.sum(fit[1] ** 2))
    return affine(vectors.T @ dual.astype(np.float32), dual.sum(axis=0)), targets - errors
