"""A Gaussian mixture over local descriptors, and the Fisher vector that it gives an image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from visionstruct.features.encoders import Affine, affine, unit
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit

HARD_STEPS, SOFT_STEPS = 6, 12  # the steps of k-means, and then of EM
VARIANCE_FLOOR = 1e-4  # flat patches would otherwise collapse a Gaussian
_NEGLIGIBLE = 12.0  # a Gaussian this far below the best log likelihood gets no posterior
_BLOCK = 512  # the rows scored at a time, so that they stay in cache


@storable("mixture/1")
@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians with diagonal covariances."""

    priors: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def fisher_vector(self, rows: np.ndarray) -> np.ndarray:
        """Compute the improved Fisher vector (Perronnin et al. 2010), then the soft counts."""
        mass, first, second = self.moments(rows)
        location = (first - mass * self.means) / np.sqrt(self.variances)
        spread = (second - 2 * self.means * first + mass * self.means**2) / self.variances - mass
        vector = (np.stack([location, spread / np.sqrt(2)]) / np.sqrt(self.priors)[:, None]).ravel()
        return np.append(unit(np.sign(vector) * np.sqrt(np.abs(vector))), unit(np.sqrt(mass)) / 2)

    def moments(
        self, rows: np.ndarray, reach: float = _NEGLIGIBLE
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each Gaussian's posterior mass, and its weighted sums of the rows and their
        squares.

        With a `reach` of 0, a row counts only for its likeliest Gaussian.
        """
        likelihood = self._log_likelihood
        mass, sums = np.zeros((len(self.priors), 1)), np.zeros(likelihood.weights.T.shape, "f")
        for start in range(0, len(rows), _BLOCK):
            powers = _with_squares(np.ascontiguousarray(rows[start : start + _BLOCK], np.float32))
            scores = powers @ likelihood.weights
            scores += likelihood.offset
            _accumulate(scores, scores.argmax(axis=1), np.float32(reach), powers, mass, sums)
        first, second = np.hsplit(sums, 2)
        return mass, first, second

    def reflection(self, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the order and the signs that turn a Fisher vector into that of `rows * signs`.

        None unless the mixture was fitted with these signs.
        """
        size, width = self.means.shape
        twins = np.roll(np.arange(size), size // 2)
        if not np.array_equal(self.means[twins], self.means * signs):
            return None
        places = np.arange(2 * size * width).reshape(2, size, width)
        order = np.append(places[:, twins], places.size + twins)
        return order, np.append(np.tile(signs, size), np.ones(size * (width + 1))).astype("f")

    @cached_property
    def _log_likelihood(self) -> Affine:
        """The map from a row and its squares to each Gaussian's log joint, less a constant."""
        weights = np.hstack([self.means / self.variances, -0.5 / self.variances])
        spreads = (self.means**2 / self.variances + np.log(self.variances)).sum(axis=1)
        return affine(np.ascontiguousarray(weights.T), np.log(self.priors) - spreads / 2)


def fit_mixture(rows: np.ndarray, size: int, seed: int, signs: np.ndarray | None = None) -> Mixture:
    """Fit by k-means and then EM.

    With `signs`, the second half of the Gaussians reflects the first, and the mixture describes
    the rows together with `rows * signs`.
    """
    copies = 1 if signs is None else 2
    count = max(min(size, len(rows) // 2) // copies, 1)

    def mixture(mass: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Mixture:
        means = means if signs is None else np.vstack([means, means * signs])
        priors = np.tile(mass.ravel() / (copies * mass.sum()), copies)
        return Mixture(priors, means, np.tile(variances, (copies, 1)))

    even = np.ones((count, rows.shape[1]))
    means = rows[np.random.default_rng(seed).choice(len(rows), count, replace=False)].astype(float)
    fitted = mixture(even[:, 0], means, even)
    for step in range(1, HARD_STEPS + SOFT_STEPS + 1):
        mass, first, second = fitted.moments(rows, 0 if step <= HARD_STEPS else _NEGLIGIBLE)
        if signs is not None:
            mass, second = mass[:count] + mass[count:], second[:count] + second[count:]
            first = first[:count] + first[count:] * signs
        mass += 1e-9  # a Gaussian may be left with no row
        means = first / mass
        variances = np.maximum(second / mass - means**2, 0) + VARIANCE_FLOOR
        hard = step < HARD_STEPS
        fitted = mixture(even[:, 0], means, even) if hard else mixture(mass, means, variances)
    return fitted


@njit(nogil=True)
def _with_squares(rows: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    powers = np.empty((len(rows), 2 * width), np.float32)
    for row in range(len(rows)):
        values, squares = powers[row, :width], powers[row, width:]
        for n in range(width):
            values[n], squares[n] = rows[row, n], rows[row, n] * rows[row, n]
    return powers


@njit(nogil=True, fastmath=True, error_model="numpy")
def _accumulate(
    scores: np.ndarray,
    likeliest: np.ndarray,
    reach: np.float32,
    powers: np.ndarray,
    mass: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row to the few Gaussians that share it. A matrix product would visit all."""
    near, shares = np.empty(len(mass) + 1, np.uint64), np.empty(len(mass), np.float32)
    for row in range(len(scores)):
        top, count, total = scores[row, likeliest[row]], np.uint64(0), np.float32(0)
        for k in range(len(mass)):
            near[count] = k
            count += np.uint64(scores[row, k] >= top - reach)
        for n in range(count):
            shares[n] = np.exp(scores[row, near[n]] - top)
            total += shares[n]
        for n in range(count):
            share, k = shares[n] / total, near[n]
            mass[k, 0] += share
            for column in range(sums.shape[1]):
                sums[k, column] += share * powers[row, column]
