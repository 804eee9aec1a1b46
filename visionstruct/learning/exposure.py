"""Undoing a change of gain or offset, judged from an image's background alone.

What lies on the background never changes how an image is scaled, so an empty field stays empty and
a cool object stays cool. A dark background shows the gain by its noise, and the offset by its
level. A lit background, or a scene, has a true zero and shows the gain by its level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.intensities import Intensities
from visionstruct.datasets.images.source import ImageSource
from visionstruct.learning.background import Background, Blocks, Side
from visionstruct.persistence.archive import storable

# Which images are corrected: all, those whose background is unlike the training ones, or none.
Normalisation = Literal["per-image", "outliers", "fixed"]

# Images have a background if the plateau covers this share of a typical one. Public sets of scenes
# have 0.3 to 0.6.
PLATEAU = 0.65
# A background may drift by this share of the training images' range before it is corrected.
DRIFT = 0.15
SCENE_DRIFT = 1.5  # the factor by which a scene's median may drift
NOISE_DRIFT = 1.3  # the factor by which noise may vary at one gain; its estimate is good to 5%
FAR = 2.0  # a model of absolute values refuses a gain that is off by this factor
VARIED = 1.5  # training gains that span more than this factor count as varied
LIT = 30  # of 255; a photograph's background is lit, and shows the gain, above this level
RESOLVED = 0.45  # in grey levels; a photograph's noise under this is mostly rounding
_EXPOSED = 128  # of 255; a scene with brighter highlights is not treated as underexposed
PHOTO_RANGE = 8, 237  # the range that corrected photographs fill, with room for their tails


@storable("usual-background/1")
@dataclass(frozen=True)
class Usual:
    """One kind of background among the training images, in one channel."""

    lit: bool  # whether the gain is read from its level, and not from its noise
    level: float  # the level that a corrected image gets
    noise: float
    levels: tuple[float, float]  # the lowest and the highest in training
    noises: tuple[float, float]
    bounds: tuple[float, float]  # levels within these bounds are not corrected
    # A photograph's least and usual noise, as shares of its level. They stand in where JPEG and
    # rounding hide the true noise.
    noise_shares: tuple[float, float]
    resolved: float = RESOLVED
    noise_drift: float = NOISE_DRIFT

    def gain(self, own: Background) -> float:
        if not self.lit:
            noise, (least, usual) = own.noise, self.noise_shares
            if usual and noise < self.resolved < own.level:
                noise = min(noise, usual * own.level)
            noise = max(noise, least * own.level)
            return self.noise / noise if self.noise and noise else 1.0
        # A black frame must not be raised until its noise looks like a subject.
        most = max(self.noise_drift * self.noises[1] / own.noise, 1) if own.noise else np.inf
        return min(self.level / own.level, most) if own.level > 0 else 1.0

    def shows_gain(self, own: Background, factor: float) -> bool:
        """Whether the level and the noise both show another gain. Smoothing changes only noise."""
        lower = own.level < self.levels[0] - own.noise and factor * own.noise < self.noises[0]
        higher = own.level > self.levels[1] + own.noise and own.noise > factor * self.noises[1]
        return not self.lit and self.noise > 0 and (lower or higher)

    def correction(self, own: Background, always: bool) -> tuple[float, float]:
        """Return the gain, and the offset to add after it."""
        moved = not self.bounds[0] <= own.level <= self.bounds[1]
        if always or (moved and self.lit) or self.shows_gain(own, self.noise_drift):
            return self.gain(own), self.level - self.gain(own) * own.level
        return 1.0, (self.level - own.level) * moved


@storable("exposure/2")
@dataclass(frozen=True, eq=False)
class Exposure:
    """The training images' backgrounds, and the correction that matches a new image to them."""

    normalisation: Normalisation
    sides: tuple[Side, ...]  # for each channel
    usual: tuple[tuple[Usual, ...], ...]  # for each channel; photographs may be both dark and lit
    lit: float = LIT
    far: float = FAR

    def backgrounds(self, surveyed: Sequence[Blocks]) -> list[Background]:
        return [blocks.background(side) for blocks, side in zip(surveyed, self.sides, strict=False)]

    def applied(self, image: ImageSource, backgrounds: Sequence[Background]) -> ImageSource:
        """Return the image with its exposure corrected."""
        steps = [(1.0, 0.0)] * len(self.usual)
        # A deep image, given to a model of photographs.
        deep = not (image.intensities or image.bands.eight_bit)
        spans = np.subtract(ranges.high, ranges.low) if (ranges := image.intensities) else 255
        by_noise = False
        for place, own in enumerate(backgrounds if self.normalisation != "fixed" else ()):
            usual = self._usual(place, own)
            always = self.normalisation == "per-image" or (deep and not usual.lit)
            photographed = self.sides[place] == "scene" and not ranges
            if (
                photographed
                and not always
                and own.level < usual.level
                and own.highlights > _EXPOSED
            ):
                continue  # a subject before a dark backdrop, which any gain would wash out
            steps[place] = usual.correction(own, always)
            by_noise |= always and not usual.lit
        if moved := steps != [(1, 0)] * len(steps):
            image = _corrected(image, *np.transpose(steps))
        if backgrounds and "scene" not in self.sides:
            noise = np.transpose(steps)[0] * [own.noise for own in backgrounds] / spans
            image = image.changed(
                background=image.channels_of(backgrounds[0].colour),
                noise=tuple(noise.tolist()) if by_noise else None,
            )
        if deep and not moved:
            image = image.read_as(None)
        return image.changed(rescaled=moved and self.normalisation == "outliers")

    def refuse_other_gain(self, name: str, backgrounds: Sequence[Background]) -> None:
        """Refuse an image of another gain, if the model relies on absolute values."""
        for place, own in enumerate(backgrounds if self.normalisation == "fixed" else ()):
            if (usual := self._usual(place, own)).shows_gain(own, self.far):
                raise UnusableFile(name, _why_far(own, usual))

    def _usual(self, place: int, own: Background) -> Usual:
        return min(self.usual[place], key=lambda kind: kind.lit != (own.level > self.lit))

    @property
    def is_varied(self) -> bool:
        """Whether the training images have backgrounds whose exposure varies widely."""

        def varies(kind: Usual) -> bool:
            (least, most), (quiet, loud) = kind.levels, kind.noises
            if kind.lit:
                return most > VARIED * least
            return loud > VARIED * quiet or most - least > 2 * (least - kind.bounds[0])

        pairs = zip(self.sides, self.usual, strict=True)
        return any(side != "scene" and (own[1:] or varies(own[0])) for side, own in pairs)


