"""A small U-Net (Ronneberger et al. 2015) and its gradient, as matrix products.

Images are (batch, rows, columns, channels). A level convolves its input, adds what the next level
makes of that at half the resolution, and convolves again. The last level only convolves once.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from visionstruct.features.network import Layers, LossGradient, gate, rectify
from visionstruct.persistence.compiled_cache import njit

_BLOCK = 512  # the sites whose patches are gathered at a time, so that they stay in cache

Back = Callable[[np.ndarray], np.ndarray]  # from the gradient in an output to that in the input


def unet_shapes(channels: int, widths: Sequence[int], outputs: int) -> list[tuple[int, int]]:
    """Return the shape of each layer's weights, in the order in which the layers run."""
    down = [s for a, b in pairwise(widths) for s in ((9 * a, a), (4 * a, b))]
    up = [s for b, a in pairwise(widths[::-1]) for s in ((b, a), (9 * a, a))]
    first, bottom = (9 * channels, widths[0]), (9 * widths[-1], widths[-1])
    return [first, *down, bottom, *up, (widths[0], outputs)]


def unet_outputs(layers: Layers, images: np.ndarray) -> np.ndarray:
    """Run the U-Net on images of any size."""
    rows, columns = images.shape[1:3]
    step = 2 ** _depth(layers)
    padded = np.pad(images, [(0, 0), (0, -rows % step), (0, -columns % step), (0, 0)])
    return _Pass(layers, layers).run(padded)[0][:, :rows, :columns]


def backpropagate_unet(layers: Layers, images: np.ndarray, loss: LossGradient, out: Layers) -> None:
    """Write to `out` the gradient of the loss. Each level must halve the images exactly."""
    outputs, back = _Pass(layers, out).run(images)
    back(loss(outputs))


def _depth(layers: Layers) -> int:
    return (len(layers) - 3) // 4


class _Pass:
    """Runs each layer once. A step returns its output, and the function that backpropagates."""

    def __init__(self, layers: Layers, gradients: Layers) -> None:
        self.layers, self.depth = iter(zip(layers, gradients, strict=True)), _depth(layers)

    def run(self, images: np.ndarray) -> tuple[np.ndarray, Back]:
        first, back_first = self._convolve(images)
        levels, back_levels = self._level(first, self.depth)
        outputs, back_outputs = self._dense(levels, rectified=False)
        return outputs, lambda error: back_first(back_levels(back_outputs(error)))

    def _level(self, inputs: np.ndarray, depth: int) -> tuple[np.ndarray, Back]:
        own, back_own = self._convolve(inputs)
        if not depth:
            return own, back_own
        batch, rows, columns, width = own.shape
        split = batch, rows // 2, 2, columns // 2, 2, width
        squares = own.reshape(split).swapaxes(2, 3)
        down, back_down = self._dense(squares.reshape(*squares.shape[:3], -1), rectified=True)
        deep, back_deep = self._level(down, depth - 1)
        up, back_up = self._dense(deep, rectified=False)
        joined = own.reshape(split) + up[:, :, None, :, None]
        outputs, back_outputs = self._convolve(joined.reshape(own.shape))

        def back(error: np.ndarray) -> np.ndarray:
            error = back_outputs(error).reshape(split)
            pairs = error[:, :, 0] + error[:, :, 1]
            deeper = back_down(back_deep(back_up(pairs[..., 0, :] + pairs[..., 1, :])))
            error += deeper.reshape(squares.shape).swapaxes(2, 3)
            return back_own(error.reshape(own.shape))

        return outputs, back

    def _dense(self, inputs: np.ndarray, *, rectified: bool) -> tuple[np.ndarray, Back]:
        (weights, offset), (weights_gradient, offset_gradient) = next(self.layers)
        outputs = _rows(inputs) @ weights
        if rectified:
            rectify(outputs, offset)
        else:
            outputs += offset

        def back(error: np.ndarray) -> np.ndarray:
            error = _rows(error)
            if rectified:
                gate(error, outputs, offset_gradient)
            else:
                offset_gradient[:] = np.ones(len(error), error.dtype) @ error
            np.matmul(_rows(inputs).T, error, out=weights_gradient)
            return np.dot(error, weights.T).reshape(inputs.shape)

        return outputs.reshape(*inputs.shape[:3], -1), back

    def _convolve(self, inputs: np.ndarray) -> tuple[np.ndarray, Back]:
        """Apply a 3 x 3 convolution with zero padding, and ReLU."""
        (weights, offset), (weights_gradient, offset_gradient) = next(self.layers)
        outputs = np.empty((*inputs.shape[:3], len(offset)), weights.dtype)
        for block, patches in _patches(inputs):
            np.matmul(patches, weights, out=_rows(outputs)[block])
        rectify(_rows(outputs), offset)

        def back(error: np.ndarray) -> np.ndarray:
            """Compute both gradients from the error's patches, with the kernel turned by 180°."""
            gate(_rows(error), _rows(outputs), offset_gradient)
            turned = weights.reshape(9, -1, len(offset))[::-1].swapaxes(1, 2)
            kernel, earlier = _rows(np.ascontiguousarray(turned)), np.empty_like(inputs)
            kernel_gradient = np.zeros_like(kernel)
            for block, patches in _patches(error):
                kernel_gradient += patches.T @ _rows(inputs)[block]
                np.matmul(patches, kernel, out=_rows(earlier)[block])
            weights_gradient[:] = _rows(kernel_gradient.reshape(turned.shape)[::-1].swapaxes(1, 2))
            return earlier

        return outputs, back


def _rows(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[-1])


def _patches(images: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the sites in blocks, with a row for each site's 3 x 3 patch (im2col)."""
    batch, rows, columns, width = images.shape
    padded = np.zeros((batch, rows + 2, columns + 2, width), images.dtype)
    padded[:, 1:-1, 1:-1] = images
    lines = max(_BLOCK // columns, 1)
    buffer = np.empty((lines * columns, 9 * width), images.dtype)
    for first in range(0, batch * rows, lines):
        patches = buffer[: (batch * rows - first) * columns]
        _gather(padded.reshape(batch, rows + 2, -1), first, columns, patches)
        yield slice(first * columns, first * columns + len(patches)), patches


@njit(nogil=True)
def _gather(padded: np.ndarray, first: int, columns: int, out: np.ndarray) -> None:
    rows, width, span = padded.shape[1] - 2, out.shape[1] // 9, out.shape[1] // 3
    for line in range(len(out) // columns):
        image, row = divmod(first + line, rows)
        for column in range(columns):
            for down in range(3):
                source = padded[image, row + down, column * width :]
                target = out[line * columns + column, down * span :]
                for n in range(span):
                    target[n] = source[n]
