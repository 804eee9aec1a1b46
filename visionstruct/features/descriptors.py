"""Image descriptors: Fisher vectors, backbone vectors and spatial pyramids of visual words."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.channels import OnChannels, channel_groups
from visionstruct.features.classic.colour import colour_cells, colours_of, has_colour
from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.encoders import Affine, affine, fit_projection
from visionstruct.features.grids import Shape, positions
from visionstruct.features.mixture import Mixture, fit_mixture
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.features.words import Words, fit_words
from visionstruct.persistence.archive import storable

SIDES = (64, 256)  # images are resampled to the area of a square with a side in this range
ENLARGEMENT = 2  # small images are enlarged by this factor, to give more patches
PATCHES_PER_GAUSSIAN = 2000  # the training patches needed per Gaussian; fewer would overfit
SAMPLES_PER_GAUSSIAN = 500  # the patches sampled per Gaussian, to fit its mean and variance
FEWEST_GAUSSIANS = 4  # the smallest mixture
MOST_CELLS = 64  # the most cells along a side; finer scales doubled the time, with no held-out gain
POSITION_WEIGHT = 0.25  # the position's scale, beside components whose total variance is one
BIAS = 0.25  # the constant feature, beside a descriptor of length one
WORDS = 400  # the vocabulary's size, the usual one for a spatial pyramid
PYRAMID_GRID = 32  # cells along the longer side, for histograms of words
PYRAMID = ((1, 1), (2, 2), (3, 1))  # the whole, its quarters, and bands such as sky and ground


@dataclass(frozen=True)
class _Design:
    colour: bool
    pixel_size: float  # in pixels of the resampled image
    cell_sizes: tuple[float, ...]
    weight: float
    components: int
    most_gaussians: int


TEXTURE = _Design(False, 1, (3, 4.5, 7, 11), 1.0, 48, 128)
# Colour is smoother and less informative than texture, so it is coarser and weighs less.
COLOUR = _Design(True, 2, (4, 8), 0.6, 24, 64)
GREY_LEVELS = replace(COLOUR, cell_sizes=(6,), most_gaussians=32)  # also used for measured channels


def _patches(
    kind: "_Design | FisherChannel", side: int, position_weight: float, view: View
) -> np.ndarray:
    """Compute local descriptors of texture or of colour, each followed by its position."""

    def shape(cell_size: float) -> Shape:
        width, height = view.size
        scale = side / np.sqrt(width * height) / cell_size
        return max(round(height * scale), 4), max(round(width * scale), 4)  # a descriptor's span

    if kind.colour:
        colours = colours_of(view, shape(kind.pixel_size))
        grids = [_colour_blocks(colour_cells(colours, shape(n))) for n in kind.cell_sizes]
    else:
        gradients = Gradients.of(view, shape(kind.pixel_size))
        grids = [root_sift(gradients.cells(shape(n), 8)) for n in kind.cell_sizes]
    placed = [np.concatenate([g, positions(g.shape) * position_weight], axis=2) for g in grids]
    return np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in placed])


def _colour_blocks(cells: np.ndarray) -> np.ndarray:
    blocks = np.lib.stride_tricks.sliding_window_view(cells, (3, 3), axis=(0, 1))
    return blocks.reshape(*blocks.shape[:2], -1)


def _projected(projection: Affine, patches: np.ndarray) -> np.ndarray:
    return np.concatenate([projection(patches[:, :-2]), patches[:, -2:]], axis=1)


def _mirrored(rows: np.ndarray, colour: bool) -> np.ndarray:
    """Return the descriptors of these patches' mirror images."""
    if colour:
        return rows.reshape(len(rows), -1, 3)[..., ::-1].reshape(rows.shape)
    return rows.reshape(-1, 8, 4, 4)[:, (4 - np.arange(8)) % 8, :, ::-1].reshape(rows.shape)


def _parities(projection: Affine, colour: bool) -> np.ndarray:
    """Return the sign that mirroring gives each component, and each of the two coordinates."""
    axes = projection.weights.T
    return np.append(np.where((axes * _mirrored(axes, colour)).sum(axis=1) < 0, -1, 1), (1, -1))


