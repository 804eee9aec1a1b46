"""A user's own functions are told apart by what they compute."""

import numpy as np
import pytest
from tiny_data import estimator, examples, outputs, trained

from visionstruct import load
from visionstruct.errors import ModelError


def pixels(power=1):
    return lambda image: (image[::4, ::4, 0].ravel() / 255) ** power


def polynomial(degree=2):
    return lambda a, b: (a @ b.T + 1) ** degree


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "model"
    model = trained("classify", features=pixels(), kernel=polynomial())
    model.save(path)
    return path, model


def test_two_lambdas_each_find_their_place(saved):
    path, model = saved
    images = examples("classify", 1)[0][:3]
    for own in [(pixels(), polynomial()), (polynomial(3), polynomial(), pixels(2), pixels())]:
        loaded = load(path, *own)
        assert np.array_equal(outputs(loaded, images), outputs(model, images))
        assert {loaded.features, loaded.kernel} <= set(own)


@pytest.mark.parametrize("own", [(pixels(2), polynomial()), (pixels(), polynomial(3))])
def test_another_function_of_the_same_name_is_refused(saved, own):
    with pytest.raises(ModelError, match="computes something else"):
        load(saved[0], *own)


def test_the_check_can_be_waived(saved):
    other = pixels(2)
    other.unchecked = True
    assert load(saved[0], other, polynomial()).features is other


@pytest.mark.parametrize("change", [{"features": pixels(2)}, {"kernel": polynomial(3)}])
def test_a_checkpoint_resumes_only_with_the_same_functions(change, tmp_path):
    options = {"features": pixels(), "kernel": polynomial(), "checkpoint": tmp_path / "checkpoint"}
    first = trained("classify", **options)
    assert trained("classify", **options, resume=True).training_.fits == first.training_.fits
    with pytest.raises(ModelError, match=f"differs in: {next(iter(change))}"):
        trained("classify", **options | change, resume=True)


def test_an_extractor_that_only_knows_its_own_images_still_works(tmp_path):
    images, labels = examples("classify")
    table = {image.tobytes(): image[::4, ::4].ravel() / 255 for image in images}

    def looked_up(image):
        return table[image[..., 0].tobytes()]

    estimator("classify", features=looked_up, mirror=False).fit(images, labels).save(tmp_path / "m")
    assert load(tmp_path / "m", looked_up).score(images, labels) > 0.9
