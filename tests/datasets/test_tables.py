"""Classes and boxes from tables, as people and spreadsheets save them."""

import numpy as np
import pytest

from visionstruct.errors import DataError

from .builders import blob, boxes, load, names, noted, photos, put


def labels(root, text, name="labels.csv", split=None, **options):
    photos(root / "images", "007.png", "1.png", "2.png")
    put(root / name, text)
    return {s.image.name[7:-4]: s.label for s in load("classify", root, split, **options).samples}


@pytest.mark.parametrize(
    "text",
    [
        "image_id,label\n007,cat\n1,dog\n2,cat\n",
        "007.png,cat\n1.png,dog\n2.png,cat",
        "7,cat\n1,dog\n2,cat",
        "cat\timages/007.png\ndog\timages/1.png\ncat\timages/2.png",
        "\ufeffSurvey 3;\r\n\r\nPhoto;Animal\r\n007.png; cat\r\n;\r\n1.png;dog\r\n2.png;cat\r\n",
        ",file_name,age,Class\n0,007.png,3,cat\n1,1.png,4,dog\n2,2.png,5,cat",
        "filename, cat, dog\n007.png, 1, 0\n1.png, 0, 1\n2.png, 1, 0",
        "image,cat,dog\n007,1.0,0.0\n1,0.0,1.0\n2,1.0,0.0",
        "image,label,score,cat,dog\n007.png,cat,1,1,0\n1.png,dog,1,1,0\n2.png,cat,1,0,1",
    ],
)
def test_a_table_of_classes(tmp_path, text):
    assert labels(tmp_path, text) == {"007": "cat", "1": "dog", "2": "cat"}


def test_numbered_classes_are_not_taken_for_images(tmp_path):
    assert labels(tmp_path, "label,id\n1,007\n2,1\n1,2") == {"007": "1", "1": "2", "2": "1"}


def test_splits_come_from_a_column_or_from_the_files_names(tmp_path):
    text = "image,split,kind\n007,Training,cat\n1,test,dog\n2,test,cat"
    assert labels(tmp_path / "a", text, split="train") == {"007": "cat"}
    put(tmp_path / "b/train.csv", "id,label\n1,cat")
    put(tmp_path / "b/sample_submission.csv", "id,label\n2,cat")
    assert labels(tmp_path / "b", "id,label\n2,dog", "test.csv", "test") == {"2": "dog"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,age,site\n1,3,arm\n2,4,leg", "any of the columns age, site"),
        ("image,cat,dog\n1,1,1\n2,0,1", r"several classes \(cat, dog\) on line 2"),
        ("image,label", "has no column that names these images"),
        ("image,label\n1,cat\n1,dog", "several classes"),
        ("image,label\n1,cat\n2,", "no class on line 3"),
        ("gone.png,cow\n1.png,cat\n2.png,dog", "line 1: its image gone.png is not among"),
    ],
)
def test_an_unclear_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        labels(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,40,30,cat,4,6,20,21\nb.png,40,30,,,,,",
        "Image;Label;X_Min;Y_Min;X_Max;Y_Max\r\nb;;;;;\r\na;cat;4,0;6,0;20,0;21,0",
        "images/a.png,4,6,20,21,cat\nimages/b.png,,,,,",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\ncat,4,6,16,15,a.png\n,,,,,b.png",
        "image,class,x_center,y_center,width,height\na,cat,0.3,0.45,0.4,0.5\nb,,,,,",
        "image,label,score,xmin,ymin,xmax,ymax\na.png,cat,0.3,5,7,20,21\nb.png,,,,,,",
    ],
)
def test_a_table_of_boxes(tmp_path, text):
    photos(tmp_path / "images", "a.png", "b.png", "c.png")
    put(tmp_path / "_annotations.csv", text)
    dataset = load("localize", tmp_path)
    found = {name: boxes(dataset, place) for place, name in enumerate(names(dataset))}
    np.testing.assert_allclose(found["images/a.png"], [[4, 6, 20, 21]])
    assert (dataset.classes, found["images/b.png"]) == (("cat",), [])
    assert noted(dataset.notes, "no table lists, left out: 1")


def test_a_bad_box_names_its_line(tmp_path):
    photos(tmp_path, "a.png")
    put(tmp_path / "t.csv", "image,xmin,ymin,xmax,ymax\na,1,1,5,5\na,1,n/a,5,5")
    with pytest.raises(DataError, match="on line 3, a coordinate is 'n/a'"):
        load("localize", tmp_path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/images/{}.png", "{}/masks/{}.png"),
        ("{}/{}.png", "{}/{}_mask.png"),
        ("{}/{}.png", "{}_masks/{}.png"),
        ("images/{}/{}.png", "masks/{}/{}.png"),
    ],
)
def test_masks_among_class_folders_are_left_out(tmp_path, image, mask):
    for label, stem in [("cat", "a1"), ("cat", "a2"), ("dog", "a1")]:
        photos(tmp_path, image.format(label, stem))
        put(tmp_path / mask.format(label, stem), blob(255))
    dataset = load("classify", tmp_path)
    assert [sample.label for sample in dataset.samples] == ["cat", "cat", "dog"]
    assert noted(dataset.notes, "masks, left out: 3")


def test_a_class_may_be_called_mask(tmp_path):
    photos(tmp_path, "mask/1.png", "no_mask/1.png", "other/1.png")
    assert load("classify", tmp_path).classes == ("mask", "no_mask", "other")


def test_a_class_typed_in_two_ways_is_noted(tmp_path):
    labels(tmp_path, "image,label\n1,dog\n2,Dog.")
    assert noted(load("classify", tmp_path).notes, "look alike, kept apart: 1 (Dog. and dog)")
