import csv
import json

import numpy as np
import pytest
from found_images import find_images
from written_masks import write_masks

from visionstruct.datasets.files.outputs import LEDGER
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.classes import read_class_scores, write_class_scores
from visionstruct.datasets.predictions.detections import read_detections, write_detections
from visionstruct.datasets.predictions.masks import read_masks
from visionstruct.datasets.predictions.tags import read_tag_scores
from visionstruct.datasets.records import ClassScores, Detections
from visionstruct.datasets.tables.sheets import read_csv, write_csv
from visionstruct.errors import DataError

from .builders import blob, coco_json, load, noise, noted, photos, put, voc_folder

HEADER = "image,label,score,xmin,ymin,xmax,ymax\n"


@pytest.fixture
def boxed(tmp_path):
    return load("localize", voc_folder(tmp_path / "data", "a", "b"))


def test_names_stay_text_and_read_back(tmp_path):
    risky = ["=1+1", "+a", "-a", "@a", "\t=a", "'=a", "007", "1e5", "3-4"]
    plain = ["7", "it's", 'a,"b"', "猫"]
    write_csv(tmp_path / "t.csv", ["name", "=n"], [[name, -1.5] for name in risky + plain])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["name", "'=n"]
    assert rows == [[name, "-1.5"] for name in [f"'{name}" for name in risky] + plain]
    assert [cells[0] for _, cells in read_csv(tmp_path / "t.csv", ["name"]).rows] == risky + plain


@pytest.mark.parametrize("format", ["csv", "voc"])
@pytest.mark.parametrize("folder", [".", "test"])
def test_class_scores_made_on_the_split_or_on_everything(tmp_path, format, folder):
    data, classes = tmp_path / "data", ("=in/a_b", "score")
    photos(data, *(f"{split}/{label}/x 1.png" for split in ("test", "train") for label in classes))
    images, _ = find_images([data / folder])
    values = np.array([[0.1, -2], [1 / 3, 4], [5, 0], [6, 0]])[: len(images)]
    labels = tuple(classes[column] for column in values.argmax(axis=1))
    write_class_scores(tmp_path / "out", images, ClassScores(classes, values, labels), format)
    notes = []
    scores = read_class_scores(tmp_path / "out", load("classify", data, "test"), notes)
    assert (scores.classes, scores.labels) == (classes, classes)
    assert scores.scores.tolist() == values[:2].tolist()
    assert noted(notes, "not in this split, ignored: 2") == (folder == ".")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a/1.png,a", "no prediction for 1 of the 2 images .*b/1.png"),
        ("1.png,a", "1.png may be test/a/1.png or test/b/1.png"),
        ("/x/train/a/1.png,a\n/x/train/b/1.png,b", "none of its images"),
        ("a/1.png,0\nb/1.png,1", "none of its classes"),
    ],
)
def test_class_scores_that_do_not_fit_the_data(tmp_path, rows, cause):
    photos(tmp_path / "data", "test/a/1.png", "test/b/1.png")
    path = put(tmp_path / "p.csv", f"image,label\n{rows}")
    with pytest.raises(DataError, match=cause):
        read_class_scores(path, load("classify", tmp_path / "data", "test"))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.png,cat,0.25,5,6,20.5,21\n",
        "\ufeffImage;Label;Score;xmin;ymin;xmax;ymax\r\na.png;cat;0,25;5;6;20,5;21\r\n;;;;;;\r\n",
        "sep=,\nRun 3,,\n\n" + HEADER + '"a.png", cat ,2.5E-01,5,6,20.50,21,,\nb.png,,,,,,',
        HEADER + 'a,cat,"0,25",5,6,"20,5",21',
        "\tymax\txmax\tymin\txmin\tscore\tlabel\timage\n0\t21\t20.5\t6\t5\t.25\tcat\tD:\\x\\a.png",
    ],
)
def test_a_csv_saved_again_by_a_spreadsheet(tmp_path, boxed, text):
    first, second = read_detections(put(tmp_path / "d.csv", text), boxed)
    assert (first.boxes.tolist(), first.labels) == ([[4, 5, 20.5, 21]], ("cat",))
    assert (first.scores.tolist(), second.boxes.shape) == ([0.25], (0, 4))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "a.png,cat,25%,5,6,20,21", "score on line 2 is '25%'"),
        (HEADER + 'a.png,cat,1,5,6,"1,020",21', "line 2 has 1,020, .* thousands"),
        (HEADER + "a.png,cat,0,25,5,6,20,21", "line 2 has more cells"),
        (HEADER.replace(",", ";") + "a.png;cat;0,5;5;6;1.020;21", "line 2 has 1.020, .* thousands"),
        (HEADER + "a.png,cat,1,25,6,20,21", "line 2 has reversed corners"),
        ((HEADER + "é.png,cat,1,5,6,20,21").encode("cp1252"), "UTF-8"),
        ("image,label,score", "it lacks xmin, ymin, xmax, ymax"),
    ],
)
def test_an_unclear_csv_names_the_cause(tmp_path, boxed, text, cause):
    with pytest.raises(DataError, match=f"d.csv: .*{cause}"):
        read_detections(put(tmp_path / "d.csv", text), boxed)


def test_class_columns_match_in_any_case_and_form_of_accent(tmp_path):
    photos(tmp_path / "data", "caf\u00e9/1.png", "dog/2.png")
    text = "Image,Label,Cafe\u0301,Dog,Seen\n1.png,cafe\u0301,2,\u22121,yes\n2.png,dog,0,3,no"
    notes = []
    found = read_class_scores(
        put(tmp_path / "p.csv", text), load("classify", tmp_path / "data"), notes
    )
    assert (found.labels, found.scores.tolist()) == (("caf\u00e9", "dog"), [[2, -1], [0, 3]])
    assert noted(notes, "ignored: Seen")


