"""Maps that are fitted to training descriptors. scikit-learn fits them; a few arrays apply them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from visionstruct.persistence.archive import storable


@storable("affine/1")
@dataclass(frozen=True, eq=False)
class Affine:
    weights: np.ndarray
    offset: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1]).astype(np.float32, copy=False)
        return (rows @ self.weights + self.offset).reshape(*values.shape[:-1], -1)


def affine(weights: np.ndarray, offset: np.ndarray) -> Affine:
    return Affine(weights.astype(np.float32), offset.astype(np.float32))


def fit_projection(rows: np.ndarray, size: int, whiten: float = 0.0) -> Affine:
    """Fit PCA, scaled to a total variance of one. `whiten` runs from 0 (none) to 1 (full)."""
    from sklearn.decomposition import PCA

    with _quiet():
        pca = PCA(min(size, *rows.shape), svd_solver="covariance_eigh").fit(rows.astype(float))
    variances = np.nan_to_num(pca.explained_variance_) + 1e-9
    scales = (variances + 1e-3 * variances.mean()) ** (-whiten / 2)
    weights = pca.components_.T * scales / np.sqrt(variances @ scales**2)
    return affine(weights, -pca.mean_ @ weights)


@storable("vocabulary/1")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    closeness: Affine  # minus half the squared distance to each word, up to a constant

    def __len__(self) -> int:
        return len(self.closeness.offset)

    def words(self, values: np.ndarray) -> np.ndarray:
        return self.closeness(values).argmax(axis=-1)


def fit_vocabulary(rows: np.ndarray, size: int, seed: int) -> Vocabulary:
    from sklearn.cluster import MiniBatchKMeans

    with _quiet():
        kmeans = MiniBatchKMeans(min(size, len(rows)), n_init=1, random_state=seed).fit(rows)
    centres = kmeans.cluster_centers_
    return Vocabulary(affine(centres.T, -(centres**2).sum(axis=1) / 2))


def softmax(scores: np.ndarray) -> np.ndarray:
    # The floor keeps denormal numbers, which are very slow, out of later products.
    shares = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -30))
    return shares / shares.sum(axis=-1, keepdims=True)


def unit(vector: np.ndarray) -> np.ndarray:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence scikit-learn's warnings: a few iterations are enough, and flat images are valid."""
    from sklearn.exceptions import ConvergenceWarning

    with (
        threadpool_limits(1),
        warnings.catch_warnings(),
        np.errstate(invalid="ignore", divide="ignore"),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
