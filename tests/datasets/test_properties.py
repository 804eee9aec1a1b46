"""Boxes survive every format, and a damaged file gives a result or a DataError."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visionstruct.datasets.boxes.objects import to_coco
from visionstruct.datasets.predictions.classes import read_class_scores
from visionstruct.datasets.predictions.detections import read_detections, write_detections
from visionstruct.datasets.records import Detections
from visionstruct.errors import DataError

from .builders import (
    SIZE,
    blob,
    boxes,
    coco_json,
    load,
    photos,
    put,
    voc_folder,
    voc_object,
    voc_xml,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)


def spans(limit):
    return st.lists(st.integers(0, limit), min_size=2, max_size=2, unique=True).map(sorted)


whole_boxes = st.builds(lambda x, y: [x[0], y[0], x[1], y[1]], spans(SIZE[0]), spans(SIZE[1]))
labels = st.text("a0é猫 =-'\",;/%<&_.", min_size=1, max_size=6).filter(lambda s: s == s.strip())


@seeded
@given(st.lists(st.tuples(whole_boxes, st.floats(-1e6, 1e6)), min_size=1, max_size=4), labels)
def test_boxes_survive_every_format(tmp_path_factory, scored, label):
    root = tmp_path_factory.mktemp("trip")
    truth, scores = [box for box, _ in scored], np.array([score for _, score in scored])
    found = Detections(np.array(truth, float), (label,) * len(truth), scores)
    images = [load("localize", voc_folder(root, "a b")).samples[0].image]

    write_detections(root / "xml", images, [found], "voc-xml", threshold=-np.inf)
    items = [{"image_id": 1, "category_id": 1, "bbox": to_coco(box)} for box in truth]
    put(root / "coco/c.json", coco_json({1: "a b.png"}, {1: label}, items))
    corners = np.reshape(truth, (-1, 2, 2)) / SIZE
    lines = ["0 {:.6f} {:.6f} {:.6f} {:.6f}".format(*(a + b) / 2, *b - a) for a, b in corners]
    put(root / "yolo/a b.txt", "\n".join(lines))
    put(root / "yolo/data.yaml", json.dumps({"names": [label]}))
    for folder in ("xml", "coco", "yolo"):
        dataset = load("localize", root, annotations=root / folder)
        np.testing.assert_allclose(boxes(dataset), truth, atol=1e-4)
        assert dataset.classes == (label,)

    quarters = Detections(found.boxes / 4, found.labels, scores)
    for format in ("csv", "voc", "coco"):
        write_detections(root / "out" / format, images, [quarters], format)
        (back,) = read_detections(root / "out" / format, dataset)
        assert (back.boxes.tolist(), back.labels) == (quarters.boxes.tolist(), found.labels)
        assert back.scores.tolist() == scores.tolist()


COCO_ITEM = {"image_id": 1, "category_id": 1, "bbox": [4, 5, 16, 16], "score": 0.5}
REGIONS = [[[1, 1, 9, 1, 9, 9]], {"size": [30, 40], "counts": [600, 600]}]
COCO = coco_json({1: "a.png"}, {1: "cat"}, [{**COCO_ITEM, "segmentation": r} for r in REGIONS])
YOLO = {"labels/a.txt": "0 0.5 0.5 0.2 0.2\n", "data.yaml": "train: images\nnames:\n  0: cat\n"}
VOC = {"a.xml": voc_xml(voc_object(extra="<difficult>0</difficult>")), "train.txt": "a 1\n"}
PREDICTIONS = {
    "d.csv": "image,label,score,xmin,ymin,xmax,ymax\na.png,cat,0.5,1,2,3,4\n",
    "p.csv": "image,label,score,cat\na.png,cat,0.5,0.5\n",
    "r.json": json.dumps([COCO_ITEM]),
    "comp3_det_test_cat.txt": "a 0.5 1 2 3 4\n",
    "comp1_cls_test_cat.txt": "a 0.5\n",
}
CASES = [
    *(("localize", files, name) for files in (VOC, YOLO, {"c.json": COCO}) for name in files),
    ("segment", {"c.json": COCO}, "c.json"),
    *(
        ("segment", {name: blob(255)}, name)
        for name in ("masks/a.png", "masks/a.tif", "masks/a.jpg")
    ),
    ("localize", VOC, "images/a.png"),
    *(("score", {"c.json": COCO, f"out/{n}": t}, f"out/{n}") for n, t in PREDICTIONS.items()),
]
SPLICES = [b"", b"null", b"[]", b"{}", b'""', b"-1", b"0", b"1e999", b"NaN", b"9" * 400, b"true"]
SPLICES += [b"\0", b"\xff", b"\n", b",", b'"', b"<", b"..", b"[[1]]", b"1e308", b"-inf"]


@pytest.mark.parametrize(("task", "files", "target"), CASES, ids=[f"{c[0]}-{c[2]}" for c in CASES])
def test_damaged_files_give_a_result_or_a_named_error(tmp_path, task, files, target):
    photos(tmp_path, "images/a.png")
    for name, content in files.items():
        put(tmp_path / name, content)
    path = tmp_path / target
    scored = load("localize", tmp_path) if task == "score" else None

    def read():
        if scored is None:
            samples = load(task, tmp_path).samples
            return [s.mask.read() if s.mask else s.objects.boxes for s in samples]
        if path.name in ("p.csv", "comp1_cls_test_cat.txt"):
            return [np.exp(-abs(read_class_scores(path, scored).scores))]
        return [found.boxes for found in read_detections(path, scored)]

    assert read()[0].size
    tokens = re.findall(rb'"\w+"|\[[\d, ]*\]|[\w.]+|.', path.read_bytes(), re.DOTALL)
    random = np.random.default_rng(0)
    for _ in range(80):
        damaged = tokens[: random.integers(len(tokens)) + 1 if random.random() < 0.1 else None]
        damaged[random.integers(len(damaged))] = SPLICES[random.integers(len(SPLICES))]
        path.write_bytes(b"".join(damaged))
        with suppress(DataError):
            assert all(np.isfinite(values).all() for values in read())
