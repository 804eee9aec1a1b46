"""Masks that keep their classes and objects, and the ways in which tools lay them out."""

import numpy as np
import pytest
from written_masks import write_class_masks, write_pngs

from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.masks.mask import as_class_masks, as_mask, as_masks
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.predictions.masks import read_masks
from visionstruct.datasets.records import VOID
from visionstruct.errors import DataError
from visionstruct.report.inspection import write_inspection_page

from .builders import blob, coco_json, load, noted, paletted, photos, put


def bands(*values, dtype="u1"):
    """Five columns of each value, and then 0."""
    row = np.pad(np.repeat(values, 5), (0, 40 - 5 * len(values)))
    return np.tile(row, (30, 1)).astype(dtype)


def coloured(mask, colours):
    return np.array(colours, "u1")[mask]


def folder(root, *masks, name="masks"):
    for n, mask in enumerate(masks):
        photos(root, f"images/{n}.png")
        put(root / f"{name}/{n}.png", mask)
    return root


def first(root, **options):
    return load("segment", root, **options).samples[0].mask


def same(found, expected):
    np.testing.assert_array_equal(found, expected)


def test_all_classes_need_no_zero_and_keep_their_values(tmp_path):
    mask = np.where(bands(7, 255), bands(7, 255), 3).astype("u1")
    dataset = load("segment", folder(tmp_path, mask), classes=("all",))
    assert (dataset.classes, dataset.samples[0].mask.legend) == (("3", "7"), {3: "3", 7: "7"})
    same(dataset.samples[0].mask.labels(), np.where(mask == 255, -1, mask.astype(int)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "sky\nroad\nverge\n"),
        ("classes.txt", "0 sky\r\n1 road\r\n2 verge"),
        ("masks/_classes.csv", "Pixel Value, Class\n0, sky\n1, road\n2, verge"),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nsky:0,0,0::\nroad:9,8,7::\nverge:1,2,3::",
        ),
    ],
)
def test_named_classes_and_the_rest_as_background(tmp_path, name, text):
    put(folder(tmp_path, bands(1, 2, 255)) / name, text)
    assert first(tmp_path, classes=("all",)).legend == {0: "sky", 1: "road", 2: "verge"}
    assert first(tmp_path, classes=("verge",)).legend == {0: "background", 2: "verge"}
    same(first(tmp_path, classes=("verge",)).labels(), bands(0, 2, -1, dtype=int))
    assert first(tmp_path, classes=("sky,verge",)).legend == {1: "background", 0: "sky", 2: "verge"}
    same(first(tmp_path, foreground=("road",)).read(), bands(1, 0, VOID))
    assert first(tmp_path).instances() is None


def test_a_class_list_that_leaves_out_the_ground(tmp_path):
    put(folder(tmp_path, bands(1, 2)) / "classes.txt", "road\nverge")
    assert first(tmp_path, classes=("all",)).legend == {0: "background", 1: "road", 2: "verge"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labelmap.txt", "background:0,0,0::\nroad:250,50,83::\nline:255,255,255::"),
        ("class_dict.csv", "name,r,g,b\nbackground,0,0,0\nroad,250,50,83\nline,255,255,255"),
        ("classes.txt", "0 0 0 background\n250 50 83 road\n255 255 255 line"),
    ],
)
def test_colours_are_named_written_and_scored_as_colours(tmp_path, name, text):
    mask = coloured(bands(1, 2), [(0, 0, 0), (250, 50, 83), (255, 255, 255)])
    put(folder(tmp_path / "data", mask) / name, text)
    same(first(tmp_path / "data", foreground=("road",)).read(), bands(1))
    dataset = load("segment", tmp_path / "data", classes=("all",))
    truth = dataset.samples[0].mask
    assert dataset.classes == ("background", "road", "line")
    written = write_class_masks(tmp_path / "out", dataset.images, [truth.labels()], truth.legend)
    assert (written / "images/0.png").read_bytes() == (tmp_path / "data/masks/0.png").read_bytes()
    same(read_masks(tmp_path / "out", dataset)[0].labels(), truth.labels())


