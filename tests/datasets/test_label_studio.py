"""What Label Studio and VIA export."""

import csv
import io
import json
from itertools import groupby

import numpy as np
import pytest

from visionstruct.errors import DataError

from .builders import blob, boxes, load, noted, photos, put

BLOB = [10, 10, 30, 20]
FRAME = {"original_width": 40, "original_height": 30, "image_rotation": 0}
RECTANGLE = {"x": 25, "y": 100 / 3, "width": 50, "height": 100 / 3, "rotation": 0}
FORMS = pytest.mark.parametrize("form", ["json", "min", "csv"])


def brush(mask):
    bits = f"{4 * mask.size:032b}{7:05b}" + "".join(f"{n - 1:04b}" for n in (3, 4, 8, 16))
    for value, run in groupby(np.repeat(mask, 4).tolist()):
        bits += f"111{len(list(run)) - 1:016b}{value:08b}"
    return [int(bits[n : n + 8].ljust(8, "0"), 2) for n in range(0, len(bits), 8)]


def export(root, form, *annotations, image="/data/upload/3/0a1b2c3d-my_leaf.png"):
    """An annotation is a list of (control, value)."""
    photos(root, "images/my leaf.png", "images/skipped.png")
    if form == "json":
        results = [[{"from_name": c, "value": v, **FRAME} for c, v in one] for one in annotations]
        tasks = [
            {"id": 1, "data": {"image": image}, "annotations": [{"result": r} for r in results]},
            {
                "data": {"image": "skipped.png"},
                "annotations": [{"result": [], "was_cancelled": True}],
            },
        ]
        put(root / "project.json", json.dumps(tasks))
        return root
    rows = []
    for number, one in enumerate(annotations, 1):
        row = {"image": image, "id": 1, "annotator": 1, "annotation_id": number, "lead_time": 2.5}
        for control, value in one:
            if "choices" in value:
                row[control] = value if value["choices"][1:] else value["choices"][0]
            else:
                row.setdefault(control, []).append(value | FRAME)
        rows.append(row)
    if form == "min":
        put(root / "project.json", json.dumps(rows))
        return root
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in row.items()}
        )
    put(root / "project.csv", text.getvalue())
    return root


@FORMS
@pytest.mark.parametrize(
    "value",
    [
        RECTANGLE | {"rectanglelabels": ["rust"]},
        {"x": 75, "y": 100 / 3, "width": 25, "height": 200 / 3, "rotation": 90, "labels": ["rust"]},
        {"points": [[25, 33.3333333], [75, 33.3333333], [75, 66.6666667], [25, 66.6666667]]}
        | {"polygonlabels": ["rust"]},
        {"format": "rle", "rle": brush(blob(255)), "brushlabels": ["rust"]},
    ],
)
def test_regions_give_boxes_and_masks(tmp_path, form, value):
    dataset = load("localize", export(tmp_path, form, [("label", value)]))
    np.testing.assert_allclose(boxes(dataset), [BLOB])
    assert dataset.classes == load("classify", tmp_path).classes == ("rust",)
    assert noted(dataset.notes, "left out: 1 (images/skipped.png)")
    np.testing.assert_array_equal(load("segment", tmp_path).samples[0].mask.read(), blob())


@FORMS
def test_a_region_and_its_separate_label_are_one_object(tmp_path, form):
    ellipse = {"x": 50, "y": 50, "radiusX": 25, "radiusY": 50 / 3, "rotation": 0}
    results = [("shape", ellipse), ("label", ellipse | {"labels": ["scab"]})]
    dataset = load(
        "localize", export(tmp_path, form, results, image="/data/local-files/?d=x/my%20leaf.png")
    )
    np.testing.assert_allclose(boxes(dataset), [BLOB])
    assert dataset.classes == ("scab",)


@FORMS
def test_choices_are_classes_or_tags(tmp_path, form):
    export(tmp_path, form, [("state", {"choices": ["ripe"]})])
    assert load("classify", tmp_path).classes == ("ripe",)
    export(tmp_path, form, [("state", {"choices": ["ripe", "wet"]}), ("sun", {"choices": ["low"]})])
    with pytest.raises(DataError, match=r"any of state, sun .* --label-column"):
        load("classify", tmp_path)
    assert load("classify", tmp_path, tags=True, label_column="state").classes == ("ripe", "wet")


@FORMS
@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ([[("c", {"choices": ["a"]})], [("c", {"choices": ["b"]})]], "2 annotations .* differ"),
        ([[("c", {"taxonomy": [["a", "b"]]})]], r"not read \(taxonomy\)"),
        ([[("c", RECTANGLE | {"rectanglelabels": ["a", "b"]})]], "has 2 labels"),
        ([[("c", {"rle": brush(blob())[:-9], "brushlabels": ["a"]})]], "rle that does not cover"),
        ([[("c", {"x": 5, "y": 5, "width": 1, "keypointlabels": ["a"]})]], "is a point"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, form, annotations, cause):
    with pytest.raises(DataError, match=cause):
        load("classify", export(tmp_path, form, *annotations))


def via(root, shape, attributes, wrap=lambda items: items):
    photos(root, "a.png")
    regions = [{"shape_attributes": shape, "region_attributes": attributes}]
    put(root / "via.json", json.dumps(wrap({"a.png9": {"filename": "a.png", "regions": regions}})))
    return root


@pytest.mark.parametrize(
    "shape",
    [
        {"name": "rect", "x": 10, "y": 10, "width": 20, "height": 10},
        {"name": "polygon", "all_points_x": [10, 30, 30, 10], "all_points_y": [10, 10, 20, 20]},
    ],
)
def test_via_gives_boxes_and_masks(tmp_path, shape):
    assert load("localize", via(tmp_path, shape, {})).classes == ("object",)
    via(tmp_path, shape, {"kind": {"leaf": True}}, lambda items: {"_via_img_metadata": items})
    dataset = load("localize", tmp_path)
    assert (boxes(dataset), dataset.classes) == ([BLOB], ("leaf",))
    np.testing.assert_array_equal(load("segment", tmp_path).samples[0].mask.read(), blob())
    with pytest.raises(DataError, match="any of kind, age"):
        load("localize", via(tmp_path, shape, {"kind": "leaf", "age": "3"}))
