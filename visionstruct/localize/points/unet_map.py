"""U-Nets that regress the density map, trained from scratch on random crops.

A filter bank cannot learn what an object looks like, so it miscounts where objects resemble their
surroundings. These networks can, given some hundreds of points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from visionstruct.features.encoders import Affine, affine
from visionstruct.features.network import AdamW
from visionstruct.features.unet import backpropagate_unet, unet_outputs, unet_shapes
from visionstruct.features.views import is_grey
from visionstruct.learning.tuner import Tuner
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.ssvm.workers import Threads

# These were chosen on marrow's training images, with each patient held out in turn.
WIDTHS = 16, 32, 48  # channels at each level
CROP, BATCH = 32, 8  # sites along a crop; crops in a step
STEPS, RATE, DECAY = 700, 1e-2, 0.05  # for AdamW; this many steps keep a fit to about 12 s
STAIN = 0.35  # the deviation of a copy's log gamma
MIXING = 0.3  # the deviation of what one colour adds to another
ZOOM = 0.2  # the most by which a crop's log size varies
# Contrast is normalised only down to this share of the usual, to avoid amplifying noise.
FAINT = 0.7
# The allowed symmetries. Each is a number of quarter turns; from 4 on, of the flipped crop.
UPRIGHT, MIRRORED, ANY_WAY = (0,), (0, 6), range(8)

_FIRST_LOGIT = -3.0  # the output's initial bias, since most sites are empty
_ROUNDS = 20  # progress is shown, and a stop is checked, this many times
_SAMPLED = 256  # the sites sampled to estimate a recoloured window's mean and contrast


class Window(NamedTuple):
    pixels: np.ndarray  # (rows, columns, channels)
    maps: np.ndarray  # (rows, columns, classes), from 0 to 1
    points: np.ndarray  # x and y, in sites
    weight: float


@storable("unet-map/1")
@dataclass(frozen=True, eq=False)
class UNetMap:
    networks: tuple[tuple[Affine, ...], ...]  # an ensemble
    least_contrast: float

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Predict (classes, rows, columns) from (rows, columns, channels)."""
        mean, contrast = _levels(pixels)
        inputs = ((pixels - mean) / np.float32(max(contrast, self.least_contrast)))[None]
        layers = ([(one.weights, one.offset) for one in own] for own in self.networks)
        maps = np.mean([expit(unet_outputs(own, inputs)[0]) for own in layers], axis=0)
        return maps.transpose(2, 0, 1)


def fit_unets(
    tuner: Tuner, windows: Sequence[Window], folds: np.ndarray, turns: Sequence[int]
) -> tuple[UNetMap, list[np.ndarray]] | None:
    """Train a network without each fold, and map each window with the one that has not seen it.

    Returns None if training is stopped.
    """
    workspace, seed = tuner.workspace, tuner.settings.seed
    least = max(FAINT * float(np.median([_levels(one.pixels)[1] for one in windows])), 1e-4)
    trainings = [
        _Training(list(compress(windows, folds != fold)), least, turns, [seed, fold])
        for fold in range(folds.max() + 1)
    ]
    for number, steps in enumerate(np.array_split(np.arange(1, STEPS + 1), _ROUNDS), 1):
        if tuner.should_stop():
            return None
        list(Threads(workspace.cores).map(partial(_Training.advance, steps=steps), trainings))
        workspace.progress.count("fitting the U-Nets", number, _ROUNDS)
    networks = tuple(tuple(affine(*layer) for layer in one.optimiser.layers) for one in trainings)
    maps = workspace.threaded(
        "mapping the held-out images",
        lambda n: UNetMap((networks[folds[n]],), least)(windows[n].pixels),
        range(len(windows)),
    )
    return UNetMap(networks, least), maps


def restain(
    values: np.ndarray, random: np.random.Generator, *, grey: bool, lit: bool
) -> np.ndarray:
    """Give channels another gamma, tint and contrast. A lit picture keeps its white."""
    tints = random.normal(0, STAIN / 2, values.shape[-1]) * (not grey)
    gamma, contrast = np.exp(random.normal(0, STAIN) + tints), np.exp(random.normal(0, STAIN / 2))
    return lit + (np.maximum(values, 0) ** gamma - lit) * contrast