def test_detections_keep_their_order_in_the_file(tmp_path, boxed):
    put(tmp_path / "out/comp4_det_val_cat.txt", "b 1 1 1 2 2\na 1 1 1 2 2\n\nb 1 3 3 4 4\n")
    assert [d.order.tolist() for d in read_detections(tmp_path / "out", boxed)] == [[1], [0, 2]]


def test_coco_results_use_the_ids_of_the_data(tmp_path, boxed):
    text = coco_json({9: "a.png", 3: "b.png"}, {5: "cat"}, [])
    dataset = load("localize", tmp_path / "data", annotations=put(tmp_path / "c.json", text))
    result = {"image_id": 3, "category_id": 5, "bbox": [1, 2, 3, 4], "score": 0.5}
    path = put(tmp_path / "r.json", json.dumps([result, {**result, "image_id": 77}]))
    found = read_detections(path, dataset)
    assert [(d.boxes.tolist(), d.labels) for d in found] == [([], ()), ([[1, 2, 4, 6]], ("cat",))]
    images = [sample.image for sample in dataset.samples]
    written = write_detections(tmp_path, images, found, "coco", coco_ids=dataset.coco_ids)
    assert json.loads(written.read_text())[0].items() >= result.items()
    with pytest.raises(DataError, match=r"category_id 5.*--annotations"):
        read_detections(path, boxed)


def test_voc_xml_keeps_confident_boxes_and_never_replaces_a_correction(tmp_path):
    images, _ = find_images(photos(tmp_path / "images", "a.png"))
    found = [Detections(np.array([[1.0, 2, 9, 9]] * 2), ("<a&b>", "b"), np.array([0.6, 0.4]))]
    write_detections(tmp_path, images, found, "voc-xml")
    folder = write_detections(tmp_path, images, found, "voc-xml", threshold=0.5)
    assert load("localize", tmp_path, annotations=folder).classes == ("<a&b>",)
    put(folder / "a.xml", "<annotation/>")
    with pytest.raises(DataError, match="not written by predict"):
        write_detections(tmp_path, images, found, "voc-xml")


def test_masks_of_images_with_one_stem_stay_apart(tmp_path):
    data, stems = tmp_path / "data", ("a.jpg", "a.png", "sub/a.png")
    photos(data / "images", *stems)
    for name in stems:
        put(data / f"masks/{name}.png", blob())
    masks = [np.roll(blob(), n) for n in range(3)]
    folder = write_masks(tmp_path / "out", find_images([data / "images"])[0], iter(masks))
    written = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))
    assert written == ["a.jpg.png", "a.png.png", "sub/a.png"]
    found = read_masks(tmp_path / "out", load("segment", data))
    np.testing.assert_array_equal([mask.read() for mask in found], masks)


def test_true_masks_can_be_scored_but_not_overwritten(tmp_path):
    images, _ = find_images(photos(tmp_path / "images", "image-1.png", "image-2.png"))
    for n in (1, 2):
        put(tmp_path / f"masks/mask-{n}.png", np.roll(blob(255), n))
    found = read_masks(tmp_path / "masks", load("segment", tmp_path))
    np.testing.assert_array_equal(found[1].read(), np.roll(blob(), 2))
    put(tmp_path / "masks/image-2.png", blob())
    with pytest.raises(DataError, match=r"image-2.png exists, and was not written by predict"):
        write_masks(tmp_path, images, [blob()] * 2)
    assert not (tmp_path / "masks/image-1.png").exists()


def test_no_name_leads_outside_the_output_folder(tmp_path):
    out = tmp_path / "deep/er/out"
    names = ["../../a.png", str(tmp_path / "b.png"), "..\\c.png", "..", "array", "array", "ARRAY"]
    images = [ImageSource(name, noise(), (40, 30)) for name in names]
    found = [Detections(np.array([[1.0, 2, 9, 9]]), ("/../../x",), np.ones(1))] * len(names)
    write_masks(out, images, [blob()] * len(names))
    for format in ("voc", "voc-xml"):
        write_detections(out, images, found, format)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != LEDGER]
    assert len({str(path).lower() for path in files}) == 2 * len(names) + 1
    assert all(path.is_relative_to(out) for path in files)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,label,score,xmin,ymin,xmax,ymax\na,cat,1,.1,.1,.5,.5", "fractions"),
        ("image,label,score,xmin,ymin,xmax,ymax,angle\na,cat,1,1,1,5,5,30", "column angle"),
    ],
)
def test_boxes_in_another_form_are_not_scored(tmp_path, boxed, text, cause):
    with pytest.raises(DataError, match=cause):
        read_detections(put(tmp_path / "d.csv", text), boxed)


def test_a_row_for_each_class_is_judged_by_its_score(tmp_path):
    photos(tmp_path / "data", "cat/1.png", "dog/2.png")
    text = "image,label,confidence\n1,dog,0.2\n1,cat,0.8\n2,cat,0.1\n2,dog,0.9"
    path, dataset = put(tmp_path / "p.csv", text), load("classify", tmp_path / "data")
    assert read_class_scores(path, dataset).labels == ("cat", "dog")
    assert read_tag_scores(path, dataset, []).labels == ("cat", "dog")
    with pytest.raises(DataError, match="line 3 gives 1 a second class"):
        read_class_scores(put(path, text.replace("confidence", "p")), dataset)
