import re

import numpy as np
import pytest
from frozen_models import FOLDER
from scipy.special import expit
from tiny_data import estimator, examples

from visionstruct import load
from visionstruct.datasets.records import Detections, Objects
from visionstruct.errors import ModelError
from visionstruct.learning.examples import Example
from visionstruct.localize import box_head_validation, sampling
from visionstruct.localize.calibration import calibrate
from visionstruct.localize.parts_learner import PartsLearner
from visionstruct.localize.thresholds import evidence, thresholds_for
from visionstruct.metrics.operating import Curve
from visionstruct.persistence.upgrades import upgraded

pytestmark = pytest.mark.slow

LABELS = "a", "b", "c"


def answer(labels, scores, right, group, missed=0):
    """An image whose boxes lie apart, with an object under each right one."""
    boxes = np.array([0.0, 0, 8, 8]) + 10 * np.arange(len(scores) + missed)[:, None]
    true = np.append(right, np.ones(missed, bool))
    names = np.array([*labels, *"a" * missed])[true].tolist()
    truth = Objects(boxes[true], tuple(names), np.zeros(len(names), bool))
    found = Detections(boxes[: len(scores)], tuple(labels), np.asarray(scores, float))
    return Example(None, truth, 1.0, group, group), found


def simulated(images, seed):
    """Each class has a scale of its own. Gives the answers, and whether each box is right."""
    random, answers, rights = np.random.default_rng(seed), [], []
    for group in range(images):
        classes, odds = random.integers(3, size=20), random.normal(-2, 3, 20)
        rights.append(random.random(20) < expit(odds))
        scores = odds / (2 + classes) + classes
        answers.append(answer([LABELS[k] for k in classes], scores, rights[-1], group))
    return answers, np.concatenate(rights)


def delivered(cuts, answers, right):
    kept = np.concatenate([f.scores >= [cuts[a] for a in f.labels] for _, f in answers])
    return {"precision": right[kept].mean(), "recall": kept[right].mean(), "count": kept.sum()}


@pytest.mark.parametrize("measure", ["precision", "recall"])
@pytest.mark.parametrize("wanted", [0.6, 0.9])
def test_what_is_offered_is_delivered_on_new_boxes(measure, wanted):
    new = simulated(500, 99)
    calibrations = [calibrate(LABELS, simulated(60, seed)[0]) for seed in range(10)]
    rates = [delivered(thresholds_for(c, measure, wanted), *new)[measure] for c in calibrations]
    assert min(rates) >= wanted - 0.05
    assert wanted < np.mean(rates) < wanted + 0.08


def test_the_default_thresholds_count_new_objects():
    answers, right = simulated(500, 99)
    cuts = dict(zip(LABELS, calibrate(LABELS, simulated(60, 0)[0]).defaults, strict=True))
    assert delivered(cuts, answers, right)["count"] == pytest.approx(right.sum(), rel=0.1)


def test_the_default_has_the_best_f1_unless_that_miscounts():
    def default(right):
        answers = [answer("a" * len(right), -np.arange(len(right)), right, 0)]
        return calibrate(("a",), answers).defaults[0]

    assert default([True] * 19 + [False] * 9 + [True]) == -18.5
    assert default([True] * 10 + [False] * 40 + [True] * 5) == -14.5


def faultless(objects, copies=1, missed=0):
    answers = [answer("aa", [1 + n / 100, -1], [True, False], n, missed) for n in range(objects)]
    return calibrate(("a",), answers * copies)


@pytest.mark.parametrize("measure", ["precision", "recall"])
def test_four_of_four_are_refused_and_the_objects_asked_for_are_enough(measure):
    with pytest.raises(ModelError, match=r"4 held-out objects are too few.*\(4 of 4;") as refusal:
        thresholds_for(faultless(4), measure, 0.9)
    more = int(re.search(r"about (\d+) more objects", str(refusal.value))[1])
    assert thresholds_for(faultless(4 + more), measure, 0.9)["a"] > -1
    with pytest.raises(ModelError, match="too few"):
        thresholds_for(faultless(more), measure, 0.9)


def test_copies_of_an_image_are_no_more_evidence():
    with pytest.raises(ModelError, match="too few"):
        thresholds_for(faultless(4, copies=10), "precision", 0.9)


