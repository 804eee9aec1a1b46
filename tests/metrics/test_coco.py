import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.stats import binomtest

from visionstruct.datasets.records import Detections, Objects
from visionstruct.metrics.coco import coco_ap
from visionstruct.metrics.operating import curve_of, interval, pooled


def records(image, boxes, labels, **columns):
    for n, ((x0, y0, x1, y1), label) in enumerate(zip(boxes.tolist(), labels, strict=True)):
        own = {name: values[n].item() for name, values in columns.items()}
        yield {
            "image_id": image,
            "category_id": int(label),
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            **own,
        }


@pytest.mark.parametrize("seed", range(4))
def test_coco_ap_equals_pycocotools(seed):
    random, truths, found, true_rows, rows = np.random.default_rng(seed), [], [], [], []
    for image in range(8):
        corners, crowd = random.integers(0, 60, (6, 2)), random.random(6) < 0.15
        boxes = np.hstack([corners, corners + random.integers(20, 50, (6, 2))]).astype(float)
        labels, copies = (
            random.choice(["1", "2"], 6),
            random.integers(6, size=250 if image == 0 else 9),
        )
        shaken, scores = (
            boxes[copies] + random.integers(-5, 6, (len(copies), 4)),
            random.random(len(copies)).round(2),
        )
        truths.append(Objects(boxes, tuple(labels), crowd, crowd))
        found.append(Detections(shaken, tuple(labels[copies]), scores))
        true_rows += records(image, boxes, labels, iscrowd=crowd, area=np.ones(6))
        rows += records(image, shaken, labels[copies], score=scores)
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(8)],
        "categories": [{"id": 1}, {"id": 2}],
        "annotations": [row | {"id": n} for n, row in enumerate(true_rows, 1)],
    }
    coco.createIndex()
    judge = COCOeval(coco, coco.loadRes(rows), "bbox")
    for step in judge.evaluate, judge.accumulate, judge.summarize:
        step()
    assert coco_ap(truths, found) == pytest.approx(judge.stats[0], abs=1e-9)


def test_an_operating_point_keeps_what_it_says():
    scores, hits = np.array([5.0, 4, 4, 3, 2, 1]), np.array([1, 1, 0, 1, 0, 1], bool)
    curve = curve_of(scores, hits, 5)
    assert curve.thresholds[curve.rises].tolist() == [4.5, 3.5, 2.5, 1]
    assert [curve.counts_at(score) for score in (6, 4, 2.5)] == [(0, 0), (2, 3), (3, 4)]
    assert curve.break_even() == 1.5
    both = pooled([curve_of(scores[part], hits[part], 3) for part in (np.s_[::2], np.s_[1::2])])
    assert (both.counts_at(2.5), both.objects) == ((3, 4), 6)


@pytest.mark.parametrize(("count", "total"), [(0, 3), (2, 2), (45, 50)])
def test_the_interval_of_a_rate_is_the_exact_one(count, total):
    expected = binomtest(count, total).proportion_ci()
    assert interval(np.array(count), np.array(total)) == pytest.approx(tuple(expected))
