"""What labelme, CVAT and YOLO's tools write."""

import base64
import json

import numpy as np
import pytest

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.predictions.detections import read_detections
from visionstruct.errors import DataError
from visionstruct.metrics.detection import detection_metrics

from .builders import blob, boxes, coco_json, load, names, noted, photos, put

BLOB = [10, 10, 30, 20]
CORNERS = [[10, 10], [30, 10], [30, 20], [10, 20]]


def labelme(root, *shapes, name="a.json"):
    photos(root, "a.png")
    items = [
        {"label": "leaf", "shape_type": k, "points": p, **dict(more)} for k, p, *more in shapes
    ]
    size = {"imageWidth": 40, "imageHeight": 30}
    put(root / name, json.dumps({"shapes": items, "imagePath": "..\\a.png", **size}))
    return root


def cvat(root, *shapes):
    photos(root, "images/a.png")
    start = '<image id="0" name="a.png" subset="Train" width="40" height="30">'
    image = f"{start}{''.join(shapes)}</image>"
    put(root / "annotations.xml", f"<annotations><version>1.1</version>{image}</annotations>")
    return root


def mask(root, **options):
    return load("segment", root, **options).samples[0].mask


@pytest.mark.parametrize("name", ["a.json", "labels/renamed.json"])
@pytest.mark.parametrize("shape", [("polygon", CORNERS), ("rectangle", [[30, 10], [10, 20]])])
def test_labelme_gives_boxes_and_masks(tmp_path, shape, name):
    assert boxes(load("localize", labelme(tmp_path, shape, name=name))) == [BLOB]
    np.testing.assert_array_equal(mask(tmp_path).read(), blob())


def test_labelme_groups_circles_lines_and_bitmaps(tmp_path):
    png = put(tmp_path / "bits.png", np.full((10, 20), 255, "u1")).read_bytes()
    bitmap = ("mask", [[10, 10], [29, 19]], ("mask", base64.b64encode(png).decode()))
    np.testing.assert_array_equal(mask(labelme(tmp_path / "a", bitmap)).read(), blob())
    halves = [
        ("polygon", part, ("group_id", 1)) for part in (CORNERS[:3], CORNERS[2:] + CORNERS[:1])
    ]
    root = labelme(tmp_path / "b", *halves, ("circle", [[5, 5], [5, 9]]), ("point", [[35, 25]]))
    np.testing.assert_allclose(boxes(load("localize", root)), [BLOB, [1, 1, 9, 9]])
    assert mask(root).instances()[[15, 5, 25, 29], [20, 5, 35, 0]].tolist() == [1, 2, 3, 0]
    line = mask(labelme(tmp_path / "c", ("linestrip", [[0, 15], [40, 15]]))).read()
    assert line.sum(axis=0).tolist() == [10] * 40
    with pytest.raises(DataError, match=r"a.json: a point of shape 1 is None"):
        mask(labelme(tmp_path / "d", ("polygon", [[1, None]])))


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="dent" xtl="10.00" ytl="10.00" xbr="30.00" ybr="20.00"/>',
        '<box label="dent" xtl="15" ytl="5" xbr="25" ybr="25" rotation="90.00"/>',
        '<polygon label="dent" points="10,10;30,10;30,20;10,20"/>',
        '<mask label="dent" rle="0, 200" left="10" top="10" width="20" height="10"/>',
    ],
)
def test_cvat_gives_boxes_and_masks(tmp_path, shape):
    dataset = load("localize", cvat(tmp_path, shape, '<points label="x" points="1,1"/>'), "train")
    np.testing.assert_allclose(boxes(dataset), [BLOB])
    assert (dataset.classes, noted(dataset.notes, "<points>")) == (("dent",), True)
    np.testing.assert_array_equal(mask(tmp_path).read(), blob())


def test_cvat_layers_runs_and_tags(tmp_path):
    top = '<mask label="b" rle="1, 2, 1" left="0" top="0" width="2" height="2" z_order="1"/>'
    found = mask(
        cvat(tmp_path, top, '<box label="a" xtl="0" ytl="0" xbr="9" ybr="9"/>'), classes=("all",)
    )
    assert found.legend == {0: "background", 1: "a", 2: "b"}
    assert found.labels()[:2, :2].tolist() == [[1, 2], [2, 1]]
    assert load("classify", cvat(tmp_path, '<tag label="ripe"/>')).classes == ("ripe",)


def test_a_rotated_coco_box_is_its_hull(tmp_path):
    photos(tmp_path, "a.png")
    item = {
        "image_id": 1,
        "category_id": 1,
        "bbox": [15, 10, 10, 10],
        "attributes": {"rotation": 45},
    }
    put(tmp_path / "a.json", coco_json({1: "a.png"}, {1: "cat"}, [item]))
    dataset, half = load("localize", tmp_path), 50**0.5
    np.testing.assert_allclose(boxes(dataset), [[20 - half, 15 - half, 20 + half, 15 + half]])
    assert noted(dataset.notes, "upright hull")


