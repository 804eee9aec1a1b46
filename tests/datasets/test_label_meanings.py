"""Labels that mark no object, and the fields that change what an object is."""

import json
import zipfile

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from visionstruct.datasets.inspection import class_counts
from visionstruct.datasets.masks.regions import patch_region, pixels_of
from visionstruct.datasets.predictions.detections import read_detections, write_detections
from visionstruct.datasets.records import VOID, Detections
from visionstruct.errors import DataError
from visionstruct.metrics.detection import detection_metrics

from .builders import blob, boxes, coco_json, load, noted, photos, put, voc_object, voc_xml

BLOB, HOLE, CORNER, ALL = (10, 10, 30, 20), (14, 12, 20, 16), (0, 0, 8, 8), (0, 0, 40, 30)


def corners(box):
    x0, y0, x1, y1 = box
    return [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]


def painted(*layers):
    canvas = blob(0)
    for (x0, y0, x1, y1), value in layers:
        canvas[y0:y1, x0:x1] = value
    return canvas


def drawn(root, tool, *shapes):
    """Shapes are (label, box), bottom first."""
    photos(root, "a.png")
    names = list(dict.fromkeys(label for label, _ in shapes))
    if tool == "labelme":
        items = [{"label": label, "points": corners(box)} for label, box in shapes]
        put(root / "a.json", json.dumps({"shapes": items}))
    elif tool == "cvat":
        points = [";".join(f"{x},{y}" for x, y in corners(box)) for _, box in shapes]
        pairs = zip(shapes, points, strict=True)
        items = "".join(f'<polygon label="{label}" points="{p}"/>' for (label, _), p in pairs)
        meta = "".join(f"<label><name>{name}</name></label>" for name in names)
        image = f'<image name="a.png" width="40" height="30">{items}</image>'
        put(root / "all.xml", f"<annotations><meta>{meta}</meta>{image}</annotations>")
    elif tool == "coco":
        items = [
            {"image_id": 1, "category_id": names.index(label) + 1}
            | {"segmentation": [np.ravel(corners(b)).tolist()]}
            | {"bbox": [*b[:2], b[2] - b[0], b[3] - b[1]]}
            for label, b in shapes
        ]
        put(root / "all.json", coco_json({1: "a.png"}, dict(enumerate(names, 1)), items))
    else:
        rows = [[names.index(a), *np.divide(corners(box), (40, 30)).ravel()] for a, box in shapes]
        put(root / "a.txt", "\n".join(" ".join(map(str, row)) for row in rows))
        put(root / "classes.txt", "\n".join(names))
    return root


TOOLS = pytest.mark.parametrize("tool", ["labelme", "cvat", "coco", "yolo"])


@TOOLS
@pytest.mark.parametrize("ground", ["Background", "_background_"])
def test_ground_cuts_a_hole_and_an_ignored_region_is_void(tmp_path, tool, ground):
    edge = (26, 8, 34, 14)
    drawn(tmp_path, tool, ("leaf", BLOB), (ground, HOLE), ("__ignore__", edge))
    dataset = load("segment", tmp_path, classes=("all",))
    assert dataset.classes == ("background", "leaf")
    expected = painted((BLOB, 1), (HOLE, 0), (edge, VOID))
    np.testing.assert_array_equal(load("segment", tmp_path).samples[0].mask.read(), expected)


def test_ground_that_covers_a_whole_object_lies_behind_it(tmp_path):
    [sample] = load("segment", drawn(tmp_path, "coco", ("leaf", BLOB), ("background", ALL))).samples
    np.testing.assert_array_equal(sample.mask.read(), blob())


@TOOLS
def test_neither_is_a_class_of_boxes(tmp_path, tool):
    drawn(tmp_path, tool, ("leaf", BLOB), ("_background_", HOLE), ("ignore", CORNER))
    dataset = load("localize", tmp_path)
    assert class_counts(dataset) == {"leaf": 1}
    assert load("classify", tmp_path, tags=True).samples[0].tags == ("leaf",)
    for first, ap in (([1, 1, 4, 4], 1), ([31, 21, 39, 29], 0.5)):
        found = Detections(np.array([first, BLOB], float), ("leaf",) * 2, np.array([2.0, 1]))
        assert detection_metrics([dataset.samples[0].objects], [found])["mean_ap"] == ap


def brushed(root, **more):
    photos(root, "a.png")
    counts = coco_mask.encode(blob().copy("F"))["counts"].decode()
    item = {"image_id": 1, "category_id": 1, "iscrowd": 1, "bbox": [10, 10, 20, 10], **more}
    item["segmentation"] = {"size": [30, 40], "counts": counts}
    put(root / "all.json", coco_json({1: "a.png"}, {1: "moss"}, [item]))
    return root


