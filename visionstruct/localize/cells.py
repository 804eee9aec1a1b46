"""What a cell of the pyramid holds: gradients, colour and, with a backbone, its descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from visionstruct.errors import DataError
from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.backbones.tokens import Tokens, fit_tokens
from visionstruct.features.channels import channel_groups
from visionstruct.features.classic import oriented
from visionstruct.features.classic.colour import has_colour
from visionstruct.features.encoders import (
    Affine,
    Vocabulary,
    fit_projection,
    fit_vocabulary,
)
from visionstruct.features.grids import Shape
from visionstruct.features.picture import Picture
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable

COLOUR_COMPONENTS, COLOUR_WHITENING = 6, 0.7  # the colour PCA's components and whitening
COLOUR_WORDS, GREY_WORDS = 10, 4  # clusters of colours, and of grey levels
COLOUR_SHARPNESS = 6  # this shares a cell among its two or three nearest words
COLOUR_WEIGHT = 0.25  # the components' weight, relative to the words
# The sample from which the colour words are fitted: images, colours in all, and grid side.
SAMPLED_IMAGES, SAMPLED_COLOURS, COLOUR_GRID = 48, 8_000, 48
TOKEN_FEATURES = 48  # the backbone's components kept; more cost memory for little gain
TOKEN_WEIGHT = 2.0  # the backbone's weight, relative to the gradients
INSIDE = 0.5  # a constant feature inside the image, so a template can tell where it ends
_TILE_SLACK = 0.3  # a backbone's tile may exceed its size by this share, to save a tile


@storable("pyramid-cells/1")
@dataclass(frozen=True, eq=False)
class Cells:
    """The cell features: gradients of all channels, then of each group, then colours and tokens."""

    groups: tuple[tuple[int, ...], ...]
    grey: bool  # whether the channels are averaged before their colour is described
    projection: Affine
    vocabulary: Vocabulary
    tokens: Tokens | None
    token_tile: float | None  # the side of the backbone's windows in pixels; None for whole images
    sharpness: float = COLOUR_SHARPNESS
    colour_weight: float = COLOUR_WEIGHT
    token_weight: float = TOKEN_WEIGHT
    inside: float = INSIDE

    @property
    def features(self) -> int:
        tokens = len(self.tokens.projection.offset) if self.tokens else 0
        colours = len(self.projection.offset) + len(self.vocabulary)
        return oriented.feature_count * (1 + len(self.groups)) + colours + tokens + 1

    @cached_property
    def mirror(self) -> np.ndarray:
        return self._reflection(8)

    @cached_property
    def transposition(self) -> np.ndarray:
        return self._reflection(4)

    @cached_property
    def inversion(self) -> np.ndarray:
        return self._reflection(0)

    def __call__(self, view: View, grid: int) -> np.ndarray:
        """Compute the cells of a whole view, with `grid` of them along its longer side."""
        image, box = ImageCells(self, replace(view, mirrored=False)), np.array([[0, 0, *view.size]])
        return self.transformed(image.describe(box, view.grid(grid))[0], int(view.mirrored))

    def transformed(self, cells: np.ndarray, symmetry: int) -> np.ndarray:
        """Apply one of the eight dihedral symmetries to cells (..., rows, columns, features).

        Bit 4 of `symmetry` transposes, then bit 2 flips upside down, and bit 1 mirrors.
        """
        matrix = np.eye(self.features, dtype=np.float32)
        if symmetry & 4:
            cells, matrix = cells.swapaxes(-3, -2), self.transposition
        if symmetry & 2:
            cells, matrix = cells[..., ::-1, :, :], matrix @ self.inversion
        if symmetry & 1:
            cells, matrix = cells[..., ::-1, :], matrix @ self.mirror
        flat = np.ascontiguousarray(cells, np.float32).reshape(-1, self.features)
        return (flat @ matrix if symmetry else flat).reshape(cells.shape)

    def colours(self, means: np.ndarray) -> np.ndarray:
        """Compute colour features from the cells' means, as (pictures, channels, rows, columns)."""
        flat = np.moveaxis(means, 1, 0).reshape(means.shape[1], -1)
        flat = flat.mean(axis=0, keepdims=True) if self.grey else flat
        project, near = self.projection, self.vocabulary.closeness
        flat = np.broadcast_to(flat, (len(project.weights), flat.shape[1]))
        components = project.weights.T @ flat + project.offset[:, None]
        closeness = self.sharpness * (near.weights.T @ components + near.offset[:, None])
        words = np.exp(np.maximum(closeness - closeness.max(axis=0), -30))
        words = np.sqrt(words / words.sum(axis=0)) - np.float32(0.7 * len(words) ** -0.5)
        both = np.concatenate([self.colour_weight * components, np.float32(0.7) * words])
        return both.T.reshape(len(means), *means.shape[2:], -1)

    def _reflection(self, axis: int) -> np.ndarray:
        copies = 1 + len(self.groups)
        rest = np.eye(self.features - copies * oriented.feature_count, dtype=np.float32)
        return block_diag(*[oriented.symmetry(axis)] * copies, rest)


def box_matrix(symmetry: int) -> np.ndarray:
    """Return a symmetry as a matrix on boxes.

    `boxes @ matrix` does to boxes about the origin, or to deltas, what `Cells.transformed` does to
    cells. Its transpose undoes that.
    """
    matrix = np.eye(4)
    if symmetry & 4:
        matrix = matrix[:, [1, 0, 3, 2]]
    if symmetry & 2:
        matrix = matrix[:, [0, 3, 2, 1]] * (1, -1, 1, -1)
    return (matrix[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) if symmetry & 1 else matrix).astype(np.float32)


