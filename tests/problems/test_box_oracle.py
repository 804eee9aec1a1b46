import numpy as np
import pytest
from small_problems import all_boxes, box_outputs, overlap

from visionstruct.inference.boxes.goal import NO_BOX
from visionstruct.metrics.detection import box_overlaps
from visionstruct.problems.box import BoxProblem, detect, targets_of
from visionstruct.problems.box_layouts import CountLayout, WholeLayout
from visionstruct.ssvm.problem import Bracket, labelling_of
from visionstruct.ssvm.vectors import dot

LAYOUTS = pytest.mark.parametrize(
    "layout", [WholeLayout(0.5), CountLayout(counts=90)], ids=["whole", "kernel"]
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
    boxes = all_boxes(shape)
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
        everything = [NO_BOX, *all_boxes(cells.shape)]
        score = {box: dot(w, problem.joint_feature(cells, box)) for box in everything}
        assert score[problem.inference(cells, w)] == pytest.approx(max(score.values()))
        answers = problem.batch_loss_augmented_inference([cells] * len(targets), targets, w)
        for target, answer in zip(targets, answers, strict=True):
            loss = {box: plain_loss(kind, target, box) for box in box_outputs(cells, target)}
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
    assert (cut_short > 0) == (budget is not None)


@LAYOUTS
def test_detection_is_greedy_suppression(layout):
    problem = BoxProblem(layout)
    for seed in range(20):
        cells, w, _ = random_case(layout, seed)
        left = {b: dot(w, problem.joint_feature(cells, b)) for b in all_boxes(cells.shape)}
        found = detect(layout.search(cells, w), limit=100, floor=-0.77, overlap=0.3)
        for box, value, _ in found:
            assert value == pytest.approx(max(left.values()))
            assert value == pytest.approx(left[box])
            left = {other: left[other] for other in left if overlap(other, box) <= 0.3}
        assert max(left.values(), default=-1) <= -0.77


def test_search_matches_a_table_of_every_box_on_larger_maps():
    problem, boxes = BoxProblem(WholeLayout(0.01)), np.array(all_boxes((20, 30)))
    (x0, y0, x1, y1), truths = boxes.T, [(8, 5, 20, 14), (15, 10, 27, 19)]
    overlaps = box_overlaps(boxes, np.array(truths)).max(axis=1)
    for seed in range(15):
        random = np.random.default_rng(seed)
        cells, w = random.normal(size=(20, 30, 2)) - 0.3, np.abs(random.normal(size=3)) / 4
        cells[5:14, 8:20] += seed / 10
        sums = np.pad(0.01 * cells @ w[1:], (1, 0)).cumsum(axis=0).cumsum(axis=1)
        scores = w[0] + sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
        best = [max((scores + 1 - overlaps).max(), 1)] * 2 + [scores[overlaps == 0].max() + 1]
        search, targets = problem.layout.search(cells, w), targets_of(truths, [False, False])
        assert [search.best(problem.goal(y)).value for y in targets] == pytest.approx(best)
