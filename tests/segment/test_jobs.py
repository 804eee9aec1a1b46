"""Thin figures, touching objects and several classes, from Python and from the command line."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from frozen_models import FOLDER
from PIL import Image
from scipy import ndimage
from segment_scenes import FIELD_COLOURS, cells, cracks, fields, write_scenes
from tiny_data import Notes, examples, fitted

from visionstruct import Segmenter, load
from visionstruct.errors import DataError, ModelError, OptionError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tracer():
    return Segmenter(progress=Notes()).fit(*cracks())


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_cracks_are_traced_at_full_resolution(tracer):
    assert tracer.score(*cracks(1)) > 0.7
    assert any(line.startswith("Grid: full resolution") for line in tracer.progress.lines)
    assert any(line.startswith("Foreground class weight: ") for line in tracer.progress.lines)
    assert tracer.training_.fits[0].certificate.gap <= 0.01


def test_a_larger_image_is_predicted_in_tiles_without_seams(tracer):
    images, masks = cracks(2, 1, (400, 330))
    (whole,) = tracer.predict(images)
    predictor, tiled = tracer._model.predictor, Segmenter()
    small = replace(predictor, resolution=replace(predictor.resolution, tile=128))
    tiled._fitted = replace(tracer._model, predictor=small)
    assert np.count_nonzero(tiled.predict(images)[0] != whole) <= 0.002 * whole.sum()
    assert tiled.score(images, masks) > 0.7


def test_confidence_is_the_share_of_pixels_that_are_right(tracer):
    images, masks = cracks(3, 100)  # few pixels are unsure, and neighbours err together
    confidence = np.array(tracer.predict_confidence(images))
    right = np.array(tracer.predict(images)) == masks
    for low, high in [(0, 0.8), (0.8, 0.97), (0.97, 1)]:
        own = (low < confidence) & (confidence <= high)
        assert right[own].mean() == pytest.approx(confidence[own].mean(), abs=0.08)


def test_the_plain_loss_chooses_no_ratio():
    model = Segmenter(C=1000, loss="hamming", progress=Notes()).fit(*cracks())
    assert not any("costing" in line for line in model.progress.lines)
    assert model.score(*cracks(1)) > 0.65


@pytest.mark.parametrize("placed", [False, True])
def test_position_is_used_only_where_it_helps(placed):
    """The figure is a fixed part of the frame; or else two squares, which lie anywhere."""
    random, images, masks = np.random.default_rng(0), [], []
    left = np.indices((40, 40))[1] < 16
    for _ in range(12):
        squares = np.zeros((2, 40, 40), bool)
        for own, (y, x) in zip(squares, random.integers(28, size=(2, 2)), strict=True):
            own[y : y + 12, x : x + 12] = True
        images.append((120 * squares.any(axis=0) + random.integers(0, 60, (40, 40))).astype("u1"))
        masks.append(left if placed else squares.any(axis=0))
    model = Segmenter(C=1000, grid=20, mirror=False, loss="hamming").fit(images, masks)
    assert model._model.predictor.describer.features.scene.position == placed


def test_touching_objects_are_split_measured_and_counted(command, tmp_path):
    data, model, out = write_scenes(tmp_path / "data", cells), tmp_path / "m", tmp_path / "out"
    assert command("segment", "train", data, "--model", model, "-C", 1000).status == 0
    flags = ["--objects", "--pixel-size", 0.5]
    assert "Object F1" in command("segment", "evaluate", model, data, "--out", tmp_path, *flags).out
    figures = metrics(tmp_path)
    assert figures["object_f1"] > 0.9
    assert (figures["true_objects"], figures["count_error"] < 1) == (72, True)

    images = data / "test" / "images"
    result = command("segment", "predict", model, images, "--out", out, *flags, "--confidence")
    assert result.status == 0
    numbers, mask, confidence = (
        np.array(Image.open(out / name / "0.png")) for name in ("instances", "masks", "confidence")
    )
    assert (numbers.dtype, confidence.shape) == (np.uint16, mask.shape)
    assert np.array_equal(numbers > 0, mask > 0)
    assert ndimage.label(mask)[1] < numbers.max()
    objects = [row for row in rows(out / "objects.csv") if row["image"] == "0.png"]
    assert list(objects[0])[:6] == ["image", "object", "label", "area", "x", "y"]
    for row in objects:
        y, x = np.nonzero(numbers == int(row["object"]))
        expected = len(x) / 4, (x.mean() + 0.5) / 2, (y.mean() + 0.5) / 2
        assert [float(row[key]) for key in ("area", "x", "y")] == pytest.approx(expected)
    total = {"label": "foreground", "count": str(len(objects)), "area": f"{(mask > 0).sum() / 4:g}"}
    total["share"] = f"{(mask > 0).mean():.10g}"
    assert rows(out / "counts.csv")[0] == {"image": "0.png", **total, "unit": "given"}

    loaded = load(model)
    assert np.array_equal(loaded.predict_objects([images / "0.png"])[0].numbers, numbers)
    assert loaded.score_objects(*cells(1))["object_f1"] == figures["object_f1"]
    (nothing,) = loaded.predict_objects([np.full((50, 50), 30, np.uint8)])
    assert (nothing.labels, nothing.boxes.shape) == ((), (0, 4))


def test_several_classes_from_a_folder_to_a_report(command, tmp_path):
    data, model, out = write_scenes(tmp_path / "data", fields), tmp_path / "m", tmp_path / "out"
    names = {3: "grass", 7: "=sand", 20: "<water>", 41: "roof"}
    (data / "classes.txt").write_text("\n".join(names.get(n, f"unused {n}") for n in range(42)))
    train = ["segment", "train", data, "--model", model, "-C", 1000, "--grid", 24]
    assert command(*train, "--classes", "all").status == 0
    assert load(model).classes_ == tuple(names.values())
    assert command("segment", "evaluate", model, data, "--out", tmp_path / "own").status == 0
    own = metrics(tmp_path / "own")
    assert own["mean_iou"] > 0.85 > 0.2 > own["baseline"]["mean_iou"]
    assert set(own["per_class"]) == set(names.values())
    assert "&lt;water&gt;" in (tmp_path / "own" / "report.html").read_text()
    assert own["fits"][0]["dual"] <= own["fits"][0]["primal"] <= 1.05 * own["fits"][0]["dual"]

    images = data / "test" / "images"
    assert command("segment", "predict", model, images, "--out", out, "--objects").status == 0
    assert set(np.unique(Image.open(out / "masks" / "0.png"))) <= set(names)
    assert [row["label"] for row in rows(out / "counts.csv")[:2]] == ["grass", "'=sand"]
    assert command("segment", "score", out, data, "--out", tmp_path, "--classes", "all").status == 0
    for key in ("pixel_accuracy", "mean_class_accuracy", "mean_iou", "confusion"):
        assert metrics(tmp_path)[key] == own[key]


def test_chosen_classes_in_python_leave_the_rest_as_background():
    model = Segmenter(classes=[20, 7], C=1000, grid=24, loss="hamming").fit(*fields())
    assert set(model.class_values_) == {0, 7, 20}
    assert set(np.unique(model.predict(fields(1)[0]))) == {0, 7, 20}
    assert model.score(*fields(1)) > 0.85
    assert not hasattr(fitted("segment"), "classes_")


def test_a_released_model_gives_objects_and_says_why_it_has_no_confidence():
    model, images = load(FOLDER / "segment-1.model"), examples("segment")[0][:1]
    assert np.array_equal(model.predict_objects(images)[0].numbers > 0, model.predict(images)[0])
    with pytest.raises(ModelError, match="earlier release"):
        model.predict_confidence(images)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "all", "higher_order": True}, "alpha-expansion"),
        ({"classes": "all", "pairwise": "any"}, "alpha-expansion"),
        ({"classes": "all", "kernel": "chi2"}, "one class at a time"),
        ({"grid": "full", "kernel": "rbf"}, "--grid full cannot be combined"),
        ({"grid": "fine"}, "auto, full or a whole number"),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_before_training(options, message):
    with pytest.raises(OptionError, match=message):
        Segmenter(**options).fit(*fields())


def test_masks_that_a_grid_erases_are_refused():
    with pytest.raises(DataError, match="one class with 4 sites along the longer side"):
        Segmenter(grid=4).fit(*cracks())
    with pytest.raises(DataError, match="one class or none: only 3"):
        Segmenter(classes="all").fit(fields()[0][:1], [np.full((36, 48), min(FIELD_COLOURS))])


def test_flags_that_do_not_go_with_the_model(command, folders, tmp_path):
    evaluate = [
        "segment",
        "evaluate",
        FOLDER / "segment-1.model",
        folders["segment"],
        "--out",
        tmp_path,
    ]
    for flags, message in [
        (["--pixel-size", 2], "needs --objects"),
        (["--objects", "--pixel-size", 0], "positive"),
        (["--classes", "all"], "leave out --classes"),
    ]:
        result = command(*evaluate, *flags)
        assert (result.status, message in result.err) == (2, True)


def test_a_figure_that_is_nowhere_likelier_than_not_is_still_found():
    """One bright square in four is the figure, so finding them all gives an IoU of a quarter."""
    random, images, masks = np.random.default_rng(0), [], []
    for _ in range(12):
        bright = np.kron(random.random((8, 8)) < 0.3, np.ones((6, 6), bool))
        masks.append(bright & np.kron(random.random((8, 8)) < 0.25, np.ones((6, 6), bool)))
        images.append(np.uint8(60 + 120 * bright + random.normal(0, 5, bright.shape)))
    model = Segmenter(grid="full", jobs=1).fit(images[:8], masks[:8])
    assert model.score(images[8:], masks[8:]) > 0.13
