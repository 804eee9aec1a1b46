"""The apps learn from dim 16-bit data, and from a signal in any one of many channels."""

import numpy as np
import pytest
from tiny_data import estimator, fitted

from visionstruct import load
from visionstruct.errors import DataError

pytestmark = pytest.mark.slow


def ground(random, channels):
    return random.normal(300, 8, (48, 48, channels))


def stripes(count, channels, seed):
    random, wave = np.random.default_rng(seed), 10 * np.sin(np.arange(48) * 0.8)
    images = [ground(random, channels) for _ in range(count)]
    for n, image in enumerate(images):
        image[..., -1] += wave if n % 2 else wave[:, None]
    return [image.astype("u2") for image in images], [n % 2 for n in range(count)]


def squares(count, channels, seed):
    random, images, boxes = np.random.default_rng(seed), [], []
    for x, y in random.integers(0, 28, (count, 2)):
        images.append(ground(random, channels).astype("u2"))
        images[-1][y : y + 20, x : x + 20, -1] += 30
        boxes.append([(x, y, x + 20, y + 20)])
    return images, boxes


@pytest.mark.parametrize("channels", [1, 6])
@pytest.mark.parametrize(("task", "make"), [("classify", stripes), ("localize", squares)])
def test_a_faint_signal_in_the_last_channel_is_learned(task, make, channels, tmp_path):
    estimator(task, mirror=False).fit(*make(12, channels, 0)).save(tmp_path / "m")
    model, (images, truths) = load(tmp_path / "m"), make(8, channels, 1)
    assert model.score(images, truths) == 1
    assert model.score([image * 20 for image in images], truths) == 1
    with pytest.raises(DataError, match="has 2 channels"):
        model.predict(make(1, 2, 0)[0])


def test_channels_leave_out_the_rest():
    model = estimator("classify", mirror=False, channels=[2]).fit(*stripes(8, 2, 0))
    images = stripes(2, 2, 1)[0]
    blanked = [image * np.array([0, 1], "u2") for image in images]
    assert (model.decision_function(images) == model.decision_function(blanked)).all()


def test_a_model_of_photographs_scales_sixteen_bits_by_depth():
    model, image = fitted("classify"), np.random.default_rng(0).integers(0, 65535, (32, 32), "u2")
    shallow = np.rint(image / 257).astype("u1")
    assert (model.decision_function([image]) == model.decision_function([shallow])).all()
