"""Histograms of visual words and colours: non-negative features for χ² and intersection."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from visionstruct.features.backbones import Backbone
from visionstruct.features.classic.colour import ColourModel, has_colour, lab
from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.encoders import Vocabulary, fit_vocabulary
from visionstruct.features.sampling import Sampler
from visionstruct.features.tokens import Tokens, fit_tokens
from visionstruct.features.views import Shape, View, positions
from visionstruct.persistence.archive import storable

COLOUR_WORDS = 32
PER_SIDE = 2  # words along each side of a cell
PYRAMID = ((1, 1), (2, 2), (3, 1))
PYRAMID_GRID = 32


def _textures(tokens: Tokens | None, view: View, shape: Shape) -> np.ndarray:
    if tokens:
        return tokens(view, shape)
    rows, columns = shape[0] + 3, shape[1] + 3
    return root_sift(Gradients(view.pixels((4 * rows, 4 * columns))).cells((rows, columns), 8))


def _colours(view: View, shape: Shape) -> np.ndarray:
    return lab(view.pixels(shape))


@storable("words/1")
@dataclass(frozen=True, eq=False)
class Words:
    """Called with a grid's long side, gives (rows, columns, words) counts."""

    tokens: Tokens | None
    textures: Vocabulary
    colours: Vocabulary | None

    def __call__(self, view: View, grid: int) -> np.ndarray:
        rows, columns = view.grid(grid)
        fine = PER_SIDE * rows, PER_SIDE * columns
        sources = [(self.textures, _textures(self.tokens, view, fine))]
        if self.colours:
            sources.append((self.colours, _colours(view, fine)))
        hits = [np.eye(len(v), dtype=np.float32)[v.words(values)] for v, values in sources]
        return (
            np.concatenate(hits, axis=2)
            .reshape(rows, PER_SIDE, columns, PER_SIDE, -1)
            .sum(axis=(1, 3))
        )


def fit_words(backbone: Backbone | None, size: int, grid: int, sampler: Sampler) -> Words:
    tokens = fit_tokens(backbone, 64, sampler)

    def vocabulary(describe: partial[np.ndarray], words: int) -> Vocabulary:
        rows = sampler.rows(partial(_on_grid, describe, PER_SIDE * grid), 200 * words)
        return fit_vocabulary(rows, words, sampler.seed)

    colours = vocabulary(partial(_colours), COLOUR_WORDS) if has_colour(sampler.items) else None
    return Words(tokens, vocabulary(partial(_textures, tokens), size), colours)


def _on_grid(describe: partial[np.ndarray], long_side: int, view: View) -> np.ndarray:
    return describe(view, view.grid(long_side))


@storable("word-pyramid/1")
@dataclass(frozen=True, eq=False)
class WordPyramid:
    """An image's words over the whole, its quarters and three bands. It sums to one."""

    words: Words

    def __call__(self, view: View) -> np.ndarray:
        counts = self.words(view, PYRAMID_GRID)
        vector = np.concatenate(
            [
                region.sum(axis=(0, 1))
                for down, across in PYRAMID
                for band in np.array_split(counts, down)
                for region in np.array_split(band, across, axis=1)
            ]
        )
        return vector / vector.sum()


@storable("site-histograms/1")
@dataclass(frozen=True, eq=False)
class SiteHistograms:
    """Each site's nearby words, its place, and whether its colour is central or peripheral."""

    words: Words

    def __call__(self, view: View, grid: int) -> np.ndarray:
        counts = self.words(view, grid)
        nearby = np.round(uniform_filter(counts, (3, 3, 1)) * 9) + 4 * counts
        place = positions(counts.shape)
        tents = np.maximum(1 - 2 * np.abs(place[..., None] - np.linspace(-1, 1, 5)), 0)
        where = (tents[..., 0, :, None] * tents[..., 1, None, :]).reshape(*place.shape[:2], -1)
        central = (1 + np.tanh(2 * ColourModel(_colours(view, view.grid(grid))).centrality())) / 2
        parts = [2 * nearby / nearby.sum(axis=2, keepdims=True), where, central, 1 - central]
        return np.concatenate(parts, axis=2, dtype=np.float32) / 5
