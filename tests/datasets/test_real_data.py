import numpy as np
import pytest

from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.predictions.detections import read_detections

from .builders import load

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "task", "counts"),
    [
        ("scenes15", "classify", {"train": 1500, "test": 600}),
        ("horses", "segment", {"train": 164, "test": 164}),
        ("horses-original", "segment", {None: 12}),
        ("cars", "localize", {"train": 139, "test": 139}),
        ("raccoon", "localize", {"train": 160, "test": 40}),
        ("bccd", "localize", {"train": 205, "val": 87, "trainval": 292, "test": 72}),
    ],
)
def test_public_sets_load_with_no_options(real_data, name, task, counts):
    found = inspect_data(task, real_data / name)
    assert {dataset.split: len(dataset.samples) for dataset in found.datasets} == counts
    assert not found.unusable


@pytest.mark.parametrize("copy", ["coco_format_v1", "coco_format_v2", "yolo_format"])
def test_the_copies_of_voc_hold_the_same_boxes(real_data, copy):
    root = real_data / "voc2012-100"
    voc = {sample.image.name: sample.objects for sample in load("localize", root).samples}
    other = load("localize", root, annotations=root / "gts" / copy).samples
    assert sum(len(sample.objects.labels) for sample in other) == 273
    assert sum(objects.difficult.sum() for objects in voc.values()) == 38
    for sample in other:
        truth, objects = voc[sample.image.name], sample.objects
        assert sorted(objects.labels) == sorted(truth.labels)
        for label, box in zip(truth.labels, truth.boxes, strict=True):
            candidates = objects.boxes[np.array(objects.labels) == label]
            assert np.abs(candidates - box).max(axis=1).min() <= 1.001


def test_the_detections_of_another_tool(real_data):
    root = real_data / "voc2012-100"
    found = read_detections(root / "detections.csv", load("localize", root))
    assert sorted(np.concatenate([d.order for d in found])) == list(range(452))
