"""`StructuredSVM`: the solvers behind scikit-learn's conventions."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from visionstruct.errors import DataError, ModelError
from visionstruct.options.checks import check_positive
from visionstruct.persistence.archive import is_storable, write_archive
from visionstruct.ssvm.gram import DEFAULT_CACHE_MB
from visionstruct.ssvm.joint_kernel import AtomProblem, PairSpace
from visionstruct.ssvm.master import State
from visionstruct.ssvm.problem import for_each_example, labelling_of, provides, require
from visionstruct.ssvm.saved import SavedSVM
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Observer, Solution, solve, warn_if_short
from visionstruct.ssvm.training_set import (
    check_examples,
    checked_weights,
    fitted_problem,
    open_training_set,
)
from visionstruct.ssvm.workers import open_workers, single_threaded
from visionstruct.summary import Certificate, Status

_NOT_SAVED = ("problem", "scheduler", "callback")


class SolverEstimator(BaseEstimator):
    """What the estimators on arrays share: settings, warm starts and the certificate."""

    C: float
    solver: str
    slack: str
    rescaling: str
    qp: str
    tol: float
    max_passes: int
    max_time: float | None
    warm_start: bool
    callback: Callable[[Certificate], object] | None
    random_state: int

    def _settings(self) -> Settings:
        if self.max_time is not None:
            check_positive("max_time", self.max_time)
        choices = self.solver, self.slack, self.rescaling
        limits = self.tol, self.max_passes
        return Settings(self.C, *choices, *limits, self.random_state, self.qp, check_oracle=True)

    def _forget(self, *attributes: str) -> None:
        """Drop what an earlier fit set, and this one may not."""
        for name in attributes:
            self.__dict__.pop(name, None)

    def _observer(self) -> Observer:
        def observe(certificate: Certificate, state: object) -> Status | None:
            if self.callback:
                self.callback(certificate)
            late = self.max_time is not None and certificate.seconds >= self.max_time
            return "max_time" if late else None

        return observe

    def _warm_state(self, data: Any) -> State | None:
        """The last working set. Its planes hold only for the same problem, data and slack form."""
        state, earlier = self.__dict__.pop("_warm", (None, None))
        return state if self.warm_start and state and earlier == self._fingerprint(data) else None

    def _fingerprint(self, data: Any) -> bytes:
        # cloudpickle, since a problem may hold lambdas. The bytes are only hashed.
        return hashlib.sha256(
            cloudpickle.dumps((data, self.slack, self.rescaling, self.qp))
        ).digest()

    def _set_certificate(self, history: tuple[Certificate, ...]) -> None:
        self.certificate_, self.history_ = history[-1], history
        self.primal_, self.dual_ = history[-1].primal, history[-1].dual

    def _record(self, solution: Solution, data: Any) -> None:
        self._set_certificate(solution.history)
        if self.warm_start:
            self._warm = solution.state, self._fingerprint(data)
        warn_if_short(solution.certificate)


class StructuredSVM(SolverEstimator):
    """Minimises ½‖w‖² + (C/N) Σ ξ_n for a `Problem`.

    Parameters
    ----------
    problem : Problem
        A model of `visionstruct.problems`, or your own.
    C : float, default=1
        The weight of the mean slack. pystruct's and liblinear's C is this C/N.
    solver : {"auto", "n-slack", "one-slack", "frank-wolfe"}, default="auto"
        "auto" is one-slack for a problem with `batch_joint_feature`, and otherwise n-slack.
    slack : {"linear", "squared"}, default="linear"
        Whether ξ or ξ² is summed.
    rescaling : {"margin", "slack"}, default="margin"
        Whether the loss adds to a violation or multiplies it.
    qp : {"builtin", "cvxopt"}, default="builtin"
        What solves the QPs of n-slack and one-slack. cvxopt is slower.
    tol : float, default=0.001
        The relative duality gap at which to stop.
    max_passes : int, default=10000
    max_time : float or None, default=None
        Limits on the passes over the data, and on the seconds. Reaching one gives a warning.
    warm_start : bool, default=False
        Start from the last fit's constraints, if the data are the same.
    cache_mb : float, default=1024
        The memory for kernel values.
    jobs : int, default=1
        Processes that run the oracle; -1 is one for each core. It never changes the model.
    scheduler : str, distributed.Client or None, default=None
        A Dask cluster to run the oracle on.
    callback : callable or None, default=None
        Called with a `Certificate` after each pass.
    random_state : int, default=0
        Seeds the order in which examples are visited.

    Attributes
    ----------
    w_ : ndarray or callable
        The weights or, with a joint kernel, the score function `w_(x, y)`.
    problem_ : Problem
        A built-in problem with what the data settle filled in, or your own as it is.
    unary_weights_, bias_, pairwise_weights_ : ndarray
        With a ready model only: the parts of `w_`, in the shapes that its `help` gives.
    support_ : list of (example, labelling, alpha)
        With a joint kernel only.
    primal_, dual_ : float
        Bounds on the optimum, from above and from below.
    certificate_ : Certificate
        Those bounds, their gap, and why the fit ended.
    history_ : tuple of Certificate
        One for each pass.

    Examples
    --------
    >>> from visionstruct.problems import Multiclass
    >>> svm = StructuredSVM(Multiclass(2), C=10).fit([[-1.0], [1.0]], [0, 1])
    >>> svm.predict([[-2.0], [3.0]]), svm.certificate_.status
    ([0, 1], 'converged')
    """

    def __init__(
        self,
        problem: Any,
        C: float = 1.0,
        *,
        solver: str = "auto",
        slack: str = "linear",
        rescaling: str = "margin",
        qp: str = "builtin",
        tol: float = 1e-3,
        max_passes: int = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        cache_mb: float = DEFAULT_CACHE_MB,
        jobs: int = 1,
        scheduler: Any = None,
        callback: Callable[[Certificate], object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.problem = problem
        self.C = C
        self.solver = solver
        self.slack = slack
        self.rescaling = rescaling
        self.qp = qp
        self.tol = tol
        self.max_passes = max_passes
        self.max_time = max_time
        self.warm_start = warm_start
        self.cache_mb = cache_mb
        self.jobs = jobs
        self.scheduler = scheduler
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> StructuredSVM:
        """`sample_weight` makes the mean slack a weighted one, so that at the same C a weight of
        2 is an example given twice."""
        settings = self._settings()
        self._forget("support_")
        X, Y = examples_of(X), examples_of(Y)
        check_examples(self.problem, X, Y, settings)
        weights = checked_weights(sample_weight, len(Y))
        fitted = fitted_problem(self.problem, X, Y)
        kernel = provides(self.problem, "joint_kernel")
        preferred = "one-slack" if provides(self.problem, "batch_joint_feature") else "n-slack"
        solver = settings.choose_solver(
            kernel=kernel, cluster=self.scheduler is not None, preferred=preferred
        )
        settings = replace(settings, solver=solver)
        data = self.problem, X, Y, weights, solver
        warm = self._warm_state(data)
        problem, space = fitted, None
        if kernel:
            check_positive("cache_mb", self.cache_mb)
            space = self._space if warm else PairSpace(problem, X, Y, self.cache_mb)
            problem, X = AtomProblem(space), range(len(Y))
        with (
            single_threaded(),
            # The atoms of a joint kernel live in this process.
            open_workers(1 if kernel else self.jobs, self.scheduler) as workers,
            open_training_set(problem, X, Y, workers, space, weights) as training_set,
        ):
            solution = solve(training_set, settings, warm, self._observer())
        self.problem_ = fitted
        self.w_: Any = space.weights(solution.w) if space else solution.w
        if space:
            self.support_ = space.support(solution.w)
        if space and self.warm_start:
            self._space: PairSpace = space
        self._record(solution, data)
        return self

    @property
    def unary_weights_(self) -> np.ndarray:
        return self._named_weights()[0]

    @property
    def bias_(self) -> np.ndarray:
        return self._named_weights()[1]

    @property
    def pairwise_weights_(self) -> np.ndarray:
        return self._named_weights()[2]

    def _named_weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        check_is_fitted(self, "w_")
        if not provides(self.problem_, "named_weights"):
            raise AttributeError("only a ready model has named weights; yours are in w_")
        return self.problem_.named_weights(self.w_)

    def predict(self, X: Any) -> list[Any]:
        check_is_fitted(self, "w_")
        X, problem = examples_of(X), self._predicting_problem()
        if provides(problem, "batch_inference"):
            return [labelling_of(y) for y in problem.batch_inference(X, self.w_)]
        require(problem, ["inference"], "prediction")
        return [labelling_of(problem.inference(x, self.w_)) for x in X]

    def score(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The negated mean loss, so that greater is better."""
        predicted = self.predict(X)
        return -mean_loss(self._predicting_problem().loss, examples_of(Y), predicted, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `visionstruct.load`. The problem must be a built-in one."""
        check_is_fitted(self, "w_")
        if not (is_storable(self.problem) and is_storable(self.problem_)):
            raise ModelError(
                "a model file holds no code, so it cannot hold your "
                f"{type(self.problem_).__name__}; keep `w_` with numpy.save"
            )
        given = self.get_params(deep=False)
        parameters = {name: given[name] for name in given if name not in _NOT_SAVED}
        problem = self.problem.as_plain_values()
        saved = SavedSVM(problem, self.problem_, parameters, self.w_, self.history_)
        write_archive(Path(path), "model", saved)

    @classmethod
    def from_record(cls, saved: SavedSVM) -> StructuredSVM:
        svm = cls(saved.problem)
        known = svm.get_params(deep=False)
        svm.set_params(**{name: v for name, v in saved.parameters.items() if name in known})
        svm.problem_, svm.w_ = saved.fitted_problem, saved.w
        svm._set_certificate(saved.history)
        return svm

    def _predicting_problem(self) -> Any:
        built_in = provides(self.problem, "fitted_to")
        return getattr(self, "problem_", self.problem) if built_in else self.problem


def mean_loss(
    loss: Callable[[Any, Any], float], ys: Any, predicted: list[Any], weights: ArrayLike | None
) -> float:
    if len(ys) != len(predicted):
        raise DataError(f"got {len(predicted)} inputs but {len(ys)} outputs")
    return float(
        np.average(for_each_example(loss, ys, predicted), weights=checked_weights(weights, len(ys)))
    )


def examples_of(data: Any) -> Any:
    if sparse.issparse(data):
        rows = sparse.csr_array(data)
        return [rows[[index]] for index in range(rows.shape[0])]
    if hasattr(data, "__array__"):
        return np.asarray(data)
    return list(data)