def _corrected(image: ImageSource, gains: np.ndarray, offsets: np.ndarray) -> ImageSource:
    bands, ranges = image.bands, image.intensities
    if ranges is None and bands.eight_bit:
        return image.changed(adjustment=(float(gains[0]), float(offsets[0]) / 255))
    # Convert deep data to 8 bits only after correcting it, to keep its fine levels.
    if ranges is None:
        picks, count = tuple(range(bands.opaque)), bands.opaque
        ends = (0,) * count, (bands.white or 255,) * count
        ranges = Intensities(bands.names, picks, *ends, bands.dtype, None, True)
        image, offsets = image.changed(adjustment=(1, 0)), offsets * ranges.high[0] / 255
    low, high = (np.array([ranges.low, ranges.high]) - offsets) / gains
    return image.changed(intensities=ranges.between(low, high))


def _why_far(own: Background, usual: Usual) -> str:
    return (
        f"has a background of {own.level:.4g} ± {own.noise:.2g}, and the training images of "
        f"{usual.level:.4g} ± {usual.noise:.2g}, so its gain differs; the model relies on absolute "
        "values, so expose it as they were, or train with --normalisation per-image"
    )


def fit_exposure(
    surveys: Sequence[Sequence[Blocks]],
    intensities: Intensities | None,
    normalisation: Normalisation,
) -> Exposure:
    """Learn the usual exposure from each training image's `survey`.

    Photographs have no `intensities`.
    """
    sides, usual = [], []
    for place, channel in enumerate(zip(*filter(None, surveys), strict=True)):
        side = _side(channel, intensities is None)
        found = np.array([(*b.background(side)[:2], *b.tails) for b in channel])
        lit = np.full(len(found), side == "scene")
        if not intensities:  # a noisy ground that glows from bright objects does not count as lit
            lit |= (found[:, 0] > LIT) & ((side != "darkest") | (np.median(found[:, 1]) < 1))
        span = (intensities.low[place], intensities.high[place]) if intensities else PHOTO_RANGE
        room = span if normalisation == "per-image" else None
        sides.append(side)
        usual.append(
            tuple(
                _usual(found[lit == k], bool(k), side, room, not intensities)
                for k in np.unique(lit)
            )
        )
    return Exposure(normalisation, tuple(sides), tuple(usual))


def _side(channel: Sequence[Blocks], photos: bool) -> Side:
    found = np.array([(*b.background("commonest")[:2], *b.tails) for b in channel])
    (level, noise, low, high), pairs = found.T, zip(channel, found, strict=True)
    near = [np.abs(b.means - at) <= max(0.1 * (hi - lo), sd) for b, (at, sd, lo, hi) in pairs]
    if np.median([own.mean() for own in near]) >= PLATEAU:
        shows = high - low > 12 * noise  # noise alone spans about 6 deviations
        places = (level - low)[shows] / (high - low)[shows] if shows.any() else 0.5
        least, most = np.percentile(places, (10, 90))
        return "darkest" if most < 0.3 else "brightest" if least > 0.7 else "commonest"
    # Crowded images may have no plateau, but still a steady darkest or brightest level.
    ends: tuple[Side, ...] = () if photos else ("darkest", "brightest")
    for side in ends:
        if np.ptp([b.background(side).level for b in channel]) < DRIFT * np.median(high - low):
            return side
    return "scene"


def _usual(
    found: np.ndarray, lit: bool, side: Side, room: tuple[float, float] | None, photos: bool
) -> Usual:
    """Summarise one kind of background.

    `found` has each image's level, noise and tails. With `room`, corrected images fill that.
    """
    levels, noises, lows, highs = found.T
    level, noise = float(np.median(levels)), float(np.median(noises))
    if room and not lit and noises.all():
        below, above = (
            np.percentile((levels - lows) / noises, 98),
            np.percentile((highs - levels) / noises, 90),
        )
        noise = float((room[1] - room[0]) / max(below + above, 1))
        level = float(room[0] + below * noise)
    least, most, drift = float(levels.min()), float(levels.max()), DRIFT * np.median(highs - lows)
    bounds = float(least - drift), float(most + drift)
    if side == "scene":
        bounds = min(least / SCENE_DRIFT, least), max(most * SCENE_DRIFT, most)
    shares = np.percentile(noises / np.maximum(levels, 1), (15, 50)) * photos
    noise_range = float(noises.min()), float(noises.max())
    return Usual(lit, level, noise, (least, most), noise_range, bounds, tuple(shares.tolist()))