def test_voc_masks_saved_as_colours_keep_their_void_and_names(tmp_path):
    mask = coloured(bands(1, 2), [(0, 0, 0), (192, 128, 128), (224, 224, 192)])
    folder(tmp_path, mask, name="SegmentationClass")
    same(first(tmp_path).read(), bands(1, VOID))
    assert load("segment", tmp_path, classes=("all",)).classes == ("background", "person")


def test_several_classes_read_as_one_figure_name_the_options(tmp_path):
    notes = load("segment", folder(tmp_path, bands(1, 2, 0), bands(2))).notes
    assert noted(notes, "--classes all") and noted(notes, "--strokes")
    assert not noted(load("segment", folder(tmp_path, blob(), blob())).notes, "--classes")


def test_object_255_is_an_object(tmp_path):
    numbers = np.arange(1200).reshape(30, 40)
    for dtype, last in (("u1", 255), ("u2", 300)):
        mask = np.where(numbers <= last, numbers, 0).astype(dtype)
        same(first(folder(tmp_path, mask)).read(), mask > 0)
        same(first(tmp_path).instances(), mask)


def test_numbers_are_told_from_classes_once_for_all_masks():
    numbered = as_masks([bands(1, 2, 3), bands(1), bands(2, 1), bands(0)])
    same(numbered[0].instances(), bands(1, 2, 3))
    same(numbered[1].instances(), bands(1))
    for masks in ([bands(1, 2, 1, 2)], [bands(1, 3), bands(2), bands(3, 2, 1)], [blob(255)]):
        assert as_masks(masks)[0].instances() is None
    assert as_mask(bands(1, 2, 3, 4, 5, 6)).instances().max() == 6


def test_class_masks_in_python():
    given = [bands(4, 255, dtype=int), bands(9, -1, dtype=int)]
    masks = as_class_masks(given, "all")
    assert masks[1].legend == {0: "0", 4: "4", 9: "9"}
    same([mask.labels() for mask in masks], [bands(4, -1, dtype=int), given[1]])
    assert as_class_masks(given, [9])[0].legend == {0: "background", 9: "9"}
    assert as_class_masks(masks, "all") == masks


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("c ({}).png", ["c ({})_mask.png", "c ({})_mask_1.png"]),
        ("images/a{}.png", ["masks/a{}_1.png", "masks/a{}_2.png"]),
        ("images/a{}.png", ["masks/a{}/x.png", "masks/a{}/y.png"]),
        ("s{0}/images/s{0}.png", ["s{}/masks/7f3.png", "s{}/masks/9e.png"]),
        ("s{}/image.png", ["s{}/masks/left.png", "s{}/masks/right.png"]),
    ],
)
def test_several_files_are_one_mask_and_an_object_each(tmp_path, image, masks):
    for n in (1, 2):
        photos(tmp_path, image.format(n))
        put(tmp_path / masks[0].format(n), bands(255))
        put(tmp_path / masks[1].format(n), bands(*[0] * n, 255))
    for n, sample in enumerate(load("segment", tmp_path).samples, start=1):
        same(sample.mask.instances(), bands(1, *[0] * (n - 1), 2))
        same(sample.mask.read(), sample.mask.instances() > 0)


@pytest.mark.parametrize("names", [("labels", "masks"), ("1st_manual", "mask"), ("gt", "fov")])
def test_two_mask_folders_name_the_option(tmp_path, names):
    for name, mask in zip(names, (bands(255), blob(255)), strict=True):
        folder(tmp_path, mask, mask, name=name)
    with pytest.raises(DataError, match="--masks"):
        load("segment", tmp_path)
    same(first(tmp_path, masks=tmp_path / names[0]).read(), bands(1))


