"""The site classifier's parts, each against something independent."""

import numpy as np
import pytest
from scipy import ndimage
from segment_scenes import cracks
from sklearn.linear_model import Ridge

from visionstruct.datasets.images.opening import as_image
from visionstruct.features.encoders import affine
from visionstruct.features.network import backpropagate
from visionstruct.features.ridge import fit_regression
from visionstruct.features.views import View
from visionstruct.learning.examples import Example
from visionstruct.learning.workspace import open_workspace
from visionstruct.segment.pipelines import TILES
from visionstruct.sites import filters, network, pyramid
from visionstruct.sites.cross_fitting import CrossFitting
from visionstruct.sites.logits import Logits
from visionstruct.sites.truth import Sites


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def test_smoothing_and_enlarging_match_scipy():
    plane = noise(7, 10)
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    assert pyramid.smooth(plane) == pytest.approx(ndimage.convolve(plane, binomial), abs=1e-6)
    zoomed = ndimage.zoom(plane, 2, order=1, mode="nearest", grid_mode=True)
    assert pyramid.enlarged(plane[None], (13, 19))[0] == pytest.approx(zoomed[:13, :19], abs=1e-6)
    for margin in (1, 4, 9):
        assert np.array_equal(pyramid.padded(plane, margin), np.pad(plane, margin, "symmetric"))


def test_ridge_features_are_the_eigenvalues_of_a_quadrics_hessian():
    y, x = np.mgrid[-3:4, -3:4].astype(np.float32)
    slope, high, low = filters.shape_of((x * x - 3 * x * y + y * y / 2 + 3 * x + 4 * y)[None])
    assert slope[3, 3] == 2 * 5
    assert [low[3, 3], high[3, 3]] == pytest.approx(2 * np.linalg.eigvalsh([[2, -3], [-3, 1]]))


def test_a_line_filter_follows_a_line_in_any_direction():
    for line in (np.eye(11), np.eye(11)[::-1], np.outer(np.eye(11)[5], np.ones(11))):
        assert filters.lines_of(line.astype(np.float32), 4)[:, 5, 5] == pytest.approx([1, 1 / 9])


def test_the_filters_answer_alike_to_a_turned_picture():
    bank, picture = filters.FilterBank(False), np.abs(noise(1, 32, 48))
    turned = bank(np.ascontiguousarray(np.rot90(picture, axes=(1, 2))), True)
    for own, other in zip(bank(picture, True), turned, strict=True):
        assert np.rot90(own, axes=(1, 2)) == pytest.approx(other, abs=2e-3)


def test_a_network_gives_a_pyramid_what_it_gives_the_rows(monkeypatch):
    monkeypatch.setattr(network, "BAND_SITES", 40)
    levels = [noise(3, 11, 13), noise(2, 6, 7), noise(4, 3, 4)]
    net = network.SiteNetwork((affine(noise(9, 5), noise(5)), affine(noise(5, 3), noise(3))))
    rows = pyramid.rows_at(levels, *np.indices((11, 13)).reshape(2, -1))
    assert pytest.approx(net.on_rows(rows), abs=1e-4) == net(levels).reshape(3, -1).T


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    layers = [(random.normal(size=s), random.normal(size=s[1])) for s in [(4, 6), (6, 5), (5, 5)]]
    inputs, weights = random.normal(size=(9, 4)) / 3, random.uniform(size=9)
    truth = random.integers(3, size=9), random.random((9, 2)) < 0.5

    def loss():
        values = inputs
        for matrix, offset in layers:
            scores = values @ matrix + offset
            values = np.maximum(scores, 0)
        return weights @ network.cross_entropies(scores, *truth)

    slopes = [tuple(map(np.zeros_like, layer)) for layer in layers]

    def slope_of(scores):
        network.to_gradient(scores, np.arange(len(scores)), *truth, weights)
        return scores

    backpropagate(layers, inputs, slope_of, slopes)
    for values, slope in zip(sum(layers, ()), sum(slopes, ()), strict=True):
        for place in np.ndindex(values.shape):
            before = loss()
            values[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slope[place], abs=1e-4)


def test_the_gist_of_a_left_out_group_is_that_of_a_ridge_without_it(monkeypatch):
    monkeypatch.setattr("visionstruct.features.ridge.RIDGES", (0.3,))
    vectors, targets, groups = noise(12, 20), noise(12, 3, seed=1), np.arange(12) // 2
    regression, left_out = fit_regression(vectors, targets, groups.tolist())
    wide, peer = np.column_stack([vectors, np.ones(12)]), Ridge(0.3, fit_intercept=False)
    assert regression(vectors) == pytest.approx(peer.fit(wide, targets).predict(wide), abs=1e-4)
    assert left_out[:2] == pytest.approx(
        peer.fit(wide[2:], targets[2:]).predict(wide[:2]), abs=1e-4
    )


def test_an_images_guess_comes_from_networks_that_never_saw_it():
    """Each image has a label of its own, which only a network that has seen it could know."""
    images = [as_image(np.full((32, 32), 40 * n, np.uint8)) for n in range(6)]
    examples = [
        Example(View(image), Sites.of(np.full((32, 32), n, np.int16), None), 1.0, n, n)
        for n, image in enumerate(images)
    ]
    with open_workspace(1, None, 1, None, None) as workspace:
        fitting = CrossFitting(workspace, examples, 6, TILES, 0)
        cascade, scores = fitting.fit(fitting.choose_features())
    assert not any((Logits(own, 6).labels == n).any() for n, own in enumerate(scores))
    assert len(cascade.stages) == 2
    assert cascade(View(as_image(cracks()[0][0])), (80, 96))[1].probabilities.shape == (6, 80, 96)
