"""Auto-context: features from one stage's logits, for the next stage."""

import numpy as np
from scipy.ndimage import gaussian_filter

from visionstruct.features.classic.colour import ColourModel
from visionstruct.features.grids import blur, positions
from visionstruct.sites.filters import lines_of, shape_of
from visionstruct.sites.logits import Logits
from visionstruct.sites.pyramid import Pyramid, halvings, smooth
from visionstruct.sites.scene import planes, ring


def local_context(logits: Logits, levels: int, line_reach: int) -> Pyramid:
    """Describe the logits at each scale and, for a figure, their ridges and lines."""
    odds = logits.log_odds / 4
    shares = halvings(np.concatenate([logits.probabilities, logits.boundaries]), levels)
    pyramid = [[level] for level in shares]
    pyramid[0].append(odds)
    if logits.classes == 2:
        for own, level in zip(pyramid[:3], shares, strict=False):
            own += [shape_of(smooth(level[:1])), lines_of(level[0], line_reach)]
        pyramid[0].append(shape_of(smooth(odds)))
    return [np.concatenate(level) for level in pyramid]


def scene_context(logits: Logits, picture: np.ndarray, colours: ColourModel) -> Pyramid:
    """Describe the logits over the whole picture: their layout, and each colour's classes."""
    shares = logits.probabilities
    levels = halvings(shares, 4)
    if logits.classes > 2:
        whole = np.sqrt(shares.mean(axis=(1, 2), keepdims=True)) * np.ones_like(levels[3])
        coarse = np.concatenate([whole, np.sqrt(ring(levels[3], 2, 4))])
        return [_by_colour(shares, colours), levels[1][:0], levels[2][:0], coarse]
    sides = np.concatenate([shares, 1 - shares]) ** 2 + 1e-4
    likelihood = colours.log_ratio(*sides)[None]
    fine = [likelihood, smooth(likelihood, 2), ring(smooth(shares), 2)]
    fine += [_nearness(sides, picture[:3], sigma) for sigma in (2, 5, 12)]
    mass, place = levels[3][0, ..., None] ** 2 + 1e-4, positions(levels[3].shape[1:])
    offset = place - (mass * place).sum(axis=(0, 1)) / mass.sum()
    offset /= np.sqrt((mass * offset**2).sum(axis=(0, 1)) / mass.sum()) + 0.1
    coarse = np.concatenate([ring(levels[3], 3), planes(offset)])
    return [np.concatenate(fine), ring(levels[1], 3), ring(levels[2], 3), coarse]


def _by_colour(shares: np.ndarray, colours: ColourModel) -> np.ndarray:
    """Return each class's mean probability over the sites of a similar colour."""
    bins = colours.bins.ravel()
    sums = np.array([np.bincount(bins, share.ravel(), 16**3) for share in shares], np.float32)
    sums = gaussian_filter(sums.reshape(-1, 16, 16, 16), (0, 0.5, 0.5, 0.5)).reshape(len(sums), -1)
    return (sums / (sums.sum(axis=0) + 1e-6))[:, colours.bins]


def _nearness(sides: np.ndarray, picture: np.ndarray, sigma: float) -> np.ndarray:
    """Return the distances to the nearby figure's and ground's mean colours, and their contrast."""
    distances = []
    for side in sides:
        sums = planes(blur(np.dstack([side, *(side * picture)]), sigma))
        distances.append(np.linalg.norm(picture - sums[1:] / sums[0], axis=0))
    figure, ground = distances
    return np.stack(
        [np.sqrt(figure), np.sqrt(ground), (ground - figure) / (ground + figure + 0.02)]
    )
