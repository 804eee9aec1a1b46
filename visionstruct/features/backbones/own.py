"""A user's own extractor, as a backbone."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from visionstruct.errors import DataError
from visionstruct.features.backbones.backbone import ViewMap
from visionstruct.features.views import View
from visionstruct.persistence.archive import storable
from visionstruct.persistence.supplied import Supplied


@storable("own-extractor/1")
@dataclass(frozen=True)
class OwnExtractor:
    """Wraps `function(pixels)`, which takes an RGB uint8 array (height, width, 3).

    Of images with two channels, or four or more, it takes `View.channels`.
    """

    function: Supplied
    # We cannot tell when the function changes, so no two fits share cached features.
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)

    sendable: ClassVar[bool] = False  # it may hold a whole network, or what cannot be pickled

    def vector(self, view: View) -> np.ndarray:
        return self._call(view, 1, "a vector")

    def grid(self, view: View) -> np.ndarray:
        return self._call(view, 3, "an array (rows, columns, features)")

    def prepare(self, views: Sequence[View], run: ViewMap) -> None:
        """Do nothing ahead of time, since the extractor's cost is unknown."""

    def relocated(self, weights: str) -> Self:
        return self

    def _call(self, view: View, axes: int, wanted: str) -> np.ndarray:
        intensities = view.image.intensities
        if intensities and len(intensities.picks) not in (1, 3):
            image = view.channels()
        else:
            image = view.pixels() if view.is_photo else np.rint(view.pixels()).astype(np.uint8)
        values = np.asarray(self.function(image), np.float32)
        source = f"{self.function.name} on {view.name}"
        if values.ndim != axes or not values.size:
            raise DataError(f"{source} must return {wanted}; got shape {values.shape}")
        if not np.isfinite(values).all():
            raise DataError(f"{source} returned NaN or infinite features")
        return values
