"""The channels that a model reads, and the range of values that it learned for each."""

from dataclasses import dataclass, replace

import numpy as np

from visionstruct.datasets.images.bands import Bands
from visionstruct.persistence.archive import storable


@storable("intensities/2")
@dataclass(frozen=True)
class Intensities:
    names: tuple[str, ...]  # the names of all the channels that an image must have
    picks: tuple[int, ...]  # the channels that are read, from 0
    low: tuple[float, ...]  # the value that is scaled to 0, for each pick
    high: tuple[float, ...]  # the value that is scaled to 1
    dtype: str
    white: int | None  # the full scale of `dtype`, by which other types are converted
    grey_or_colour: bool  # whether grey and colour are interchangeable, as in photographs
    by_name: bool = False  # whether the picks were chosen by name, and so must match by name

    def only(self, places: tuple[int, ...]) -> "Intensities":
        """Keep only the picks at these indices."""
        low, high = (tuple(ends[n] for n in places) for ends in (self.low, self.high))
        return replace(self, picks=tuple(self.picks[n] for n in places), low=low, high=high)

    def between(self, low: np.ndarray, high: np.ndarray) -> "Intensities":
        return replace(self, low=tuple(low.tolist()), high=tuple(high.tolist()))

    def fits(self, bands: Bands) -> bool:
        if self._goes_by_name(bands):
            return all(self.names[pick].casefold() in bands.places for pick in self.picks)
        if self.grey_or_colour and bands.opaque in (1, 3):
            return True
        return len(self.names) in (len(bands.names), bands.opaque)

    def _goes_by_name(self, bands: Bands) -> bool:
        """Check whether to match channels by name. Otherwise they are matched by position."""
        own = {name.casefold() for name in self.names if name}
        if len(own) < len(self.names) or self.grey_or_colour or not bands.places:
            return False
        return self.by_name or not own.isdisjoint(bands.places)

    def sources(self, bands: Bands, pick: int) -> list[int]:
        """Return the image's channels whose mean stands for one channel of the model."""
        if self._goes_by_name(bands):
            return [bands.places[self.names[pick].casefold()]]
        if len(self.names) in (len(bands.names), bands.opaque):
            return [pick]
        return list(range(bands.opaque))

    def gain(self, bands: Bands) -> float:
        if bands.dtype == self.dtype or not (bands.white and self.white):
            return 1.0
        return self.white / bands.white

    def picked(self, values: np.ndarray, bands: Bands, place: int) -> np.ndarray:
        """Return one chosen channel of (…, channels), in the units of the training images."""
        own = values[..., self.sources(bands, self.picks[place])]
        exact = np.result_type(own.dtype, np.float32)
        plane = own.mean(axis=-1, dtype=exact) if own.shape[-1] > 1 else own[..., 0].astype(exact)
        plane *= self.gain(bands)
        return plane

    def scaled(self, values: np.ndarray, bands: Bands, place: int) -> np.ndarray:
        """Scale one chosen channel of (rows, columns, channels) to about 0 to 1, as float32.

        Beyond -1 and 2 it grows only with the logarithm, so that a hot pixel stays harmless and a
        brighter image keeps its detail.
        """
        plane = self.picked(values, bands, place)
        plane -= self.low[place]
        plane /= self.high[place] - self.low[place]
        plane[~np.isfinite(plane)] = 0
        above, below = plane > 2, plane < -1
        plane[above], plane[below] = 2 + np.log(plane[above] - 1), -1 - np.log(-plane[below])
        return plane.astype(np.float32, copy=False)

    def describe(self) -> str:
        ranges = [
            f"{f'{pick + 1} {self.names[pick]}'.strip()}: {low:.5g} to {high:.5g}"
            for pick, low, high in zip(self.picks, self.low, self.high, strict=True)
        ]
        return "; ".join(ranges)


def unscaled(count: int) -> Intensities:
    """Return the identity scaling, for float32 channels that are in the model's range already."""
    ends = (0.0,) * count, (1.0,) * count
    return Intensities(("",) * count, tuple(range(count)), *ends, "float32", None, False)


def as_three(channels: np.ndarray) -> np.ndarray:
    """Convert any channels to RGB from 0 to 255, for display and for pretrained networks.

    One channel becomes grey, and two become magenta and green. More are assigned to red, green and
    blue in turn, and averaged.
    """
    count = channels.shape[2]
    if count < 3:
        three = channels[..., [0, count - 1, 0]]
    else:
        three = np.stack([channels[..., colour::3].mean(axis=2) for colour in range(3)], axis=2)
    return np.ascontiguousarray(three.clip(0, 1) * np.float32(255))
