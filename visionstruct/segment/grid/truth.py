"""An image's true mask, as class numbers from 0."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from visionstruct.datasets.images.source import ImageSource, same_aspect
from visionstruct.datasets.masks.mask import Mask, void_in_gaps
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError
from visionstruct.problems.grid import VOID_SITE


@dataclass(frozen=True, eq=False)
class MaskTruth:
    mask: Mask
    values: tuple[int, ...] | None  # each class's value in the mask; None for figure and ground
    present: frozenset[int]  # the classes that it holds
    digest: int
    whole: bool = True  # whether most of its pixels are labelled

    def labels(self) -> np.ndarray:
        if self.values:
            return numbered(self.mask.labels(), self.values)
        figure = self.mask.read()
        return np.where(figure == VOID, np.int16(VOID_SITE), figure)

    def within(self, image: ImageSource) -> "MaskTruth":
        """Return the truth with the image's no-data pixels made void."""
        if not image.gaps:
            return self
        digest = zlib.crc32(image.gaps.packed, self.digest)
        truth = replace(self, mask=void_in_gaps(self.mask, image), digest=digest)
        return replace(truth, present=frozenset(np.unique(truth.labels()).tolist()) - {VOID_SITE})


def numbered(labels: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """Return each label's index in `values`, or VOID_SITE."""
    order = np.argsort(values).astype(np.int16)
    ordered = np.asarray(values)[order]
    places = np.searchsorted(ordered, labels).clip(max=len(order) - 1)
    return np.where(ordered[places] == labels, order[places], np.int16(VOID_SITE))


def checked_truths(
    images: Sequence[ImageSource], masks: Sequence[Mask], by_class: bool
) -> tuple[list[MaskTruth], dict[int, str]]:
    """Check the masks against their images. Also returns each class's name, by its value."""
    held, digests, whole = [], [], []
    for image, mask in zip(images, masks, strict=True):
        labels = mask.labels() if by_class else mask.read()
        if not same_aspect(labels.shape[::-1], image.size):
            raise DataError(
                f"{image.name} is {image.size[0]}×{image.size[1]}, "
                f"but its mask is {labels.shape[1]}×{labels.shape[0]}"
            )
        # Look only where the value changes, to avoid a long sort.
        changes = np.append(True, labels.ravel()[1:] != labels.ravel()[:-1])
        held.append(set(labels.ravel()[changes].tolist()))
        whole.append(bool(np.mean(labels < 0 if by_class else labels == VOID) < 0.5))
        digests.append(zlib.crc32(mask.values().tobytes(), zlib.crc32(labels.tobytes())))
    names, found = (
        masks[0].legend if by_class else {0: "background", 1: "foreground"},
        set().union(*held),
    )
    legend = {value: name for value, name in names.items() if value in found}
    if len(legend) < 2:
        only = f"only {next(iter(legend.values()))}" if legend else "nothing but void"
        raise DataError(f"the masks hold one class or none: {only}")
    values = tuple(legend) if by_class else None
    present = [frozenset(n for n, value in enumerate(legend) if value in own) for own in held]
    return list(map(MaskTruth, masks, repeat(values), present, digests, whole)), legend
