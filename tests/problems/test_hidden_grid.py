"""The grid with hidden sites, against enumeration."""

from itertools import product

import numpy as np
import pytest

from visionstruct import LatentSVM
from visionstruct.problems.class_grid import ClassGridProblem
from visionstruct.problems.grid import GridProblem
from visionstruct.problems.hidden_grid import HiddenGridProblem, PartlyKnown
from visionstruct.ssvm.problem import Bracket, labelling_of

SEEDS = pytest.mark.parametrize("seed", range(5))
BOXED = PartlyKnown(np.array([[0, 1, 1], [0, -1, 0]]), np.array([[0, 0, 1], [0, 0, 1]]))
TWO_BOXES = PartlyKnown(np.array([[0, 1, 1], [2, -1, 0]]), np.array([[2, 0, 1], [0, 0, 1]]))


def figure_case(random, pairwise="attractive"):
    x = np.concatenate([random.random((4, 2, 3)), random.normal(size=(2, 2, 3))])
    w = random.normal(size=6)
    w[2:4] = abs(w[2:4]) / 3 * (1 if pairwise == "attractive" else -1)
    problem = HiddenGridProblem(GridProblem(1, 0, pairwise, neighbours=8, ratio=2))
    return problem, x.astype(np.float32), BOXED, w


def class_case(random):
    x = np.concatenate([random.random((4, 2, 3)), random.normal(size=(3, 2, 3))])
    w = np.append(random.random(2) / 4, random.normal(size=4))
    problem = HiddenGridProblem(ClassGridProblem(np.array([0.5, 1, 2]), 1))
    return problem, x.astype(np.float32), TWO_BOXES, w


def labellings(y):
    for labels in product(range(y.labels.max() + 1), repeat=5):
        yield np.insert(labels, 4, -1).reshape(2, 3)


def agrees(y, h):
    return np.where(y.choices, (h == 0) | (h == y.choices), h == y.labels).all()


@SEEDS
def test_the_figures_oracles_are_exact(seed):
    problem, x, y, w = figure_case(np.random.default_rng(seed))

    def value(h):
        return problem.loss(y, h) + w @ problem.joint_feature(x, h, h)

    assert all((problem.loss(y, h) == 0) == agrees(y, h) for h in labellings(y))
    found = problem.loss_augmented_inference(x, y, w)[1]
    assert value(found) == pytest.approx(max(map(value, labellings(y))), abs=1e-6)
    best = max((h for h in labellings(y) if agrees(y, h)), key=value)
    assert np.array_equal(problem.latent_inference(x, y, w), best)


@SEEDS
@pytest.mark.parametrize("case", [class_case, lambda random: figure_case(random, "any")])
def test_an_approximate_oracle_brackets_the_maximum_and_keeps_what_is_known(seed, case):
    problem, x, y, w = case(np.random.default_rng(seed))

    def value(h):
        return problem.loss(y, h) + w @ problem.joint_feature(x, h, h)

    answer = problem.loss_augmented_inference(x, y, w)
    upper = value(labelling_of(answer)[1])
    if isinstance(answer, Bracket):
        relaxed = answer.relaxed_feature
        upper = answer.upper_bound if relaxed is None else answer.relaxed_loss + w @ relaxed
    assert upper >= max(map(value, labellings(y))) - 1e-6
    assert agrees(y, problem.latent_inference(x, y, w))


def test_latent_svm_mends_a_wrong_first_guess():
    random, X, Y = np.random.default_rng(0), [], []
    disc = np.hypot(*np.ogrid[-5:6, -5:6]) < 3.3
    box = np.pad(np.ones((7, 7), int), 2)
    choices = box.copy()
    choices[5], choices[:, 5] = 0, 0
    for _ in range(4):
        unaries = [np.ones(disc.shape), 2 * disc - 1 + random.normal(0, 0.1, disc.shape)]
        X.append(np.array([*np.zeros((4, *disc.shape)), *unaries], np.float32))
        Y.append(PartlyKnown(box, choices))
    svm = LatentSVM(HiddenGridProblem(GridProblem(1, 0, "none", neighbours=8)), C=100).fit(X, Y)
    assert all(np.array_equal(h, disc) for h in svm.latent_)
