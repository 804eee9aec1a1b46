"""The built-in models on data small enough to enumerate."""

import itertools

import numpy as np
from small_problems import Case

from visionstruct.problems import Chain, Graph, Multiclass, MultiLabel, grid_edges


def labellings(states, y):
    """Every labelling that leaves the same nodes unlabelled."""
    choices = [range(states) if label >= 0 else [-1] for label in np.ravel(y)]
    return [np.reshape(labels, np.shape(y)) for labels in itertools.product(*choices)]


def _case(problem, states, xs, ys):
    return Case(problem.fitted_to(xs, ys), xs, ys, lambda x, y: labellings(states, y))


def with_gaps(case):
    """With an unlabelled node at the end of one example, the start of another, and inside one."""
    case.ys[0].flat[-1] = case.ys[1].flat[0] = case.ys[3].flat[case.ys[3].size // 2] = -1
    return case


def _nodes(random, y, states):
    x = np.eye(states, 3)[y] + random.normal(size=(len(y), 3))
    return x * (x > -0.5)


def multiclass_case():
    random, ys = np.random.default_rng(0), np.arange(12) % 3
    problem = Multiclass(3, class_weight={1: 2.0})
    return with_gaps(_case(problem, 3, list(_nodes(random, ys, 3)), [np.array(y) for y in ys]))


def chain_case():
    random = np.random.default_rng(0)
    ys = [random.integers(0, 3, length) for length in (3, 2, 1, 4, 3, 3)]
    xs = [_nodes(random, y, 3) for y in ys]
    return _case(Chain(3, class_weight=[1, 0.5, 2]), 3, xs, ys)


def multilabel_case(edges="full"):
    random = np.random.default_rng(0)
    ys = random.integers(0, 2, (10, 4))
    xs = list(ys[:, :3] + random.normal(size=(10, 3)))
    return _case(MultiLabel(4, edges, class_weight="balanced"), 2, xs, list(ys))


def graph_case(pairwise="table", states=3):
    random, edges = np.random.default_rng(0), grid_edges((2, 2), 8)
    ys = [np.sort(random.integers(0, states, 4)) for _ in range(5)]
    xs = [(_nodes(random, y, states), edges, random.uniform(size=(6, 2))) for y in ys]
    return _case(Graph(states, pairwise, class_weight=np.arange(states) + 1), states, xs, ys)


MODELS = {
    "multiclass": multiclass_case,
    "chain": chain_case,
    "all pairs": multilabel_case,
    "tree": lambda: multilabel_case("tree"),
    "no pairs": lambda: with_gaps(multilabel_case("none")),
    "given pairs": lambda: multilabel_case([(2, 0), (1, 3)]),
    "table": graph_case,
    "potts": lambda: graph_case("potts"),
    "binary potts": lambda: graph_case("potts", 2),
}


def noisy_chains(count, noise, seed=0):
    """Three states that seldom change, seen through noise."""
    random = np.random.default_rng(seed)
    Y = [(random.integers(3) + np.cumsum(random.random(12) < 0.1)) % 3 for _ in range(count)]
    return [np.eye(3)[y] + random.normal(0, noise, (12, 3)) for y in Y], Y


def accuracy(svm, X, Y):
    return np.mean(np.hstack(svm.predict(X)) == np.hstack(Y))
