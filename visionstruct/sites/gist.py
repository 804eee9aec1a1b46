"""The gist: which classes a whole picture is likely to hold, which helps where a patch is
ambiguous.
"""

from dataclasses import dataclass

import numpy as np

from visionstruct.features.encoders import Affine
from visionstruct.features.views import Extractor, View
from visionstruct.persistence.archive import storable


@storable("gist/1")
@dataclass(frozen=True, eq=False)
class Gist:
    descriptor: Extractor
    regression: Affine

    def __call__(self, view: View) -> np.ndarray:
        return self.regression(self.descriptor(view))
