"""Every file is used or named, and labels with two readings stop the command."""

import json

import numpy as np
import pytest
import tifffile

from visionstruct.datasets.images.finding import find_files
from visionstruct.datasets.predictions.detections import read_detections
from visionstruct.errors import DataError

from .builders import (
    blob,
    boxes,
    coco_json,
    load,
    names,
    noise,
    noted,
    photos,
    put,
    voc_object,
    voc_xml,
)


def test_inspect_names_every_file_that_is_not_used(tmp_path, command):
    data = tmp_path / "data"
    photos(data, "images/a.png", "drafts/z.png")
    put(data / "a.xml", voc_xml(voc_object()))
    put(data / "train.txt", "a")
    unused = ["drafts/z.png", "gone.xml", "images/b.nd2", "images/c.xyz", "notes.md"]
    for name in unused[1:]:
        put(data / name, "<annotation/>")
    done = command("localize", "inspect", data, "--out", tmp_path / "o")
    assert [name for name in unused if name not in done.out] == []
    rows = (tmp_path / "o/left-out.csv").read_text().splitlines()[1:]
    assert sorted(row.split(",")[0] for row in rows) == unused


def test_predict_reads_slides_and_names_the_files_that_it_cannot_read(tmp_path):
    photos(tmp_path, "a.png", "exported.png")
    for name in ("b.svs", "c.lsm"):
        tifffile.imwrite(tmp_path / name, noise())
    for name in ("d.nd2", "e.czi", "f.lif", "g.nii.gz", "h.xyz", "exported.czi"):
        put(tmp_path / name, bytes(9000))
    files, unusable, others = find_files([tmp_path])
    assert [file.name for file in files] == ["a.png", "b.svs", "c.lsm", "exported.png"]
    assert [one.file[len(str(tmp_path)) + 1] for one in unusable] == [*"defg"]
    assert {file.name for some in others for file in some.files} == {"h.xyz", "exported.czi"}


