"""What a file says that its pixels measure: their size, their values and their place on a map."""

import math
from dataclasses import dataclass

import numpy as np

from visionstruct.datasets.images.georeference import Georeference

_MICROMETRES = {"µm": 1.0, "m": 1e6}


@dataclass(frozen=True, eq=False)
class Calibration:
    """The calibration of one series of a file. Every measurement takes its units from here."""

    pixel: tuple[float, float] = (1.0, 1.0)  # width and height, in `unit`
    unit: str = "pixel"  # or "µm", "m" of ground, or "given" for that of --pixel-size
    channels: tuple[str, ...] = ()  # the names of the measured channels, if the file has any
    value_scale: tuple[tuple[float, float], ...] = ()  # each channel's gain and offset
    value_unit: str = ""  # of the scaled values
    interval: float | None = None  # seconds between frames
    place: Georeference | None = None
    fault: str | None = None  # why a stated size is not used

    @property
    def micrometres(self) -> float | None:
        """The side of a square of a pixel's area, or None if the file gives no length."""
        per_unit = _MICROMETRES.get(self.unit)
        return per_unit and per_unit * math.sqrt(math.prod(self.pixel))

    def pixel_at(self, points: np.ndarray) -> np.ndarray:
        """The pixel's width and height at each x and y. A map's scale changes across it."""
        local = self.place.ground_size(points) if self.place and self.unit == "m" else None
        return np.broadcast_to(self.pixel, points.shape) if local is None else local

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Stored values (…, channels) as the quantity that they stand for."""
        if not self.value_scale:
            return values
        gains, offsets = np.transpose(self.value_scale).astype(np.float32)
        return values * gains + offsets


UNCALIBRATED = Calibration()
