"""The physical meaning of a file's pixels: their size, their units and their map position."""

import math
from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.images.georeference import Georeference

_MICROMETRES = {"µm": 1.0, "m": 1e6}


@dataclass(frozen=True, eq=False)
class Calibration:
    """The calibration of one series of a file. Every measurement takes its units from here."""

    pixel: tuple[float, float] = (1.0, 1.0)  # width and height, in `unit`
    unit: str = "pixel"  # or "µm", "m" on the ground, or "given" for the unit of --pixel-size
    channels: tuple[str, ...] = ()  # the names of the measured channels, if the file has any
    value_scale: tuple[tuple[float, float], ...] = ()  # each channel's gain and offset
    value_unit: str = ""  # the unit of the scaled values
    interval: float | None = None  # seconds between frames
    place: Georeference | None = None
    fault: str | None = None  # why a stated size is not used

    @property
    def micrometres(self) -> float | None:
        """The side of a square of a pixel's area, or None if the file gives no length."""
        per_unit = _MICROMETRES.get(self.unit)
        return per_unit and per_unit * math.sqrt(math.prod(self.pixel))

    def pixel_at(self, points: np.ndarray) -> np.ndarray:
        """Return the pixel's width and height at each point, since a map's scale varies."""
        local = self.place.ground_size(points) if self.place and self.unit == "m" else None
        return np.broadcast_to(self.pixel, points.shape) if local is None else local

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Convert stored values (…, channels) to the quantity that they measure."""
        if not self.value_scale:
            return values
        gains, offsets = np.transpose(self.value_scale).astype(np.float32)
        return values * gains + offsets


UNCALIBRATED = Calibration()
