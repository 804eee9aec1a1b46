"""The truth of a window, on its grid of sites."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter

from visionstruct.features.grids import Shape
from visionstruct.problems.grid import VOID_SITE

CONTACT_REACH = 2  # objects within this many sites count as touching, since predictions merge them


@dataclass(frozen=True, eq=False)
class Sites:
    labels: np.ndarray  # class numbers, or VOID_SITE
    boundaries: np.ndarray  # maps from 0 to 1: the rims and, of numbered objects, where they touch
    instances: np.ndarray | None
    choices: np.ndarray | None = None  # where boxes leave a label hidden, as in `PartlyKnown`

    @classmethod
    def of(cls, labels: np.ndarray, instances: np.ndarray | None) -> "Sites":
        boundaries = [_varies(labels, labels != VOID_SITE, 1)]
        if instances is not None:
            instances = instances.copy()  # a window must not keep its whole image in memory
            boundaries[0] |= _varies(instances, labels != VOID_SITE, 1)
            boundaries.append(_varies(instances, instances > 0, CONTACT_REACH))
        return cls(labels.copy(), np.stack(boundaries), instances)

    @property
    def shape(self) -> Shape:
        return self.labels.shape

    def counts(self, classes: int) -> np.ndarray:
        if classes == 2:  # several times faster than bincount
            return np.array([np.count_nonzero(self.labels == label) for label in (0, 1)])
        return np.bincount(self.labels[self.labels != VOID_SITE], minlength=classes)

    def part(self, place: tuple[slice, slice]) -> "Sites":
        instances, choices = (a if a is None else a[place] for a in (self.instances, self.choices))
        return Sites(self.labels[place], self.boundaries[:, *place], instances, choices)

    def unnumbered(self) -> "Sites":
        return replace(self, boundaries=self.boundaries[:1], instances=None)

    def flipped(self) -> "Sites":
        mirrored = self.part((slice(None), slice(None, None, -1)))
        return replace(mirrored, labels=mirrored.labels.copy())


def shrunk(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize labels to a grid.

    Each cell takes the label of most of its pixels. This enlarges too, with smooth outlines.
    """
    if labels.shape == shape:
        return labels.astype(np.int16)
    best, most = np.zeros(shape, np.int16), np.zeros(shape, np.uint8)
    for label in range(labels.min(), labels.max() + 1):
        if not (own := labels == label).any():
            continue
        picture = Image.fromarray(own.view(np.uint8) * 255)
        share = np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))
        best[share > most] = label
        np.maximum(most, share, out=most)
    return best


def nearest(values: np.ndarray, shape: Shape) -> np.ndarray:
    if values.shape == shape:
        return values
    centres = [
        (2 * np.arange(n) + 1) * old // (2 * n) for n, old in zip(shape, values.shape, strict=True)
    ]
    return values[np.ix_(*centres)]


def _varies(values: np.ndarray, counted: np.ndarray, reach: int) -> np.ndarray:
    """Mark where two counted sites within reach differ."""
    side, top = 2 * reach + 1, np.iinfo(values.dtype).max
    highest = maximum_filter(np.where(counted, values, -1), side)
    return highest > minimum_filter(np.where(counted, values, top), side)
