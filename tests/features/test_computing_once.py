"""Each shortcut that spares work, against doing that work."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.mixture import GaussianMixture

from visionstruct.datasets.images import decoded
from visionstruct.datasets.images.opening import as_image
from visionstruct.features.descriptors import FisherVectors, fit_descriptor
from visionstruct.features.mixture import fit_mixture
from visionstruct.features.network import AdamW, backpropagate, layer_shapes
from visionstruct.features.picture import Picture
from visionstruct.features.sampling import Sampler
from visionstruct.features.views import View
from visionstruct.learning.workspace import open_workspace


def pictures(channels):
    noise = np.random.default_rng(0).uniform(0, 255, (4, 37, 50, channels))
    smooth = gaussian_filter(noise, (0, 1, 1, 0)) + np.linspace(-40, 40, 50)[:, None]
    return [View(as_image(one.squeeze().astype(np.uint8))) for one in smooth]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_mirrored_descriptor_is_rearranged_and_not_extracted(channels, monkeypatch):
    views = [one for view in pictures(channels) for one in (view, view.mirror())]
    descriptor = fit_descriptor(None, Sampler(views, map, 0))
    expected, extracted, extract = list(map(descriptor, views)), [], FisherVectors.__call__
    monkeypatch.setattr(FisherVectors, "__call__", lambda *a: extracted.append(a) or extract(*a))
    with open_workspace(1, None, 1, None, None) as workspace:
        found = np.array(list(workspace.vectors(descriptor, views)))
    assert len(extracted) == len(views) // 2
    assert np.linalg.norm(found - expected, axis=1).max() < 0.005
    assert np.linalg.norm(found[0] - found[1]) > 0.1


def test_a_descriptor_that_saw_no_mirrors_has_no_reflection():
    assert fit_descriptor(None, Sampler(pictures(3), map, 0)).reflection is None


@pytest.mark.parametrize("signs", [None, np.array([1, -1])])
def test_the_mixture_is_as_likely_as_scikit_learns(signs):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2000, 2)) * (0.5, 0.2) + random.choice([-1, 1], (2000, 1)) * (2, 1)
    both = rows if signs is None else np.vstack([rows, rows * signs])
    size = 2 * len(both) // len(rows)
    own = fit_mixture(rows, size, 0, signs)
    peer = GaussianMixture(size, covariance_type="diag", random_state=0).fit(both)
    best = peer.score(both)
    peer.weights_, peer.means_ = own.priors, own.means
    peer.precisions_cholesky_ = own.variances**-0.5
    assert peer.score(both) == pytest.approx(best, abs=0.002)


def test_the_gradient_of_a_layer_that_patches_share_matches_finite_differences():
    random = np.random.default_rng(0)
    shaped = AdamW(layer_shapes([4, 3, 5, 2], patches=6), 1, 0, random).layers
    layers = [(random.normal(size=a.shape), random.normal(size=b.shape)) for a, b in shaped]
    inputs, target = random.normal(size=(7, 6, 4)), random.normal(size=(7, 2))

    def loss():
        (a, b), (c, d), (e, f) = layers
        hidden = np.maximum(np.maximum(inputs @ a + b, 0).reshape(7, -1) @ c + d, 0)
        return np.sum((hidden @ e + f) * target)

    slopes = [tuple(map(np.zeros_like, layer)) for layer in layers]
    backpropagate(layers, inputs, lambda _: target, slopes)
    for values, slope in zip(sum(layers, ()), sum(slopes, ()), strict=True):
        for place in np.ndindex(values.shape):
            before = loss()
            values[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slope[place], abs=1e-4)


@pytest.mark.parametrize("x", [-30, -4, 10, 45, 70])
def test_a_region_continues_the_edge_beyond_the_image(x):
    view = pictures(3)[0]
    wide = np.pad(view.pixels(), [(40, 40), (40, 40), (0, 0)], "edge")
    found = Picture(view).region(np.array([x, 30, x + 10, 40]), (10, 10))
    assert np.moveaxis(found, 0, 2) == pytest.approx(wide[70:80, x + 40 : x + 50] / 255, abs=1e-6)


def test_training_decodes_each_image_once_as_far_as_there_is_room(tmp_path, monkeypatch):
    images = []
    for number in range(3):
        Image.new("L", (10, 10), number).save(tmp_path / f"{number}.png")
        images.append(as_image(tmp_path / f"{number}.png"))
    decode, names = type(images[0])._decoded_photo, []
    monkeypatch.setattr(
        type(images[0]), "_decoded_photo", lambda *a: names.append(a[0].name) or decode(*a)
    )
    with decoded.keeping_decoded(100):
        assert [image.read().max() for image in 2 * images] == [0, 1, 2, 0, 1, 2]
    assert [names.count(image.name) for image in images] == [1, 2, 2]
    assert not decoded._caches
