"""Colour descriptors, and colour models fitted to a single image."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.color import rgb2lab

from visionstruct.features.grids import Shape, positions, resample
from visionstruct.features.views import View, is_grey

_BINS = 16
_SPREAD = np.array([2.0, 2.6, 2.6], np.float32)  # the range of each channel that the bins cover


GREY_SPREAD = 1  # channels this close count as grey, since JPEG leaves such differences
CHECKED_VIEWS = 32  # the images sampled to tell colour from grey


def lab(pixels: np.ndarray) -> np.ndarray:
    """Convert to CIE Lab, centred and scaled so that each channel mostly lies within ±1."""
    if pixels.dtype == np.uint8 and is_grey(pixels):
        return _greys().take(pixels[..., 0], axis=0)
    return _lab(pixels)


@cache
def _greys() -> np.ndarray:
    return _lab(np.repeat(np.arange(256), 3).reshape(16, 16, 3)).reshape(256, 3)


def _lab(pixels: np.ndarray) -> np.ndarray:
    converted = rgb2lab(pixels.astype(np.float32) / np.float32(255))
    return ((converted - (50, 0, 0)) / (50, 40, 40)).astype(np.float32)


def colours_of(view: View, shape: Shape) -> np.ndarray:
    """Return Lab for a photograph, and otherwise every channel, on the same scale."""
    return lab(view.pixels(shape)) if view.is_photo else 2 * view.channels(shape) - 1


def has_colour(views: Sequence[View]) -> bool:
    """Whether the images have colour.

    A measured intensity counts as a colour, since no lighting has changed it.
    """
    if not views[0].is_photo:
        return True
    spreads = [
        np.ptp(view.pixels((16, 16)), axis=2).mean()
        for view in views[:: len(views) // CHECKED_VIEWS + 1]
    ]
    return bool(np.mean(spreads) > GREY_SPREAD)


def mostly_in_colour(views: Sequence[View]) -> bool:
    checked = views[:: len(views) // CHECKED_VIEWS + 1]
    return 2 * sum(has_colour([view]) for view in checked) >= len(checked)


def colour_cells(colours: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the mean and the standard deviation of each channel in each cell."""
    mean = resample(colours, shape)
    return np.concatenate(
        [mean, 3 * np.sqrt(np.maximum(resample(colours**2, shape) - mean**2, 0))], axis=2
    )


class ColourModel:
    """Smoothed histograms of one image's colours."""

    def __init__(self, colours: np.ndarray) -> None:
        bins = np.clip((colours / _SPREAD + 0.5) * _BINS, 0, _BINS - 1).astype(np.int64)
        self.bins = (bins[..., 0] * _BINS + bins[..., 1]) * _BINS + bins[..., 2]

    def log_ratio(self, figure: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """Return the log ratio of each site's colour density under two sets of site weights."""
        return (np.log(self._density(figure) / self._density(ground)) / 4)[self.bins].astype(
            np.float32
        )

    def centrality(self) -> np.ndarray:
        """Compute two log ratios per site: the centre against the border, and the inside against
        it.
        """
        place = positions(self.bins.shape)
        border = np.abs(place).max(axis=2) > 0.85
        centre = np.exp(-4 * (place**2).sum(axis=2))
        return np.stack([self.log_ratio(centre, border), self.log_ratio(~border, border)], axis=2)

    def _density(self, weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(self.bins.ravel(), weights.ravel(), _BINS**3)
        smooth = gaussian_filter(counts.reshape((_BINS,) * 3), 0.5).ravel()
        return smooth / (smooth.sum() + 1e-9) + 1e-4
