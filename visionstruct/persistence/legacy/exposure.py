"""Stretching each image between two percentiles of its values."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.ranges import own_range
from visionstruct.datasets.images.source import ImageSource
from visionstruct.features.grids import halved
from visionstruct.features.views import sampled
from visionstruct.persistence.archive import storable

TAILS = (0.1, 99.9)
Normalisation = Literal["per-image", "outliers", "fixed"]

SAMPLED_VALUES = 100_000
BLANK, STRUCTURED = 1.5, 3.0  # an image's range over that of its noise alone
NOISE_RANGE = 6.2  # standard deviations between the tails of a normal distribution
STEADY_GROUND, DARK = 1.5, 0.15  # a lit ground that varies by less shows the exposure by itself
_TINY = 1e-12


class Levels(NamedTuple):
    """A value for each channel in the model's units, or one from 0 to 1 for a photograph."""

    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    noise: np.ndarray
    blankness: np.ndarray  # from 0, where it shows something, to 1 for noise on a smooth ground

    @property
    def span(self) -> np.ndarray:
        return np.maximum(self.high - self.low, _TINY)


def measure_levels(image: ImageSource) -> Levels:
    """Of an image that has its model's channels."""
    start, width = np.zeros(1), np.ones(1)
    if (
        image.intensities and not image.is_photo
    ):  # the model's range would compress what lies far beyond it
        start, end = own_range(image.bands, image.intensities)
        width = np.where(end > start, end - start, 1)
        planes = sampled(_with_range(image, start, start + width))
    else:
        planes = sampled(image)
    step = int(np.sqrt(planes[..., 0].size / SAMPLED_VALUES)) + 1
    values = planes[::step, ::step].reshape(-1, len(start))
    low, median, high = start + width * np.percentile(values, (TAILS[0], 50, TAILS[1]), axis=0)
    noise, blankness = _noise(planes[..., 1:2] if image.is_photo else planes)
    return Levels(low, median, high, noise * width, blankness)


def _noise(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each plane's noise and blankness, from block means: a camera's noise spans a few pixels."""
    if min(planes.shape[:2]) < 16:
        return np.zeros(planes.shape[2]), np.zeros(planes.shape[2])
    blocks = halved(planes)
    bends = np.abs(np.diff(np.diff(blocks, axis=0), axis=1)).reshape(-1, planes.shape[2])
    noise = np.percentile(bends[:: len(bends) // 20_000 + 1], 68, axis=0) / 2
    # Uneven lighting is no structure, so a quadratic surface is taken off.
    down, across = (
        np.linalg.qr(np.vander(np.linspace(-1, 1, n), 3))[0].astype(np.float32)
        for n in blocks.shape[:2]
    )
    stack = np.moveaxis(blocks, 2, 0)
    rest = stack - down @ (down.T @ stack @ across) @ across.T
    structure = np.ptp(np.percentile(rest, TAILS, axis=(1, 2)), axis=0) - 1e-4
    ratio = structure / (NOISE_RANGE * noise + _TINY)
    return noise, np.clip((STRUCTURED - ratio) / (STRUCTURED - BLANK), 0, 1)


@storable("exposure/1")
@dataclass(frozen=True, eq=False)
class StretchedExposure:
    """What the training images' levels were, and how those of any image are brought to them."""

    normalisation: Normalisation
    target: np.ndarray  # the low and the high value that a photograph is given
    least: np.ndarray  # the rows of `Levels`, and then the span
    most: np.ndarray
    contrast: np.ndarray  # the usual span over the noise, of images that show something
    ground: np.ndarray  # where the median usually lies in the span
    tolerance: float
    far: float

    def applied(self, image: ImageSource, levels: Levels) -> ImageSource:
        if self.normalisation == "fixed":
            if self._is_far(levels):
                raise UnusableFile(image.name, self._why_far(levels, image))
            return image
        if self.normalisation == "outliers" and self._is_usual(levels):
            return image
        # Stretching an empty image would turn its noise into objects.
        span = np.maximum(levels.span, levels.blankness * self.contrast * levels.noise)
        span = np.where(span > _TINY, span, 1)
        low = levels.low - self.ground * (span - levels.span)
        if not image.is_photo:
            return _with_range(image, low, low + span)
        gain = float(np.ptp(self.target) / max(span[0], 1 / 255))
        return image.changed(adjustment=(gain, float(self.target[0] - gain * low[0])))

    def _is_usual(self, levels: Levels) -> bool:
        least, most = Levels(*self.least[:-1, 0]), Levels(*self.most[:-1, 0])
        slack = self.tolerance * np.ptp(self.target)
        if not least.median - slack <= levels.median[0] <= most.median + slack:
            return False
        steady = least.median > DARK and most.median < STEADY_GROUND * least.median
        return bool(steady or least.high - slack <= levels.high[0] <= most.high + slack)

    def _is_far(self, levels: Levels) -> bool:
        least, most = Levels(*self.least[:-1]), Levels(*self.most[:-1])
        slack = self.far * (most.high - least.low)
        moved = np.maximum(least.median - levels.median, levels.median - most.median) > slack / 2
        beyond = np.maximum(least.low - levels.low, levels.high - most.high) > slack
        faint = (levels.span < self.far * self.least[-1]) & (levels.blankness < 0.5)
        return bool((moved | beyond | faint).any())

    def _why_far(self, levels: Levels, image: ImageSource) -> str:
        unit = 255 if image.is_photo else 1
        own, known = (levels.low, levels.high), (self.least[0], self.most[2])
        held, learned = (f"{a.min() * unit:.5g} to {b.max() * unit:.5g}" for a, b in (own, known))
        return (
            f"holds {held}, far from the training images ({learned}), whose absolute values the "
            "model relies on; expose it as they were, or train with --normalisation per-image"
        )


def _with_range(image: ImageSource, low: np.ndarray, high: np.ndarray) -> ImageSource:
    assert image.intensities
    ends = tuple(low.tolist()), tuple(high.tolist())
    return image.read_as(replace(image.intensities, low=ends[0], high=ends[1]))
