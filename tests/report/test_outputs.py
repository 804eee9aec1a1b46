import csv
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest

from visionstruct.datasets.images.opening import as_image
from visionstruct.datasets.records import Dataset, Detections, Sample
from visionstruct.localize.report import write_localization_report
from visionstruct.metrics.bootstrap import accuracy_interval
from visionstruct.metrics.operating import short_threshold
from visionstruct.report import gallery
from visionstruct.report.advice import Findings
from visionstruct.report.evaluation import ReportContext
from visionstruct.summary import NO_BETTER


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
    assert (metrics["mean_ap"], metrics["interval"], metrics["per_class"]) == (0, None, {})


def test_a_large_gallery_draws_only_its_stated_selection_and_lists_all(images, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CARDS", 40)
    asked = []

    def views(n, size):
        asked.append(n)
        return gallery.plain_views(size)

    cards = [gallery.Card(images[0], partial(views, n)) for n in range(5000)[::-1]]
    built = gallery.build_gallery(cards, gallery.WORST_FIRST)
    assert len(built.cards) == len(set(asked)) == len(asked) == 40
    assert set(asked) >= set(range(4970, 5000))
    assert min(asked) < 2500
    assert len(built.index) == 5000
    assert "40 of the 5,000 images: the 30 worst, and 10 drawn at random" in built.selection


def test_a_gallery_stops_at_its_size_limit(images, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_BYTES", 20_000)
    built = gallery.build_gallery([gallery.Card(images[0])] * 100, None)
    assert 18_000 < sum(map(len, built.cards)) <= 20_000
    assert f"{len(built.cards)} of the 100 images, drawn at random" in built.selection


def test_a_short_threshold_keeps_the_same_answers():
    scores = np.array([0.9, 0.549, 0.5412, -0.301, -0.309])
    assert [short_threshold(s, scores) for s in scores] == [
        "0.90",
        "0.549",
        "0.54",
        "-0.301",
        "-0.31",
    ]


def test_a_perfect_score_has_an_interval_that_allows_for_luck():
    low, high = accuracy_interval(np.ones(30, bool))
    assert (low, high) == (pytest.approx(binomtest(30, 30).proportion_ci().low), 1)


def test_the_advice_follows_from_the_figures_and_names_a_command(training):
    samples = (Sample(as_image(np.zeros((2, 2), np.uint8))),) * 9
    dataset = Dataset("localize", "pets", "", None, samples, ())
    finished = replace(training, fits=(), warnings=(), settings={"features": "classic"})
    usual = Findings("AP", 0.8, (0.75, 0.85), 0.1, {}, dataset, finished, "pets.model")

    def advice(**changes):
        return replace(usual, **changes).next_step()

    assert advice().endswith(
        "visionstruct localize train DATA --model pets.model --features dinov2"
    )
    assert "inspect" not in advice(baseline=0.9)
    assert "localize inspect" in advice(baseline=0.9, dataset=replace(dataset, has_oddities=True))
    assert advice(training=training).endswith("--resume")
    assert "9 images" in advice(interval=(0.5, 0.95))
    assert "“b”, at 40.0%" in advice(by_class={"a": 0.9, "b": 0.4})
    assert "clearly better" in usual.verdict()
    assert "clearly" not in replace(usual, dataset=replace(dataset, samples=samples[:3])).verdict()
    warned = replace(usual, training=replace(finished, warnings=(f"cat{NO_BETTER} (0 against 0)",)))
    assert "clearly" not in warned.verdict() and "cat did no better" in warned.verdict()
