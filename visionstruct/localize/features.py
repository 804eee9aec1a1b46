"""Cell features for localization: gradients, colour and, with a backbone, its descriptors."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.backbones.tokens import Tokens, fit_tokens
from visionstruct.features.channels import OnChannels, channel_groups
from visionstruct.features.classic.colour import colour_cells, colours_of, has_colour
from visionstruct.features.classic.gradients import Gradients, hog
from visionstruct.features.encoders import (
    Affine,
    Vocabulary,
    fit_projection,
    fit_vocabulary,
    softmax,
)
from visionstruct.features.grids import resample
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import GridExtractor, View
from visionstruct.persistence.archive import storable

CELL_PIXELS = 6  # enough gradients for a histogram of 18 orientations
FITTING_GRID = 48  # the middle of the grids that classes get
SAMPLED_CELLS = 20_000
HOG_COMPONENTS, HOG_WHITENING = 20, 0.3  # the other 11 hold almost no variance
CHANNEL_HOG_COMPONENTS = 10  # for each channel apart, so fewer
COLOUR_COMPONENTS, COLOUR_WHITENING = 6, 0.5  # a photograph's three means and three deviations
COLOUR_WORDS = 16
COLOUR_SHARPNESS = 8  # a cell is shared among its two or three nearest words
TOKEN_FEATURES = 96  # each is a weight in every bin, so more cost memory for little gain
BESIDE_TOKENS = 0.5  # the weight of gradients and colours, where a backbone says more
BORDER = 0.3  # a constant, by which a model can tell that its ring has left the image


def _gradients(view: View, grid: int = FITTING_GRID, cell_pixels: int = CELL_PIXELS) -> np.ndarray:
    rows, columns = view.grid(grid)
    gradients = Gradients.of(view, (cell_pixels * rows, cell_pixels * columns))
    return hog(gradients.cells((rows, columns), 18))


def _colours(view: View, grid: int = FITTING_GRID) -> np.ndarray:
    """On a grid twice as fine as the cells."""
    rows, columns = view.grid(grid)
    return colour_cells(colours_of(view, (4 * rows, 4 * columns)), (2 * rows, 2 * columns))


@storable("colour-words/2")
@dataclass(frozen=True, eq=False)
class ColourWords:
    projection: Affine
    vocabulary: Vocabulary
    sharpness: float

    def __call__(self, view: View, grid: int) -> np.ndarray:
        closeness = self.vocabulary.closeness(self.projection(_colours(view, grid)))
        shares = softmax(self.sharpness * closeness)
        return (np.sqrt(resample(shares, view.grid(grid))) - len(self.vocabulary) ** -0.5 / 2) / 2


@storable("cell-features/2")
@dataclass(frozen=True, eq=False)
class CellFeatures:
    gradients: Affine
    colours: ColourWords | None
    tokens: Tokens | None
    cell_pixels: int
    border: float
    beside_tokens: float

    def __call__(self, view: View, grid: int) -> np.ndarray:
        gradients = self.gradients(_gradients(view, grid, self.cell_pixels))
        parts = [gradients, np.full_like(gradients[..., :1], self.border)]
        if self.colours:
            parts.append(self.colours(view, grid))
        if self.tokens:
            parts = [part * self.beside_tokens for part in parts]
            parts.append(self.tokens(view, view.grid(grid)))
        return np.concatenate(parts, axis=2, dtype=np.float32)


@storable("joined-cells/1")
@dataclass(frozen=True, eq=False)
class JoinedCells:
    parts: tuple[GridExtractor, ...]

    def __call__(self, view: View, grid: int) -> np.ndarray:
        return np.concatenate([part(view, grid) for part in self.parts], axis=2)


def fit_cell_features(backbone: Backbone | None, sampler: Sampler[View]) -> GridExtractor:
    together = _fit_together(backbone, sampler)
    apart = [OnChannels(_fit_apart(some), on) for on, some in channel_groups(sampler).items()]
    return JoinedCells((together, *apart)) if apart else together


def _fit_apart(sampler: Sampler[View]) -> CellFeatures:
    rows = sampler.rows(_gradients, SAMPLED_CELLS)
    gradients = fit_projection(rows, CHANNEL_HOG_COMPONENTS, HOG_WHITENING)
    return CellFeatures(gradients, None, None, CELL_PIXELS, 0.0, BESIDE_TOKENS)


def _fit_together(backbone: Backbone | None, sampler: Sampler[View]) -> CellFeatures:
    rows = sampler.rows(_gradients, SAMPLED_CELLS)
    gradients, colours = fit_projection(rows, HOG_COMPONENTS, HOG_WHITENING), None
    if has_colour(sampler.items):
        rows = sampler.rows(_colours, SAMPLED_CELLS)
        projection = fit_projection(rows, COLOUR_COMPONENTS, COLOUR_WHITENING)
        vocabulary = fit_vocabulary(projection(rows), COLOUR_WORDS, sampler.seed)
        colours = ColourWords(projection, vocabulary, COLOUR_SHARPNESS)
    tokens = fit_tokens(backbone, TOKEN_FEATURES, sampler)
    return CellFeatures(gradients, colours, tokens, CELL_PIXELS, BORDER, BESIDE_TOKENS)


@storable("on-grid/1")
@dataclass(frozen=True, eq=False)
class OnGrid:
    """Cell features at one grid size. Each class of a localizer has its own."""

    cells: GridExtractor
    grid: int

    def __call__(self, view: View) -> np.ndarray:
        return self.cells(view, self.grid)
