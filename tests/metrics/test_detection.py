import csv
from fractions import Fraction
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.detection import Outcome, detection_metrics, match_detections

BOX, ELSEWHERE = (0, 0, 10, 10), (50, 50, 60, 60)


def objects(*rows):
    """From (label, box, difficult) rows."""
    labels, boxes, difficult = zip(*rows, strict=True) if rows else ((), (), ())
    return Objects(np.reshape(boxes, (-1, 4)).astype(float), labels, np.array(difficult, bool))


def detections(*rows, order=None):
    """From (label, box, score) rows."""
    labels, boxes, scores = zip(*rows, strict=True) if rows else ((), (), ())
    return Detections(np.reshape(boxes, (-1, 4)).astype(float), labels, np.array(scores), order)


def pixel_overlap(*boxes):
    a, b = ({(x, y) for x in range(x0, x1) for y in range(y0, y1)} for x0, y0, x1, y1 in boxes)
    return Fraction(len(a & b), len(a | b))


def reference_figures(images, name, threshold):
    """VOC's rules for one class, a detection at a time and in exact fractions."""
    truths = [[row[1:] for row in truth if row[0] == name] for truth, _ in images]
    positives = [sum(not difficult for _, difficult in truth) for truth in truths]
    pooled = [(n, *row[1:]) for n, (_, rows) in enumerate(images) for row in rows if row[0] == name]
    claimed, top, points = set(), {}, []
    for n, box, _ in sorted(pooled, key=lambda row: -row[2]):
        overlaps = [pixel_overlap(box, true_box) for true_box, _ in truths[n]]
        best = max(overlaps, default=0)
        top.setdefault(n, best)
        if best >= threshold:
            if truths[n][overlaps.index(best)][1]:
                continue
            claimed.add((n, overlaps.index(best)))
        points.append((Fraction(len(claimed), sum(positives)), len(claimed) / (len(points) + 1)))

    def envelope(recall):
        return max((precision for reached, precision in points if reached >= recall), default=0)

    tops = [top.get(n, 0) for n, count in enumerate(positives) if count]
    return [
        np.mean([envelope(Fraction(k + 1, sum(positives))) for k in range(sum(positives))]),
        np.mean([envelope(Fraction(k, 10)) for k in range(11)]),
        np.mean([overlap >= threshold for overlap in tops]),
        float(sum(tops) / len(tops)),
    ]


corner, side, label = st.integers(0, 2), st.integers(2, 4), st.sampled_from("ab")
box = st.builds(lambda x, y, w, h: (x, y, x + w, y + h), corner, corner, side, side)
true_rows = st.lists(st.tuples(label, box, st.sampled_from([False, False, True])), max_size=4)
found_rows = st.lists(st.tuples(label, box, st.integers(-2, 2)), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(true_rows, found_rows), max_size=4), st.sampled_from([0.25, 0.5, 0.75]))
def test_metrics_agree_with_a_plain_reference(images, threshold):
    names = {name for truth, _ in images for name, _, difficult in truth if not difficult}
    expected = [reference_figures(images, name, threshold) for name in names] or [[0, 0, 0, 0]]
    metrics = detection_metrics(
        [objects(*truth) for truth, _ in images],
        [detections(*rows) for _, rows in images],
        threshold,
    )
    assert list(metrics) == ["mean_ap", "mean_ap_11point", "corloc", "mean_iou"]
    assert list(metrics.values()) == pytest.approx(np.mean(expected, axis=0))


def test_a_detection_has_no_second_choice():
    truth = objects(("a", BOX, False), ("a", (0, 0, 10, 9), False), ("a", ELSEWHERE, True))
    found = detections(("a", BOX, 4), ("a", BOX, 3), ("a", ELSEWHERE, 2), ("a", (0, 0, 2, 2), 1))
    outcomes = match_detections([truth], [found])["a"].outcomes()
    assert outcomes.tolist() == [Outcome.HIT, Outcome.DUPLICATE, Outcome.IGNORED, Outcome.FALSE]


def test_an_overlap_of_exactly_a_half_matches():
    metrics = detection_metrics([objects(("a", BOX, False))], [detections(("a", (0, 0, 10, 5), 1))])
    assert metrics == {"mean_ap": 1, "mean_ap_11point": 1, "corloc": 1, "mean_iou": 0.5}


def test_three_of_ten_reach_a_recall_of_three_tenths():
    found = [detections(("a", BOX, 1))] * 3 + [detections()] * 7
    metrics = detection_metrics([objects(("a", BOX, False))] * 10, found)
    assert metrics["mean_ap_11point"] == pytest.approx(4 / 11)


@pytest.mark.parametrize(("places", "ap"), [((0, 1), 1.0), ((1, 0), 0.5)])
def test_ties_go_in_file_order(places, ap):
    found = [detections(("a", BOX, 1), order=np.array([place])) for place in places]
    assert detection_metrics([objects(("a", BOX, False)), objects()], found)["mean_ap"] == ap


def test_published_figures_on_pascal_voc(real_data):
    def half_open(field):
        return np.array([float(field(k)) for k in ("xmin", "ymin", "xmax", "ymax")]) - [1, 1, 0, 0]

    folder = real_data / "voc2012-100"
    rows = list(csv.DictReader((folder / "detections.csv").read_text().splitlines()))
    truths, found = [], []
    for path in sorted(folder.rglob("20*.xml")):
        true = [
            (o.findtext("name"), half_open(o.find("bndbox").findtext), o.findtext("difficult"))
            for o in ElementTree.parse(path).findall("object")
        ]
        truths.append(objects(*((name, box, flag == "1") for name, box, flag in true)))
        mine = [row for row in rows if row["image"] == f"{path.stem}.jpg"]
        found.append(detections(*((r["label"], half_open(r.get), float(r["score"])) for r in mine)))
    metrics = detection_metrics(truths, found)
    assert metrics["mean_ap"] == pytest.approx(0.613875, abs=1e-6)
    assert metrics["mean_ap_11point"] == pytest.approx(0.607511, abs=1e-6)
