"""Mask files as tools save them: beside previews, under a look-up table, and among strokes."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.masks.strokes import as_strokes
from visionstruct.datasets.predictions.masks import read_masks
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError

from .builders import blob, load, noise, noted, photos, put

same = np.testing.assert_array_equal
LEFT = np.broadcast_to(np.arange(40) < 5, (30, 40))


def first(root, **options):
    return load("segment", root, **options).samples[0].mask


def tiff(root, values, no_data=None, **options):
    photos(root, "images/a.png")
    (root / "masks").mkdir(exist_ok=True)
    tags = [] if no_data is None else [(42113, "s", 0, str(no_data), True)]
    tifffile.imwrite(root / "masks/a.tif", values, extratags=tags, **options)
    return root


@pytest.mark.parametrize(
    ("image", "mask", "preview"),
    [
        ("{}_json/img.png", "{}_json/label.png", "{}_json/label_viz.png"),
        ("{}.png", "{}_mask.png", "{}_overlay.png"),
        ("{}.png", "{}_mask.png", "{}_mask_color.png"),
        ("images/{}.png", "masks/{}.png", "masks_preview/{}.png"),
        ("{}/img.png", "{}/label.png", "{}/label_check.png"),
        ("ds0/img/{}.png", "ds0/masks_machine/{}.png", "ds0/masks_human/{}.png"),
    ],
)
def test_a_preview_is_no_mask(tmp_path, image, mask, preview):
    for stem in ("a1", "a2"):
        photos(tmp_path, image.format(stem), preview.format(stem))
        put(tmp_path / mask.format(stem), blob())
    dataset = load("segment", tmp_path)
    same([sample.mask.read() for sample in dataset.samples], [blob()] * 2)
    assert noted(dataset.notes, "previews, left out: 2")


def test_a_mask_may_be_named_like_a_preview(tmp_path):
    photos(tmp_path, "a.png")
    put(tmp_path / "a_color_mask.png", blob(255))
    same(first(tmp_path).read(), blob())


def test_supervisely_names_its_classes(tmp_path):
    photos(tmp_path, "ds0/img/a.jpg")
    put(tmp_path / "ds0/masks_machine/a.png", np.dstack([blob(2)] * 3))
    put(tmp_path / "ds0/masks_instances/a/leaf_1.png", blob(255))
    put(tmp_path / "obj_class_to_machine_color.json", json.dumps({"bud": [1] * 3, "leaf": [2] * 3}))
    assert first(tmp_path, classes=("all",)).legend == {0: "background", 2: "leaf"}


@pytest.mark.parametrize("values", [blob(255), blob(7).astype("u2"), blob() > 0])
def test_an_inverting_lut_leaves_the_stored_values(tmp_path, values):
    same(first(tiff(tmp_path, values, photometric="miniswhite")).read(), blob())


def test_an_inverting_lut_in_a_png(tmp_path):
    photos(tmp_path, "images/a.png")
    picture = Image.fromarray(blob(255))
    picture.putpalette(np.repeat(np.arange(256, dtype="u1")[::-1], 3).tobytes())
    put(tmp_path / "masks/a.png", picture)
    same(first(tmp_path).read(), blob())


@pytest.mark.parametrize(
    ("kind", "no_data"),
    [("i2", -9999), ("u1", 99), ("u1", 255), ("u2", 9999), ("f4", -3.4e38), ("f4", np.nan)],
)
def test_no_data_is_void(tmp_path, kind, no_data):
    tiff(tmp_path, np.where(LEFT, no_data, blob().astype(float)).astype(kind), no_data)
    same(first(tmp_path).read(), np.where(LEFT, VOID, blob()))


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_no_data_is_the_ground_or_the_figure_if_no_other_value_is(tmp_path, kind):
    for no_data in (0, 255):
        same(first(tiff(tmp_path, blob(255).astype(kind), no_data)).read(), blob())
    tiff(tmp_path, np.where(LEFT, 0, blob() + 1).astype(kind), 0)
    same(first(tmp_path, classes=("all",)).labels(), np.where(LEFT, -1, blob().astype(int) + 1))
    with pytest.raises(DataError, match="call 0 no data"):
        first(tmp_path)


def test_a_band_for_each_class_is_named(tmp_path):
    bands = np.stack([blob(), 1 - blob(), blob(0)]).astype("u2")
    with pytest.raises(DataError, match="has 3 bands"):
        first(tiff(tmp_path, bands, imagej=True, metadata={"axes": "CYX"}))


def test_a_class_that_is_named_ignore_is_void(tmp_path):
    tiff(tmp_path, np.where(LEFT, 2, blob()).astype("u1"))
    put(tmp_path / "classes.txt", "background\nleaf\nignore")
    same(first(tmp_path).read(), np.where(LEFT, VOID, blob()))


def test_predicted_probabilities_are_cut_at_one_half(tmp_path):
    dataset = load("segment", tiff(tmp_path / "data", blob()))
    put(tmp_path / "out/a.png", noise()[..., 0] // 3 + blob(130))
    same(read_masks(tmp_path / "out", dataset)[0].read(), blob())


def strokes(*values):
    """A line of each value."""
    lines = blob(0)
    lines[2 : 2 + 3 * len(values) : 3, 3:37] = np.reshape(values, (-1, 1))
    return lines


def objects(count, kind):
    numbers = blob(0).astype(kind)
    for n in range(count):
        numbers[10:15, 6 * n : 6 * n + 5] = n + 1
    return numbers


def among(root, *masks, **options):
    for n, mask in enumerate(masks):
        photos(root, f"images/{n}.png")
        put(root / f"masks/{n}.png", mask)
    return [s.mask for s in load("segment", root, strokes=True, **options).samples]


@pytest.mark.parametrize(
    "whole", [blob(255), objects(1, "u2"), objects(2, "u2"), objects(6, "u1"), objects(6, "u2")]
)
def test_a_whole_mask_among_strokes_has_ground(tmp_path, whole):
    images = [as_image(noise())] * 2
    for read in (
        among(tmp_path, strokes(1, 2), whole),
        as_strokes([strokes(1, 2), whole > 0], images, None),
    ):
        same(read[0].labels(), strokes(1, 2).astype(int) - 1)
        same(read[1].labels(), whole > 0)


def test_strokes_stay_strokes(tmp_path):
    for masks in (
        [strokes(1, 2), strokes(1, 2, 3, 1)],
        [strokes(127, 255), strokes(255)],
        [objects(3, "u1")] * 2,
    ):
        same(among(tmp_path, *masks)[1].labels() < 0, masks[1] == 0)
    with pytest.raises(DataError, match=r"1.png: is a whole mask that gives no classes"):
        among(tmp_path, strokes(1, 2, 3), blob(255), classes=("all",))


@pytest.mark.parametrize("either", [strokes(1, 2, 3), objects(3, "u1")])
def test_a_few_values_in_one_piece_each_stop_until_they_are_named(tmp_path, either):
    with pytest.raises(DataError, match=r"1.png holds the values 1 to 3 .*--foreground"):
        among(tmp_path, strokes(1, 2), either)
    same(among(tmp_path, strokes(1, 2), either, foreground=("2,3",))[1].labels() < 0, either == 0)


def test_a_whole_mask_among_drawn_strokes(tmp_path):
    photos(tmp_path, "images/a.png", "images/b.png")
    dots = [("background", [5, 5]), ("cell", [20, 15])]
    shapes = [{"label": label, "shape_type": "point", "points": [at]} for label, at in dots]
    put(tmp_path / "images/a.json", json.dumps({"shapes": shapes}))
    put(tmp_path / "masks/b.png", blob(255))
    drawn, whole = (sample.mask for sample in load("segment", tmp_path, strokes=True).samples)
    assert drawn.labels()[[5, 15, 25], [5, 20, 35]].tolist() == [0, 1, -1]
    same(whole.labels(), blob())
