"""Read masks from files and arrays, as figure and ground, as classes, or as objects."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.gaps import Gaps
from visionstruct.datasets.images.source import ImageSource, Size, same_aspect
from visionstruct.datasets.masks.convention import MaskConvention, decide
from visionstruct.datasets.masks.survey import Survey
from visionstruct.datasets.masks.values import (
    COLOUR,
    MaskValues,
    picture_values,
    read_values,
    whole_values,
)
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import MaskSource
from visionstruct.errors import DataError


class Mask(ABC):
    """An image's true classes, pixel by pixel.

    Each method gives an array at the mask's own size, which has its image's aspect.
    """

    convention: MaskConvention

    @abstractmethod
    def values(self) -> np.ndarray:
        """Return the mask's values as the data has them."""

    def read(self) -> np.ndarray:
        """Return a uint8 mask: 0 for ground, 1 for figure, and VOID."""
        return self.convention.apply(self.values())

    def labels(self) -> np.ndarray:
        """Return each pixel's key in `legend` as int32, with -1 for void."""
        return self.convention.labels(self.values())

    @property
    def is_strokes(self) -> bool:
        """Whether only some pixels are painted."""
        return 0 in self.convention.void

    @property
    def legend(self) -> dict[int, str]:
        """The name of each class, in the data's order."""
        return self.convention.legend or {0: "background", 1: "foreground"}

    def instances(self) -> np.ndarray | None:
        """Return each pixel's object number as int32, with 0 elsewhere. None if there are no
        numbers.
        """
        if not self.convention.numbered:
            return None
        every_class = self.convention.legend and self.convention.foreground is None
        inside = self.labels() >= 0 if every_class else self.read() == 1
        numbers = np.where(inside, self._objects(), 0).astype(np.int32)
        if numbers.max() < COLOUR:
            return numbers
        return np.searchsorted(np.union1d(numbers, [0]), numbers).astype(np.int32)

    def _objects(self) -> np.ndarray:
        return self.values()


@dataclass(frozen=True, eq=False)
class FileMask(Mask):
    """A mask that is the union of some files. If there are several, each holds one object."""

    paths: tuple[Path, ...]
    convention: MaskConvention
    upright: bool = True
    stack: str | int | None = None
    objects: Path | None = None  # a second file, which numbers the objects

    def values(self) -> np.ndarray:
        values = self._read(self.paths[0])
        for path in self.paths[1:]:
            more = self._read(path)
            values = np.where((self.convention.apply(more) == 1) | (values == 0), more, values)
        return values

    def _objects(self) -> np.ndarray:
        if self.objects:
            return self._read(self.objects)
        numbers = np.zeros((1, 1), np.int32)
        for path in self.paths:
            values = self._read(path)
            own = self.convention.apply(values) == 1
            ids = own if self.convention.soft else values
            ranks = np.searchsorted(np.unique(ids[own]), ids) + 1
            numbers = np.where(own, numbers.max() + ranks if self.paths[1:] else ids, numbers)
        return numbers

    def _read(self, path: Path) -> np.ndarray:
        return read_values(path, self.upright, self.stack).values


@dataclass(frozen=True, eq=False)
class ArrayMask(Mask):
    array: np.ndarray
    convention: MaskConvention

    def values(self) -> np.ndarray:
        return self.array


@dataclass(frozen=True, eq=False)
class _GappedMask(Mask):
    mask: Mask
    convention: MaskConvention
    gaps: Gaps

    def values(self) -> np.ndarray:
        values = self.mask.values()
        missing = Image.fromarray(self.gaps.read()).resize(values.shape[::-1])
        return np.where(np.asarray(missing), np.int32(-1), values)

    def instances(self) -> np.ndarray | None:
        numbers = self.mask.instances()
        return None if numbers is None else numbers * (self.values() >= 0)


def void_in_gaps(mask: Mask, image: ImageSource) -> Mask:
    """Make the mask void where its image holds no data."""
    return _GappedMask(mask, mask.convention, image.gaps) if image.gaps else mask


class MaskFiles:
    """The sizes, errors and values of a set of mask files, from one reading of each."""

    def __init__(
        self, paths: Iterable[Path], upright: bool = True, stack: str | int | None = None
    ) -> None:
        self._upright, self._stack = upright, stack
        self._outcomes: dict[Path, Size | UnusableFile] = {}
        self.empty: set[Path] = set()
        self.survey = Survey.of(filter(None, map(self._read, dict.fromkeys(paths))))

    def _read(self, path: Path) -> MaskValues | None:
        try:
            mask = read_values(path, self._upright, self._stack)
        except UnusableFile as fault:
            self._outcomes[path] = fault
            return None
        self._outcomes[path] = (mask.values.shape[1], mask.values.shape[0])
        if not mask.values.any():
            self.empty.add(path)
        return mask

    def values(self, path: Path) -> np.ndarray:
        return read_values(path, self._upright, self._stack).values

    @property
    def usable(self) -> list[Path]:
        return [p for p, outcome in self._outcomes.items() if not isinstance(outcome, UnusableFile)]

    def size(self, path: Path) -> Size:
        outcome = self._outcomes[path]
        if isinstance(outcome, UnusableFile):
            raise outcome
        return outcome


