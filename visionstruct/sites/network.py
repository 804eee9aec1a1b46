"""A small network that classifies each site of a pyramid, and its training."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from visionstruct.features.encoders import Affine, affine, softmax
from visionstruct.features.network import WARM_UP_STEPS, AdamW, layer_shapes, outputs_of
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit
from visionstruct.sites.pyramid import Pyramid, add_enlarged

BATCH = 256
LEARNING_RATE = 4e-3  # the peak of the schedule
MOST_EPOCHS = 12  # the cap on the extra epochs that a small data set gets
WARM_SHARE = 0.25  # a warm start trains for this share of the epochs
SURE_STEPS = 32  # training winds down after this many steps with almost no mistakes
RIM_MISTAKE = 0.1  # a wrong boundary counts as this share of a wrong class
BAND_SITES = 2048  # the sites predicted at a time, so that their hidden units stay in cache


class Rows(NamedTuple):
    """Training sites."""

    features: np.ndarray  # (sites, features)
    labels: np.ndarray  # the class of each
    boundaries: np.ndarray  # (sites, maps) of 0 and 1
    weights: np.ndarray


class Hyperparameters(NamedTuple):
    hidden: tuple[int, ...]
    stages: int
    sites: int  # the training sites sampled for each stage
    epochs: float
    dropout: float  # applied to the inputs
    decay: float  # AdamW's weight decay
    fewest_steps: int = 1000


@storable("site-network/1")
@dataclass(frozen=True, eq=False)
class SiteNetwork:
    layers: tuple[Affine, ...]  # the last gives the logits of the classes, then of the boundaries

    def on_rows(self, features: np.ndarray) -> np.ndarray:
        return outputs_of(self.layers, features)

    def __call__(self, pyramid: Pyramid) -> np.ndarray:
        """Score every site of a pyramid, as a stack."""
        first, finest = self.layers[0], pyramid[0]
        weights = np.split(first.weights, np.cumsum([len(level) for level in pyramid[:-1]]))
        coarse = _projected(weights[-1], pyramid[-1]) + first.offset[:, None, None]
        for own, level in zip(weights[-2:0:-1], pyramid[-2:0:-1], strict=True):
            coarse, coarser = _projected(own, level), coarse
            add_enlarged(coarser, coarse, 0)
        scores = np.empty((len(self.layers[-1].offset), *finest.shape[1:]), np.float32)
        step = max(BAND_SITES // finest.shape[2], 1)
        for top in range(0, finest.shape[1], step):
            band = _projected(weights[0], finest[:, top : top + step])
            add_enlarged(coarse, band, top)
            offset = np.zeros_like(first.offset)  # the first layer's offset is already in `coarse`
            for layer in self.layers[1:]:
                _rectify(band.reshape(len(band), -1), offset)
                band, offset = _projected(layer.weights, band), layer.offset
            scores[:, top : top + step] = band + offset[:, None, None]
        return scores


@njit(nogil=True)
def _rectify(planes: np.ndarray, offset: np.ndarray) -> None:
    for unit in range(len(planes)):
        plane, own = planes[unit], offset[unit]
        for n in range(len(plane)):
            plane[n] = 0 if plane[n] + own < 0 else plane[n] + own


def _projected(weights: np.ndarray, stack: np.ndarray) -> np.ndarray:
    flat = stack.reshape(len(stack), stack.shape[1] * stack.shape[2])
    return (weights.T @ flat).reshape(-1, *stack.shape[1:])


def fit_network(
    rows: Rows,
    chosen: np.ndarray,
    classes: int,
    hyperparameters: Hyperparameters,
    seed: int,
    start: SiteNetwork | None = None,
) -> SiteNetwork:
    """Train a network on the `chosen` rows, by weighted cross-entropy, from an optional `start`."""
    random = np.random.default_rng(seed)
    sample = rows.features[random.permutation(chosen)[: 20 * BATCH]]
    mean, gain = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(0.01))
    sizes = [len(mean), *hyperparameters.hidden, classes + rows.boundaries.shape[1]]
    optimiser = AdamW(layer_shapes(sizes), LEARNING_RATE, hyperparameters.decay, random)
    # Dropout masks are drawn once and reused, since drawing costs more than the rest of a step.
    masks = (
        (random.random((2 * BATCH, len(mean))) >= hyperparameters.dropout)
        * gain
        / (1 - hyperparameters.dropout)
    )
    masks = masks.astype(np.float32)
    fewest = min(hyperparameters.fewest_steps * BATCH / len(chosen), MOST_EPOCHS)
    epochs = max(hyperparameters.epochs, fewest)
    if start and [layer.weights.shape for layer in start.layers] == list(pairwise(sizes)):
        for (weights, offset), layer in zip(optimiser.layers, start.layers, strict=True):
            weights[:], offset[:] = layer.weights, layer.offset
        weights, offset = optimiser.layers[0]
        offset += mean @ weights
        weights /= gain[:, None]
        epochs *= WARM_SHARE
    steps = max(round(epochs * len(chosen) / BATCH), 3 * WARM_UP_STEPS)
    order = np.concatenate(
        [random.permutation(chosen) for _ in range(steps * BATCH // len(chosen) + 1)]
    )
    shares = rows.weights / np.float32(BATCH * rows.weights[chosen].mean())
    step = unsure = 0  # `unsure` is the last step with a mistake

    def gradient_of(batch: np.ndarray, scores: np.ndarray) -> np.ndarray:
        nonlocal unsure
        if to_gradient(scores, batch, rows.labels, rows.boundaries, shares) > 1 and step % 4 == 0:
            unsure = step
        return scores

    inputs = np.empty((BATCH, len(mean)), np.float32)
    while (step := step + 1) <= steps:
        batch = order[(step - 1) * BATCH :][:BATCH]
        _gather(rows.features, batch, mean, masks[random.integers(BATCH) :], inputs)
        optimiser.take(step, steps, inputs, partial(gradient_of, batch))
        if step > unsure + SURE_STEPS:  # the data is separable, so only decay the learning rate
            steps = min(steps, step + WARM_UP_STEPS)
    (weights, offset), *later = optimiser.layers
    weights = weights * gain[:, None]
    return SiteNetwork((affine(weights, offset - mean @ weights), *(affine(*a) for a in later)))


@njit(nogil=True, fastmath=True)
def _gather(
    features: np.ndarray, batch: np.ndarray, mean: np.ndarray, gains: np.ndarray, out: np.ndarray
) -> None:
    """Write the batch's rows to `out`, centred and scaled."""
    for row in range(len(batch)):
        own = features[batch[row]]
        for n in range(len(mean)):
            out[row, n] = (own[n] - mean[n]) * gains[row, n]


