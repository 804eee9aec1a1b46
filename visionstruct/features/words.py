"""Histograms of visual words and colours: non-negative features for χ² and intersection."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.backbones.tokens import Tokens, fit_tokens
from visionstruct.features.classic.colour import colours_of, has_colour
from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.encoders import Vocabulary, fit_vocabulary
from visionstruct.features.grids import Shape
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable

COLOUR_WORDS = 32  # the colour vocabulary's size; few words cover three dimensions
PER_SIDE = 2  # the words along each side of a cell
TOKEN_FEATURES = 64  # the backbone's components kept; k-means gains little from more
SAMPLES_PER_WORD = 200  # the descriptors sampled for k-means, per word


def _textures(tokens: Tokens | None, view: View, shape: Shape) -> np.ndarray:
    if tokens:
        return tokens(view, shape)
    rows, columns = shape[0] + 3, shape[1] + 3  # a descriptor spans four cells, each of 4 pixels
    return root_sift(Gradients.of(view, (4 * rows, 4 * columns)).cells((rows, columns), 8))


@storable("words/2")
@dataclass(frozen=True, eq=False)
class Words:
    """Counts visual words. Called with a grid's long side, it gives (rows, columns, words)."""

    tokens: Tokens | None
    textures: Vocabulary
    colours: Vocabulary | None
    per_side: int

    def __call__(self, view: View, grid: int) -> np.ndarray:
        rows, columns = view.grid(grid)
        fine = self.per_side * rows, self.per_side * columns
        sources = [(self.textures, _textures(self.tokens, view, fine))]
        if self.colours:
            sources.append((self.colours, colours_of(view, fine)))
        hits = [np.eye(len(v), dtype=np.float32)[v.words(values)] for v, values in sources]
        return (
            np.concatenate(hits, axis=2)
            .reshape(rows, self.per_side, columns, self.per_side, -1)
            .sum(axis=(1, 3))
        )


def fit_words(backbone: Backbone | None, size: int, grid: int, sampler: Sampler[View]) -> Words:
    tokens = fit_tokens(backbone, TOKEN_FEATURES, sampler)

    def vocabulary(describe: partial[np.ndarray], words: int) -> Vocabulary:
        rows = sampler.rows(partial(_on_grid, describe, PER_SIDE * grid), SAMPLES_PER_WORD * words)
        return fit_vocabulary(rows, words, sampler.seed)

    colours = vocabulary(partial(colours_of), COLOUR_WORDS) if has_colour(sampler.items) else None
    return Words(tokens, vocabulary(partial(_textures, tokens), size), colours, PER_SIDE)


def _on_grid(describe: partial[np.ndarray], long_side: int, view: View) -> np.ndarray:
    return describe(view, view.grid(long_side))