def test_brush_masks_are_no_crowds(tmp_path):
    def read(**options):
        return load("segment", tmp_path, **options).samples[0].mask.read().tolist()

    brushed(tmp_path, attributes={"occluded": False})
    assert (read(), read(crowds="void")) == (blob().tolist(), blob(VOID).tolist())
    assert not load("localize", tmp_path).samples[0].objects.difficult.any()
    brushed(tmp_path)
    with pytest.raises(DataError, match=r"1 of 1 annotations .* --crowds objects"):
        read()
    assert read(crowds="objects") == blob().tolist()


def test_regions_decode_as_in_pycocotools():
    for seed, share in enumerate([0, 0.002, 0.5, 0.998, 1]):
        bits = np.random.default_rng(seed).random((70, 90)) < share
        region = coco_mask.encode(bits.astype("u1", order="F"))["counts"]
        np.testing.assert_array_equal(pixels_of(region), np.flatnonzero(bits.T))
        np.testing.assert_array_equal(
            pixels_of(patch_region(bits, (0, 0), (90, 70))), np.flatnonzero(bits.T)
        )


def test_coco_ids_keep_their_type(tmp_path):
    photos(tmp_path / "data", "a.png")
    item = {"image_id": "7", "category_id": "3", "bbox": [1, 1, 5, 5]}
    put(tmp_path / "data/all.json", coco_json({"7": "a.png"}, {"3": "cat"}, [item]))
    dataset = load("localize", tmp_path / "data")
    found = [Detections(np.array([[1.0, 1, 6, 6]]), ("cat",), np.ones(1))]
    path = write_detections(tmp_path, dataset.images, found, "coco", coco_ids=dataset.coco_ids)
    assert json.loads(path.read_text())[0].items() >= item.items()
    theirs = put(tmp_path / "theirs.json", json.dumps([item | {"score": 1}]))
    assert read_detections(theirs, dataset)[0].labels == ("cat",)


def cvat(root, shapes):
    photos(root, "a.png")
    put(root / "all.xml", f'<annotations><image name="a.png">{shapes}</image></annotations>')
    return root


def test_every_kind_of_cvat_shape_is_drawn_or_named(tmp_path):
    cvat(tmp_path, '<polyline label="crack" points="0,15;40,15"/><tag label="wet"/>')
    assert load("segment", tmp_path).samples[0].mask.read().sum(axis=0).tolist() == [10] * 40
    assert load("classify", tmp_path, tags=True).samples[0].tags == ("crack", "wet")
    for shape in ("cuboid", "skeleton"):
        with pytest.raises(DataError, match=f"{shape} 1 of a.png"):
            load("localize", cvat(tmp_path, f'<{shape} label="car" points="1,1"/>'))


def test_attributes_flag_an_object_or_are_named(tmp_path):
    given = '<attribute name="difficult">true</attribute><attribute name="ripe">no</attribute>'
    cvat(tmp_path, f'<box label="fig" xtl="1" ytl="1" xbr="9" ybr="9">{given}</box>')
    dataset = load("localize", tmp_path)
    assert dataset.samples[0].objects.difficult.all() and noted(dataset.notes, "attribute ripe")


def test_labelme_flags_are_classes_and_a_point_is_no_empty_image(tmp_path):
    photos(tmp_path, "a.png")
    put(tmp_path / "a.json", json.dumps({"shapes": [], "flags": {"cat": False, "dog": True}}))
    assert load("classify", tmp_path).classes == ("dog",)
    point = {"label": "cell", "shape_type": "point", "points": [[5, 5]]}
    put(tmp_path / "a.json", json.dumps({"shapes": [point]}))
    assert load("localize", tmp_path).samples[0].objects.boxes.tolist() == [[5, 5, 5, 5]]


def test_a_turned_voc_box_is_its_hull_or_stops(tmp_path):
    photos(tmp_path, "a.png")
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    put(tmp_path / "a.xml", voc_xml(voc_object((16, 6, 25, 25), extra=turn)))
    np.testing.assert_allclose(boxes(load("localize", tmp_path)), [BLOB])
    put(tmp_path / "a.xml", voc_xml(voc_object(extra="<angle>0.4</angle>")))
    with pytest.raises(DataError, match="turned by <angle>"):
        load("localize", tmp_path)


def test_boxes_follow_images_that_were_resized(tmp_path):
    photos(tmp_path, "a.png", "b.png")
    put(tmp_path / "a.xml", voc_xml(voc_object((5, 5, 20, 20)), size=(80, 60)))
    put(tmp_path / "b.xml", voc_xml(voc_object((21, 21, 60, 40)), size=(80, 60)))
    dataset = load("localize", tmp_path)
    assert (boxes(dataset), boxes(dataset, 1)) == ([[2, 2, 10, 10]], [list(BLOB)])
    put(tmp_path / "b.xml", voc_xml(voc_object((21, 21, 60, 40)), size=(80, 80)))
    with pytest.raises(DataError, match="of an image of 80×80"):
        load("localize", tmp_path, box_size="stated")


