"""Measuring an image's background, which shows its exposure whatever objects lie on it.

The image is cut into small blocks. The background is a plateau of blocks with one mean, and its
noise is what a plane leaves unexplained in them. Objects only take blocks away from that plateau.
Stored models depend on every number here.
"""

from typing import Literal, NamedTuple

import numpy as np

from visionstruct.datasets.images.source import ImageSource

# Which plateau is the background. A scene has none, and its median stands in.
Side = Literal["darkest", "brightest", "commonest", "scene"]

_BLOCK, _MOST_BLOCKS = 4, 128  # pixels along a block's side, and blocks along the image's
_SEED = 0.08  # the share of the blocks from which the plateau is first estimated
_DENSEST = 0.2  # that share, where the plateau may lie at any level
_REACH = 1.0  # how far a block's mean may lie from the plateau, in units of pixel noise
_QUIET = 80  # noise is measured under this percentile of variance, to avoid objects' edges
_MANY_LEVELS = 8  # the fewest distinct values from which the rounding step is estimated
_PATCH, _MOST_PATCHES = 3, 48  # blocks along a patch's side, and patches along the image's
_QUIETEST = 10  # the percentile of the patches' variance that measures the texture
_TEXTURE_GAIN = 5.3  # scales texture so that pure noise measures 0.8 of its deviation
_TAILS = 0.1, 99.9  # percentiles that bound a channel's values


class Background(NamedTuple):
    """The background of one channel. A photograph has one channel, its brightness from 0 to 255."""

    level: float
    noise: float  # a standard deviation; 0 in a drawing that has none
    colour: np.ndarray  # the background's value in each of the file's channels
    highlights: float = 0.0  # the channel's 99.9th percentile, objects included


class Blocks(NamedTuple):
    """One channel's blocks, in the order of their means."""

    means: np.ndarray
    variances: np.ndarray
    colours: np.ndarray  # (blocks, the file's channels)
    rounding: float  # the noise that rounding alone gives
    tails: np.ndarray  # its pixels' values at the percentiles `_TAILS`
    texture: float = 0.0

    def background(self, side: Side) -> Background:
        own = self._seed(side)
        for _ in range(0 if side == "scene" else 2):
            level, reach = np.median(self.means[own]), _REACH * self._noise(own)
            start = np.searchsorted(self.means, level - reach, "left")
            own = slice(start, max(np.searchsorted(self.means, level + reach, "right"), start + 1))
        colour = np.median(self.colours[own], axis=0)
        # Tissue's texture tracks the gain better than noise does. On a dark ground, texture is
        # glow.
        noise = max(self._noise(own), self.texture * (side != "darkest"))
        return Background(float(np.median(self.means[own])), noise, colour, float(self.tails[1]))

    def _seed(self, side: Side) -> slice:
        count = len(self.means)
        few = max(round(count * (_DENSEST if side == "commonest" else _SEED)), 1)
        if side == "commonest":
            start = int(np.argmin(self.means[few - 1 :] - self.means[: count - few + 1]))
        else:
            start = {"darkest": 0, "brightest": count - few, "scene": (count - few) // 2}[side]
        return slice(start, start + few)

    def _noise(self, own: slice) -> float:
        variances = self.variances[own]
        quiet = variances[variances <= np.percentile(variances, _QUIET)]
        return max(float(np.sqrt(quiet.mean())), self.rounding)


def survey(image: ImageSource, values: np.ndarray) -> list[Blocks]:
    """Measure the blocks of each channel that the model reads. Return [] if there is no data."""
    missing, bands, intensities = image.missing(), image.bands, image.intensities
    if not (blocks := _windows(values, missing, _BLOCK, _MOST_BLOCKS)).size:
        return []
    # Contiguous, for fast means.
    by_channel = np.moveaxis(blocks, 2, 0).astype(np.float32, order="C")
    colours = by_channel.mean(axis=2).T
    if not intensities:
        white = 255 if values.dtype == np.uint8 else bands.white or 255
        plane = by_channel.mean(axis=0) * np.float32(255 / white)
        return [_measured(plane, colours, step=int(bands.eight_bit))]
    patches = _windows(values, missing, _PATCH * _BLOCK, _MOST_PATCHES)
    return [
        _measured(intensities.picked(blocks, bands, place), colours, step=0)._replace(
            texture=_texture(intensities.picked(patches, bands, place))
        )
        for place in range(len(intensities.picks))
    ]


def _windows(values: np.ndarray, missing: np.ndarray | None, side: int, most: int) -> np.ndarray:
    """Cut evenly spread windows that hold data, `most` to a side, as (windows,
    pixels, channels)."""
    shape = np.minimum(values.shape[:2], side)
    down, across = _BLOCK * (np.array(values.shape[:2]) // (_BLOCK * most + 1) + 1)

    def cut(planes: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(planes, tuple(shape), axis=(0, 1))
        return np.moveaxis(windows[::down, ::across], 2, 4).reshape(
            -1, shape.prod(), planes.shape[2]
        )

    found = cut(values)
    if missing is not None:
        found = found[~cut(missing[..., None]).any(axis=(1, 2))]
    return np.where(np.isfinite(found), found, 0) if found.dtype.kind == "f" else found


def _measured(plane: np.ndarray, colours: np.ndarray, step: float) -> Blocks:
    """Measure the level and the noise of each block.

    `plane` is (blocks, pixels), and `step` that between its levels, or 0 if it is unknown.
    """
    means = plane.mean(axis=1)
    variances = _unexplained(plane, _BLOCK) if plane.shape[1] == _BLOCK**2 else plane.var(axis=1)
    if not step and len(levels := np.unique(plane)) >= _MANY_LEVELS:
        step = float(np.median(np.diff(levels[:_MANY_LEVELS])))
    order, tails = np.argsort(means), np.percentile(plane[:: len(plane) // 4096 + 1], _TAILS)
    return Blocks(means[order], variances[order], colours[order], step / 12**0.5, tails)


def _texture(patches: np.ndarray) -> float:
    """Measure how neighbouring blocks' means vary in the quietest patches, as a noise level."""
    if not patches.size or patches.shape[1] < (_PATCH * _BLOCK) ** 2:
        return 0.0
    means = patches.reshape(-1, _PATCH, _BLOCK, _PATCH, _BLOCK).mean(axis=(2, 4))
    variances = _unexplained(means.reshape(len(means), -1), _PATCH)
    return _TEXTURE_GAIN * float(np.sqrt(np.percentile(variances, _QUIETEST)))


def _unexplained(squares: np.ndarray, side: int) -> np.ndarray:
    """Return each flattened square's variance about its best plane, which absorbs lighting."""
    slopes = np.indices((side, side), np.float32).reshape(2, -1) - (side - 1) / 2
    rest = squares - squares.mean(axis=1, keepdims=True)
    rest -= rest @ slopes.T @ slopes / (slopes[0] @ slopes[0])
    return np.einsum("np,np->n", rest, rest) / (side**2 - 3)