class ImageCells:
    """Computes the cell features of any region of one image."""

    def __init__(self, cells: Cells, view: View) -> None:
        self.cells, self.view, self.size, self.picture = cells, view, view.size, Picture(view)

    def describe(self, boxes: np.ndarray, shape: Shape) -> np.ndarray:
        """Compute (boxes, rows, columns, features), and zero where a cell lies
        outside the image."""
        cells, side = self.cells, oriented.cell_pixels
        regions = [self.picture.region(box, (side * shape[0], side * shape[1])) for box in boxes]
        planes = np.stack(np.broadcast_arrays(*regions))
        parts = [oriented.oriented_cells(planes)]
        parts += [oriented.oriented_cells(planes.take(group, axis=1)) for group in cells.groups]
        rows = np.add.reduce([planes[:, :, step::side] for step in range(side)])
        means = np.add.reduce([rows[..., step::side] for step in range(side)]) / side**2
        parts.append(cells.colours(means))
        ys, xs = (_middles(boxes[:, axis], boxes[:, axis + 2], shape[1 - axis]) for axis in (1, 0))
        if cells.tokens:
            parts.append(np.stack([self._tokens(box, shape) for box in boxes]))
        parts.append(np.full((len(boxes), *shape, 1), cells.inside, np.float32))
        described = np.concatenate(parts, axis=3, dtype=np.float32)
        described[(ys < 0) | (ys > self.size[1])] = 0
        described.swapaxes(1, 2)[(xs < 0) | (xs > self.size[0])] = 0
        if not np.isfinite(described).all():
            raise DataError(f"the features of {self.view.name} are NaN or infinite")
        return described

    @cached_property
    def _token_map(self) -> np.ndarray:
        tokens, tiles = self.cells.tokens, token_tiles(self.view, self.cells.token_tile)
        assert tokens
        shape = tokens.backbone.grid(tiles[0][0]).shape
        rows = [np.hstack([tokens(tile, (shape[0], shape[1])) for tile in row]) for row in tiles]
        return np.float32(self.cells.token_weight) * np.vstack(rows)

    def _tokens(self, box: np.ndarray, shape: Shape) -> np.ndarray:
        whole = self._token_map
        down, rows = _sampling(box[1::2] * len(whole) / self.size[1], shape[0], len(whole))
        across, columns = _sampling(
            box[::2] * whole.shape[1] / self.size[0], shape[1], whole.shape[1]
        )
        return across @ np.tensordot(down, whole[rows, columns], 1)


def token_tiles(view: View, side: float | None) -> list[list[View]]:
    """Cut a view into rows of equal windows, of about `side` pixels."""
    left, top = view.window[:2] if view.window else (0, 0)
    counts = [max(int(np.ceil(n / side - _TILE_SLACK)), 1) if side else 1 for n in view.size]
    if counts == [1, 1]:
        return [[view]]
    xs, ys = (
        (start + np.arange(count + 1) * length // count).tolist()
        for start, length, count in zip((left, top), view.size, counts, strict=True)
    )
    return [
        [View(view.image, window=(x0, y0, x1, y1)) for x0, x1 in pairwise(xs)]
        for y0, y1 in pairwise(ys)
    ]


def backbone_views(views: Sequence[View], side: float | None) -> list[View]:
    return [tile for view in views for row in token_tiles(view, side) for tile in row]


def fit_cells(backbone: Backbone | None, token_tile: float | None, sampler: Sampler[View]) -> Cells:
    views = sampler.items[:: len(sampler.items) // SAMPLED_IMAGES + 1]
    grey = not has_colour(views)
    few = Sampler(views, sampler.run, sampler.seed)
    rows = few.rows(partial(_sampled_colours, grey), SAMPLED_COLOURS)
    projection = fit_projection(rows, COLOUR_COMPONENTS, COLOUR_WHITENING)
    words = GREY_WORDS if rows.shape[1] == 1 else COLOUR_WORDS
    vocabulary = fit_vocabulary(projection(rows), words, sampler.seed)
    tiles = Sampler(backbone_views(sampler.items, token_tile), sampler.run, sampler.seed)
    tokens = fit_tokens(backbone, TOKEN_FEATURES, tiles)
    return Cells(tuple(channel_groups(few)), grey, projection, vocabulary, tokens, token_tile)


def _sampled_colours(grey: bool, view: View) -> np.ndarray:
    values = view.channels(view.grid(COLOUR_GRID))
    return values.mean(axis=2, keepdims=True) if grey else values


def _middles(starts: np.ndarray, ends: np.ndarray, count: int) -> np.ndarray:
    return starts[:, None] + (np.arange(count) + 0.5) * (ends - starts)[:, None] / count


def _sampling(span: np.ndarray, count: int, length: int) -> tuple[np.ndarray, slice]:
    """Return weights that resample a span of an axis to `count` values, and the slice that they
    read.
    """
    middles = (_middles(span[:1], span[1:], count)[0] - 0.5).clip(0, length - 1)
    width = max((span[1] - span[0]) / count, 1)
    first, end = max(int(middles[0] - width), 0), min(int(middles[-1] + width) + 1, length)
    weights = np.maximum(1 - np.abs(middles[:, None] - np.arange(first, end)) / width, 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32), slice(first, end)
