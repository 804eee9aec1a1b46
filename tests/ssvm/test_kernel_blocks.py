import itertools
import pickle

import numpy as np
import pytest
from small_models import noisy_chains

from visionstruct import Problem, StructuredSVM, kernels


def nodes(x, y):
    return x, y


def steps(x, y):
    return np.ones((len(y) - 1, 1)), [3 * a + b for a, b in itertools.pairwise(y)]


class Listed(Problem):
    """A short chain, with every labelling tried."""

    def __init__(self, kernel):
        self.joint_kernel = kernel

    def loss(self, y_true, y):
        return float(np.sum(np.not_equal(y_true, y)))

    def inference(self, x, w):
        return max(itertools.product(range(3), repeat=len(x)), key=lambda y: w(x, y))

    def loss_augmented_inference(self, x, y_true, w):
        every = itertools.product(range(3), repeat=len(x))
        return max(every, key=lambda y: self.loss(y_true, y) + w(x, y))


@pytest.mark.parametrize("solver", ["n-slack", "one-slack"])
def test_blocks_give_what_single_calls_do(solver):
    X, Y = ([own[: 1 + n % 3] for n, own in enumerate(part)] for part in noisy_chains(12, 0.6))
    kernel = kernels.FactorKernel([(nodes, kernels.RBF(0.5)), (steps, kernels.linear)])
    blocks, singly = (
        StructuredSVM(Listed(own), 10, solver=solver, tol=1e-5).fit(X[:6], Y[:6])
        for own in (kernel, lambda *pairs: kernel(*pairs))
    )
    assert blocks.primal_ == pytest.approx(singly.primal_, rel=1e-4)
    w = blocks.w_
    for x, y in zip(X, Y, strict=True):
        expected = w.coefficients @ [kernel(*pair, x, y) for pair in w.pairs]
        assert w(x, y) == pickle.loads(pickle.dumps(w))(x, y) == pytest.approx(expected)


def test_the_base_kernel_is_called_once_for_a_candidate_at_most():
    calls = []

    def counted(a, b):
        calls.append(len(a) * len(b))
        return kernels.RBF(2.0)(a, b)

    class Pick(Problem):
        joint_kernel = kernels.FactorKernel([(lambda x, y: (x[y][None], [0]), counted)])

        def loss(self, y_true, y):
            return float(y != y_true)

        def loss_augmented_inference(self, x, y_true, w):
            return max(range(8), key=lambda y: (y != y_true) + w(x, y))

    X = list(np.random.default_rng(0).normal(size=(60, 8, 2)))
    Y = [int(np.argmin(abs(np.hypot(*x.T) - 1))) for x in X]
    svm = StructuredSVM(Pick(), 60, tol=0.01).fit(X, Y)
    assert svm.certificate_.status == "converged"
    assert len(calls) <= 8 * 60 * svm.certificate_.passes < sum(calls) / 20
