import numpy as np
import pytest
from PIL import Image

from visionstruct.datasets.boxes.objects import as_objects
from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.loading import open_data
from visionstruct.errors import DataError

from .builders import (
    bndbox,
    boxes,
    coco_json,
    load,
    names,
    noted,
    photos,
    put,
    rotated_photo,
    voc_folder,
    voc_object,
    voc_xml,
)

BOX = [4, 5, 20, 21]


def voc(root, xml):
    return load("localize", voc_folder(root, "a", xml=xml))


def yolo(root, text):
    photos(root, "images/a.png")
    put(root / "labels/a.txt", text)
    put(root / "obj.names", "cat\r\nsea lion\r\n")
    return load("localize", root)


@pytest.mark.parametrize(
    "xml",
    [
        voc_xml(voc_object(("5.0", " 6.00 ", "2e1", "21.0"))),
        voc_xml(voc_object(), size=(0, 0)),
        voc_xml(voc_object(), size=(400, 100)),
        voc_xml(voc_object(), filename="old name.jpg"),
        voc_xml(voc_object(name="\n  cat ")),
        "\ufeff" + voc_xml(voc_object()),
        voc_xml(voc_object()).encode("utf-16"),
        voc_xml(voc_object(extra="<difficult>Unspecified</difficult>")),
        voc_xml(voc_object(extra=f"<part><name>head</name>{bndbox(1, 1, 2, 2)}</part>")),
    ],
)
def test_voc_as_tools_write_it(tmp_path, xml):
    (sample,) = voc(tmp_path, xml).samples
    assert sample.image.size == (40, 30)
    assert (sample.objects.boxes.tolist(), sample.objects.labels) == ([BOX], ("cat",))
    assert not sample.objects.difficult.any()


def test_voc_edges(tmp_path):
    corners = [(0, 0, 10, 10), (30, 20, 50, 31), (7, 8, 7, 8), (1.5, 1, 40, 30)]
    dataset = voc(tmp_path, voc_xml(*map(voc_object, corners)))
    assert boxes(dataset) == [[0, 0, 10, 10], [29, 19, 40, 30], [6, 7, 7, 8], [0.5, 0, 40, 30]]
    assert dataset.notes == (
        "boxes clipped to their image: 2 (first: a.xml)",
        "boxes only a pixel or two wide or high: 1 (a.xml)",
    )


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (voc_object((8, 5, 7, 9)), r"object 2 \(cat\) has reversed corners"),
        (voc_object((41, 5, 50, 9)), r"object 2 \(cat\) lies wholly outside"),
        (voc_object((1, "nan", 5, 9)), "<ymin> of object 2 is 'nan'"),
        (voc_object(name=""), "object 2 has no <name>"),
        ("<object>", "is not valid XML"),
    ],
)
def test_bad_voc_names_the_file_and_object(tmp_path, bad, cause):
    with pytest.raises(DataError, match=f"a.xml: {cause}"):
        voc(tmp_path, voc_xml(voc_object(), bad))


def test_entities_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(DataError, match="entities"):
        voc(tmp_path, '<!DOCTYPE a [<!ENTITY x "y"><!ENTITY z "&x;&x;">]>' + voc_xml("&z;"))
    with (tmp_path / "Annotations/a.xml").open("wb") as stream:
        stream.truncate(20_000_001)
    with pytest.raises(DataError, match="limit of 20 MB"):
        load("localize", tmp_path)


def test_no_objects_is_a_negative_but_no_xml_is_unusable(tmp_path):
    assert voc(tmp_path, voc_xml()).samples[0].objects.boxes.shape == (0, 4)
    photos(tmp_path, "JPEGImages/b.png")
    with pytest.raises(DataError, match=r"b.png: has no XML"):
        load("localize", tmp_path)
    put(tmp_path / "Annotations/renamed.xml", voc_xml(voc_object(), filename="b.png"))
    assert boxes(load("localize", tmp_path), 1) == [BOX]


@pytest.mark.parametrize(
    ("stated", "exif", "size"),
    [
        ((30, 40), "auto", (30, 40)),
        ((0, 0), "auto", (30, 40)),
        ((40, 30), "auto", (40, 30)),
        ((40, 30), "apply", (30, 40)),
        ((30, 40), "ignore", (40, 30)),
    ],
)
def test_the_stated_size_settles_the_rotation(tmp_path, stated, exif, size):
    rotated_photo(tmp_path / "a.jpg", 6)
    put(tmp_path / "a.xml", voc_xml(voc_object(), size=stated))
    assert load("localize", tmp_path, exif=exif).samples[0].image.read().shape[1::-1] == size


def test_coco_classes_match_by_name_and_crowds_are_difficult(tmp_path):
    for split, categories in {"train": {0: "cat", 7: "dog"}, "valid": {7: "cat", 1: "dog"}}.items():
        photos(tmp_path / split, "a.png", "empty.png")
        items = [
            {"image_id": 0, "category_id": key, "bbox": [4, 5, 16, 16], "iscrowd": name == "dog"}
            for key, name in categories.items()
        ]
        text = coco_json({0: "a.png", 5: "empty.png"}, categories, items)
        put(tmp_path / split / "_annotations.coco.json", text)
    for split, folder in {"train": "train", "val": "valid"}.items():
        dataset = load("localize", tmp_path, split)
        assert names(dataset) == [f"{folder}/a.png", f"{folder}/empty.png"]
        assert (boxes(dataset, 0), boxes(dataset, 1)) == ([BOX, BOX], [])
        assert dataset.samples[0].objects.labels == ("cat", "dog")
        assert dataset.samples[0].objects.difficult.tolist() == [False, True]