@pytest.mark.parametrize(("size", "scaled"), [((80, 60), [2, 2, 6, 6]), ((20, 15), [8, 8, 24, 24])])
def test_boxes_that_fit_both_sizes_stop_until_one_is_chosen(tmp_path, size, scaled):
    photos(tmp_path, "a.png")
    put(tmp_path / "a.xml", voc_xml(voc_object((5, 5, 12, 12)), size=size))
    with pytest.raises(DataError, match="fit both; give --box-size"):
        load("localize", tmp_path)
    assert boxes(load("localize", tmp_path, box_size="stated")) == [scaled]
    assert boxes(load("localize", tmp_path, box_size="image")) == [[4, 4, 12, 12]]


def yolo(root, truth="0 .5 .5 .5 .333333333"):
    put(root / "data.yaml", "names: [fish]")
    for stem in "ab":
        photos(root, f"images/{stem}.png")
        put(root / f"labels/{stem}.txt", truth)
    return root


BOX, TURNED = "0 .5 .5 .5 .333333333", "0 .25 .5 .5 .333333333 .75 .5 .5 .666666667"
POSE = "0 .7 .7 .2 .2 .65 .66 {0} .75 .72 {0} .7 .78 {0} .68 .7 {0}"


@pytest.mark.parametrize("shape", [BOX, TURNED])
@pytest.mark.parametrize("ids", [("1", "1"), ("1", "2"), ("17", "")])
def test_tracked_predictions_are_boxes(tmp_path, shape, ids):
    for stem, track in zip("ab", ids, strict=True):
        put(tmp_path / f"run/{stem}.txt", f"{shape} 0.75 {track}")
    for found in read_detections(tmp_path / "run", load("localize", yolo(tmp_path / "data"))):
        np.testing.assert_allclose([*found.boxes[0], *found.scores], [*BLOB, 0.75])


@pytest.mark.parametrize(("third", "shape"), [("", "[4, 2]"), (".93", "[4, 3]")])
@pytest.mark.parametrize("ending", ["0.75", "0.75 3"])
def test_predicted_keypoints_need_their_shape(tmp_path, third, shape, ending):
    dataset = load("localize", yolo(tmp_path / "data"))
    put(tmp_path / "run/a.txt", f"{POSE.format(third)} {ending}")
    with pytest.raises(DataError, match=r"keypoints.*kpt_shape"):
        read_detections(tmp_path / "run", dataset)
    put(tmp_path / "run/data.yaml", f"kpt_shape: {shape}")
    found = read_detections(tmp_path / "run", dataset)[0]
    np.testing.assert_allclose([*found.boxes[0], *found.scores], [24, 18, 32, 24, 0.75])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (POSE.format(""), "keypoints"),
        (POSE.format("1"), "keypoints"),
        (f"{BOX} 0.9 2", "track id"),
        (f"{BOX} 0.9 1", "track id"),
        ("1 1 9 1 9 9 1 9 plane 0", "DOTA"),
    ],
)
def test_other_rows_are_no_true_polygons(tmp_path, row, cause):
    with pytest.raises(DataError, match=cause):
        load("localize", yolo(tmp_path, row))


def test_true_polygons_are_never_keypoints(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for count in rng.integers(3, 30, 500):
        angles = np.sort(rng.uniform(0, 2 * np.pi, count))
        points = (
            rng.uniform(0.2, 0.8, 2)
            + rng.uniform(0.02, 0.2, 2) * np.c_[np.cos(angles), np.sin(angles)]
        )
        rows.append("0 " + " ".join(f"{value:.5f}" for value in points.ravel()))
    assert len(boxes(load("localize", yolo(tmp_path, "\n".join(rows))))) == 500


def test_an_image_whose_labels_are_astray_is_not_empty(tmp_path):
    yolo(tmp_path)
    (tmp_path / "labels/b.txt").rename(tmp_path / "labels/B_label.txt")
    with pytest.raises(DataError, match=r"B_label.txt may be meant"):
        load("localize", tmp_path)
    yolo(tmp_path / "set/train")
    photos(tmp_path / "set/test/images", "c.png")
    with pytest.raises(DataError, match="nor has any image of test"):
        load("localize", tmp_path / "set", "test")


def test_a_zip_with_backslashes_has_folders(tmp_path):
    [photo] = photos(tmp_path, "a.png")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for name in ("cat\\1.png", "dog\\1.png"):
            archive.writestr(name, photo.read_bytes())
    assert load("classify", tmp_path / "set.zip").classes == ("cat", "dog")
