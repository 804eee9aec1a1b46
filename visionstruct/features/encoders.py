"""Maps that are fitted to training descriptors. scikit-learn fits them; a few arrays apply them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from visionstruct.persistence.archive import storable

MIXTURE_STEPS = 12  # of EM; later ones change no accuracy
VARIANCE_FLOOR = 1e-4  # flat patches would otherwise collapse a Gaussian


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
    """Principal components with a total variance of one. `whiten` from 0 to 1 evens them out."""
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
    closeness: Affine  # to each word: minus half the squared distance, up to a shared term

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


@storable("mixture/1")
@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians with diagonal covariances."""

    priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def fisher_vector(self, rows: np.ndarray) -> np.ndarray:
        """The improved Fisher vector of Perronnin et al. 2010, then the Gaussians' shares."""
        moments = np.concatenate([rows, rows**2], axis=1)
        weights = np.concatenate([self.means / self.variances, -0.5 / self.variances], axis=1)
        offset = (
            np.log(self.priors)
            - (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1) / 2
        )
        shares = softmax(affine(weights.T, offset)(moments))
        mass = shares.sum(axis=0)[:, None]
        first, second = np.split(shares.T @ moments, 2, axis=1)
        location = (first - mass * self.means) / np.sqrt(self.variances)
        spread = (second - 2 * self.means * first + mass * self.means**2) / self.variances - mass
        vector = (np.stack([location, spread / np.sqrt(2)]) / np.sqrt(self.priors)[:, None]).ravel()
        return np.append(unit(np.sign(vector) * np.sqrt(np.abs(vector))), unit(np.sqrt(mass)) / 2)


def fit_mixture(rows: np.ndarray, size: int, seed: int) -> Mixture:
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(
        min(size, len(rows) // 2),
        covariance_type="diag",
        reg_covar=VARIANCE_FLOOR,
        max_iter=MIXTURE_STEPS,
        random_state=seed,
    )
    with _quiet():
        mixture.fit(rows)
    return Mixture(
        *(a.astype(float) for a in (mixture.weights_, mixture.means_, mixture.covariances_))
    )


def softmax(scores: np.ndarray) -> np.ndarray:
    # The floor keeps denormal numbers, which are very slow, out of later products.
    shares = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -30))
    return shares / shares.sum(axis=-1, keepdims=True)


def unit(vector: np.ndarray) -> np.ndarray:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


@contextmanager
def _quiet() -> Iterator[None]:
    """A few iterations are all that these maps need, and flat images are valid input."""
    from sklearn.exceptions import ConvergenceWarning

    with (
        threadpool_limits(1),
        warnings.catch_warnings(),
        np.errstate(invalid="ignore", divide="ignore"),
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
