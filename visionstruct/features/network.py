"""Training a small ReLU network by AdamW, for any loss."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from visionstruct.features.encoders import Affine
from visionstruct.persistence.compiled_cache import njit

WARM_UP_STEPS = 30  # the steps over which the learning rate rises

Layers = list[tuple[np.ndarray, np.ndarray]]  # each layer's weights and offset
LossGradient = Callable[[np.ndarray], np.ndarray]  # maps the outputs to the loss's gradient in them
Gradient = Callable[[Layers, np.ndarray, LossGradient, Layers], None]


def outputs_of(layers: tuple[Affine, ...], inputs: np.ndarray) -> np.ndarray:
    """Run the network. See `backpropagate` for the shape of `inputs`."""
    return _activations([(layer.weights, layer.offset) for layer in layers], inputs)[-1]


def layer_shapes(sizes: list[int], patches: int = 1) -> list[tuple[int, int]]:
    """Return each layer's weight shape. `patches` share the first layer; the second reads all."""
    shapes = list(pairwise(sizes))
    shapes[1:2] = [(patches * inputs, outputs) for inputs, outputs in shapes[1:2]]
    return shapes


class AdamW:
    """The AdamW optimiser, which owns the weights.

    The learning rate warms up to `rate`, and falls to zero along a cosine. `decay` is the weight
    decay.
    """

    def __init__(
        self, shapes: list[tuple[int, int]], rate: float, decay: float, random: np.random.Generator
    ) -> None:
        self.rate, self.decay = rate, decay
        self._flat, self.layers = _parameters(shapes)
        self._gradient, self._gradients = _parameters(shapes)
        for weights, _ in self.layers:
            weights[:] = random.normal(0, len(weights) ** -0.5, weights.shape)
        self._first, self._second = np.zeros_like(self._flat), np.zeros_like(self._flat)

    def take(
        self,
        step: int,
        steps: int,
        inputs: np.ndarray,
        loss: LossGradient,
        gradient: Gradient | None = None,
    ) -> None:
        """Take step number `step`, from 1. `gradient` stands in for `backpropagate`."""
        (gradient or backpropagate)(self.layers, inputs, loss, self._gradients)
        rate = self.rate * min(step / WARM_UP_STEPS, 1) * (1 + np.cos(np.pi * step / steps)) / 2
        kept, stride = np.float32(1 - rate * self.decay), np.float32(rate * (1 - 0.99**step) ** 0.5)
        _update(self._flat, self._gradient, self._first, self._second, kept, stride)


@njit(nogil=True, error_model="numpy")
def _update(
    weights: np.ndarray,
    grad: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    kept: np.float32,
    stride: np.float32,
) -> None:
    """Take an AdamW step in one pass over the memory.

    NumPy's ten would cost as much as the gradient.
    """
    for n in range(len(weights)):
        mean = first[n] + np.float32(0.1) * (grad[n] - first[n])
        # Flush tiny values, since those of dead units would become denormal, which is slow.
        first[n] = mean if abs(mean) > np.float32(1e-20) else np.float32(0)
        second[n] += np.float32(0.01) * (grad[n] * grad[n] + np.float32(1e-16) - second[n])
        weights[n] = weights[n] * kept - stride * mean / np.sqrt(second[n])


def backpropagate(layers: Layers, inputs: np.ndarray, loss: LossGradient, out: Layers) -> None:
    """Write to `out` the gradient of the loss.

    `inputs` is (examples, features), or (examples, patches, features) for a first layer that all
    patches share, as in a convolution whose stride is its width.
    """
    *values, outputs = _activations(layers, inputs)
    error = loss(outputs)
    error.sum(axis=0, out=out[-1][1])
    for number in reversed(range(len(layers))):
        np.matmul(values[number].T, error, out=out[number][0])
        if number:
            width = len(layers[number - 1][1])
            error = (error @ layers[number][0].T).reshape(-1, width)
            gate(error, values[number].reshape(-1, width), out[number - 1][1])


def _activations(layers: Layers, inputs: np.ndarray) -> list[np.ndarray]:
    """Return each layer's inputs, then the outputs."""
    values = [inputs.reshape(-1, inputs.shape[-1]).astype(layers[0][0].dtype, copy=False)]
    for matrix, offset in layers[:-1]:
        rectify(hidden := values[-1] @ matrix, offset)
        values.append(hidden.reshape(len(inputs), -1))
    return [*values, values[-1] @ layers[-1][0] + layers[-1][1]]


@njit(nogil=True)
def rectify(values: np.ndarray, offset: np.ndarray) -> None:
    """Add the offset to each row, and apply ReLU, in place."""
    for row in range(len(values)):
        for unit in range(len(offset)):
            value = values[row, unit] + offset[unit]
            values[row, unit] = 0 if value < 0 else value


@njit(nogil=True)
def gate(error: np.ndarray, values: np.ndarray, total: np.ndarray) -> None:
    """Backpropagate through ReLU in place, and write each unit's summed error to `total`."""
    total[:] = 0
    for row in range(len(error)):
        for unit in range(len(total)):
            error[row, unit] *= np.float32(values[row, unit] > 0)
            total[unit] += error[row, unit]


def _parameters(shapes: list[tuple[int, int]]) -> tuple[np.ndarray, Layers]:
    """Allocate all the weights as one vector, and return it with each layer's views of it."""
    lengths = [(inputs + 1) * outputs for inputs, outputs in shapes]
    flat = np.zeros(sum(lengths), np.float32)
    parts = np.split(flat, np.cumsum(lengths)[:-1])
    blocks = [part.reshape(-1, size) for part, (_, size) in zip(parts, shapes, strict=True)]
    return flat, [(block[:-1], block[-1]) for block in blocks]
