"""What a fit owes its caller besides the optimum."""

import doctest
import importlib

import numpy as np
import pytest
from small_problems import box_case, class_case, grid_case
from threadpoolctl import threadpool_info, threadpool_limits

from visionstruct import CrammerSingerSVM, StructuredSVM
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers

DOCUMENTED = [
    "summary",
    "ssvm.kernels",
    "inference.graphs",
    "problems.chain",
    "problems.graph",
    "problems.multiclass",
    "problems.multilabel",
]


@pytest.mark.parametrize("module", DOCUMENTED)
def test_examples_in_help_run(module):
    failed, tried = doctest.testmod(importlib.import_module(f"visionstruct.{module}"))
    assert tried and not failed


@pytest.mark.parametrize("reason", ["max_time", "interrupted"])
def test_the_fit_for_the_true_dual_can_be_stopped(reason):
    case = grid_case(pairwise="any")
    for x, y in zip(case.xs, case.ys, strict=True):
        x[0, :, :-1], x[2, :-1] = y[:, 1:] != y[:, :-1], y[1:] != y[:-1]
        x[0, 0, 0] = 1 - x[0, 0, 0]
    seen = []

    def stop_after_the_first_fit(bounds, state):
        seen.append(bounds)
        return reason if any(earlier.status != "running" for earlier in seen[:-1]) else None

    with open_training_set(case.problem, case.xs, case.ys, Workers()) as training_set:
        relaxed = {"relaxed": np.array(True)}  # whether the oracle meets a half-label is luck
        stopped = solve(training_set, Settings(100, "one-slack"), relaxed, stop_after_the_first_fit)
    assert stopped.certificate.status == reason
    assert len(seen) == len(stopped.history) + 1
    assert seen[-1].seconds > seen[-2].seconds
    assert stopped.certificate.dual <= case.optimum(100)[1]


def test_fits_run_blas_on_one_thread_and_restore_it():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    case, during = class_case(), set()
    with threadpool_limits(2):
        before = threads()
        for svm in (StructuredSVM(case.problem, tol=0.5), CrammerSingerSVM(tol=0.5)):
            svm.set_params(callback=lambda bounds: during.update(threads())).fit(case.xs, case.ys)
        assert (during, threads()) == ({1}, before)


@pytest.mark.parametrize("make", [grid_case, box_case])
def test_arrays_changed_in_place_are_read_again(make):
    case = make()
    x, y = np.asfortranarray(case.xs[0]), case.ys[0]
    w = np.abs(case.feature(x, y))
    case.problem.inference(x, w)
    x *= 2
    w[-1] = -5
    assert np.array_equal(case.feature(x, y), make().feature(x.copy(), y))
    assert np.array_equal(case.problem.inference(x, w), make().problem.inference(x.copy(), w))


def test_a_refit_leaves_nothing_of_the_other_form():
    case = class_case()
    svm = CrammerSingerSVM().fit(case.xs, case.ys)
    assert not hasattr(svm.set_params(kernel="rbf").fit(case.xs, case.ys), "coef_")
    svm.set_params(kernel="linear").fit(case.xs, case.ys)
    assert not {"dual_coef_", "support_", "support_vectors_"} & set(vars(svm))
    svm = StructuredSVM(case.problem)
    svm.support_ = []
    assert not hasattr(svm.fit(case.xs, case.ys), "support_")
