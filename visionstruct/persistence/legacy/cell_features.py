"""The cells that older localizers on one grid read: HOG, colour words and a backbone's tokens."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionstruct.features.classic.colour import colour_cells, lab
from visionstruct.features.classic.gradients import Gradients
from visionstruct.features.encoders import Affine, Vocabulary, softmax
from visionstruct.features.grids import Shape, resample
from visionstruct.features.views import GridExtractor, View
from visionstruct.persistence.archive import storable


@storable("colour-words/2")
@dataclass(frozen=True, eq=False)
class ColourWords:
    projection: Affine
    vocabulary: Vocabulary
    sharpness: float

    def __call__(self, view: View, grid: int) -> np.ndarray:
        rows, columns = view.grid(grid)
        fine = 4 * rows, 4 * columns
        colours = lab(view.pixels(fine)) if view.is_photo else 2 * view.channels(fine) - 1
        components = self.projection(colour_cells(colours, (2 * rows, 2 * columns)))
        words = softmax(self.sharpness * self.vocabulary.closeness(components))
        return (np.sqrt(resample(words, (rows, columns))) - len(self.vocabulary) ** -0.5 / 2) / 2


@storable("cell-features/2")
@dataclass(frozen=True, eq=False)
class CellFeatures:
    gradients: Affine
    colours: ColourWords | None
    tokens: Callable[[View, Shape], np.ndarray] | None
    cell_pixels: int
    border: float
    beside_tokens: float

    def __call__(self, view: View, grid: int) -> np.ndarray:
        rows, columns = view.grid(grid)
        edges = Gradients.of(view, (self.cell_pixels * rows, self.cell_pixels * columns))
        gradients = self.gradients(hog(edges.cells((rows, columns), 18)))
        parts = [gradients, np.full_like(gradients[..., :1], self.border)]
        if self.colours:
            parts.append(self.colours(view, grid))
        if self.tokens:
            parts = [part * self.beside_tokens for part in parts]
            parts.append(self.tokens(view, (rows, columns)))
        return np.concatenate(parts, axis=2, dtype=np.float32)


@storable("joined-cells/1")
@dataclass(frozen=True, eq=False)
class JoinedCells:
    parts: tuple[GridExtractor, ...]

    def __call__(self, view: View, grid: int) -> np.ndarray:
        return np.concatenate([part(view, grid) for part in self.parts], axis=2)


def hog(cells: np.ndarray) -> np.ndarray:
    """The 31 features of Felzenszwalb et al. 2010, from 18 signed orientations."""
    unsigned = cells[..., :9] + cells[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2), 1, mode="edge")
    blocks = energy[1:, 1:] + energy[:-1, 1:] + energy[1:, :-1] + energy[:-1, :-1]
    scales = 1 / np.sqrt(blocks[..., None] + np.float32(1e-4))
    both = np.concatenate([cells, unsigned], axis=2)
    around = scales[1:, 1:], scales[:-1, 1:], scales[1:, :-1], scales[:-1, :-1]
    clipped = [np.minimum(both * scale, np.float32(0.2)) for scale in around]
    textures = [part[..., 18:].sum(axis=2, keepdims=True) / 3 for part in clipped]
    return np.concatenate([np.add.reduce(clipped) / 2, *textures], axis=2)
