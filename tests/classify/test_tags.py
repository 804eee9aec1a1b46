"""Several tags an image, and what `classify` says of its certainty."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from segment_scenes import fields
from sklearn import metrics as peer
from tiny_data import estimator, examples, fitted

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError
from visionstruct.metrics.tags import tag_metrics

TAGS = ReadOptions(tags=True)
NAMES = "red dot", "green", "blue"


def lights(count, seed):
    """A lamp of each colour, on or off."""
    random = np.random.default_rng(seed)
    lit = random.random((count, 3)) < 0.5
    images = random.integers(0, 60, (count, 24, 24, 3), np.uint8)
    for n, channel in np.argwhere(lit):
        images[n, 4:20, 8 * channel : 8 * channel + 8, channel] = 250
    return list(images), [tuple(sorted(np.array(NAMES)[row].tolist())) for row in lit]


def folder_of(root, images):
    (root / "images").mkdir(parents=True)
    for n, image in enumerate(images):
        Image.fromarray(image).save(root / "images" / f"{n}.png")
    return root


def test_tags_are_learned_and_one_with_a_single_example_is_named():
    images, tags = lights(40, 0)
    with pytest.warns(UserWarning, match="only one example.*: moth"):
        model = estimator("classify", tags=True, C="auto", mirror=False).fit(
            images, [(*tags[0], "moth"), *tags[1:]]
        )
    images, tags = lights(12, 1)
    assert model.predict(images) == tags
    assert np.array_equal(model.predict_proba(images) > 0.5, model.decision_function(images) > 0)
    with pytest.raises(DataError, match="only one: a, b"):
        model.fit(images[:2], [["a"], ["b"]])


@pytest.mark.parametrize(
    "table",
    [
        "image,tags\n0.png,cat;dog\n1.png,\n2.png,dog",
        'file,labels\n0.png,"dog, cat"\n1.png,\n2.png,dog',
        "image,label\n0.png,cat|dog\n1.png,\n2.png,dog",
        "image_name,tags\n0,cat dog\n1,\n2,dog",
        "image,tags\n0.png,\"['cat', 'dog']\"\n1.png,[]\n2.png,['dog']",
        "image,label\n0.png,cat\n1.png,\n2.png,dog\n0.png,dog",
        "\ufeffimage;cat;dog\r\n0.png;1;1\r\n1.png;0;0\r\n2.png;;x",
    ],
)
def test_tables_give_tags_however_they_are_joined(table, tmp_path):
    (folder_of(tmp_path, lights(3, 0)[0]) / "labels.csv").write_text(table, "utf-8")
    samples = open_data("classify", tmp_path, TAGS).for_training().samples
    assert [sample.tags for sample in samples] == [("cat", "dog"), (), ("dog",)]


def test_boxes_and_masks_give_their_classes_as_tags(folders, tmp_path):
    samples = open_data("classify", folders["localize"], TAGS).for_training().samples
    assert all(sample.tags == tuple(sorted(set(sample.objects.labels))) for sample in samples)
    (folder_of(tmp_path, fields()[0][:2]) / "masks").mkdir()
    for n, values in enumerate([(0, 1, 2), (0, 2, 255)]):
        Image.fromarray(np.resize(np.uint8(values), (36, 48))).save(tmp_path / f"masks/{n}.png")
    (tmp_path / "classes.txt").write_text("background\ngrass\ncow")
    samples = open_data("classify", tmp_path, TAGS).for_training().samples
    assert [sample.tags for sample in samples] == [("cow", "grass"), ("cow",)]


@pytest.mark.slow
def test_the_commands_write_tags_that_score_as_they_evaluate(command, tmp_path):
    images, tags = lights(30, 0)
    data, model = folder_of(tmp_path / "data", images), tmp_path / "m"
    rows = [f"{n}.png,{';'.join(own)}" for n, own in enumerate(tags)]
    (data / "tags.csv").write_text("\n".join(["image,tags", *rows]))
    assert (
        command(
            "classify", "train", data, "--tags", "--model", model, "--no-mirror", "--jobs", 1
        ).status
        == 0
    )

    def figures(*arguments):
        assert command("classify", *arguments, data, "--out", tmp_path / "report").status == 0
        found = json.loads((tmp_path / "report/metrics.json").read_text())
        return [found[key] for key in ("mean_ap", "exact_match", "hamming_loss", "micro_f1")]

    assert figures("evaluate", model, "--keep-copies") == [1, 1, 0, 1]
    for name, flags in ("csv", ["--probabilities"]), ("voc", ["--format", "voc"]):
        assert (
            command(
                "classify", "predict", model, data / "images", "--out", tmp_path / name, *flags
            ).status
            == 0
        )
        assert figures("score", "--tags", tmp_path / name) == [1, 1, 0, 1]
    written = csv.DictReader((tmp_path / "csv/predictions.csv").read_text().splitlines())
    for row in written:
        assert row["label"] == ";".join(tags[int(row["image"][:-4])])
        assert 0.5 < float(row["probability"]) < 1


def test_the_figures_are_scikit_learns():
    true, given = np.random.default_rng(0).random((2, 50, 3)) < 0.4
    expected = (
        peer.accuracy_score(true, given),
        peer.hamming_loss(true, given),
        peer.f1_score(true, given, average="micro"),
    )
    assert tuple(tag_metrics(true, given).values()) == pytest.approx(expected)


def test_class_probabilities_sum_to_one_and_follow_the_answers():
    model, (images, labels) = fitted("classify"), examples("classify", 1)
    chances = model.predict_proba(images)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert [model.classes_[k] for k in chances.argmax(axis=1)] == model.predict(images)
    assert chances.max(axis=1).mean() == pytest.approx(model.score(images, labels), abs=0.15)


def test_a_wrong_training_label_is_the_first_doubt():
    images, labels = examples("classify")
    [first, *_] = estimator("classify", mirror=False).fit(images, ["7", *labels[1:]]).doubts_
    assert (first.image, first.reason) == ("images[0]", "labelled 7, but looks like 0")
