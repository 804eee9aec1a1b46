import csv
import json

import numpy as np
import pytest
from frozen_models import FOLDER, OWN
from PIL import Image

from visionstruct import Classifier, load
from visionstruct.classify.abstention import calibrated
from visionstruct.errors import ModelError, OptionError
from visionstruct.learning.probabilities import Softmax

pytestmark = pytest.mark.slow


def bars(count, seed):
    """Upright or lying. A third of the images have no bar, so that their class is a toss."""
    random = np.random.default_rng(seed)
    labels, images = random.integers(2, size=count), random.integers(60, 140, (count, 16, 16))
    for image, label in zip(images[count // 3 :], labels[count // 3 :], strict=True):
        (image.T if label else image)[6:10] += 100
    return list(images.astype(np.uint8)), [("lying", "upright")[label] for label in labels]


@pytest.fixture(scope="module")
def model():
    return Classifier(C=100, mirror=False, jobs=1).fit(*bars(480, 0))


def test_the_answered_images_have_the_accuracy(model):
    images, labels = bars(300, 1)
    assert model.score(images, labels) < 0.88
    answers = model.predict(images, accuracy=0.93)
    right = [a == b for a, b in zip(answers, labels, strict=True) if a is not None]
    assert (np.mean(right) >= 0.93, len(right) > 100) == (True, True)
    with pytest.raises(ModelError, match=r"480 held-out images do not show .* is 0\.9"):
        model.predict(images, accuracy=0.999)
    with pytest.raises(OptionError, match=r"such as 0\.9"):
        model.predict(images, accuracy=95)
    with pytest.raises(ModelError, match="train it again"):
        load(FOLDER / "classify-own-3.model", *OWN).predict(images, accuracy=0.9)


def test_copies_show_no_more_than_one_image_does():
    scores, truths = np.tile([[1.0, 0.0]], (200, 1)), np.tile([[True, False]], (200, 1))
    assert calibrated(Softmax(1), scores, truths, range(200)).threshold(0.95)[0] < 0.74
    with pytest.raises(ModelError):
        calibrated(Softmax(1), scores, truths, np.arange(200) // 20).threshold(0.95)


def test_the_commands_mark_and_count_the_same_images(model, command, tmp_path):
    images, labels = bars(30, 2)
    for n, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"data/{label}/{n}.png")
    model.save(tmp_path / "model")
    line = tmp_path / "model", tmp_path / "data", "--accuracy", 0.93, "--out", tmp_path
    left = model.predict(images, accuracy=0.93).count(None)
    assert f"left to a person: {left} of 30" in command("classify", "predict", *line).err
    with (tmp_path / "predictions.csv").open() as file:
        assert sum(int(row["abstained"]) for row in csv.DictReader(file)) == left > 0
    assert command("classify", "evaluate", *line).status == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["coverage"] == pytest.approx(1 - left / 30)
    assert metrics["selective_accuracy"] > metrics["accuracy"]