def test_a_recall_out_of_reach_is_refused_with_one_that_is_offered():
    calibration = faultless(50, missed=1)
    with pytest.raises(ModelError, match=r"cannot reach a recall of 0\.9.*50 of 100") as refusal:
        thresholds_for(calibration, "recall", 0.9)
    most = float(re.search(r"at most --recall ([\d.]+),", str(refusal.value))[1])
    lines = evidence(calibration, thresholds_for(calibration, "recall", most), "boxes")
    assert 0.4 < most < 0.5
    assert re.search(r"recall 0\.\d+ \(\d+ of 100; 95% interval", lines[-1])
    with pytest.raises(ModelError, match="no number of held-out objects"):
        thresholds_for(calibration, "precision", 1)


def test_each_image_is_judged_by_templates_and_a_box_head_that_never_saw_it(monkeypatch):
    posed, taught, judged, pose = [], [], [], PartsLearner.pose
    monkeypatch.setattr(
        PartsLearner, "pose", lambda *a: posed.append({e.group for e in a[1]}) or pose(*a)
    )
    monkeypatch.setattr(box_head_validation, "FEWEST_OBJECTS", 1)
    fit = box_head_validation.fit_box_head
    monkeypatch.setattr(
        box_head_validation, "fit_box_head", lambda *a: taught.append(set(a[-1])) or fit(*a)
    )
    monkeypatch.setattr("visionstruct.localize.box_head_training.STEPS", (2, 2))
    monkeypatch.setattr(
        "visionstruct.localize.estimator.calibrate", lambda _, answers: judged.extend(answers)
    )
    estimator("localize").fit(*examples("localize"))
    groups = [example.group for example, _ in judged]
    assert len(set(groups)) == len(groups) == 16
    assert all(any(group not in seen for seen in posed) for group in groups)
    every = set().union(*taught)
    assert sorted(row for rows in taught for row in every - rows) == sorted(every)


def test_one_fold_is_enough_where_it_holds_hundreds_of_objects():
    def folds(objects):
        images = [answer("a" * objects, [1] * objects, [True] * objects, n)[0] for n in range(40)]
        return sampling.image_folds(images, 0)

    assert [len(folds(objects)) for objects in (2, 30)] == [4, 1]


@pytest.mark.parametrize("layout", ["parts", "whole"])
def test_a_few_images_give_default_thresholds_too(layout):
    images, truths = examples("localize")
    model = estimator("localize", layout=layout).fit(images[:8], truths[:8])
    objects = sum(curve.objects for curve in model._model.calibration.curves)
    assert objects == sum(len(truth.labels) for truth in truths[:8])


def test_a_released_model_has_defaults_and_offers_only_what_its_counts_show():
    model = load(FOLDER / "localize-reviewed-2.model")
    assert all(-1 < score < 0 for score in model.thresholds().values())
    assert set(model.thresholds(precision=0.7)) == {"coin", "cup"}
    with pytest.raises(ModelError, match="21 held-out objects are too few"):
        model.thresholds(precision=0.9)
    first = load(FOLDER / "localize-1.model")
    assert set(first.thresholds().values()) == {0}
    with pytest.raises(ModelError, match="earlier release"):
        first.thresholds(precision=0.9)


def released_curve(thresholds, hits, answers, objects):
    hits = np.array(hits)
    old = {"precisions": hits / answers, "recalls": hits / objects}
    return Curve(**upgraded("operating-curve/1", old | {"thresholds": np.array(thresholds)})[1])


def test_a_released_curve_of_all_classes_is_not_counted_again():
    own = released_curve([3, 2, 1], [1, 2, 3], [1, 2, 5], 7)
    assert (own.objects, own.counts_at(3), own.counts_at(1.5)) == (7, (1, 1), (2, 4))
    together = released_curve([3, 2.5, 2, 1], [1, 2, 3, 4], [1, 2, 3, 7], 9)
    alike = released_curve([0.5, 0.2], [1, 2], [1, 2], 9)
    for other, objects in (together, 0), (alike, 9):
        curves = upgraded("box-calibration/1", {"curves": (own, other)})[1]["curves"]
        assert [curve.objects for curve in curves] == [7, objects]
