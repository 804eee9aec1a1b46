"""Training on points, and counting with the model."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
from segment_scenes import dotted_cells, dotted_letters
from tiny_data import write_dotted

from visionstruct import Localizer

pytestmark = pytest.mark.slow


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("counting", ["peaks", "sum", "regions"])
def test_each_way_counts_new_images_and_leaves_an_empty_one_empty(counting):
    model = Localizer(counting=counting, jobs=1).fit(*dotted_cells(0))
    images, points = dotted_cells(1)
    counts = [own["object"] for own in model.count(images)]
    assert np.abs(np.subtract(counts, list(map(len, points)))).sum() <= 0.15 * sum(counts)
    assert model.finds_points and model.score(images, points) > 0.8
    blank = np.full_like(images[0], np.percentile(images[0], 10))
    with pytest.warns(UserWarning, match="unlike"):
        assert model.count([blank]) == [{"object": 0}]


@pytest.mark.parametrize("count, size", [(6, 64), (1, 160)])
def test_unets_learn_a_shape_that_the_filters_cannot(count, size):
    data, new = dotted_letters(0, count, size), dotted_letters(1)
    plain, model = (Localizer(review=review).fit(*data) for review in (False, True))
    assert 1 - model.score(*new) < min(0.03, (1 - plain.score(*new)) / 3)
    counts = [own["object"] for own in model.count(new[0])]
    assert np.abs(np.subtract(counts, list(map(len, new[1])))).mean() < 0.7


def test_predict_evaluate_score_and_total_agree(command, tmp_path):
    data, model, out = write_dotted(tmp_path / "data"), tmp_path / "model", tmp_path / "out"
    assert "Counting: " in command("localize", "train", data, "--model", model, "--jobs", 1).err
    predict = "localize", "predict", model, data / "test/images", "--out", out, "--jobs", 1
    assert "this model finds points" in command(*predict, "--format", "coco").err
    assert command(*predict, "--check", 99).status == 0
    points, counts = rows(out / "points.csv"), rows(out / "counts.csv")
    assert list(points[0])[:5] == ["image", "label", "score", "x", "y"]
    assert Counter(row["image"] for row in points) == {r["image"]: int(r["count"]) for r in counts}
    assert (out / "gallery.html").read_text().count(' pin"') == len(points)
    for action, source in ("evaluate", model), ("score", out):
        assert command("localize", action, source, data, "--out", tmp_path / action).status == 0
        metrics = json.loads((tmp_path / action / "metrics.json").read_text())
        assert metrics["predicted_objects"] == len(points) and metrics["point_f1"] > 0.85
    assert command("localize", "total", out, data).status == 0
    assert int(rows(out / "totals.csv")[0]["estimate"]) == len(rows(data / "test/points.csv"))