@storable("fisher-channel/2")
@dataclass(frozen=True, eq=False)
class FisherChannel:
    colour: bool
    side: int
    projection: Affine
    mixture: Mixture
    pixel_size: float
    cell_sizes: tuple[float, ...]
    position_weight: float
    weight: float

    def __call__(self, view: View) -> np.ndarray:
        patches = _patches(self, self.side, self.position_weight, view)
        return self.mixture.fisher_vector(_projected(self.projection, patches)) * self.weight

    def reflection(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the order and the signs that give a mirrored image's vector, or None."""
        return self.mixture.reflection(_parities(self.projection, self.colour))


@storable("fisher-vectors/2")
@dataclass(frozen=True, eq=False)
class FisherVectors:
    channels: tuple[FisherChannel | OnChannels, ...]
    bias: float

    def __call__(self, view: View) -> np.ndarray:
        parts = [channel(view) for channel in self.channels]
        return np.concatenate([*parts, [self.bias]], dtype=np.float32)

    @cached_property
    def reflection(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return `order` and `signs`, such that `vector[order] * signs` describes the mirrored
        image.

        Returns None if the encoder was fitted without mirrored images.
        """
        orders, signs, start = [], [], 0
        for channel in self.channels:
            own = channel.extractor if isinstance(channel, OnChannels) else channel
            if not (found := cast(FisherChannel, own).reflection()):
                return None
            orders.append(start + found[0])
            signs.append(found[1])
            start += len(found[0])
        return np.concatenate([*orders, [start]]), np.concatenate([*signs, [1]], dtype=np.float32)


@storable("backbone-vector/2")
@dataclass(frozen=True, eq=False)
class BackboneVector:
    backbone: Backbone
    centre: np.ndarray
    scale: float
    bias: float

    def __call__(self, view: View) -> np.ndarray:
        vector = (self.backbone.vector(view) - self.centre) * self.scale
        return np.append(vector, np.float32(self.bias))


@storable("word-pyramid/2")
@dataclass(frozen=True, eq=False)
class WordPyramid:
    """A spatial pyramid: an image's visual words, counted by region. It sums to one."""

    words: Words
    grid: int
    levels: tuple[tuple[int, int], ...]  # regions down and across

    def __call__(self, view: View) -> np.ndarray:
        counts = self.words(view, self.grid)
        vector = np.concatenate(
            [
                region.sum(axis=(0, 1))
                for down, across in self.levels
                for band in np.array_split(counts, down)
                for region in np.array_split(band, across, axis=1)
            ]
        )
        return vector / vector.sum()


def unscaled(backbone: Backbone) -> BackboneVector:
    """Wrap a backbone without centring, which would make a user's own histograms negative."""
    return BackboneVector(backbone, np.zeros(1, np.float32), 1.0, BIAS)


def fit_word_pyramid(backbone: Backbone | None, sampler: Sampler[View]) -> WordPyramid:
    return WordPyramid(fit_words(backbone, WORDS, PYRAMID_GRID, sampler), PYRAMID_GRID, PYRAMID)


def fit_descriptor(
    backbone: Backbone | None, sampler: Sampler[View]
) -> FisherVectors | BackboneVector:
    if backbone:
        rows = sampler.rows(backbone.vector, 1)
        scale = float(rows.var(axis=0).sum() or 1) ** -0.5
        return BackboneVector(backbone, rows.mean(axis=0), scale, BIAS)
    usual_side = np.median([np.sqrt(np.prod(view.size)) for view in sampler.items])
    side = int(np.clip(ENLARGEMENT * usual_side, *SIDES))
    if groups := channel_groups(sampler):
        share = max(TEXTURE.most_gaussians // len(groups), FEWEST_GAUSSIANS)
        texture = replace(TEXTURE, weight=len(groups) ** -0.5, most_gaussians=share)
        apart = [OnChannels(_fit_channel(texture, side, some), on) for on, some in groups.items()]
        return FisherVectors((*apart, _fit_channel(GREY_LEVELS, side, sampler)), BIAS)
    # Texture ignores the grey level, so grey pictures need the colour channel too.
    colour = COLOUR if sampler.items[0].is_photo and has_colour(sampler.items) else GREY_LEVELS
    return FisherVectors(tuple(_fit_channel(d, side, sampler) for d in (TEXTURE, colour)), BIAS)


def _fit_channel(design: _Design, side: int, sampler: Sampler[View]) -> FisherChannel:
    """Fit the projection and the Gaussian mixture for one kind of patch.

    Where the views include mirrored ones, the fit is exactly symmetric, so that one extraction
    describes an image and its mirror.
    """
    design = replace(
        design, cell_sizes=tuple(n for n in design.cell_sizes if side / n <= MOST_CELLS)
    )
    describe = partial(_patches, design, side, POSITION_WEIGHT)
    affordable = len(describe(sampler.items[0])) * len(sampler.items) // PATCHES_PER_GAUSSIAN
    gaussians = int(np.clip(affordable, FEWEST_GAUSSIANS, design.most_gaussians))
    plain = replace(sampler, items=[view for view in sampler.items if not view.mirrored])
    patches = plain.rows(describe, SAMPLES_PER_GAUSSIAN * gaussians)
    rows, signs = patches[:, :-2], None
    if len(plain.items) == len(sampler.items):
        projection = fit_projection(rows, design.components)
    else:
        both = np.vstack([rows, _mirrored(rows, design.colour)])
        rough = fit_projection(both, design.components)
        signs, axes = _parities(rough, design.colour), rough.weights.T
        axes = (axes + signs[:-2, None] * _mirrored(axes, design.colour)) / 2
        projection = affine(np.ascontiguousarray(axes.T), rough.offset * (signs[:-2] > 0))
    mixture = fit_mixture(_projected(projection, patches), gaussians, sampler.seed, signs)
    sizes = design.pixel_size, design.cell_sizes
    return FisherChannel(
        design.colour, side, projection, mixture, *sizes, POSITION_WEIGHT, design.weight
    )