def test_detections_inside_a_crowd_are_ignored_by_their_own_area(tmp_path):
    photos(tmp_path, "a.png")
    items = [
        {"image_id": 1, "category_id": 1, "bbox": box, "iscrowd": crowd}
        for box, crowd in (([12, 0, 28, 30], 1), ([14, 2, 8, 8], 0))
    ]
    put(tmp_path / "a.json", coco_json({1: "a.png"}, {1: "cat"}, items))
    dataset = load("localize", tmp_path)
    for first, ap in (("31,21,34,24", 1), ("1,21,14,24", 0.5)):
        text = f"image,label,score,xmin,ymin,xmax,ymax\na,cat,2,{first}\na,cat,1,15,3,22,10"
        found = read_detections(put(tmp_path / "d.txt", text), dataset)
        assert detection_metrics([dataset.samples[0].objects], found)["mean_ap"] == ap


def yolo(root, settings, *stems, row="0 .5 .5 .5 .333333333"):
    put(root / "data.yaml", settings)
    for stem in stems or ["a"]:
        photos(root, f"images/{stem}.png")
        put(root / f"labels/{stem}.txt", row)
    return root


@pytest.mark.parametrize(
    "splits",
    [
        "train: lists/one.txt\nval: lists/two.txt",
        "path: /elsewhere/set\ntrain: [lists/one.txt]\nvalidation: ./lists/two.txt",
        "train: images/day\nval: images/night",
        "path: images\ntrain: day\nvalid: ../night/",
        "train: images/day\nval: lists/two.txt",
    ],
)
def test_data_yaml_gives_lists_and_folders_with_subfolders(tmp_path, splits):
    yolo(tmp_path, f"{splits}\nnames: [cat]", "day/x/a", "day/b", "night/x/a", "spare/c")
    put(tmp_path / "lists/one.txt", "./images/day/b.png\n./images/day/x/a.png")
    put(tmp_path / "lists/two.txt", "D:\\set\\images\\night\\x\\a.png")
    data = open_data("localize", tmp_path)
    assert names(data.for_training()) == ["images/day/b.png", "images/day/x/a.png"]
    assert names(data.for_evaluation()) == ["images/night/x/a.png"]


def test_a_list_that_is_missing_is_named(tmp_path):
    with pytest.raises(DataError, match=r"gone.txt: cannot be read"):
        load("localize", yolo(tmp_path, "train: gone.txt\nnc: 1"), "train")


@pytest.mark.parametrize(("shape", "points"), [("[2, 2]", ".1 .1 .9 .9"), ("[1, 3]", ".1 .1 2")])
def test_keypoints_are_ignored(tmp_path, shape, points):
    yolo(tmp_path, f"kpt_shape: {shape}\nnc: 1", row=f"0 .5 .5 .5 .333333333 {points}")
    dataset = load("localize", tmp_path)
    np.testing.assert_allclose(boxes(dataset), [BLOB])
    assert (dataset.classes, noted(dataset.notes, "keypoints")) == (("0",), True)


def test_each_batch_has_its_own_classes(tmp_path):
    for batch, classes in {"a": "cat\ndog", "b": "dog\ncat"}.items():
        photos(tmp_path, f"{batch}/1.png")
        put(tmp_path / batch / "1.txt", "0 .5 .5 .5 .5")
        put(tmp_path / batch / "classes.txt", classes)
    assert [s.objects.labels for s in load("localize", tmp_path).samples] == [("cat",), ("dog",)]


def test_polygons_are_masks_and_boxes_are_not(tmp_path):
    row = "1 " + " ".join(f"{x / 40} {y / 30}" for x, y in CORNERS)
    found = mask(yolo(tmp_path, "names: [cat, dog]", row=row), classes=("all",))
    assert found.legend == {0: "background", 2: "dog"}
    np.testing.assert_array_equal([found.labels(), found.instances()], [blob(2), blob()])
    with pytest.raises(DataError, match="line 1 is a box, not a polygon"):
        mask(yolo(tmp_path, "names: [cat]"))


def test_kitti_labels_name_the_format_and_a_remedy(tmp_path):
    with pytest.raises(DataError, match=r"KITTI.*table"):
        load("localize", yolo(tmp_path, "nc: 1", row="Car 0 0 -1.5 10 10 30 20 1 1 3 0 1 9 0"))


def test_yolo_predictions_are_scored(tmp_path):
    dataset = load(
        "localize", yolo(tmp_path / "data", "names: [cat, dog]", "a", "b", row="1 .5 .5 1 1")
    )
    put(tmp_path / "run/labels/a.txt", "1 .5 .5 .5 .333333333 0.75\n")
    first, second = read_detections(tmp_path / "run", dataset)
    np.testing.assert_allclose(first.boxes, [BLOB])
    assert (first.labels, first.scores.tolist(), second.labels) == (("dog",), [0.75], ())
