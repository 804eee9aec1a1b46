"""The U-Net's outputs against SciPy's convolutions, and its gradient against finite differences."""

import numpy as np
from scipy.signal import correlate

from visionstruct.features import unet


def random_layers(random, widths):
    shapes = unet.unet_shapes(2, widths, 2)
    return [(random.normal(0, a**-0.5, (a, b)), random.normal(0, 0.3, b)) for a, b in shapes]


def convolved(image, weights, offset):
    kernels, padded = (
        weights.T.reshape(len(offset), 3, 3, -1),
        np.pad(image, [(1, 1), (1, 1), (0, 0)]),
    )
    return np.maximum(np.dstack([correlate(padded, k, "valid") for k in kernels]) + offset, 0)


def test_the_outputs_are_those_of_plain_convolutions(monkeypatch):
    monkeypatch.setattr(unet, "_BLOCK", 24)  # so that a block spans two images, and one is short
    random = np.random.default_rng(0)
    layers, images = random_layers(random, (3, 4)), random.normal(size=(2, 9, 7, 2))
    first, own, down, bottom, up, joined, last = layers
    for image, found in zip(images, unet.unet_outputs(layers, images), strict=True):
        fine = convolved(convolved(np.pad(image, [(0, 1), (0, 1), (0, 0)]), *first), *own)
        corners = np.dstack([fine[y::2, x::2] for y in (0, 1) for x in (0, 1)])
        coarse = convolved(np.maximum(corners @ down[0] + down[1], 0), *bottom) @ up[0] + up[1]
        expected = convolved(fine + coarse.repeat(2, 0).repeat(2, 1), *joined) @ last[0] + last[1]
        np.testing.assert_allclose(found, expected[:9, :7], atol=1e-10)


def test_the_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(unet, "_BLOCK", 36)
    random = np.random.default_rng(1)
    layers = random_layers(random, (2, 3, 4))
    images, target = random.normal(size=(2, 2, 8, 12, 2))
    slopes = [tuple(map(np.zeros_like, layer)) for layer in layers]
    unet.backpropagate_unet(layers, images, lambda _: target.copy(), slopes)
    before = np.sum(unet.unet_outputs(layers, images) * target)
    for values, slope in zip(sum(layers, ()), sum(slopes, ()), strict=True):
        step = random.normal(0, 1e-8, values.shape)
        values += step
        change = np.sum(unet.unet_outputs(layers, images) * target) - before
        values -= step
        assert abs(change) > 1e-11
        np.testing.assert_allclose(change, np.sum(slope * step), rtol=1e-3)