def empty_mask(size: Size, convention: MaskConvention) -> ArrayMask:
    return ArrayMask(np.broadcast_to(np.uint8(0), size[::-1]), convention)


def check_mask_size(file: object, size: Size, image_size: Size, oddities: Oddities) -> None:
    if not same_aspect(size, image_size):
        shapes = f"{size[0]}×{size[1]}, but its image is {image_size[0]}×{image_size[1]}"
        raise UnusableFile(file, f"the mask is {shapes}, which is another aspect")
    if size != image_size:
        oddities.add("masks of another size than their image, resized", file)


MaskLike = MaskSource | str | os.PathLike[str] | Image.Image | ArrayLike
UNDECIDED = MaskConvention()


def as_mask(mask: MaskLike) -> Mask:
    """Wrap a path, a Pillow image or a 2-D array of bool, 0/1, 0/255, or 0/1 with 255 as void."""
    return as_masks([mask])[0]


def as_masks(masks: Iterable[MaskLike]) -> list[Mask]:
    """Convert masks as `as_mask` does, but decide what their values mean from all of
    them at once."""
    given = [undecided(mask, negative=False) for mask in masks]
    survey = survey_of(given)
    try:
        convention = decide(survey)
    except DataError as error:
        if survey.with_255_and_more and 0 in survey.pixels and len(given) > 1:
            # Some masks are 0/255, and in others 255 is void, so decide for each alone.
            return [m if m.convention is not UNDECIDED else _alone(m) for m in given]
        raise _unclear(survey) from error
    return [decided(mask, convention) for mask in given]


def as_class_masks(masks: Iterable[MaskLike], classes: str | Sequence[int | str]) -> list[Mask]:
    """Convert masks of class values. `classes` is "all", or the values to keep apart from the rest.

    255 and negative values are void. Masks that a data set read with classes stay as they are.
    """
    given = [undecided(mask, negative=True) for mask in masks]
    words = [classes] if isinstance(classes, str) else [str(value) for value in classes]
    if all(mask.convention.legend for mask in given):
        return given
    given = [m if m.convention is UNDECIDED else undecided(m.values(), True) for m in given]
    survey = survey_of(given)
    arrays = any(isinstance(mask, ArrayMask) for mask in given)
    convention = decide(survey, void=["255"] if arrays else [], classes=words)
    return [decided(mask, convention) for mask in given]


def _alone(mask: Mask) -> Mask:
    survey = survey_of([mask])
    try:
        return decided(mask, decide(survey))
    except DataError as error:
        raise _unclear(survey) from error


def _unclear(survey: Survey) -> DataError:
    return DataError(
        "a mask holds 0 for background, 1 for foreground and optionally 255 for void; "
        f"got {survey.listing()}"
    )


def undecided(mask: MaskLike, negative: bool) -> Mask:
    if isinstance(mask, Mask):
        return mask
    if isinstance(mask, str | os.PathLike):
        return FileMask((Path(mask),), UNDECIDED)
    if isinstance(mask, MaskSource):
        return _SourceMask(mask, MaskConvention(void=(255,)))
    found = picture_values(mask) if isinstance(mask, Image.Image) else _array_values(mask, negative)
    return _GivenMask(found.values, UNDECIDED, found.palette)


@dataclass(frozen=True, eq=False)
class _GivenMask(ArrayMask):
    palette: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class _SourceMask(Mask):
    source: MaskSource
    convention: MaskConvention

    def values(self) -> np.ndarray:
        return self.source.read()


def survey_of(masks: Sequence[Mask]) -> Survey:
    return Survey.of(
        MaskValues(mask.array, mask.palette)
        if isinstance(mask, _GivenMask)
        else read_values(mask.paths[0])
        for mask in masks
        if isinstance(mask, _GivenMask | FileMask) and mask.convention is UNDECIDED
    )


def decided(mask: Mask, convention: MaskConvention) -> Mask:
    if isinstance(mask, _GivenMask | FileMask) and mask.convention is UNDECIDED:
        return replace(mask, convention=convention)
    return mask


def _array_values(mask: object, negative: bool) -> MaskValues:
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
    if not (np.isfinite(values).all() and (negative or values.min() >= 0)):
        raise DataError("a mask holds NaN, infinite or negative values; mark void with 255")
    if values.dtype.kind == "f":
        values = np.where(values < 0, -1, whole_values(values))
    return MaskValues(values.astype(np.uint8 if 0 <= values.min() <= values.max() < 256 else "i4"))