@njit(nogil=True, fastmath=True, error_model="numpy")
def to_gradient(
    scores: np.ndarray,
    batch: np.ndarray,
    labels: np.ndarray,
    boundaries: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Replace a batch's scores by the gradient of its weighted `cross_entropies`.

    Returns the number of its mistakes.
    """
    classes, mistakes = scores.shape[1] - boundaries.shape[1], 0.0
    one = np.float32(1)
    floor = np.float32(-30)  # denormal numbers would slow the later products
    for row in range(len(batch)):
        site, best, total = batch[row], 0, np.float32(0)
        for k in range(classes):
            best = k if scores[row, k] > scores[row, best] else best
        top = scores[row, best]
        for k in range(classes):
            scores[row, k] = 1 if k == best else np.exp(max(scores[row, k] - top, floor))
            total += scores[row, k]
        for k in range(classes):
            scores[row, k] = (scores[row, k] / total - (k == labels[site])) * weights[site]
        mistakes += best != labels[site]
        for k in range(classes, scores.shape[1]):
            odds, marked = max(scores[row, k], floor), boundaries[site, k - classes]
            mistakes += RIM_MISTAKE * ((odds > 0) != marked)
            scores[row, k] = (one / (one + np.exp(-odds)) - marked) * weights[site]
    return mistakes


def cross_entropies(scores: np.ndarray, labels: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    classes = scores.shape[1] - boundaries.shape[1]
    of_boundaries = np.logaddexp(0, scores[:, classes:] * (1 - 2.0 * boundaries)).sum(axis=1)
    return of_boundaries - np.log(softmax(scores[:, :classes])[np.arange(len(labels)), labels])
