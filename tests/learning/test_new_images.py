"""New images are read as the training images were, or are marked or refused."""

import csv
from functools import cache

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from tiny_data import TASKS, estimator, examples, fitted

from visionstruct import load
from visionstruct.errors import DataError

pytestmark = pytest.mark.slow

SIDE, RADIUS = 64, 6


def discs(seed, count=3, zoom=1):
    """The objects' numbers, and their boxes."""
    random = np.random.default_rng(seed)
    corners = np.array([(16, 16), (48, 16), (16, 48), (48, 48)])[random.permutation(4)[:count]]
    centres = zoom * (corners + random.integers(-6, 7, (count, 2)))
    y, x = np.indices((zoom * SIDE,) * 2) + 0.5
    numbers = np.zeros_like(x, np.uint8)
    for number, (cx, cy) in enumerate(centres, 1):
        numbers[np.hypot(x - cx, y - cy) < zoom * RADIUS] = number
    return numbers, np.hstack([centres - zoom * RADIUS, centres + zoom * RADIUS]).tolist()


def frame(seed, count=3, gain=1.0, offset=100, zoom=1, light=2000):
    lit = gaussian_filter(light * (discs(seed, count, zoom)[0] > 0).astype(float), zoom)
    signal = np.random.default_rng(seed).normal(600 + lit, 60)
    return (offset + gain * signal).astype(np.uint16)


def truth(task, seed, count):
    return {"classify": count, "segment": discs(seed, count)[0] > 0}.get(
        task, discs(seed, count)[1]
    )


def options(task):
    return {
        "mirror": False,
        **{"segment": {"grid": "full"}, "localize": {"grid": None}}.get(task, {}),
    }


@cache
def counter(task):
    counts = [1, 4] * 8
    images = [frame(seed, count) for seed, count in enumerate(counts)]
    truths = [truth(task, seed, count) for seed, count in enumerate(counts)]
    return estimator(task, **options(task)).fit(images, truths)


def counts(model, images):
    if model.task == "segment":
        return [len(found.labels) for found in model.predict_objects(images)]
    if model.task == "localize":
        return [own["object"] for own in model.count(images)]
    return model.predict(images)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("gain", "offset"), [(0.1, 100), (0.25, 0), (3, 100), (1, 5000)])
def test_another_gain_or_offset_gives_the_same_objects(task, gain, offset):
    images = [frame(50 + n, count, gain, offset) for n, count in enumerate([1, 4, 4, 1])]
    assert counts(counter(task), images) == [1, 4, 4, 1]
    assert not any(counter(task).unfamiliar(images))


@pytest.mark.filterwarnings("ignore:.*unlike all")
@pytest.mark.parametrize("task", ["segment", "localize"])
def test_an_empty_image_is_not_stretched_into_objects(task):
    vignette = 150 * np.cos(np.linspace(-1, 1, SIDE))
    empty = [frame(1, 0), frame(2, 0, gain=0.2), (frame(3, 0) + vignette).astype(np.uint16)]
    assert counts(counter(task), empty) == [0, 0, 0]


def test_a_dim_photograph_or_another_camera_gives_the_same_mask():
    model, images = fitted("segment"), examples("segment", 1)[0][:4]
    usual = np.array(model.predict(images))
    for changed in (
        [image // 4 for image in images],
        [image * np.uint16(12) + 200 for image in images],
    ):
        assert np.mean(model.predict(changed) == usual) > 0.97


def bright_or_dim(task):
    """The same pictures at two exposures, of which only the brighter holds objects."""
    gains = [1, 0.4] * 9
    images = [frame(seed, gain=gain, offset=0) for seed, gain in enumerate(gains)]
    truths = [truth(task, seed, 3 if gain == 1 else 0) for seed, gain in enumerate(gains)]
    return images, truths


@pytest.mark.parametrize("task", TASKS)
def test_absolute_values_are_kept_where_they_matter_and_far_images_get_no_answer(
    task, tmp_path, command
):
    model = estimator(task, **options(task)).fit(*bright_or_dim(task))
    assert counts(model, [frame(60, offset=0), frame(60, gain=0.4, offset=0)]) == [3, 0]
    with pytest.raises(DataError, match=r"cannot use these images:\n.*absolute values"):
        model.predict([frame(60, gain=3)])
    model.save(tmp_path / "m")
    (tmp_path / "new").mkdir()
    for name, gain in [("usual", 1), ("dim", 0.1)]:
        tifffile.imwrite(tmp_path / f"new/{name}.tif", frame(61, gain=gain, offset=0))
    flags = ["--objects"] * (task == "segment")
    done = command(
        task, "predict", tmp_path / "m", tmp_path / "new", "--out", tmp_path / "o", *flags
    )
    assert (done.status, "dim.tif: has a background of" in done.err) == (1, True)
    table = tmp_path / "o" / ("predictions.csv" if task == "classify" else "counts.csv")
    assert [row["image"] for row in rows_of(table)] == ["usual.tif"]


def test_the_warning_names_an_unfamiliar_array_by_its_index():
    with pytest.warns(UserWarning, match=r"1 of 2 images .* may be poor: images\[1\]$"):
        counter("classify").predict([frame(70, 4), 4000 - frame(70, 4)])


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("task", "flags", "tables"),
    [
        ("classify", ["--probabilities"], ["predictions.csv"]),
        ("segment", ["--objects", "--confidence"], ["counts.csv", "confidence.csv", "objects.csv"]),
        ("localize", ["--probabilities"], ["counts.csv", "detections.csv"]),
    ],
)
def test_an_unfamiliar_image_is_marked_in_every_table_and_is_not_sure(
    task, flags, tables, tmp_path, command
):
    counter(task).save(tmp_path / "m")
    (tmp_path / "new").mkdir()
    tifffile.imwrite(tmp_path / "new/usual.tif", frame(70, 4))
    tifffile.imwrite(tmp_path / "new/inverted.tif", 4000 - frame(70, 4))
    out = tmp_path / "out"
    done = command(task, "predict", tmp_path / "m", tmp_path / "new", "--out", out, *flags)
    assert (done.status, "1 of 2 images are unlike" in done.err) == (0, True)
    assert (out / "gallery.html").read_text().count("Unlike the training images") == 1
    for table in tables:
        rows = rows_of(out / table)
        assert rows
        for row in rows:
            assert row["unfamiliar"] == str(int(row["image"] == "inverted.tif"))
            sureness = float(row.get("probability", row.get("confidence", 0)))
            assert sureness < 0.65 or row["image"] == "usual.tif"