def test_coco_faults(tmp_path):
    photos(tmp_path, "a.png")
    item = {"image_id": 1, "category_id": 1, "bbox": [9, 9, -3, 4]}
    put(tmp_path / "one.json", coco_json({1: "a.png", 2: "gone.png"}, {1: "cat"}, [item]))
    with pytest.raises(
        DataError, match=r"(?s)annotation 1 of a.png \(cat\) has reversed.*gone.png"
    ):
        load("localize", tmp_path)
    put(tmp_path / "two.json", coco_json({1: "a.png"}, {1: "cat"}, []))
    with pytest.raises(DataError, match="choose one with --annotations"):
        load("localize", tmp_path)
    assert boxes(load("localize", None, images=tmp_path, annotations=tmp_path / "two.json")) == []


def test_yolo_as_tools_write_it(tmp_path):
    photos(tmp_path, "images/unlabelled.png")
    dataset = yolo(tmp_path, "\r\n1 0.5 0.5 1.002 0.2  \r\n\r\n0.0\t.25 .5 .75 .5 .5 1\r\n")
    np.testing.assert_allclose(boxes(dataset), [[0, 12, 40, 18], [10, 15, 30, 30]])
    assert dataset.samples[0].objects.labels == ("sea lion", "cat")
    assert boxes(dataset, 1) == []
    assert noted(dataset.notes, "without a label file, taken to hold no objects: 1")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 20 15 8 8", "is in pixels"),
        ("2 .5 .5 .1 .1", "has class 2"),
        ("0 .5 .5", "has 3 fields"),
    ],
)
def test_bad_yolo_names_the_file_and_line(tmp_path, line, cause):
    with pytest.raises(DataError, match=f"a.txt: line 3 {cause}"):
        yolo(tmp_path, f"0 .5 .5 .1 .1\n\n{line}\n")


@pytest.mark.parametrize("classes", ["[yes, no]", "\n  1: no\n  0: yes"])
def test_data_yaml_gives_names_and_splits(tmp_path, classes):
    for folder in ("day", "night"):
        photos(tmp_path, f"{folder}/images/a.png")
        put(tmp_path / folder / "labels/a.txt", "1 .5 .5 .5 .5")
    put(tmp_path / "data.yaml", f"train: ../day/images\nval: /x/night/images\nnames: {classes}")
    data = open_data("localize", tmp_path)
    assert names(data.for_training()) == ["day/images/a.png"]
    assert names(data.for_evaluation()) == ["night/images/a.png"]
    assert load("localize", tmp_path / "night").classes == ("no",)


def test_the_yaml_that_is_given_wins_and_its_stale_folders_are_noted(tmp_path):
    yolo(tmp_path, "0 .5 .5 .5 .5")
    given = put(tmp_path / "zoo.yaml", "train: gone\nnames: [sea\xa0cow]")
    dataset = load("localize", tmp_path, annotations=given)
    assert dataset.classes == ("sea cow",)
    assert noted(dataset.notes, "`train: gone` names no folder")


def test_as_objects():
    assert as_objects(np.array([BOX, BOX]), (40, 30)).labels == ("object", "object")
    assert as_objects([], (40, 30)).boxes.shape == (0, 4)
    objects = as_objects([("cat", (-3, 5, 20, 99))], (40, 30))
    assert (objects.labels, objects.boxes.tolist()) == (("cat",), [[0, 5, 20, 30]])
    assert as_objects(objects, (10, 30)).boxes.tolist() == [[0, 5, 10, 30]]
    assert as_objects([[1, 2]], (40, 30)).boxes.tolist() == [[1, 2, 1, 2]]  # a point
    for given in (BOX, None, [[1, 2, 3]], [[1, 2], BOX], [[9, 0, 5, 5]], [[0, 0, np.nan, 5]]):
        with pytest.raises(DataError, match="box"):
            as_objects(given, (40, 30))


def test_inspect_names_every_image_of_an_oddity_and_both_copies_of_a_shared_file(tmp_path):
    for split, name, corners in [
        ("train", "a", (7, 8, 7, 8)),
        ("train", "b", (3, 3, 4, 9)),
        ("test", "c", (1, 1, 9, 9)),
    ]:
        (tmp_path / split).mkdir(exist_ok=True)
        Image.new("L", (40, 30), name == "b").save(tmp_path / split / f"{name}.png")
        (tmp_path / split / f"{name}.xml").write_text(voc_xml(voc_object(corners)))
    found = inspect_data("localize", tmp_path)
    assert found.oddities == {
        "boxes only a pixel or two wide or high": ("train/a.png", "train/b.png"),
        "files in both train and test": ("train/a.png", "test/c.png"),
        "copies or near copies of another image": ("train/a.png", "test/c.png"),
        "images of test with a copy or a near copy in train": ("test/c.png",),
    }
    assert "  test/c.png" in found.lines()
