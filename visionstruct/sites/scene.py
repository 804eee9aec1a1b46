"""Features for images that are seen whole: textures, orientations, colours and position."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from visionstruct.features.classic.colour import ColourModel, colour_cells, lab
from visionstruct.features.classic.gradients import Gradients, root_sift
from visionstruct.features.encoders import Affine, fit_projection
from visionstruct.features.grids import Shape, blur, positions, resample
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable
from visionstruct.sites.pyramid import Pyramid, halvings, padded

TEXTURE_PIXELS = (64, 320)  # textures are described at a longer side within this range
TEXTURE_CELLS = (4, 8)  # the cell size in pixels, for each scale of root-SIFT
TEXTURE_COMPONENTS = 32  # the principal components kept of the texture descriptors
SAMPLED_TEXTURES = 20_000  # the descriptors sampled to fit those components


def ring(stack: np.ndarray, radius: int, count: int = 8) -> np.ndarray:
    """Sample the stack at `count` points on a ring around each cell."""
    wide, (height, width) = padded(stack, radius), stack.shape[1:]
    angles = 2 * np.pi * np.arange(count) / count
    corners = radius + np.rint(radius * np.array([np.sin(angles), np.cos(angles)])).astype(int)
    return np.concatenate([wide[:, y : y + height, x : x + width] for y, x in corners.T])


def planes(values: np.ndarray) -> np.ndarray:
    """Return (rows, columns, features) as a stack."""
    return np.moveaxis(values, 2, 0)


@storable("scene-features/1")
@dataclass(frozen=True, eq=False)
class SceneFeatures:
    textures: Affine
    texture_pixels: int
    position: bool = False
    texture_cells: tuple[int, ...] = TEXTURE_CELLS

    def __call__(self, view: View, shape: Shape, colours: ColourModel) -> Pyramid:
        pixels = view.pixels((2 * shape[0], 2 * shape[1]))
        cells = colour_cells(lab(pixels), shape)
        apart = np.abs(cells[..., :3] - cells[..., :3].mean(axis=(0, 1)))
        signed = Gradients(pixels).cells(shape, 12)
        edges = np.maximum(signed[..., :6] + signed[..., 6:], 0)
        edges /= blur(edges.sum(axis=2, keepdims=True), 6) + 0.03
        fine, near, middle, far = map(np.sqrt, halvings(planes(edges), 4))
        scales = _textures(self.texture_pixels, self.texture_cells, view)
        textures = planes(resample(self.textures(scales), middle.shape[1:]))
        spread = halvings(planes(np.dstack([cells[..., 3:], apart])), 4)
        pyramid = [
            [spread[0], fine],
            [near, ring(near, 2, 6)],
            [spread[2], middle, ring(middle, 2, 6), textures],
            [far, ring(far, 2, 6)],
        ]
        if self.position:
            central = halvings(planes(colours.centrality()), 4)
            place = planes(positions(far.shape[1:]))
            pyramid[0].append(central[0])
            pyramid[1].append(ring(central[1][:1], 2))
            pyramid[2].append(ring(central[2][:1], 3))
            pyramid[3] += [central[3], place, place**2]
        return [np.concatenate(level, dtype=np.float32) for level in pyramid]


def fit_scene_features(sampler: Sampler[View]) -> SceneFeatures:
    usual_side = np.median([max(view.size) for view in sampler.items])
    side = int(np.clip(2 * usual_side, *TEXTURE_PIXELS))
    rows = sampler.rows(partial(_textures, side, TEXTURE_CELLS), SAMPLED_TEXTURES)
    return SceneFeatures(fit_projection(rows, TEXTURE_COMPONENTS, whiten=0.5), side)


def _textures(long_side: int, cell_sizes: tuple[int, ...], view: View) -> np.ndarray:
    """Compute root-SIFT at each scale, on the grid of the coarsest."""
    gradients = Gradients(view.pixels(view.grid(long_side)))
    scales = []
    for size in cell_sizes:
        cells = gradients.cells(view.grid(long_side // size), 8)
        described = root_sift(np.pad(cells, [(2, 2), (2, 2), (0, 0)], "edge"))
        scales.append(resample(described, view.grid(long_side // cell_sizes[-1])))
    return np.concatenate(scales, axis=2)
