"""Novelty detection: whether an image is unlike all of a model's training images.

A few statistics that ignore the exposure describe it: its contrast at each scale, whether its
details are bright or dark, and its tint. It is unfamiliar if its nearest training image is much
further off than training images of different groups are from each other, or if it is
clearly nearer to a copy of one with inverted contrast or another magnification.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from visionstruct.datasets.images.source import ImageSource
from visionstruct.features.grids import halved
from visionstruct.features.views import sampled
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit

MOST_REFERENCES = 1000  # the most training images that a new one is compared with
MARGIN = 1.3  # the limit, as a multiple of the 95th percentile of nearest-neighbour distances
SHORTEST_LIMIT = 4.0  # the least limit, in standard deviations, for images that hardly vary
FEW_GROUPS = 3  # the limit doubles at this many groups, since few images show little variety
# Keyed by `native`; whole scenes differ more by chance than textures.
LEADS = {True: 1.0, False: 2.0}
_SIDE, _SCALES = 128, 5  # the described picture's side in pixels, and its pyramid's levels
# The least standard deviation of each statistic.
_FLOORS = np.repeat([0.12, 0.2, 0.1], [_SCALES, _SCALES + 1, 2])


def describe(native: bool, image: ImageSource) -> np.ndarray:
    """Return the image's statistics, then those of its inverted and rescaled copies, as rows.

    `native`: whether the model sees an image at its own scale, and not resized to a grid.
    """
    grey, means = _grey(_seen(native, image))
    altered = [(-grey, grey.max() + grey.min() - means)]
    if native and min(grey.shape) >= 16:
        middle = Image.fromarray(grey[tuple(slice(n // 4, n // 4 + n // 2) for n in grey.shape)])
        altered += [(halved(grey), means), (np.array(middle.resize(grey.shape[::-1])), means)]
    return np.array([_statistics(*one) for one in [(grey, means), *altered]])


def _seen(native: bool, image: ImageSource) -> np.ndarray:
    width, height = (max(round(n * _SIDE / max(image.size)), 1) for n in image.size)
    return sampled(image) if native else image.channels((width, height))


def _grey(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey picture, and the means of three channels."""
    weights = np.full(channels.shape[2], 1 / channels.shape[2], np.float32)
    grey = (channels.reshape(-1, len(weights)) @ weights).reshape(channels.shape[:2])
    return grey, np.resize(channels[::4, ::4].mean(axis=(0, 1)), 3)


def _statistics(grey: np.ndarray, means: np.ndarray) -> np.ndarray:
    grey = grey - grey.mean()
    spread = np.float32(_moments(grey)[0] + 1e-6)
    tint = np.diff(means) / (np.abs(means).mean() + spread)
    grey /= spread
    energies, skews = np.zeros(_SCALES), np.append(np.zeros(_SCALES), _moments(grey)[1])
    for scale in range(_SCALES):
        if min(grey.shape) >= 4:
            deviation, skews[scale] = _moments(_band(grey))
            energies[scale], grey = np.log(deviation + 0.003), halved(grey)
    return np.concatenate([energies, skews, tint], dtype=np.float32)


@njit(nogil=True, fastmath=True)
def _band(grey: np.ndarray) -> np.ndarray:
    """Return each inner pixel less the mean of its four neighbours."""
    band = np.empty((grey.shape[0] - 2, grey.shape[1] - 2), np.float32)
    for y in range(len(band)):
        above, own, below = grey[y], grey[y + 1], grey[y + 2]
        for x in range(band.shape[1]):
            around = above[x + 1] + below[x + 1] + own[x] + own[x + 2]
            band[y, x] = own[x + 1] - around * np.float32(0.25)
    return band


@njit(nogil=True, fastmath=True)
def _moments(plane: np.ndarray) -> tuple[float, float]:
    """Return the standard deviation, and the skew about zero on a compressed scale."""
    first = second = third = 0.0
    for y in range(len(plane)):
        a = b = c = np.float32(0)
        for x in range(plane.shape[1]):
            value = plane[y, x]
            a, b, c = a + value, b + value * value, c + value * value * value
        first, second, third = first + float(a), second + float(b), third + float(c)
    first, second, third = first / plane.size, second / plane.size, third / plane.size
    return np.sqrt(max(second - first * first, 0)), np.arcsinh(third / (second + 1e-9) ** 1.5)


@storable("appearance/1")
@dataclass(frozen=True, eq=False)
class Appearance:
    native: bool
    references: np.ndarray  # the training images' statistics, whitened
    altered: np.ndarray  # the same for their altered copies
    whitening: np.ndarray
    limit: float  # an image is familiar within this distance of a reference
    lead: float  # unless an altered copy is nearer by this much

    def place(self, image: ImageSource) -> np.ndarray:
        return _statistics(*_grey(_seen(self.native, image))) @ self.whitening

    def is_unlike(self, image: ImageSource) -> bool:
        place = self.place(image)
        counted = np.eye(len(place))
        if image.unzoomed:  # resampling itself changes the finest scale
            finest = np.linalg.qr(self.whitening[[0, _SCALES]].T)[0]
            counted -= finest @ finest.T
        own, altered = (
            np.linalg.norm((rows - place) @ counted, axis=1).min()
            for rows in (self.references, self.altered)
        )
        return bool(own > min(self.limit, altered + self.lead))


def fit_appearance(native: bool, rows: Sequence[np.ndarray], groups: Sequence[int]) -> Appearance:
    from scipy.spatial.distance import cdist

    vectors, apart = np.array([own[0] for own in rows]), np.not_equal.outer(groups, groups)
    # Whiten by the differences between nearest neighbours, and not by those between kinds of image.
    distances = np.where(apart, cdist(vectors / _FLOORS, vectors / _FLOORS), np.inf)
    steps = (vectors - vectors[distances.argmin(axis=1)]) * apart.any()
    covariance = steps.T @ steps / (2 * len(steps)) + np.diag(_FLOORS**2)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
    references, altered = vectors @ whitening, np.vstack([own[1:] for own in rows]) @ whitening
    nearest = np.where(apart, cdist(references, references), np.inf).min(axis=1)
    usual = float(np.percentile(nearest, 95)) if apart.any() else 0
    limit = max(MARGIN * usual, SHORTEST_LIMIT) * (1 + FEW_GROUPS / len(set(groups)))
    return Appearance(native, references, altered, whitening, limit, LEADS[native])
