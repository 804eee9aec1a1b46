"""How models that stretch their images, or that have one range for all, read new ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.images.bands import Bands
from visionstruct.datasets.images.decoding import read_start
from visionstruct.datasets.images.intensities import Intensities
from visionstruct.datasets.images.opening import open_image
from visionstruct.datasets.images.ranges import own_range, refuse_other_channels
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.images.tiff import is_tiff
from visionstruct.datasets.options import Exif
from visionstruct.persistence.archive import storable
from visionstruct.persistence.legacy.exposure import StretchedExposure, measure_levels

_FAR = 1.0  # an image is far outside when it passes the range by so many times its width
_DIM = 0.3  # or when no channel reaches this share of it
_HEADROOM = 1.1  # for the brightest pixels


@storable("preprocessing/1")
@dataclass(frozen=True, eq=False)
class FirstPreprocessing:
    stack: str | None = None
    exif: Exif = "auto"
    exposure: StretchedExposure | None = None  # None: one range serves all images
    pixel_sizes: tuple[float, float] | None = None
    appearance: Any = None
    same_scale: float = 1.1

    def conformed(
        self, images: Sequence[ImageSource], intensities: Intensities | None
    ) -> list[ImageSource]:
        images = list(map(_displayed, images))
        refuse_other_channels(images, intensities)
        if self.exposure and self.exposure.normalisation != "fixed" and not intensities:
            return [_stretched(i) if _is_dim(i.bands) else i.read_as(None) for i in images]
        return [image.read_as(intensities) for image in images]

    def exposed(self, image: ImageSource) -> ImageSource:
        if not (self.exposure and self.appearance):
            return image.changed(unfamiliar=is_far(image))
        return self.exposure.applied(image, measure_levels(image))

    def pixel_size(self, image: ImageSource) -> float | None:
        """In micrometres, of square pixels only. A map's own units stand for the ground."""
        calibration = image.calibration
        width, height = calibration.pixel
        if calibration.place and calibration.unit == "m":
            width, height = calibration.place.map_size.tolist()
        if calibration.micrometres is None or not (
            width and math.isclose(width, height, rel_tol=0.01)
        ):
            return None
        return width * (1e6 if calibration.unit == "m" else 1)


def _displayed(image: ImageSource) -> ImageSource:
    """A TIFF through its look-up table, and without its value scale."""
    path, count = image.content, image.bands.opaque
    if image.meaning == "displayed" or not (
        isinstance(path, Path) and is_tiff(read_start(path, path))
    ):
        return image
    shown = open_image(path, image.name, stack=image.stack, meaning="displayed")
    measured = replace(image.calibration, channels=image.bands.names[:count])
    return image.changed(bands=shown.bands, meaning="displayed", calibration=measured)


def is_far(image: ImageSource) -> bool:
    """Whether its values are far from the one range of a model that knows no more than that."""
    if (intensities := image.intensities) is None:
        return _is_dim(image.bands)
    width = np.subtract(intensities.high, intensities.low)
    low, high = (own_range(image.bands, intensities) - intensities.low) / width
    return bool(((high > 1 + _FAR) | (low < -_FAR) | (low > 1)).any() or (high < _DIM).all())


def _is_dim(bands: Bands) -> bool:
    fills = bands.white and min(bands.low) >= 0 and max(bands.high) > _DIM * bands.white
    return not (bands.is_photo or fills) and bands.opaque in (1, 3)


def _stretched(image: ImageSource) -> ImageSource:
    bands, count = image.bands, image.bands.opaque
    low, high = min(bands.low[:count]), max(bands.high[:count])
    ends = (low,) * count, (low + (high - low or 1) * _HEADROOM,) * count
    own = Intensities(bands.names, tuple(range(count)), *ends, bands.dtype, None, True)
    return image.read_as(own).changed(adjustment=(1, 0))
