"""Describe an image's channels: their names, type and usual range."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WHITES = {"uint8": 255, "uint16": 65535}  # the full scale of the types that have one
_MEASURED_PIXELS = 250_000  # enough pixels to estimate the percentiles
TAILS = (0.1, 99.9)  # percentiles that leave out dead and hot pixels
_OPACITIES = 16  # a channel with more levels than this, few of them extreme, is not transparency


@dataclass(frozen=True)
class Bands:
    names: tuple[str, ...]  # "" where the file gives none
    dtype: str
    low: tuple[float, ...]  # the usual range of each channel
    high: tuple[float, ...]
    eight_bit: bool = False  # whether 8 bits a channel hold it without loss
    alpha: bool = False  # whether the last channel looks like transparency

    @property
    def opaque(self) -> int:
        """The number of channels, not counting transparency."""
        return len(self.names) - self.alpha

    @property
    def places(self) -> dict[str, int]:
        """Each channel's index by its lower-case name; empty unless all names are distinct."""
        found = {name.casefold(): place for place, name in enumerate(self.names) if name}
        return found if len(found) == len(self.names) else {}

    @property
    def is_photo(self) -> bool:
        return self.eight_bit and self.opaque in (1, 3)

    @property
    def white(self) -> int | None:
        """The full scale, where the type or the values imply one."""
        fractions = self.dtype.startswith("float") and max(self.high) <= 1.001
        return 1 if fractions else WHITES.get(self.dtype)


def photo_bands(colour: bool = True, alpha: bool = False) -> Bands:
    names = (*(("red", "green", "blue") if colour else ("grey",)), *["alpha"] * alpha)
    return Bands(names, "uint8", (0,) * len(names), (255,) * len(names), True, alpha)


PHOTO = photo_bands()


def measure(
    values: np.ndarray,
    names: Sequence[str] = (),
    *,
    may_be_alpha: bool = False,
    photo: bool = False,
) -> Bands:
    """Describe the channels of (rows, columns, channels).

    With `photo`, 8-bit values make a photograph.
    """
    step = int(np.ceil(np.sqrt(values.shape[0] * values.shape[1] / _MEASURED_PIXELS)))
    sample = values[::step, ::step].reshape(-1, values.shape[2])
    known = [channel[np.isfinite(channel)] for channel in sample.T]
    ends = [np.percentile(some, TAILS).tolist() if some.size else (0, 0) for some in known]
    low, high = zip(*ends, strict=True)
    white = 1 if values.dtype.kind == "f" else WHITES.get(values.dtype.name, 255)
    alpha = may_be_alpha and len(known) in (2, 4) and _is_opacity(known[-1], white)
    eight_bit = photo and _fits_eight_bits(sample, white)
    return Bands(tuple(names) or ("",) * len(known), values.dtype.name, low, high, eight_bit, alpha)


def _is_opacity(channel: np.ndarray, white: int) -> bool:
    if not channel.size or channel.min() < 0 or channel.max() > white:
        return False
    extreme = np.mean((channel == 0) | (channel == white))
    few_levels = white == 255 and len(np.unique(channel)) <= _OPACITIES
    return bool(few_levels or (extreme > 0.5 and (white == 255 or channel.max() == white)))


def _fits_eight_bits(sample: np.ndarray, white: int) -> bool:
    levels = sample * (255 / white)
    with np.errstate(invalid="ignore"):
        return bool((np.abs(levels - np.rint(levels).clip(0, 255)) < 1e-3).all())