def test_masks_that_share_their_photographs_names_are_left_out(tmp_path):
    stems = ["good/1", "good/2", "bad/3", "bad/4"]
    photos(tmp_path, *(f"{stem}.jpg" for stem in stems), "bad/5.png")
    for stem in stems:
        put(tmp_path / f"{stem}.png", blob(255))
    dataset, expected = (
        load("classify", tmp_path),
        sorted([*(f"{s}.jpg" for s in stems), "bad/5.png"]),
    )
    assert (names(dataset), noted(dataset.notes, "masks, left out: 4")) == (expected, True)
    assert [file.name for file in find_files([tmp_path])[0]] == expected


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_mask_with_a_channel_for_each_class_stops(tmp_path, count):
    photos(tmp_path, "images/a.png")
    (tmp_path / "masks").mkdir()
    channels = np.stack([np.roll(blob(255), 7 * n, 0) for n in range(count)])
    tifffile.imwrite(tmp_path / "masks/a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(DataError, match=f"has {count} bands or channels"):
        load("segment", tmp_path)


def test_dots_are_no_masks_unless_the_user_says_so(tmp_path, command):
    dots = blob(0)
    dots[3::7, 4::9] = 255
    photos(tmp_path, "images/a.png")
    put(tmp_path / "masks/a.png", dots)
    for words in (["inspect"], ["train", "--model", tmp_path / "m"]):
        done = command("segment", *words, tmp_path)
        assert (done.status, "hold points" in done.err) == (1, True)
    assert load("segment", tmp_path, foreground=("255",)).samples[0].mask.read().sum() == 16


def labelled(root, *labels, **options):
    photos(root, *(f"{n}.png" for n in range(len(labels))))
    put(
        root / "labels.csv",
        "image,label\n" + "".join(f"{n}.png,{a}\n" for n, a in enumerate(labels)),
    )
    return load("classify", root, **options)


@pytest.mark.parametrize(
    "labels", [["oak", '"ash', "oak"], ["oak", '"ash', '"oak"'], ["oak", '"ash']]
)
def test_a_quote_that_is_never_closed_stops_at_its_line(tmp_path, labels):
    with pytest.raises(DataError, match="line 3 opens a quote"):
        labelled(tmp_path, *labels)


def test_a_stray_quote_is_part_of_a_name(tmp_path):
    assert labelled(tmp_path, '5" pipe', '"a, b" ').classes == ('5" pipe', "a, b")


def test_missing_values_are_no_classes_and_a_number_is_one(tmp_path):
    labels = "1", "2", "1.0", "2.0", "NA", "nan", "#N/A"
    with pytest.raises(DataError, match=r"4.png: has no class on line 6"):
        labelled(tmp_path, *labels)
    dataset = labelled(tmp_path, *labels, skip_bad=True)
    assert (dataset.classes, len(dataset.samples)) == (("1", "2"), 4)


def yolo(root, listed):
    photos(root, "images/a.png")
    put(root / "labels/a.txt", "0 .5 .5 .2 .2\n1 .3 .3 .2 .2")
    put(root / "classes.txt", listed)
    return load("localize", root).samples[0].objects.labels


@pytest.mark.parametrize(
    "listed",
    [
        "# the classes of 2024\nred fox\nowl",
        "classes\nred fox\nowl",
        "Names:\nred fox\nowl",
        "0 red fox\n1 owl",
        "1: owl\n0: red fox",
        "id,name\n0,red fox\n1,owl",
    ],
)
def test_a_list_of_classes_may_have_a_heading_or_numbers(tmp_path, listed):
    assert yolo(tmp_path, listed) == ("red fox", "owl")


def test_numbers_that_may_be_names_stay_or_stop(tmp_path):
    assert yolo(tmp_path, "20 limit\n30 limit") == ("20 limit", "30 limit")
    assert yolo(tmp_path, "#8 screw\nnut") == ("#8 screw", "nut")
    for listed in ("1 euro\n2 euro", "My animals\n0 fox\n1 owl"):
        with pytest.raises(DataError, match="numbers may be part of its names"):
            yolo(tmp_path, listed)


def test_a_thousands_separator_stops_in_labels_and_in_predictions(tmp_path):
    photos(tmp_path, "data/a.png")
    put(tmp_path / "data/a.xml", voc_xml(voc_object()))
    dataset = load("localize", tmp_path / "data")
    found = put(
        tmp_path / "d.csv", "image;label;score;xmin;ymin;xmax;ymax\na.png;cat;1;1.100;20;1.250;90"
    )
    with pytest.raises(DataError, match=r"line 2 has 1.100.*under a pixel wide"):
        read_detections(found, dataset)
    with pytest.raises(DataError, match="under a pixel wide"):
        load("localize", tmp_path / "data", annotations=found)


def test_weak_detections_become_no_labels(tmp_path):
    photos(tmp_path, "a.png", "b.png")
    rows = (
        "a.png,cat,1.2,5,6,20,21",
        "a.png,cat,-0.8,1,1,9,9",
        "a.png,cat,,2,2,8,8",
        "b.png,cat,-1,1,1,9,9",
    )
    put(tmp_path / "detections.csv", "\n".join(["image,label,score,xmin,ymin,xmax,ymax", *rows]))
    with pytest.raises(DataError, match=r"scores from -1 to 1.2.*--min-score"):
        load("localize", tmp_path)
    dataset = load("localize", tmp_path, min_score=0)
    assert (boxes(dataset), boxes(dataset, 1)) == ([[4, 5, 20, 21], [1, 1, 8, 8]], [])


def test_label_studio_finds_an_upload_whose_name_it_rewrote(tmp_path):
    photos(tmp_path, "part (1).png", "part (2), left.png")
    tasks = [
        {
            "image": f"/data/upload/3/0a1b2c3d-{name}.png",
            "annotator": 1,
            "annotation_id": 1,
            "choice": a,
        }
        for name, a in (("part_1", "good"), ("part_2_left", "bad"))
    ]
    put(tmp_path / "export.json", json.dumps(tasks))
    found = {sample.image.name: sample.label for sample in load("classify", tmp_path).samples}
    assert found == {"part (1).png": "good", "part (2), left.png": "bad"}


def test_vias_default_name_is_no_class(tmp_path):
    def via(name):
        shape = {"name": "rect", "x": 1, "y": 1, "width": 9, "height": 9}
        regions = [
            {"shape_attributes": shape, "region_attributes": {"name": name, "type": kind}}
            for kind in ("bird", "cup")
        ]
        put(tmp_path / "via.json", json.dumps({"a": {"filename": "a.png", "regions": regions}}))
        return load("localize", tmp_path).classes

    photos(tmp_path, "a.png")
    assert via("not_defined") == ("bird", "cup")
    with pytest.raises(DataError, match="any of name, type may hold the class"):
        via("Swan")


@pytest.mark.parametrize(
    ("box", "label", "agrees"),
    [
        ([4, 5, 16, 16], "cat", True),
        ([14, 5, 16, 16], "cat", False),
        ([4, 5, 16, 16], "dog", False),
    ],
)
def test_two_formats_must_agree_on_the_boxes(tmp_path, box, label, agrees):
    photos(tmp_path, "a.png")
    put(tmp_path / "a.xml", voc_xml(voc_object()))
    item = {"image_id": 1, "category_id": 1, "bbox": box}
    chosen = put(tmp_path / "c.json", coco_json({1: "a.png"}, {1: label}, [item]))
    if agrees:
        assert noted(load("localize", tmp_path).notes, "left out: 1 (c.json)")
    else:
        with pytest.raises(DataError, match=r"a.xml \(VOC\) and c.json .* --annotations"):
            load("localize", tmp_path)
    assert load("localize", tmp_path, annotations=chosen).classes == (label,)


def test_masks_and_polygons_must_agree(tmp_path):
    photos(tmp_path, "images/a.png")
    put(tmp_path / "masks/a.png", blob(255))

    def beside(*points):
        shapes = [{"label": "leaf", "shape_type": "rectangle", "points": points}]
        put(tmp_path / "images/a.json", json.dumps({"shapes": shapes}))
        return load("segment", tmp_path).layout

    assert beside([10, 10], [30, 20]) == "images with masks"
    with pytest.raises(DataError, match="differently; name the true labels"):
        beside([0, 0], [20, 15])


def test_numbers_pair_files_only_where_nothing_else_tells_them_apart(tmp_path):
    photos(tmp_path, "images/cat_1.png", "images/dog_2.png")
    for name in ("dog_1", "cat_2"):
        put(tmp_path / f"masks/{name}.png", blob(255))
    with pytest.raises(DataError, match="has no mask"):
        load("segment", tmp_path)
