"""`Regions`, against an enumeration of every set of nodes."""

from itertools import product

import numpy as np
import pytest

from visionstruct import StructuredSVM, check_problem, load
from visionstruct.errors import ProblemError
from visionstruct.problems import Regions


def ancestors(parents, node):
    while (node := parents[node]) >= 0:
        yield node


def labellings(parents, most):
    for counts in product(range(most + 1), repeat=len(parents)):
        if not any(counts[up] for n in np.flatnonzero(counts) for up in ancestors(parents, n)):
            yield np.array(counts)


def case(seed, nodes=6):
    """A forest, and how many of some scattered dots each node holds."""
    random = np.random.default_rng(seed)
    parents = np.array([random.choice([-1, *range(n + 1, nodes)]) for n in range(nodes)])
    holds = np.zeros(nodes, int)
    for node in random.integers(nodes, size=3):
        holds[[node, *ancestors(parents, node)]] += 1
    return (random.normal(size=(nodes, 2)) + holds[:, None], parents), holds


@pytest.mark.parametrize(("seed", "most"), list(product(range(8), (1, 2))))
def test_both_oracles_and_the_loss_are_exact(seed, most):
    (x, holds), problem = case(seed), Regions(most)
    w, every = np.random.default_rng(seed).normal(size=3 * most), list(labellings(x[1], most))
    truth = problem.truth(x[1], holds)
    found = [np.minimum(y, holds).sum() for y in every]
    losses = [y.sum() - own + max(found) - own for y, own in zip(every, found, strict=True)]
    assert [problem.loss(truth, y) for y in every] == losses and problem.loss(truth, truth) == 0
    scores = {tuple(y): w @ problem.joint_feature(x, y) for y in every}
    assert scores[tuple(problem.inference(x, w))] == pytest.approx(max(scores.values()))
    worst = problem.loss_augmented_inference(x, truth, w)
    most_violated = np.max(np.add(list(scores.values()), losses))
    assert scores[tuple(worst)] + problem.loss(truth, worst) == pytest.approx(most_violated)


def test_the_solvers_agree_and_the_model_is_saved(tmp_path):
    X, Y = zip(*map(case, range(12)), strict=True)
    check_problem(Regions(2), X, Y)
    fits = [StructuredSVM(Regions(2), C=10, solver=s).fit(X, Y) for s in ("n-slack", "one-slack")]
    assert fits[0].primal_ == pytest.approx(fits[1].primal_, rel=3e-3)
    fits[0].save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict(X), fits[0].predict(X))


def test_a_score_takes_any_of_several_right_nodes():
    X, Y = [([[0.0], [1.0]], [1, -1])] * 2, [[1, 1]] * 2
    assert StructuredSVM(Regions(), C=10).fit(X, Y).score(X, Y) == 0


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (([[1], [2]], [-1, 0]), [1, 0], "node 1 has the parent 0"),
        (([[1], [2]], [1]), [1, 0], "parents"),
        (([[1], [np.nan]], [1, -1]), [1, 0], "NaN"),
        (([[1], [2]], [1, -1]), [1], "each of the 2 nodes"),
        (([[1], [2]], [1, -1]), [0, 0], "no node is marked"),
    ],
)
def test_bad_examples_are_named(x, y, cause):
    with pytest.raises(ProblemError, match=cause):
        StructuredSVM(Regions(), C=1).fit([x], [y])
