import json

import numpy as np
import pytest
from frozen_models import FOLDER
from tiny_data import examples

from visionstruct import load
from visionstruct.errors import OptionError
from visionstruct.metrics.detection import box_overlaps

MODEL = FOLDER / "localize-3.model"


def test_evaluate_at_a_threshold_counts_misses_and_false_alarms(command, folders, tmp_path):
    result = command(
        "localize", "evaluate", MODEL, folders["localize"], "--out", tmp_path, "--threshold=-0.6"
    )
    figures, (images, truths) = (
        json.loads((tmp_path / "metrics.json").read_text()),
        examples("localize", 1),
    )
    found, hits = load(MODEL).predict(images, threshold=-0.6), 0
    for own, truth in zip(found, truths, strict=True):
        alike = np.array(own.labels, str)[:, None] == np.array(truth.labels, str)
        hits += (alike & (box_overlaps(own.boxes, truth.boxes) >= 0.5)).any(axis=0).sum()
    boxes, objects = (np.array([len(one.labels) for one in some]) for some in (found, truths))
    assert (figures["precision"], figures["recall"]) == (hits / boxes.sum(), hits / objects.sum())
    assert figures["false_positives_per_image"] == (boxes.sum() - hits) / len(images) > 0
    assert figures["image_recall"] == np.mean(boxes[objects > 0] > 0)
    empty = boxes[objects == 0]
    assert figures["image_false_alarm_rate"] == (np.mean(empty > 0) if len(empty) else None)
    assert f"Misses: {objects.sum() - hits}" in result.out


def test_yolo_files_and_a_dict_of_thresholds_hold_the_counted_boxes(command, folders, tmp_path):
    model, file = load(MODEL), folders["localize"] / "test/images/0.png"
    (found,) = model.predict([file], threshold=model.thresholds())
    assert found.labels == model.predict([file], threshold="auto")[0].labels != ()
    assert (
        command("localize", "predict", MODEL, file, "--out", tmp_path, "--format", "yolo").status
        == 0
    )
    numbers, x, _, _, height = np.loadtxt(tmp_path / "labels/0.txt", ndmin=2).T
    names, columns = (tmp_path / "classes.txt").read_text().split(), found.to_dict()
    assert [names[int(n)] for n in numbers] == columns["label"]
    assert 96 * x == pytest.approx((columns["x0"] + columns["x1"]) / 2, abs=1e-3)
    assert 72 * height == pytest.approx(columns["y1"] - columns["y0"], abs=1e-3)
    with pytest.raises(OptionError, match="for each of coin, cup"):
        model.predict([file], threshold={"cup": 0})
