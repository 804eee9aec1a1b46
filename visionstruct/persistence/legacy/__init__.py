"""Computations that only older model files use. Nothing here may change.

It reads images through `View` and `datasets.images`, calls the functions of `features` whose
outputs are frozen, and holds copies of everything else. Importing it makes its kinds known.
"""

from visionstruct.persistence.legacy import (
    cell_features,
    mask_predictor,
    parts_layout,
    preprocessing,
    site_features,
    watershed,
)

__all__ = [
    "cell_features",
    "mask_predictor",
    "parts_layout",
    "preprocessing",
    "site_features",
    "watershed",
]
