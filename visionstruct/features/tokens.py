"""A backbone's grid of descriptors, reduced and resampled to any grid."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones import Backbone
from visionstruct.features.encoders import Affine, fit_projection
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import Shape, View, resample
from visionstruct.persistence.archive import storable


@storable("tokens/1")
@dataclass(frozen=True, eq=False)
class Tokens:
    backbone: Backbone
    projection: Affine

    def __call__(self, view: View, shape: Shape) -> np.ndarray:
        return resample(self.projection(self.backbone.grid(view)), shape)


def fit_tokens(backbone: Backbone | None, size: int, sampler: Sampler) -> Tokens | None:
    if backbone is None:
        return None
    return Tokens(backbone, fit_projection(sampler.rows(backbone.grid, 40_000), size, whiten=0.5))
