"""Everything that the grid problem reads from an image, as one array."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.classic.colour import lab
from visionstruct.features.grids import shifted
from visionstruct.features.views import GridExtractor, View
from visionstruct.persistence.archive import storable

CONTRAST_SCALES = (0.1, 0.4, 1.5, 6.0)  # times the image's mean squared difference
SUPERPIXEL_SITES = (16, 64)  # the size of a superpixel in each layer
CONTRAST_WEIGHT = 3.0  # a boundary has few sites, so its features would otherwise be tiny
COMPACTNESS = 0.1  # low, so that superpixels follow colour rather than the grid


@storable("grid-input/2")
@dataclass(frozen=True, eq=False)
class GridInput:
    unaries: GridExtractor
    grid: int
    superpixels: bool
    contrast_scales: tuple[float, ...] = CONTRAST_SCALES
    contrast_weight: float = CONTRAST_WEIGHT
    superpixel_sites: tuple[int, ...] = SUPERPIXEL_SITES
    compactness: float = COMPACTNESS

    @property
    def layers(self) -> int:
        return len(self.superpixel_sites) * self.superpixels

    def site_features(self, view: View) -> np.ndarray:
        return self.unaries(view, self.grid)

    def __call__(self, view: View) -> np.ndarray:
        colours = lab(view.pixels(view.grid(self.grid)))
        steps = np.stack(
            [((colours - shifted(colours, *way)) ** 2).sum(axis=2) for way in ((0, 1), (1, 0))]
        )
        steps /= steps.mean() + 1e-6
        planes = [
            self.contrast_weight * np.exp(-step / scale)
            for step in steps
            for scale in self.contrast_scales
        ]
        planes += [
            _superpixels(colours, size, self.compactness)
            for size in self.superpixel_sites[: self.layers]
        ]
        unaries = np.moveaxis(self.site_features(view), 2, 0)
        return np.concatenate([planes, unaries], dtype=np.float32)


def _superpixels(colours: np.ndarray, size: int, compactness: float) -> np.ndarray:
    from skimage.segmentation import slic

    count = max(colours[..., 0].size // size, 1)
    return slic(colours, count, compactness=compactness, convert2lab=False, start_label=0)