def calibrated(path, values, pixel_size):
    resolution, metadata = (1 / pixel_size,) * 2, {"unit": "um"}
    tifffile.imwrite(path, values, imagej=True, resolution=resolution, metadata=metadata)
    return path


@pytest.mark.parametrize("task", ["segment", "localize"])
def test_another_magnification_is_rescaled_if_stated_and_else_marked(task, tmp_path):
    paths = [calibrated(tmp_path / f"{n}.tif", frame(n), 1.0) for n in range(12)]
    model = estimator(task, **options(task)).fit(paths, [truth(task, n, 3) for n in range(12)])
    larger, (numbers, boxes) = frame(80, zoom=3), discs(80, zoom=3)
    stated = calibrated(tmp_path / "new.tif", larger, 1 / 3)
    assert model.score([stated], [numbers > 0 if task == "segment" else boxes]) > 0.85
    assert counts(model, [stated]) == [3]
    assert model.unfamiliar([stated, larger]) == [False, True]
    with pytest.raises(DataError, match="too far apart to rescale"):
        model.predict([calibrated(tmp_path / "far.tif", larger, 50.0)])


def named(path, seed, names):
    planes = {"DAPI": frame(seed, 1 + 3 * (seed % 2)), "GFP": frame(seed + 99, 4 - 3 * (seed % 2))}
    values = np.stack([planes.get(name, planes["GFP"]) for name in names])
    metadata = {"axes": "CYX", "Channel": {"Name": names}}
    tifffile.imwrite(path, values, ome=True, photometric="minisblack", metadata=metadata)
    return path


@pytest.mark.parametrize("channels", ["DAPI", None])
def test_channels_are_found_by_name(channels, tmp_path):
    paths = [named(tmp_path / f"{n}.tif", n, ["DAPI", "GFP"]) for n in range(8)]
    model = estimator("classify", mirror=False, channels=channels).fit(paths, [1, 4] * 4)
    usual = model.decision_function(paths[:1])
    for names in (["GFP", "DAPI"], ["GFP", "RFP", "DAPI"]):
        assert (model.decision_function([named(tmp_path / "new.tif", 0, names)]) == usual).all()
    with pytest.raises(DataError, match=r"\(DAPI, GFP\).*\n.*\(GFP, RFP\)"):
        model.predict([named(tmp_path / "new.tif", 0, ["GFP", "RFP"])])


def test_the_projection_of_a_stack_is_remembered(tmp_path, command):
    for seed in range(8):
        planes = [frame(seed, 1 + 3 * (seed % 2), light=2000 * (z == seed % 3)) for z in range(3)]
        (folder := tmp_path / "data" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            folder / f"{seed}.tif", np.array(planes), imagej=True, metadata={"axes": "ZYX"}
        )
    model, data = tmp_path / "m", tmp_path / "data"
    assert command("classify", "train", data, "--model", model, "--stack", "max").status == 0
    assert command("classify", "predict", model, data, "--out", tmp_path / "o").status == 0
    line = "classify", "evaluate", model, data, "--keep-copies", "--out", tmp_path
    assert "Accuracy: 1.0" in command(*line).out
    assert load(model).predict([data / "b/1.tif"]) == ["b"]


def test_an_ignored_rotation_is_remembered(tmp_path, command):
    exif = Image.Exif()
    exif[0x0112] = 6
    for n, (image, mask) in enumerate(zip(*examples("segment"), strict=True)):
        for folder, values in [("images", image), ("masks", mask * np.uint8(255))]:
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            more = {"exif": exif} if folder == "images" else {}
            Image.fromarray(values).save(tmp_path / f"data/{folder}/{n}.png", **more)
    flags = "--exif", "ignore", "--grid", 20, "-C", 300
    assert command("segment", "train", tmp_path / "data", "--model", tmp_path / "m", *flags)[0] == 0
    assert load(tmp_path / "m").predict([tmp_path / "data/images/0.png"])[0].shape == (48, 64)