@pytest.mark.parametrize("ending", ["", "PNG"])
def test_voc_and_labelme_exports_have_classes_and_objects(tmp_path, ending):
    photos(tmp_path, "JPEGImages/a.jpg", "SegmentationClassVisualization/a.jpg")
    put(tmp_path / "class_names.txt", "_background_\nleaf\nstem")
    put(tmp_path / f"SegmentationClass{ending}/a.png", paletted(bands(1, 1, 255, 2)))
    put(tmp_path / f"SegmentationObject{ending}/a.png", paletted(bands(1, 2, 255, 3)))
    same(first(tmp_path, foreground=("leaf",)).instances(), bands(1, 2))
    same(first(tmp_path, classes=("all",)).instances(), bands(1, 2, 0, 3))


def test_coco_keeps_its_ids_and_objects(tmp_path):
    photos(tmp_path, "a.png")
    items = [
        {"image_id": 1, "category_id": c, "segmentation": [[x, 0, x + 5, 0, x + 5, 30, x, 30]]}
        for c, x in ((8, 0), (8, 5), (3, 10))
    ]
    put(tmp_path / "a.json", coco_json({1: "a.png"}, {8: "dog", 3: "cat", 5: "unused"}, items))
    mask = first(tmp_path, classes=("all",))
    assert mask.legend == {0: "background", 8: "dog", 3: "cat"}
    same([mask.labels(), mask.instances()], [bands(8, 8, 3), bands(1, 2, 3)])


def test_cityscapes_names_pair(tmp_path):
    photos(tmp_path, "leftImg8bit/val/ulm/ulm_000001_000019_leftImg8bit.png")
    for kind, mask in {"labelIds": bands(7, 26), "instanceIds": blob(), "color": blob(9)}.items():
        put(tmp_path / f"gtFine/val/ulm/ulm_000001_000019_gtFine_{kind}.png", mask)
    same(load("segment", tmp_path, "val", foreground=("car",)).samples[0].mask.read(), bands(0, 1))


def test_an_empty_mask_of_another_size_is_all_ground(tmp_path):
    dataset = load("segment", folder(tmp_path, blob(0, (64, 64)), blob()))
    same(dataset.samples[0].mask.read(), blob(0))
    assert noted(dataset.notes, "empty masks of another size")


def test_foreground_applies_to_predicted_classes_but_not_to_binary_ones(tmp_path):
    dataset = load("segment", folder(tmp_path / "data", bands(1, 2)), foreground=("2",))
    for predicted in (bands(1, 2), bands(0, 255), bands(0, 1)):
        put(tmp_path / "out/0.png", predicted)
        same(read_masks(tmp_path / "out", dataset)[0].read(), bands(0, 1))


def test_other_pictures_keep_sixteen_bits(tmp_path):
    images = load("segment", folder(tmp_path, blob())).images
    numbers = bands(1, 300, dtype="u2")
    written = write_pngs(tmp_path, "instances", images, [numbers])
    same(as_mask(written / "images/0.png").values(), numbers)
    same(first(tmp_path).read(), blob())


def test_inspect_lists_and_draws_the_classes(tmp_path):
    put(folder(tmp_path, bands(1, 2), bands(1)) / "classes.txt", "sky\nroad\nverge")
    inspection = inspect_data("segment", tmp_path, ReadOptions(classes=("all",)))
    assert {"  sky: 2", "  verge: 1"} <= set(inspection.lines())
    write_inspection_page(tmp_path / "out", inspection)
    assert "sky, road, verge" in (tmp_path / "out/inspect.html").read_text()


def test_real_classes_and_objects(real_data):
    scenes = load("segment", real_data / "msrc21", "val", classes=("all",))
    assert scenes.classes == tuple((real_data / "msrc21/classes.txt").read_text().split())
    assert first(real_data / "msrc21", split="val").instances() is None
    nuclei = load("segment", real_data / "nuclei", "test").samples
    assert all(np.array_equal(s.mask.instances(), s.mask.values()) for s in nuclei)


def test_a_broken_line_of_a_label_map_is_named(tmp_path):
    put(folder(tmp_path, bands(1, 2)) / "labelmap.txt", "a:0,0,0::\nb:1,,3::\nc:4,5,6::")
    with pytest.raises(DataError, match=r"labelmap.txt: line 2 is 'b:1,,3::'"):
        first(tmp_path)
