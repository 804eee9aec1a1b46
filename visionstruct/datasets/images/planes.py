"""A decoded file, and the ways in which `--stack` reduces its planes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.calibration import UNCALIBRATED, Calibration

MAX_BYTES = 2_000_000_000  # limit on one file's decoded values

# Which values a reader gives, where a file has a look-up table or a value scale:
#   stored     as the file holds them, for masks;
#   measured   times the value scale;
#   seen       the same, but brighter is greater in a scan that stores white as zero;
#   displayed  through the look-up table, as models without `Exposure` read them.
Meaning = Literal["stored", "measured", "seen", "displayed"]


class Raster(NamedTuple):
    values: np.ndarray  # (rows, columns, channels), not yet rotated; NaN where there is no data
    calibration: Calibration = UNCALIBRATED
    orientation: int = 1
    may_be_alpha: bool = False  # whether the file calls its last channel transparency
    photo: bool = False  # whether it counts as a photograph, if its channels and levels allow
    no_data: float | None = None  # the value that the file names for missing pixels
    dtype: np.dtype | None = None  # the file's type, if `values` was made float to hold NaN
    colour: bool = True  # whether several channels are colours, and not separate measurements
    gaps: np.ndarray | None = None  # where the file's own mask says that there is no data

    def filled(self) -> np.ndarray:
        """Return the values in the file's own type, with zero for missing pixels."""
        return self.values if self.dtype is None else np.nan_to_num(self.values).astype(self.dtype)


def check_bytes(count: int, name: object) -> None:
    if count > MAX_BYTES:
        raise UnusableFile(name, f"unpacks to more than the limit of {MAX_BYTES // 10**9} GB")


def needs_stack(name: object, held: str) -> UnusableFile:
    return UnusableFile(
        name,
        f"holds {held}; --stack N picks one, --stack max or mean projects them, "
        "--stack channels reads them as channels, and predict --stack frames answers for each",
    )


def flattened(planes: np.ndarray | Sequence[np.ndarray], stack: str, name: object) -> np.ndarray:
    """Reduce a stack of planes to one image.

    `stack` is "max", "mean", "channels" or a number. Projections leave NaN out.
    """
    if stack.isdigit():
        if int(stack) > len(planes):
            raise UnusableFile(name, f"has {len(planes)} planes, too few for --stack {stack}")
        return planes[int(stack) - 1].copy()
    if stack == "channels":
        return np.concatenate(list(planes), axis=2)
    if stack == "max":
        return np.fmax.reduce(planes)
    known = ~np.isnan(planes)
    with np.errstate(invalid="ignore"):
        return np.sum(planes, 0, np.float32, where=known) / known.sum(0, np.float32)
