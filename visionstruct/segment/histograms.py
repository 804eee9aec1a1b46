"""Histogram features of a site, for the kernels that need them."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter

from visionstruct.features.classic.colour import ColourModel, lab
from visionstruct.features.grids import Shape, positions
from visionstruct.features.views import View
from visionstruct.features.words import Words
from visionstruct.persistence.archive import storable


@storable("site-histograms/1")
@dataclass(frozen=True, eq=False)
class SiteHistograms:
    """Describes a site by its nearby visual words, its position, and how central its colour is.

    The three parts sum to 2, 1 and 2, and the whole to one.
    """

    words: Words

    def __call__(self, view: View, grid: int) -> np.ndarray:
        counts = self.words(view, grid)
        # The site itself counts most.
        nearby = np.round(uniform_filter(counts, (3, 3, 1)) * 9) + 4 * counts
        place = positions(counts.shape)
        tents = np.maximum(1 - 2 * np.abs(place[..., None] - np.linspace(-1, 1, 5)), 0)
        where = (tents[..., 0, :, None] * tents[..., 1, None, :]).reshape(*place.shape[:2], -1)
        colours = ColourModel(lab(view.pixels(view.grid(grid))))
        central = (1 + np.tanh(2 * colours.centrality())) / 2
        parts = [2 * nearby / nearby.sum(axis=2, keepdims=True), where, central, 1 - central]
        return np.concatenate(parts, axis=2, dtype=np.float32) / 5


@storable("histogram-describer/1")
@dataclass(frozen=True, eq=False)
class HistogramDescriber:
    """Takes the site classifier's place in a histogram model. It needs no training masks."""

    histograms: SiteHistograms

    def __call__(self, view: View, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return the view's picture and its features, each as (channels, rows, columns)."""
        parts = view.channels(shape), self.histograms(view, max(shape))
        picture, features = (np.moveaxis(part, 2, 0) for part in parts)
        return picture, features
