"""Checking a figure against the contrast that the training objects have with their background.

The site classifier compares each pixel with its surroundings. So in an empty field it can take a
faint glow for an object, and inside a large object it can take the flat middle for ground.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.persistence.archive import storable
from visionstruct.sites.truth import Sites

# The percentiles of the training objects that count as faint, and as small.
FAINT_PERCENT, SMALL_PERCENT = 5, 10
# The contrast that a region needs, as a share of a faint object's. These were chosen on empty parts
# of held-out training images of nuclei.
LEAST = 0.25  # for any region
ALONE, ALONE_AT_EDGE = 0.8, 1.4  # for a field's only region; at an edge it may be glow
# Each threshold is capped at this share of the median object's contrast, and of a faint field's.
CAUTION = 0.45
SPECK = 4  # a training region with fewer sites may be a labelling slip, and is ignored
# A hole is filled if figure covers this much of its outline, and it has this much of that figure's
# contrast.
SURROUNDED, AS_MUCH = 0.7, 0.9
RARE_HOLES = 0.01  # objects count as solid if holes are under this share of their area
LARGEST_HOLE = 1.0  # the largest hole to fill, as a multiple of the largest training region
MOST_WINDOWS = 120  # the most windows on which the objects' contrast is measured


class _Field(NamedTuple):
    """The regions of a figure."""

    contrasts: np.ndarray
    areas: np.ndarray  # in sites
    at_edge: np.ndarray

    def only(self, kept: np.ndarray) -> "_Field":
        return _Field(*(column[kept] for column in self))


@storable("object-contrast/2")
@dataclass(frozen=True)
class ObjectContrast:
    least: float
    alone: float
    alone_at_edge: float
    small: float  # the area below which a region counts for less
    solid: bool  # whether bright holes are filled
    hole: tuple[float, float] = SURROUNDED, AS_MUCH
    largest_hole: float = math.inf  # in sites

    def evidence(self, field: _Field) -> float:
        """Measure the evidence that a field holds objects, where 1 is enough.

        Faint regions add up.
        """
        own = field.contrasts / np.where(field.at_edge, self.alone_at_edge, self.alone)
        return float(np.linalg.norm(own * np.minimum(field.areas / self.small, 1)))

    def checked(self, view: View, labels: np.ndarray, ground: int) -> np.ndarray:
        """Remove faint regions from the labels and, if objects are solid, fill bright holes."""
        if not (figure := labels != ground).any():
            return labels
        deviations = _deviations(view, labels.shape)
        regions, field = _field(view, figure, deviations)
        kept = field.contrasts >= self.least
        kept &= self.evidence(field.only(kept)) >= 1
        labels = np.where(np.append(False, kept)[regions], labels, ground)
        if not self.solid:
            return labels
        holes = _bright_holes(labels != ground, deviations, *self.hole, self.largest_hole)
        if not holes.any():
            return labels
        outside = ndimage.distance_transform_edt(labels == ground, return_indices=True)[1]
        return np.where(holes, labels[*outside], labels)


def fit_contrast(windows: Sequence[Example[Sites]], things: Sequence[int]) -> ObjectContrast | None:
    """Learn how far objects stand out from the images' background. Returns None if they do not."""
    fields, grounds, figures = [], [], []
    for window in windows[:: len(windows) // MOST_WINDOWS + 1]:
        figure = np.isin(labels := window.truth.labels, things)
        ground = (labels >= 0) & ~figure
        if window.view.image.background and figure.any() and ground.any():
            deviations = _deviations(window.view, figure.shape)
            field = _field(window.view, figure, deviations)[1]
            if (sized := field.areas >= SPECK).any():
                fields.append(field.only(sized))
            grounds.append(np.abs(_mean_over(ground, deviations)).max())
            figures.append((window.view, figure))
    if not fields:
        return None
    every = _Field(*map(np.concatenate, zip(*fields, strict=True)))
    faint, usual = np.percentile(every.contrasts, (FAINT_PERCENT, 50))
    if faint <= 2 * np.median(grounds):
        return None
    thresholds = np.minimum(faint * np.array([LEAST, ALONE, ALONE_AT_EDGE]), CAUTION * usual)
    least, alone, at_edge = thresholds.tolist()
    holes = sum(_bright_holes(own, _deviations(view, own.shape)).sum() for view, own in figures)
    area = sum(figure.sum() for _, figure in figures)
    small, solid = float(np.percentile(every.areas, SMALL_PERCENT)), bool(holes < RARE_HOLES * area)
    largest = LARGEST_HOLE * float(every.areas.max())
    first = ObjectContrast(least, alone, at_edge, small, solid, largest_hole=largest)
    weakest = np.percentile(list(map(first.evidence, fields)), FAINT_PERCENT)
    ease = min(CAUTION * float(weakest), 1)
    return replace(first, alone=ease * alone, alone_at_edge=ease * at_edge)


def _field(view: View, figure: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, _Field]:
    """Number and measure the regions. Contrast is the largest mean deviation in any channel."""
    regions, count = ndimage.label(figure, np.ones((3, 3)))
    owners = regions[figure] - 1
    areas = np.bincount(owners)
    means = [np.bincount(owners, channel) / areas for channel in deviations[figure].T]
    wide = np.pad(view.missing(figure.shape), 1, constant_values=True)
    edge = wide[1:-1, 1:-1] | wide[:-2, 1:-1] | wide[2:, 1:-1] | wide[1:-1, :-2] | wide[1:-1, 2:]
    at_edge = np.bincount(regions[edge], minlength=count + 1)[1:] > 0
    return regions, _Field(np.abs(means).max(axis=0), areas, at_edge)


def _mean_over(sites: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.tensordot(sites.astype(np.float32), values, 2) / np.count_nonzero(sites)


def _deviations(view: View, shape: tuple[int, int]) -> np.ndarray:
    return view.channels(shape) - np.array(view.image.background, np.float32)


def _bright_holes(
    figure: np.ndarray,
    deviations: np.ndarray,
    surrounded: float = SURROUNDED,
    as_much: float = AS_MUCH,
    largest: float = math.inf,
) -> np.ndarray:
    """Find patches of ground that the figure mostly surrounds, and that stand out as it does."""
    if not figure.any():
        return figure
    usual = deviations[figure].mean(axis=0)
    shares = deviations @ usual / max(usual @ usual, np.finfo(np.float32).tiny)
    patches, count = ndimage.label(~figure & (shares > 0.5))
    rims = np.where(patches, 0, ndimage.maximum_filter(patches, 3))

    def means(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
        own = owners > 0
        sums, sizes = (np.bincount(owners[own], w, count + 1) for w in (values[own], None))
        return sums / np.maximum(sizes, 1)

    beside = means(rims * figure, shares)
    holes = (means(rims, figure) > surrounded) & (means(patches, shares) >= as_much * beside)
    return (holes & (np.bincount(patches.ravel()) <= largest))[patches]