def _levels(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each channel's mean, and the channels' mean standard deviation."""
    rows = np.ascontiguousarray(pixels.reshape(-1, pixels.shape[-1]).T)
    return rows.mean(axis=1), float(rows.std(axis=1).mean())


class _Training:
    def __init__(
        self, windows: Sequence[Window], least: float, turns: Sequence[int], seed: Sequence[int]
    ) -> None:
        self.windows, self.least, self.turns = windows, least, turns
        self.random = random = np.random.default_rng(seed)
        channels, classes = windows[0].pixels.shape[2], windows[0].maps.shape[2]
        self.optimiser = AdamW(unet_shapes(channels, WIDTHS, classes), RATE, DECAY, random)
        *hidden, (weights, offset) = self.optimiser.layers
        for own, _ in hidden:
            own *= np.sqrt(2)  # He et al. 2015
        weights *= 0.1
        offset += _FIRST_LOGIT
        rows = [one.pixels.reshape(-1, channels) for one in windows]
        self.samples = [own[random.integers(len(own), size=_SAMPLED)] for own in rows]
        self.grey = all(is_grey(one.pixels) for one in windows)
        self.lit = [bool(np.median(own) > 0.5) for own in self.samples]
        sizes = np.array([(one.maps.size, len(one.points) + 1e-9) for one in windows]).T
        self.shares = np.cumsum(sizes * [one.weight for one in windows], axis=1)

    def advance(self, steps: np.ndarray) -> None:
        for step in steps:
            # Half of the crops are placed on a point, or sparse objects would seldom be seen.
            crops = [self._crop(near_point=n % 2) for n in range(BATCH)]
            pixels, maps = (np.array(own, np.float32) for own in zip(*crops, strict=True))
            loss = partial(_cross_entropy_gradient, maps)
            self.optimiser.take(step, STEPS, pixels, loss, backpropagate_unet)

    def _crop(self, near_point: int) -> tuple[np.ndarray, np.ndarray]:
        """Cut a random square, recolour it, and return its standardised pixels and its maps."""
        random, shares = self.random, self.shares[near_point]
        number = shares.searchsorted(random.random() * shares[-1])
        window, size = self.windows[number], self.windows[number].pixels.shape[1::-1]
        centre = random.random(2) * size
        if near_point and len(window.points):
            centre = window.points[random.integers(len(window.points))]
            centre = centre + (random.random(2) - 0.5) * CROP
        step = np.exp(random.uniform(-ZOOM, ZOOM))
        room = np.maximum(np.subtract(size, 1) - step * (CROP - 1), 0)
        x, y = np.minimum(np.maximum(centre - step * CROP / 2, 0), room)
        pixels, maps = (_resampled(own, x, y, step) for own in (window.pixels, window.maps))

        channels = pixels.shape[2]
        values = np.concatenate([pixels.reshape(-1, channels), self.samples[number]])
        values = restain(values, random, grey=self.grey, lit=self.lit[number])
        if channels == 3 and not self.grey:
            mixing = random.normal(0, MIXING, (3, 3))
            values = values @ (np.eye(3) + mixing - mixing.mean(axis=0))  # grey stays grey
        mean, contrast = _levels(values[-_SAMPLED:])
        standard = (values[:-_SAMPLED] - mean) / max(contrast, self.least)
        pair = [standard.reshape(pixels.shape), maps]
        # A window smaller than the crop is followed by zeros, as an image's edge is.
        for own in pair:
            own[int((size[1] - 1) / step) + 1 :] = own[:, int((size[0] - 1) / step) + 1 :] = 0
        turn = self.turns[int(random.integers(len(self.turns)))]
        pixels, maps = (np.rot90(own[::-1] if turn > 3 else own, turn) for own in pair)
        return pixels, maps


def _cross_entropy_gradient(maps: np.ndarray, logits: np.ndarray) -> np.ndarray:
    # Clipped, since denormal gradients are slow.
    return (expit(np.maximum(logits, -20)) - maps) / np.float32(maps.size)


@njit(nogil=True)
def _resampled(values: np.ndarray, left: float, top: float, step: float) -> np.ndarray:
    """Cut a crop by bilinear interpolation, with its sites `step` apart."""
    rows, columns, channels = values.shape
    out = np.empty((CROP, CROP, channels), np.float32)
    for row in range(CROP):
        y = min(top + row * step, rows - 1)
        up, down, v = int(y), min(int(y) + 1, rows - 1), y - int(y)
        for column in range(CROP):
            x = min(left + column * step, columns - 1)
            first, last, u = int(x), min(int(x) + 1, columns - 1), x - int(x)
            for n in range(channels):
                upper = (1 - u) * values[up, first, n] + u * values[up, last, n]
                lower = (1 - u) * values[down, first, n] + u * values[down, last, n]
                out[row, column, n] = (1 - v) * upper + v * lower
    return out
