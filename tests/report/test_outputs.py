import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from visionstruct.datasets.records import Detections
from visionstruct.localize.report import write_localization_report
from visionstruct.report import gallery
from visionstruct.report.evaluation import ReportContext


def column(result, name):
    lines = (result.out / "results.csv").read_text("utf-8-sig").splitlines()
    return [row[name] for row in csv.DictReader(lines)]


@pytest.mark.parametrize("task", ["classified", "segmented", "localized"])
def test_metrics_json_is_strict_and_equals_what_is_returned(task, request, names):
    result = request.getfixturevalue(task)
    metrics = json.loads((result.out / "metrics.json").read_text(), parse_constant=pytest.fail)
    assert metrics == result.metrics
    low, high = metrics["interval"]
    assert 0 <= low <= metrics[metrics["headline"]] <= high <= 1
    assert metrics["images"] == 4
    assert column(result, "image") == [*names.files[:3], "'=1+1.png"]


def test_classification_figures(classified, names):
    metrics = classified.metrics
    assert (metrics["accuracy"], metrics["baseline"]["accuracy"]) == (0.5, 0.5)
    assert metrics["confusion"] == [[1, 0, 0], [0, 0, 1], [0, 1, 1]]
    assert metrics["per_class"][names.cat] == pytest.approx(
        {"images": 2, "accuracy": 0.5, "ap": 5 / 6}
    )
    assert column(classified, "correct") == ["0", "1", "0", "1"]


def test_segmentation_figures_are_pooled(segmented):
    assert segmented.metrics["foreground_iou"] == pytest.approx(45 / 100)
    assert segmented.metrics["without_pairwise"]["foreground_iou"] == pytest.approx(0.2)
    assert segmented.metrics["baseline"]["foreground_iou"] == 0
    assert column(segmented, "foreground_iou") == ["1.0", "0.25", "0.5", "0.0"]


def test_localization_counts_at_the_cut_off_with_the_best_f1(localized, names):
    metrics = localized.metrics
    assert metrics["mean_ap"] == pytest.approx((1 + 1 + 3 / 4) / 3 / 2)
    assert metrics["per_class"][names.cat]["cut_off"] == -0.5
    counts = ["".join(column(localized, key)) for key in ("hits", "misses", "false", "duplicates")]
    assert counts == ["1110", "0010", "0100", "0100"]
    assert column(localized, "top_iou") == ["1.0", "1.0", "0.5", ""]
    assert names.math in metrics["notes"][-1]
    assert [fit["primal"] for fit in metrics["fits"]] == [4.0, None]


def test_a_report_needs_neither_objects_nor_detections(localized, tmp_path):
    dataset = replace(localized.dataset, samples=localized.dataset.samples[3:])
    nothing = Detections(np.zeros((0, 4)), (), np.zeros(0))
    metrics = write_localization_report(tmp_path, dataset, [nothing], ReportContext(None, {}, ""))
    assert (metrics["mean_ap"], metrics["interval"], metrics["per_class"]) == (0, [0, 0], {})


def test_a_large_gallery_makes_cards_only_for_its_stated_selection(images, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CARDS", 40)
    asked = []

    def card_of(n):
        asked.append(n)
        return gallery.Card(images[0])

    built = gallery.build_gallery(range(5000)[::-1], card_of, gallery.WORST_FIRST)
    assert len(built.cards) == len(set(asked)) == len(asked) == 40
    assert set(asked) >= set(range(4970, 5000))
    assert min(asked) < 2500
    assert "40 of the 5,000 images: the 30 worst, and 10 drawn at random" in built.selection


def test_a_gallery_stops_at_its_size_limit(images, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_BYTES", 20_000)
    built = gallery.build_gallery(range(100), lambda _: gallery.Card(images[0]), None)
    assert 18_000 < sum(map(len, built.cards)) <= 20_000
    assert f"{len(built.cards)} of the 100 images, drawn at random" in built.selection
