"""Masks from files and arrays, as 0, 1 and VOID."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from visionstruct.datasets.images import Size, same_aspect
from visionstruct.datasets.mask_convention import MaskConvention, Survey, decide
from visionstruct.datasets.mask_values import MaskValues, picture_values, read_values, whole_values
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import MaskSource
from visionstruct.datasets.text import UnusableFile
from visionstruct.errors import DataError


@dataclass(frozen=True, eq=False)
class FileMask:
    path: Path
    convention: MaskConvention
    upright: bool = True

    def read(self) -> np.ndarray:
        return self.convention.apply(read_values(self.path, self.upright).values)


@dataclass(frozen=True, eq=False)
class ArrayMask:
    mask: np.ndarray

    def read(self) -> np.ndarray:
        return self.mask.copy()


class MaskFiles:
    """Reads a set of mask files once, for their sizes, their faults and their values."""

    def __init__(self, paths: list[Path], upright: bool = True) -> None:
        self._upright = upright
        self._outcomes: dict[Path, Size | UnusableFile] = {}
        self.survey = Survey.of(filter(None, map(self._read, dict.fromkeys(paths))))

    def _read(self, path: Path) -> MaskValues | None:
        try:
            mask = read_values(path, self._upright)
        except UnusableFile as fault:
            self._outcomes[path] = fault
            return None
        self._outcomes[path] = (mask.values.shape[1], mask.values.shape[0])
        return mask

    def size(self, path: Path) -> Size:
        outcome = self._outcomes[path]
        if isinstance(outcome, UnusableFile):
            raise outcome
        return outcome


def check_mask_size(file: object, size: Size, image_size: Size, oddities: Oddities) -> None:
    if not same_aspect(size, image_size):
        shapes = f"{size[0]}×{size[1]}, but its image is {image_size[0]}×{image_size[1]}"
        raise UnusableFile(file, f"the mask is {shapes}, which is another aspect")
    if size != image_size:
        oddities.add("masks of another size than their image, resized", file)


MaskLike = MaskSource | str | os.PathLike[str] | Image.Image | ArrayLike


def as_mask(mask: MaskLike) -> MaskSource:
    """Take a path, a Pillow image or a 2-D array of bool, 0/1, 0/255, or 0/1 with 255 as void."""
    if isinstance(mask, str | os.PathLike):
        return FileMask(Path(mask), decide(Survey.of([read_values(Path(mask))])))
    if isinstance(mask, MaskSource):
        return mask
    found = picture_values(mask) if isinstance(mask, Image.Image) else _array_values(mask)
    try:
        return ArrayMask(decide(Survey.of([found])).apply(found.values))
    except DataError as error:
        raise DataError(
            "a mask holds 0 for background, 1 for foreground and optionally 255 for void; "
            f"got {Survey.of([found]).listing()}"
        ) from error


def _array_values(mask: object) -> MaskValues:
    try:
        values = np.asarray(mask)
    except ValueError as error:
        raise DataError(f"a mask array needs rows of one length: {error}") from error
    if values.ndim == 3 and values.shape[2] in (1, 3) and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "buif":
        raise DataError(
            f"a mask is a 2-D array of numbers; got {values.dtype} shaped {values.shape}"
        )
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise DataError("a mask holds NaN, infinite or negative values; mark void with 255")
    return MaskValues(whole_values(values) if values.dtype.kind == "f" else values.astype(np.int32))
