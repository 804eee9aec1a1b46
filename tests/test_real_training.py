"""Each app learns from a slice of a public data set, and is scored on test images."""

import pytest

from visionstruct import Classifier, Localizer, Segmenter
from visionstruct.datasets.loading import open_data

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*unlike all the training")]


@pytest.mark.parametrize(
    ("task", "name", "model", "truth", "images", "least"),
    [
        ("classify", "scenes15", Classifier(), "label", (150, 100), 0.55),
        ("segment", "nuclei", Segmenter(), "mask", (10, 10), 0.6),
        ("localize", "cars", Localizer(), "objects", (30, 30), 0.9),
        ("localize", "marrow", Localizer(review=False), "objects", (4, 7), 0.85),
    ],
)
def test_an_app_learns_from_real_images(real_data, task, name, model, truth, images, least):
    data = open_data(task, real_data / name)

    def some(split, count):
        samples = split.samples[:: len(split.samples) // count][:count]
        return [one.image for one in samples], [getattr(one, truth) for one in samples]

    model.fit(*some(data.for_training(), images[0]))
    score = model.score(*some(data.for_evaluation(), images[1]))
    assert score > least
