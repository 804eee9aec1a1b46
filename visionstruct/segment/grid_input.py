"""Everything that the grid problem reads from an image, as one array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from visionstruct.features.classic.colour import lab
from visionstruct.features.views import View, shifted
from visionstruct.persistence.archive import storable

CONTRAST_SCALES = (0.1, 0.4, 1.5, 6.0)  # times the image's mean squared difference
SUPERPIXEL_SITES = (16, 64)  # the size of a superpixel in each layer
CONTRAST_WEIGHT = 3.0  # a boundary has few sites, so its features would otherwise be tiny


@storable("grid-input/1")
@dataclass(frozen=True, eq=False)
class GridInput:
    unaries: Callable[[View, int], np.ndarray]
    grid: int
    superpixels: bool

    @property
    def layers(self) -> int:
        return len(SUPERPIXEL_SITES) * self.superpixels

    def __call__(self, view: View) -> np.ndarray:
        colours = lab(view.pixels(view.grid(self.grid)))
        steps = np.stack(
            [((colours - shifted(colours, *way)) ** 2).sum(axis=2) for way in ((0, 1), (1, 0))]
        )
        steps /= steps.mean() + 1e-6
        planes = [
            CONTRAST_WEIGHT * np.exp(-step / scale) for step in steps for scale in CONTRAST_SCALES
        ]
        planes += [_superpixels(colours, size) for size in SUPERPIXEL_SITES[: self.layers]]
        unaries = np.moveaxis(self.unaries(view, self.grid), 2, 0)
        return np.concatenate([planes, unaries], dtype=np.float32)


def _superpixels(colours: np.ndarray, size: int) -> np.ndarray:
    from skimage.segmentation import slic

    count = max(colours[..., 0].size // size, 1)
    return slic(colours, count, compactness=0.1, convert2lab=False, start_label=0)
