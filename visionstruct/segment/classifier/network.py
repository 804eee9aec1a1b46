"""A small network that classifies each site of a pyramid, and its training."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from visionstruct.features.encoders import Affine, affine, softmax
from visionstruct.persistence.archive import storable
from visionstruct.segment.classifier.pyramid import Pyramid, add_enlarged

BATCH = 256
LEARNING_RATE = 4e-3  # Adam's, at its peak; it then falls to zero along a cosine
WARM_UP_STEPS = 30
FEWEST_STEPS, MOST_EPOCHS = 1000, 12  # little data needs more epochs, up to a point
BAND_SITES = 8192  # whose hidden units fit in the processor's cache


class Rows(NamedTuple):
    """Training sites."""

    features: np.ndarray  # (sites, features)
    labels: np.ndarray  # the class of each
    marks: np.ndarray  # (sites, marks) of 0 and 1: further things to tell, each on its own
    weights: np.ndarray


class Recipe(NamedTuple):
    hidden: tuple[int, ...]
    stages: int
    sites: int  # drawn for each stage
    epochs: float
    dropout: float  # of the inputs
    decay: float  # of the weights, for each unit of the learning rate


@storable("site-network/1")
@dataclass(frozen=True, eq=False)
class SiteNetwork:
    layers: tuple[Affine, ...]  # the last gives a score for each class, then one for each mark

    def on_rows(self, features: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            features = np.maximum(layer(features), 0)
        return self.layers[-1](features)

    def __call__(self, pyramid: Pyramid) -> np.ndarray:
        """The stack of scores."""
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
            for layer in self.layers[1:]:
                band = _projected(layer.weights, np.maximum(band, 0, out=band))
                band += layer.offset[:, None, None]
            scores[:, top : top + step] = band
        return scores


def _projected(weights: np.ndarray, stack: np.ndarray) -> np.ndarray:
    flat = stack.reshape(len(stack), stack.shape[1] * stack.shape[2])
    return (weights.T @ flat).reshape(-1, *stack.shape[1:])


def fit_network(
    rows: Rows, chosen: np.ndarray, classes: int, recipe: Recipe, seed: int
) -> SiteNetwork:
    """Minimise the weighted cross-entropy of the `chosen` rows, by AdamW."""
    random = np.random.default_rng(seed)
    sample = rows.features[random.permutation(chosen)[: 20 * BATCH]]
    mean, gain = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(0.01))
    sizes = [len(mean), *recipe.hidden, classes + rows.marks.shape[1]]
    flat, layers = _parameters(sizes)
    slope, slopes = _parameters(sizes)
    for weights, _ in layers:
        weights[:] = random.normal(0, len(weights) ** -0.5, weights.shape)
    first, second = np.zeros_like(flat), np.zeros_like(flat)
    # Drawing masks afresh would cost more than the rest of a step.
    masks = (random.random((2 * BATCH, len(mean))) >= recipe.dropout) * gain / (1 - recipe.dropout)
    masks = masks.astype(np.float32)
    epochs = min(max(recipe.epochs, FEWEST_STEPS * BATCH / len(chosen)), MOST_EPOCHS)
    steps = max(round(epochs * len(chosen) / BATCH), 3 * WARM_UP_STEPS)
    order = np.concatenate(
        [random.permutation(chosen) for _ in range(steps * BATCH // len(chosen) + 1)]
    )
    scale = np.float32(1 / (BATCH * rows.weights[chosen].mean()))
    for step, batch in enumerate(order[: steps * BATCH].reshape(steps, BATCH), start=1):
        inputs = rows.features[batch]
        inputs -= mean
        inputs *= masks[random.integers(BATCH) :][:BATCH]
        weights = rows.weights[batch] * scale
        gradients(layers, inputs, rows.labels[batch], rows.marks[batch], weights, slopes)
        rate = LEARNING_RATE * min(step / WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * step / steps)) / 2
        first += np.float32(0.1) * (slope - first)
        second += np.float32(0.01) * (slope * slope + np.float32(1e-16) - second)
        flat *= np.float32(1 - rate * recipe.decay)
        flat -= np.float32(rate * (1 - 0.99**step) ** 0.5) * first / np.sqrt(second)
        if step % 100 == 0:  # those of dead units would sink to denormal numbers, which are slow
            first[np.abs(first) < 1e-20] = 0
    weights, offset = layers[0][0] * gain[:, None], layers[0][1]
    return SiteNetwork(
        (affine(weights, offset - mean @ weights), *(affine(*a) for a in layers[1:]))
    )


Layers = list[tuple[np.ndarray, np.ndarray]]


def gradients(
    layers: Layers,
    inputs: np.ndarray,
    labels: np.ndarray,
    marks: np.ndarray,
    weights: np.ndarray,
    out: Layers,
) -> None:
    """Write to `out` the gradient of the weighted sum of `cross_entropies`."""
    values = [inputs]
    for matrix, offset in layers[:-1]:
        values.append(np.maximum(values[-1] @ matrix + offset, 0))
    error = values[-1] @ layers[-1][0] + layers[-1][1]
    classes = error.shape[1] - marks.shape[1]
    error[:, :classes] = softmax(error[:, :classes])
    error[np.arange(len(labels)), labels] -= 1
    error[:, classes:] = expit(np.maximum(error[:, classes:], -30)) - marks
    error *= weights[:, None]
    for number in reversed(range(len(layers))):
        np.matmul(values[number].T, error, out=out[number][0])
        error.sum(axis=0, out=out[number][1])
        if number:
            error = (error @ layers[number][0].T) * (values[number] > 0)


def cross_entropies(scores: np.ndarray, labels: np.ndarray, marks: np.ndarray) -> np.ndarray:
    classes = scores.shape[1] - marks.shape[1]
    of_marks = np.logaddexp(0, scores[:, classes:] * (1 - 2.0 * marks)).sum(axis=1)
    return of_marks - np.log(softmax(scores[:, :classes])[np.arange(len(labels)), labels])


def _parameters(sizes: list[int]) -> tuple[np.ndarray, Layers]:
    """One vector, so that a step is a few operations, and each layer's views of it."""
    lengths = [(inputs + 1) * outputs for inputs, outputs in pairwise(sizes)]
    flat = np.zeros(sum(lengths), np.float32)
    parts = np.split(flat, np.cumsum(lengths)[:-1])
    blocks = [part.reshape(-1, size) for part, size in zip(parts, sizes[1:], strict=True)]
    return flat, [(block[:-1], block[-1]) for block in blocks]
