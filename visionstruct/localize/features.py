"""Cell features for localization: gradients, colour and, with a backbone, its descriptors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones import Backbone
from visionstruct.features.classic.colour import colour_cells, has_colour, lab
from visionstruct.features.classic.gradients import Gradients, hog
from visionstruct.features.encoders import (
    Affine,
    Vocabulary,
    fit_projection,
    fit_vocabulary,
    softmax,
)
from visionstruct.features.sampling import Sampler
from visionstruct.features.tokens import Tokens, fit_tokens
from visionstruct.features.views import View, resample
from visionstruct.persistence.archive import storable

CELL_PIXELS = 6
FITTING_GRID = 48
COLOUR_WORDS = 16
TOKEN_FEATURES = 96
BORDER = 0.3  # a constant, by which a model can tell that its ring has left the image


def _gradients(view: View, grid: int = FITTING_GRID) -> np.ndarray:
    rows, columns = view.grid(grid)
    pixels = view.pixels((CELL_PIXELS * rows, CELL_PIXELS * columns))
    return hog(Gradients(pixels).cells((rows, columns), 18))


def _colours(view: View, grid: int = FITTING_GRID) -> np.ndarray:
    """On a grid twice as fine as the cells."""
    rows, columns = view.grid(grid)
    return colour_cells(lab(view.pixels((4 * rows, 4 * columns))), (2 * rows, 2 * columns))


@storable("colour-words/1")
@dataclass(frozen=True, eq=False)
class ColourWords:
    projection: Affine
    vocabulary: Vocabulary

    def __call__(self, view: View, grid: int) -> np.ndarray:
        shares = softmax(8 * self.vocabulary.closeness(self.projection(_colours(view, grid))))
        return (np.sqrt(resample(shares, view.grid(grid))) - len(self.vocabulary) ** -0.5 / 2) / 2


@storable("cell-features/1")
@dataclass(frozen=True, eq=False)
class CellFeatures:
    gradients: Affine
    colours: ColourWords | None
    tokens: Tokens | None

    def __call__(self, view: View, grid: int) -> np.ndarray:
        gradients = self.gradients(_gradients(view, grid))
        parts = [gradients, np.full_like(gradients[..., :1], BORDER)]
        if self.colours:
            parts.append(self.colours(view, grid))
        if self.tokens:
            parts = [part / 2 for part in parts] + [self.tokens(view, view.grid(grid))]
        return np.concatenate(parts, axis=2, dtype=np.float32)


def fit_cell_features(backbone: Backbone | None, sampler: Sampler) -> CellFeatures:
    gradients = fit_projection(sampler.rows(_gradients, 20_000), 20, whiten=0.3)
    colours = None
    if has_colour(sampler.items):
        rows = sampler.rows(_colours, 20_000)
        projection = fit_projection(rows, 6, whiten=0.5)
        colours = ColourWords(
            projection, fit_vocabulary(projection(rows), COLOUR_WORDS, sampler.seed)
        )
    return CellFeatures(gradients, colours, fit_tokens(backbone, TOKEN_FEATURES, sampler))


@storable("on-grid/1")
@dataclass(frozen=True, eq=False)
class OnGrid:
    """Cell features at one grid size. Each class of a localizer has its own."""

    cells: Callable[[View, int], np.ndarray]
    grid: int

    def __call__(self, view: View) -> np.ndarray:
        return self.cells(view, self.grid)
