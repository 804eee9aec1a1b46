"""One vector per image, for classification."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from visionstruct.features.backbones import Backbone
from visionstruct.features.classic.colour import colour_cells, has_colour, lab
from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.encoders import Affine, Mixture, fit_mixture, fit_projection
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import Shape, View, positions
from visionstruct.persistence.archive import storable

SIDES = (64, 256)  # images are resampled to the area of a square with a side in this range
CELL_PIXELS = (3.5, 5, 7, 10)
PATCHES_PER_GAUSSIAN = 2000  # with fewer, the mixture memorises the training images
COLOUR_WEIGHT = 0.6
BIAS = 0.25  # the constant feature, beside a descriptor of length one


def _shape(view: View, side: int, cell_pixels: float) -> Shape:
    width, height = view.image.size
    scale = side / np.sqrt(width * height) / cell_pixels
    return max(round(height * scale), 4), max(round(width * scale), 4)


def _with_positions(grids: list[np.ndarray]) -> np.ndarray:
    placed = [np.concatenate([grid, positions(grid.shape) / 4], axis=2) for grid in grids]
    return np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in placed])


def _patches(colour: bool, side: int, view: View) -> np.ndarray:
    """Local descriptors of texture or of colour, each followed by its position."""
    pixels = view.pixels(_shape(view, side, 2 if colour else 1))
    if colour:
        cells = colour_cells(lab(pixels), _shape(view, side, 6))
        blocks = np.lib.stride_tricks.sliding_window_view(cells, (3, 3), axis=(0, 1))
        return _with_positions([blocks.reshape(*blocks.shape[:2], -1)])
    gradients = Gradients(pixels)
    return _with_positions(
        [root_sift(gradients.cells(_shape(view, side, p), 8)) for p in CELL_PIXELS]
    )


@storable("fisher-channel/1")
@dataclass(frozen=True, eq=False)
class FisherChannel:
    colour: bool
    side: int
    projection: Affine
    mixture: Mixture

    def __call__(self, view: View) -> np.ndarray:
        vector = self.mixture.fisher_vector(
            _projected(self.projection, _patches(self.colour, self.side, view))
        )
        return vector * COLOUR_WEIGHT if self.colour else vector


def _projected(projection: Affine, patches: np.ndarray) -> np.ndarray:
    return np.concatenate([projection(patches[:, :-2]), patches[:, -2:]], axis=1)


@storable("fisher-vectors/1")
@dataclass(frozen=True, eq=False)
class FisherVectors:
    channels: tuple[FisherChannel, ...]

    def __call__(self, view: View) -> np.ndarray:
        return np.concatenate(
            [*(channel(view) for channel in self.channels), [BIAS]], dtype=np.float32
        )


@storable("backbone-vector/1")
@dataclass(frozen=True, eq=False)
class BackboneVector:
    backbone: Backbone
    centre: np.ndarray
    scale: float

    def __call__(self, view: View) -> np.ndarray:
        return np.append((self.backbone.vector(view) - self.centre) * self.scale, np.float32(BIAS))


def fit_descriptor(backbone: Backbone | None, sampler: Sampler) -> FisherVectors | BackboneVector:
    if backbone:
        rows = sampler.rows(backbone.vector, 1)
        return BackboneVector(
            backbone, rows.mean(axis=0), float(rows.var(axis=0).sum() or 1) ** -0.5
        )
    usual_side = np.median([np.sqrt(np.prod(view.image.size)) for view in sampler.items])
    side, channels = int(np.clip(2 * usual_side, *SIDES)), []
    for colour, size, most in [(False, 64, 128), (True, 24, 32)][: 1 + has_colour(sampler.items)]:
        describe = partial(_patches, colour, side)
        available = len(describe(sampler.items[0])) * len(sampler.items)
        gaussians = int(np.clip(available // PATCHES_PER_GAUSSIAN, 4, most))
        patches = sampler.rows(describe, 500 * gaussians)
        projection = fit_projection(patches[:, :-2], size)
        mixture = fit_mixture(_projected(projection, patches), gaussians, sampler.seed)
        channels.append(FisherChannel(colour, side, projection, mixture))
    return FisherVectors(tuple(channels))
