"""The segmenter of the first file format: one cut of a grid, enlarged to the image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from visionstruct.features.classic.colour import lab
from visionstruct.features.grids import shifted
from visionstruct.features.views import GridExtractor, View
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.graph_cut import cut, rounded_roof_dual

_CONTRAST_SCALES = (0.1, 0.4, 1.5, 6.0)
_SUPERPIXEL_SITES = (16, 64)


@storable("grid-input/1")
@dataclass(frozen=True, eq=False)
class GridInput:
    unaries: GridExtractor
    grid: int
    superpixels: bool


@storable("mask-predictor/1")
@dataclass(frozen=True, eq=False)
class FirstMaskPredictor:
    """`w` is the 2×2 table's three components, then the contrasts, superpixels and unaries."""

    extractor: GridInput
    pairwise: str
    w: np.ndarray
    unaries: Callable[[np.ndarray], np.ndarray] | None = None

    def figure(self, view: View) -> np.ndarray:
        """0 and 1, at the image's size."""
        sizes = _SUPERPIXEL_SITES if self.extractor.superpixels else ()
        w, head = self.w, 7 + len(sizes)
        features = np.asarray(self.extractor.unaries(view, self.extractor.grid), np.float32)
        rows = features.reshape(-1, features.shape[2])
        scores = rows @ w[head:] if self.unaries is None else self.unaries(rows)
        gain = 2**0.5 * scores.reshape(features.shape[:2])
        colours = lab(view.pixels(view.grid(self.extractor.grid)))
        costs = _edge_costs(colours, w[:7] * (self.pairwise != "none"), gain)
        if self.pairwise == "any":
            labels = rounded_roof_dual(gain, costs)
        else:
            layers = zip((_superpixels(colours, size) for size in sizes), w[7:], strict=False)
            labels = cut(gain, costs, layers)
        picture = Image.fromarray(labels.astype(np.uint8) * 255)
        return (np.asarray(picture.resize(view.size, Image.Resampling.BILINEAR)) > 127).view("u1")


def _edge_costs(colours: np.ndarray, w: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Also adds the table's linear components to `gain`."""
    steps = np.stack(
        [((colours - shifted(colours, *to)) ** 2).sum(axis=2) for to in ((0, 1), (1, 0))]
    )
    steps /= steps.mean() + 1e-6
    contrasts = np.stack([3.0 * np.exp(-steps / scale) for scale in _CONTRAST_SCALES], axis=-1)
    across, down = w[2] + contrasts @ w[3:]
    gain[:, :-1] += w[0]
    gain[:-1] += w[0]
    gain[:, 1:] += w[1]
    gain[1:] += w[1]
    return np.append(across[:, :-1], down[:-1])


def _superpixels(colours: np.ndarray, size: int) -> np.ndarray:
    from skimage.segmentation import slic

    count = max(colours[..., 0].size // size, 1)
    return slic(colours, count, compactness=0.1, convert2lab=False, start_label=0)
