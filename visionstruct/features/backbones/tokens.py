"""A backbone's grid of descriptors, reduced and resampled to any grid."""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.backbones.backbone import Backbone
from visionstruct.features.encoders import Affine, fit_projection
from visionstruct.features.grids import Shape, resample
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable

SAMPLED_TOKENS = 40_000  # the tokens sampled for PCA: 100 per dimension of a small network
WHITENING = 0.5  # partial, since full whitening would amplify the last components' noise


@storable("tokens/1")
@dataclass(frozen=True, eq=False)
class Tokens:
    backbone: Backbone
    projection: Affine

    def __call__(self, view: View, shape: Shape) -> np.ndarray:
        return resample(self.projection(self.backbone.grid(view)), shape)


def fit_tokens(backbone: Backbone | None, size: int, sampler: Sampler[View]) -> Tokens | None:
    if backbone is None:
        return None
    rows = sampler.rows(backbone.grid, SAMPLED_TOKENS)
    return Tokens(backbone, fit_projection(rows, size, WHITENING))
