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
        ("image,label", "has a header and no rows"),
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
    dataset = load("localize", tmp_path, **({"min_score": 0} if "score" in text else {}))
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


def box_table(root, text, **options):
    photos(root, "a.png")
    put(root / "t.csv", text)
    return load("localize", root, **options).samples[0].objects


def test_a_class_column_with_its_own_heading_is_asked_for(tmp_path):
    text = "image,cell_type,xmin,ymin,xmax,ymax\na,red,1,1,5,5\na,white,2,2,9,9"
    with pytest.raises(DataError, match=r"column cell_type.*--label-column"):
        box_table(tmp_path, text)
    assert box_table(tmp_path, text, label_column="Cell type").labels == ("red", "white")
    assert box_table(tmp_path, text, label_column="none").labels == ("object",) * 2


def test_columns_that_flag_a_box(tmp_path):
    text = "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf,difficult\n"
    rows = ["a,cat,1,0,.5,0,.5,1,0,0", "a,cow,0,0,.5,0,.5,0,0,0", "a,cat,1,0,1,0,1,0,1,0"]
    found = box_table(tmp_path, text + "\n".join([*rows, "a,cat,1,0,1,0,1,0,0,1"]))
    assert (found.labels, found.boxes[0].tolist()) == (("cat",) * 3, [0, 0, 20, 15])
    assert (found.crowd.tolist(), found.difficult.tolist()) == ([0, 1, 0], [0, 1, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,label,x,y,w,h,angle\na,cat,1,1,5,5,30", "column angle"),
        ("image,label,x1,y1,x2,y2,x3,y3,x4,y4\na,cat,1,1,5,1,5,5,1,5", "column x3"),
        ("image,label,x,y,w,h,deleted\na,cat,1,1,5,5,1\na,cat,2,2,5,5,0", "column deleted"),
        ("image,label,x,y,w,h\na,cat,.8,.8,.4,.4", "x_center"),
        ("a.png,0,1,2,8,9", "no header"),
        ("image,label,west\na,cat,1", r"t.csv names the images.*\(it has image, label, west\)"),
    ],
)
def test_a_box_table_with_two_readings_stops(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        box_table(tmp_path, text)


def test_a_label_that_is_verified_absent_is_no_label(tmp_path):
    text = "ImageID,Source,LabelName,Confidence\n1,v,cat,1\n1,v,dog,0\n2,v,cat,0.0\n2,v,dog,1"
    assert labels(tmp_path, text) == {"1": "cat", "2": "dog"}
    assert [s.tags for s in load("classify", tmp_path, tags=True).samples] == [("cat",), ("dog",)]
    with pytest.raises(DataError, match="column Seen"):
        labels(tmp_path, text.replace("Confidence", "Seen"), tags=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "labels.csv is empty"),
        ("image,label\n1,\n2,", "column label is empty"),
        ("image,label\nx.png,cat\ny.png,dog", "no column that names these images"),
        ('image,label\n1,"[{""x"": 3}]"', "holds JSON"),
        ("image,cat,dog,cow\n1,1,0,0\n2,0,0,1\n007,0,1,?", "line 4 has '\\?' for cow"),
    ],
)
def test_a_table_that_gives_no_classes_says_why(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        labels(tmp_path, text)


def test_folders_that_are_only_batches_are_no_classes(tmp_path):
    photos(tmp_path, "day1/a.png", "day1/b.png", "day2/c.png")
    table = put(tmp_path / "t.csv", "image,label\na,cat\nb,dog\nc,cat")
    with pytest.raises(DataError, match="calls them cat and dog"):
        load("classify", tmp_path)
    assert load("classify", tmp_path, annotations=table).classes == ("cat", "dog")
    assert load("classify", tmp_path, label_column="none").classes == ("day1", "day2")


@pytest.mark.parametrize("task", ["classify", "segment", "localize"])
@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("labels.xlsx", "PK", "a workbook"),
        ("a.geojson", "{}", "map or QuPath outlines"),
        ("list.txt", "images/a.png 3", "a list of images and labels"),
        ("RoiSet.zip", "PK", "ImageJ"),
        ("ann/a.png.json", '{"objects": [{"geometryType": "bitmap"}]}', "Supervisely"),
        ("mine.json", '{"a.png": "cat"}', "JSON of a layout that is not read"),
    ],
)
def test_labels_that_no_format_takes_are_named(tmp_path, task, name, text, kind):
    photos(tmp_path, "images/a.png")
    put(tmp_path / name, text)
    with pytest.raises(DataError, match=f"{name} seems to be {kind}"):
        load(task, tmp_path)


def test_a_row_for_each_tag_keeps_its_spaces(tmp_path):
    labels(tmp_path, "image,label\n1,sea lion\n1,sea cow\n2,sea cow", tags=True)
    assert load("classify", tmp_path, tags=True).classes == ("sea cow", "sea lion")


def test_a_label_column_is_never_passed_over(tmp_path):
    photos(tmp_path, "cat/a.png", "dog/b.png")
    with pytest.raises(DataError, match="--label-column is for a"):
        load("classify", tmp_path, label_column="breed")
