"""The time limit, Ctrl-C, the progress report, and what a fit says when it ends short."""

import signal

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from small_models import noisy_chains
from small_problems import class_case

from visionstruct import CrammerSingerSVM, Problem, StructuredSVM, kernels
from visionstruct.problems import Chain, Multiclass
from visionstruct.ssvm import deadline, interior_point

CASE = class_case(count=120)


class Clocked(Problem):
    """Each oracle call takes a second of a pretended clock. One of them may meet Ctrl-C."""

    def __init__(self, interrupt_at=None):
        self.now, self.interrupt_at = 0, interrupt_at
        self.joint_feature, self.loss = CASE.problem.joint_feature, CASE.problem.loss

    def inference(self, x, w, bonus=0):
        self.now += 1
        if self.now == self.interrupt_at:
            raise KeyboardInterrupt
        scores = [w(x, y) for y in range(3)] if callable(w) else w.reshape(3, -1) @ x
        return int(np.argmax(np.add(scores, bonus)))

    def loss_augmented_inference(self, x, y_true, w):
        return self.inference(x, w, CASE.problem.costs[y_true])


class ClockedKernel(Clocked):
    joint_kernel = kernels.FactorKernel([(lambda x, y: (x[None], [y]), kernels.RBF(1.0))])


@pytest.mark.parametrize("C", [1000, "auto"])
@pytest.mark.parametrize("seconds", [5, 50, 333])
@pytest.mark.parametrize(
    ("kind", "solver"),
    [(Clocked, s) for s in ("n-slack", "one-slack", "frank-wolfe")] + [(ClockedKernel, "auto")],
)
def test_the_time_limit_is_kept_to_one_oracle_call(kind, solver, seconds, C, monkeypatch):
    problem = kind()
    monkeypatch.setattr(deadline, "_now", lambda: problem.now)
    svm = StructuredSVM(problem, C, solver=solver, tol=1e-9, max_time=seconds)
    with pytest.warns(ConvergenceWarning, match="time limit.*max_time"):
        svm.fit(CASE.xs, CASE.ys)
    assert seconds <= problem.now <= seconds + 1
    assert svm.certificate_.status == "max_time"
    assert len(svm.predict(CASE.xs)) == 120
    if kind is Clocked:
        assert CASE.objective(svm.w_, svm.C_) <= svm.primal_ * (1 + 1e-9)


@pytest.mark.parametrize("solver", ["n-slack", "one-slack", "frank-wolfe"])
def test_ctrl_c_keeps_the_best_weights(solver):
    svm = StructuredSVM(Clocked(interrupt_at=1000), 100, solver=solver, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        svm.fit(CASE.xs, CASE.ys)
    assert svm.certificate_.status == "interrupted"
    assert CASE.objective(svm.w_, 100) == pytest.approx(min(b.primal for b in svm.history_))
    assert svm.primal_ < CASE.objective(0 * svm.w_, 100)


@pytest.mark.parametrize("call", [3, 700])
def test_ctrl_c_while_c_is_chosen_ends_the_fit(call):
    svm = StructuredSVM(problem := Clocked(interrupt_at=call))
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        svm.fit(CASE.xs, CASE.ys)
    assert (problem.now, svm.w_.shape, svm.w_.any()) == (call, (12,), call > 100)


@pytest.mark.parametrize("C", [100, "auto"])
def test_the_signal_itself_lets_the_oracle_call_finish(C):
    """An exception that comes as compiled code returns can crash the process."""

    class Signalled(Clocked):
        def inference(self, x, w, bonus=0):
            if self.now == 499:
                signal.raise_signal(signal.SIGINT)
            return super().inference(x, w, bonus)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(ConvergenceWarning, match="interrupted"):
            svm = StructuredSVM(problem := Signalled(), C, tol=1e-12).fit(CASE.xs, CASE.ys)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert (problem.now, svm.certificate_.status, svm.w_.any()) == (500, "interrupted", True)


@pytest.mark.parametrize("hidden", [False, True])
def test_ctrl_c_in_a_ready_model(hidden):
    def interrupt(bounds):
        if bounds.passes == 3:
            raise KeyboardInterrupt

    X, Y = noisy_chains(30, 0.5)
    given = [np.where(np.arange(12) % 2 * hidden, -1, y) for y in Y]
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        svm = StructuredSVM(Chain(), 100, callback=interrupt).fit(X, given)
    assert (svm.certificate_.passes, svm.score(X, Y) > -4) == (3, True)


@pytest.mark.parametrize("svm", [StructuredSVM(Multiclass()), CrammerSingerSVM()], ids=repr)
def test_verbose_shows_passes_objective_and_gap(svm, capsys):
    svm.fit(CASE.xs, CASE.ys)
    assert capsys.readouterr() == ("", "")
    lines = (svm.set_params(verbose=True).fit(CASE.xs, CASE.ys), capsys.readouterr().out)[1]
    last = svm.certificate_
    assert f"C = {svm.C_:g}: held-out loss" in lines
    assert "pass 1: objective" in lines
    assert f"pass {last.passes}: objective {last.primal:.6g}, gap {last.gap:.2%}" in lines
    assert lines.endswith(f"converged, with C = {svm.C_:g}\n")


def test_a_fit_that_ends_far_off_says_why_and_what_to_try(monkeypatch):
    monkeypatch.setattr(interior_point, "seconds", lambda *sizes: np.inf)
    advice = 'very different sizes, for C=178: try solver="n-slack", standardise them'
    with pytest.warns(ConvergenceWarning, match=advice) as caught:
        StructuredSVM(Multiclass(), 178, solver="frank-wolfe", max_passes=4).fit(
            *load_wine(return_X_y=True)
        )
    assert caught[0].filename == __file__
