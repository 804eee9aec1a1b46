"""Computations that only the files of earlier releases use. Nothing here may change.

It calls only what frozen outputs pin in `features`, and exact solvers. Importing it makes its kinds
known.
"""

from visionstruct.persistence.legacy import mask_predictor, site_features

__all__ = ["mask_predictor", "site_features"]
