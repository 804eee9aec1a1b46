import numpy as np
import pytest
from small_problems import PARTS, all_boxes, box_outputs, overlap

from visionstruct.inference.boxes.goal import NO_BOX
from visionstruct.problems.box import BoxProblem, detect, targets_of
from visionstruct.problems.box_layouts import CountLayout, PartsLayout, WholeLayout
from visionstruct.ssvm.problem import Bracket, labelling_of
from visionstruct.ssvm.vectors import dot

LAYOUTS = pytest.mark.parametrize(
    "layout", [WholeLayout(0.5), PARTS, CountLayout(counts=90)], ids=["whole", "parts", "kernel"]
)


def random_case(layout, seed):
    random = np.random.default_rng(seed)
    shape = (*random.integers(1, 7, 2), 3)
    cells = random.integers(0, 3, shape).astype(float)
    w = random.normal(size=layout.dimension(cells)) * random.choice([0.02, 0.2, 1])
    if seed % 4 == 0:  # ties
        w = np.round(w)
    if seed % 5 == 0:  # every box scores below zero
        w = -np.abs(w) - 0.01
    boxes = all_boxes(layout, shape)
    truths = [boxes[i] for i in random.integers(len(boxes), size=seed % 4)]
    return cells, w, targets_of(truths, [i == 2 for i in range(len(truths))])


def plain_loss(kind, target, box):
    if NO_BOX in (box, target.box):
        return float(box != target.box)
    best = max(overlap(box, truth) for truth in target.truths)
    return 1 - best if kind == "overlap" else float(best < 1)


@LAYOUTS
@pytest.mark.parametrize("kind", ["overlap", "zero-one"])
@pytest.mark.parametrize("budget", [None, 1, 3])
def test_searches_match_enumeration(layout, kind, budget):
    problem, cut_short = BoxProblem(layout, kind, budget), 0
    for seed in range(24):
        cells, w, targets = random_case(layout, seed)
        everything = [NO_BOX, *all_boxes(layout, cells.shape)]
        score = {box: dot(w, problem.joint_feature(cells, box)) for box in everything}
        assert score[problem.inference(cells, w)] == pytest.approx(max(score.values()))
        answers = problem.batch_loss_augmented_inference([cells] * len(targets), targets, w)
        for target, answer in zip(targets, answers, strict=True):
            loss = {
                box: plain_loss(kind, target, box) for box in box_outputs(layout, cells, target)
            }
            added = {box: loss[box] + score[box] for box in loss}
            scaled = {box: loss[box] * (1 + score[box] - score[target.box]) for box in loss}
            rescaled = problem.slack_rescaled_inference(cells, target, w)
            for values, found in ((added, answer), (scaled, rescaled)):
                box, best = labelling_of(found), max(values.values())
                assert problem.loss(target, box) == pytest.approx(loss[box])
                if isinstance(found, Bracket):
                    cut_short += 1
                    assert found.upper_bound >= best - 1e-9
                else:
                    assert values[box] == pytest.approx(best, abs=1e-9)
    assert (cut_short > 0) == (budget is not None) or (layout is PARTS and budget == 3)


@LAYOUTS
def test_detection_is_greedy_suppression(layout):
    problem = BoxProblem(layout)
    for seed in range(20):
        cells, w, _ = random_case(layout, seed)
        left = {b: dot(w, problem.joint_feature(cells, b)) for b in all_boxes(layout, cells.shape)}
        found = detect(layout.search(cells, w), limit=100, floor=-0.77, overlap=0.3)
        for box, value, _ in found:
            assert value == pytest.approx(max(left.values()))
            assert value == pytest.approx(left[box])
            left = {other: left[other] for other in left if overlap(other, box) <= 0.3}
        assert max(left.values(), default=-1) <= -0.77


@pytest.mark.parametrize(
    "layout", [WholeLayout(0.01), PartsLayout(6, 7, np.array([[11, 8], [12, 9], [13, 10]]))]
)
def test_search_matches_the_scan_on_larger_maps(layout):
    problem = BoxProblem(layout)
    for seed in range(15):
        random = np.random.default_rng(seed)
        cells = random.normal(size=(30, 40, 2)) - 0.3
        cells[5:14, 8:20] += seed / 10
        search = layout.search(cells, np.abs(random.normal(size=layout.dimension(cells))) / 4)
        for target in targets_of([(8, 5, 20, 14), (15, 10, 27, 19)], [False, False]):
            goal = problem.goal(target)
            assert search.best(goal).value == pytest.approx(search.scan(goal).value)


def test_blending_is_a_softmax_over_the_boxes_nearby():
    for seed in range(20):
        cells, w, _ = random_case(PARTS, 4 * seed + 1)
        search, boxes = PARTS.search(cells, w), all_boxes(PARTS, cells.shape)
        found = detect(search, limit=1, floor=0, overlap=0)[0]
        drops = np.array([found.value - w @ PARTS.feature(cells, box) for box in boxes]) / 0.3
        weights = np.exp(-drops) * (drops < 5) * [overlap(box, found.box) > 0.5 for box in boxes]
        assert search.blend(found, 0.3) == pytest.approx(np.average(boxes, 0, weights))


def test_the_heat_map_peaks_at_the_centre_of_the_best_box():
    random = np.random.default_rng(0)
    cells = random.normal(size=(9, 11, 2))
    w = random.normal(size=PARTS.dimension(cells))
    (x0, y0, x1, y1), score, _ = detect(PARTS.search(cells, w), limit=1, floor=0, overlap=0)[0]
    heat = PARTS.response(cells, w)
    assert heat[(y0 + y1) // 2, (x0 + x1) // 2] == heat.max() == score


def test_parts_of_a_box_worked_by_hand():
    cells = np.arange(12.0).reshape(3, 4, 1)
    bins = [[0, 0, 0, 0], [0, 0 + 4, 1 + 5, 2 + 6], [0, 8, 9, 10]]
    assert PARTS.feature(cells, (0, 0, 2, 2)) == pytest.approx([1, *np.ravel(bins) / 2])
