"""A problem may write each result into the same array."""

import numpy as np
import pytest
from small_problems import class_case

from visionstruct import LatentProblem, LatentSVM, Problem, StructuredSVM, check_problem

CASE = class_case(count=24)
XS, YS = CASE.xs, [np.array([y]) for y in CASE.ys]


class Buffered(Problem):
    feature, answer = np.zeros((3, 4)), np.zeros(1, int)

    def joint_feature(self, x, y):
        self.feature[:] = 0
        self.feature[y[0]] = x
        return self.feature.ravel()

    def loss(self, y_true, y):
        return CASE.problem.costs[y_true[0], y[0]]

    def inference(self, x, w, bonus=0):
        scores = [w(x, np.array([y])) for y in range(3)] if callable(w) else w.reshape(3, 4) @ x
        self.answer[0] = np.argmax(np.add(scores, bonus))
        return self.answer

    def loss_augmented_inference(self, x, y_true, w):
        return self.inference(x, w, CASE.problem.costs[y_true[0]])


class Summed(Buffered):
    total = np.zeros(12)

    def batch_loss_augmented_inference(self, xs, ys, w):
        return [self.loss_augmented_inference(x, y, w).copy() for x, y in zip(xs, ys, strict=True)]

    def batch_loss(self, ys, found):
        return list(map(self.loss, ys, found))

    def batch_joint_feature(self, xs, ys):
        self.total[:] = 0
        for x, y in zip(xs, ys, strict=True):
            self.total += self.joint_feature(x, y)
        return self.total


class Kernelised(Buffered):
    joint_feature = Problem.joint_feature

    def joint_kernel(self, x, y, other_x, other_y):
        return x @ other_x * (y[0] == other_y[0])


@pytest.mark.parametrize(
    ("kind", "solver"),
    [(Buffered, s) for s in ("n-slack", "one-slack", "frank-wolfe")]
    + [(Summed, "auto"), (Kernelised, "auto")],
)
def test_the_solver_copies_what_it_keeps(kind, solver):
    check_problem(kind(), XS, YS)
    svm = StructuredSVM(kind(), 10, solver=solver, tol=1e-5).fit(XS, YS)
    w, optimum = CASE.optimum(10)
    assert svm.primal_ == pytest.approx(optimum, rel=1e-4)
    assert np.hstack(svm.predict(XS)).tolist() == (XS @ w.reshape(3, 4).T).argmax(axis=1).tolist()


def test_so_does_the_latent_solver():
    class Signs(LatentProblem):
        def joint_feature(self, x, y, h):
            return h * np.outer(np.eye(3)[y], x).ravel()

        def loss(self, y_true, y):
            return float(y != y_true)

        def initial_latent(self, x, y):
            return 1

        def latent_inference(self, x, y, w):
            return 1 if w.reshape(3, 4)[y] @ x >= 0 else -1

        def inference(self, x, w, bonus=0):
            y = int(np.argmax(abs(w.reshape(3, 4) @ x) + bonus))
            return y, self.latent_inference(x, y, w)

        def loss_augmented_inference(self, x, y_true, w):
            return self.inference(x, w, np.arange(3) != y_true)

    class BufferedSigns(Signs):
        feature = np.zeros(12)

        def joint_feature(self, x, y, h):
            self.feature[:] = super().joint_feature(x, y, h)
            return self.feature

    xs = (XS + 3 * np.eye(3, 4)[CASE.ys]) * np.resize([1, 1, 1, -1], 24)[:, None]
    fresh, reused = (LatentSVM(kind(), 100).fit(xs, CASE.ys) for kind in (Signs, BufferedSigns))
    assert len(fresh.objectives_) > 1
    assert reused.objectives_ == fresh.objectives_
