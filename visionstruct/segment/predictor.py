"""A grid model, applied to an image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from visionstruct.features.cache import extract
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable
from visionstruct.problems.grid import GridProblem, KernelGridProblem
from visionstruct.segment.grid_input import GridInput
from visionstruct.ssvm.gram import Expansion


@storable("mask-predictor/1")
@dataclass(frozen=True, eq=False)
class MaskPredictor:
    extractor: GridInput
    pairwise: str
    w: np.ndarray  # with a kernel, the explicit part only
    unaries: Expansion | None = None

    def cut(self, x: ArrayLike, pairwise: bool = True) -> np.ndarray:
        x, w = np.asarray(x), self.w.copy()
        form = len(self.extractor.contrast_scales), self.extractor.layers, self.pairwise
        problem = GridProblem(*form)
        if not pairwise:
            w[2 : problem.explicit] = 0
        if self.unaries is None:
            return problem.inference(x, w)
        scores = self.unaries(site_rows(x, problem)).ravel()
        return KernelGridProblem(len(scores), *form).inference((x, 0), np.append(w, scores))

    def masks(self, with_ablation: bool, view: View) -> list["GridMask"]:
        x = extract(self.extractor, view)
        return [GridMask(self.cut(x, on), view.size) for on in (True, False)[: 1 + with_ablation]]


@dataclass(frozen=True, eq=False)
class GridMask:
    """A cut, which is enlarged to its image's size only when read."""

    labels: np.ndarray
    size: tuple[int, int]

    def read(self) -> np.ndarray:
        picture = Image.fromarray(self.labels.astype(np.uint8) * 255)
        return (np.asarray(picture.resize(self.size, Image.Resampling.BILINEAR)) > 127).view(
            np.uint8
        )


def site_rows(x: np.ndarray, problem: GridProblem) -> np.ndarray:
    return x[problem.first_unary :].reshape(-1, x[0].size).T
