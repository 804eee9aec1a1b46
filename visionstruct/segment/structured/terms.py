"""The unary and pairwise features of a grid, as one array."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visionstruct.inference.graphs import GRID_STEPS
from visionstruct.persistence.archive import storable
from visionstruct.sites.logits import Logits
from visionstruct.sites.pyramid import padded, smooth
from visionstruct.ssvm.gram import Expansion

CONTRAST_SCALES = (0.3, 2.0)  # the widths of the contrast terms, relative to `usual_step`
SUPERPIXEL_SITES = (16, 64)  # the sites in a superpixel, for each layer
COMPACTNESS = 0.05  # low, so that superpixels follow colour rather than the grid


@storable("grid-terms/2", has_classifier="guessed")
@dataclass(frozen=True, eq=False)
class Terms:
    usual_step: float  # the mean squared difference between neighbours in the training pictures
    scale: float  # scales every feature, so that one range of C suits any data
    has_classifier: bool  # whether there is a site classifier
    superpixel_sites: tuple[int, ...]
    kernel_map: Expansion | None = None
    contrast_scales: tuple[float, ...] = CONTRAST_SCALES
    compactness: float = COMPACTNESS
    even_borders: bool = True  # whether a site on the border takes its neighbour's sum of edges

    @property
    def contrasts(self) -> int:
        return len(self.contrast_scales) + 3 * self.has_classifier

    def __call__(self, picture: np.ndarray, evidence: Logits | np.ndarray) -> np.ndarray:
        """Compute the unary and pairwise features.

        `evidence` is the classifier's logits, or a stack of histogram features.
        """
        pairwise = self._pairwise(picture, evidence)
        layers = [_superpixels(picture, size, self.compactness) for size in self.superpixel_sites]
        unaries = _unaries(evidence, pairwise, self.even_borders)
        if self.kernel_map:
            mapped = self.kernel_map(unaries.reshape(len(unaries), -1).T)
            unaries = mapped.T.reshape(-1, *unaries.shape[1:])
        pairwise *= np.float32(self.scale)
        parts = pairwise.reshape(-1, *picture.shape[1:]), *layers, unaries * np.float32(self.scale)
        return np.concatenate(parts, dtype=np.float32)

    def weighted(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weight the features `x`: a site's by its weight, and an edge's by its ends' geometric
        mean.

        A hinge loss on the result counts each site's errors by that weight.
        """
        x, wide, count = x.copy(), padded(weights, 1), len(GRID_STEPS) * self.contrasts
        for own, step in zip(np.split(x[:count], len(GRID_STEPS)), GRID_STEPS, strict=True):
            own *= np.sqrt(weights * _moved(wide, *step))
        x[count + len(self.superpixel_sites) :] *= weights
        return x

    def unaries(self, picture: np.ndarray, evidence: Logits | np.ndarray) -> np.ndarray:
        """Return the unary features before any kernel map, for fitting that map."""
        return _unaries(evidence, self._pairwise(picture, evidence), self.even_borders)

    def _pairwise(self, picture: np.ndarray, evidence: Logits | np.ndarray) -> np.ndarray:
        """Compute the pairwise features, from 0 to 1, as (directions, kinds, rows, columns)."""
        pairwise = np.empty((len(GRID_STEPS), self.contrasts, *picture.shape[1:]), np.float32)
        wide, logits = padded(picture, 1), evidence if isinstance(evidence, Logits) else None
        if logits:
            inside, shares = padded(1 - logits.boundaries[0], 1), padded(logits.probabilities, 1)
            ridges = _ridges(logits.probabilities)
        for own, (down, across) in zip(pairwise, GRID_STEPS, strict=True):
            step = ((picture - _moved(wide, down, across)) ** 2).sum(axis=0) / self.usual_step
            for term, scale in zip(own, self.contrast_scales, strict=False):
                np.exp(np.maximum(step * np.float32(-1 / scale), -20), out=term)
            if logits:
                change = np.abs(logits.probabilities - _moved(shares, down, across)).max(axis=0)
                own[-3] = np.maximum(_moved(inside, 0, 0), _moved(inside, down, across))
                own[-2] = np.exp(-8 * change)
                own[-1] = _along(ridges, down, across)
            own /= np.hypot(down, across)
        return pairwise


def _unaries(evidence: Logits | np.ndarray, pairwise: np.ndarray, even_borders: bool) -> np.ndarray:
    if not isinstance(evidence, Logits):
        return evidence
    if evidence.classes > 2:
        return np.concatenate([evidence.log_odds / 4, evidence.probabilities])
    # Rewards for figure-figure and ground-ground pairs are a Potts cost of their mean, plus
    # half their difference at each end. So each kind of term also sums over a site's edges.
    summed = pairwise.sum(axis=0)
    for own, (down, across) in zip(pairwise, GRID_STEPS, strict=True):
        summed += _moved(padded(own, 1), -down, -across)
    # A mirrored border has no contrast, which drew slivers.
    if even_borders and min(summed.shape[1:]) > 2:
        summed = padded(summed[:, 1:-1, 1:-1], 1)
    own = evidence.log_odds / 4, 2 * evidence.probabilities - 1, evidence.boundaries[:1]
    return np.concatenate([np.ones_like(own[0]), *own, summed / 8])


def usual_step(pictures: Sequence[np.ndarray]) -> float:
    steps = [(picture - _moved(padded(picture, 1), 0, 1)) ** 2 for picture in pictures]
    return float(np.mean([step.sum(axis=0).mean() for step in steps])) + 1e-8


def _moved(wide: np.ndarray, down: int, across: int) -> np.ndarray:
    """Return each site's neighbour in one direction, from planes that are padded by one."""
    return wide[..., 1 + down : wide.shape[-2] - 1 + down, 1 + across : wide.shape[-1] - 1 + across]


def _ridges(shares: np.ndarray) -> np.ndarray:
    """Compute the shares' Hessian as xx − yy and 2xy, padded by one.

    A thin line bends only across.
    """
    wide = padded(smooth(shares.max(axis=0), 2), 2)
    along = _moved(wide, 0, 1) + _moved(wide, 0, -1) - _moved(wide, 1, 0) - _moved(wide, -1, 0)
    twist = _moved(wide, 1, 1) + _moved(wide, -1, -1) - _moved(wide, 1, -1) - _moved(wide, -1, 1)
    return np.stack([along, twist / 2])


def _along(ridges: np.ndarray, down: int, across: int) -> np.ndarray:
    bend = ridges[1] * (down * across) if down and across else ridges[0] * (across - down)
    return np.clip(2 * (_moved(bend, 0, 0) + _moved(bend, down, across)), 0, 1)


def _superpixels(picture: np.ndarray, size: int, compactness: float) -> np.ndarray:
    from skimage.segmentation import slic

    count = max(picture[0].size // size, 1)
    return slic(picture, count, compactness, convert2lab=False, start_label=0, channel_axis=0)[None]
