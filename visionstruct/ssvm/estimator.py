"""`StructuredSVM`: the solvers behind scikit-learn's conventions."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from visionstruct.errors import ModelError
from visionstruct.options.checks import check_count, check_positive
from visionstruct.persistence.archive import is_storable, write_archive
from visionstruct.ssvm.examples import (
    Coding,
    examples_of,
    mean_loss,
    predictions,
    training_examples,
)
from visionstruct.ssvm.gram import DEFAULT_CACHE_MB
from visionstruct.ssvm.joint_kernel import PairSpace
from visionstruct.ssvm.problem import for_each_example, provides, require
from visionstruct.ssvm.saved import SavedSVM
from visionstruct.ssvm.solver_estimator import SolverEstimator
from visionstruct.ssvm.solvers import choose_solver
from visionstruct.ssvm.training import Training
from visionstruct.ssvm.vectors import widen
from visionstruct.ssvm.worker_choice import open_workers
from visionstruct.ssvm.workers import single_threaded
from visionstruct.summary import Certificate

_NOT_SAVED = ("problem", "scheduler", "callback")


class StructuredSVM(SolverEstimator):
    """A structured SVM, which minimises ½‖w‖² + (C/N) Σ ξ_n for a `Problem`.

    Parameters
    ----------
    problem : Problem
        A model of `visionstruct.problems`, or your own.
    C : float or "auto", default="auto"
        The weight of the mean slack. pystruct's and liblinear's C is this C/N. "auto" chooses it
        on held-out examples.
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
        Limits on the passes over the data, and on the seconds. Reaching one gives a warning,
        and the best weights so far. So does Ctrl-C.
    warm_start : bool, default=False
        Start from the last fit's constraints, if the data are the same.
    cache_mb : float, default=1024
        The memory for kernel values.
    jobs : int, default=1
        Processes that run the oracle; -1 is one for each core. It never changes the model.
    scheduler : str, distributed.Client or None, default=None
        A Dask cluster to run the oracle on.
    verbose : bool, default=False
        Print each C that is tried, and the passes with their objective and gap.
    callback : callable or None, default=None
        Called with a `Certificate` after each pass.
    random_state : int, default=0
        Seeds the order in which examples are visited, and the choice of held-out ones.

    Attributes
    ----------
    w_ : ndarray or callable
        The weights or, with a joint kernel, the score function `w_(x, y)`.
    C_ : float
        As given or chosen.
    classes_ : ndarray
        With a ready model only: the label of each state.
    feature_names_ : tuple of str
        With feature dicts only: the name of each row of `unary_weights_`.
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

    _coding = Coding()

    def __init__(
        self,
        problem: Any,
        C: float | str = "auto",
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
        verbose: bool = False,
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
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> StructuredSVM:
        """Train the weights.

        Parameters
        ----------
        X : list of inputs
        Y : list of outputs
        sample_weight : array of shape (examples,), optional
            Weights the mean slack, so that at the same C a weight of 2 is an example given twice.

        Returns
        -------
        self
        """
        settings = self._settings()
        examples = training_examples(self.problem, X, Y, sample_weight, settings)
        kernel = provides(self.problem, "joint_kernel")
        solver = choose_solver(
            settings,
            kernel=kernel,
            cluster=self.scheduler is not None,
            sums=provides(self.problem, "batch_joint_feature"),
        )
        settings = replace(settings, solver=solver)
        data = self.problem, examples.xs, examples.ys, examples.weights, solver
        warm, space = self._warm_state(data), None
        if kernel:
            check_positive("cache_mb", self.cache_mb)
            problem, xs, ys = examples.problem, examples.xs, examples.ys
            space = self._space if warm else PairSpace(problem, xs, ys, self.cache_mb)
        # The atoms of a joint kernel live in this process.
        with single_threaded(), open_workers(1 if kernel else self.jobs, self.scheduler) as workers:
            trial = Training(examples, settings, workers, space).trial()
            solution = self._train(trial, settings, warm)
        self._forget("support_", "_space")
        self._set_problem(examples.problem, examples.coding)
        w = widen(solution.w, space.dimension(0)) if space else solution.w
        self.w_: Any = space.weights(w) if space else w
        if space:
            self.support_ = space.support(w)
        if space and self.warm_start:
            self._space: PairSpace = space
        self._record(solution, settings, data)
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
        """Predict the output with the highest score for each input.

        Parameters
        ----------
        X : list of inputs

        Returns
        -------
        list of outputs
        """
        return [self._coding.decoded(y) for y in self._states(X)]

    def predict_top(self, X: Any, k: int = 5) -> list[list[tuple[Any, float]]]:
        """Predict the k best outputs of each input.

        `Chain` and `Multiclass` have them, and so has a problem with `top_labellings(x, w, k)`.

        Parameters
        ----------
        X : list of inputs
        k : int

        Returns
        -------
        list of lists of (output, score)
            Best first, and fewer than k if there are no more.
        """
        check_count("k", k)
        found = self._ask("top_labellings", "predict_top", X, k)
        return [[(self._coding.decoded(y), score) for y, score in best] for best in found]

    def decision_function(self, X: Any) -> list[np.ndarray]:
        """Compute max-marginals: the best score with each node in each state.

        The ready models have them, and so has a problem with `max_marginals(x, w)`.

        Parameters
        ----------
        X : list of inputs

        Returns
        -------
        list of arrays of shape (nodes, states)
            The states are in the order of `classes_`.
        """
        return self._ask("max_marginals", "decision_function", X)

    def score(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Measure the mean loss, over the examples that have any label.

        Parameters
        ----------
        X : list of inputs
        Y : list of outputs
        sample_weight : array of shape (examples,), optional

        Returns
        -------
        float
            The negated loss, so that greater is better.
        """
        found = self._states(X)
        losses = self._coding.losses(self._predicting_problem(), examples_of(Y), found)
        return -mean_loss(losses, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `visionstruct.load`. The problem must be a built-in one.

        Parameters
        ----------
        path : path
        """
        check_is_fitted(self, "w_")
        if not (is_storable(self.problem) and is_storable(self.problem_)):
            raise ModelError(
                "a model file holds no code, so it cannot hold your "
                f"{type(self.problem_).__name__}; keep `w_` with numpy.save"
            )
        given = self.get_params(deep=False)
        parameters = {name: given[name] for name in given if name not in _NOT_SAVED}
        problem = self.problem.as_plain_values()
        names = self._coding.feature_names
        fit = self.w_, self.history_, self.C_, getattr(self, "classes_", None), names
        saved = SavedSVM(problem, self.problem_, parameters, *fit)
        write_archive(Path(path), "model", saved)

    @classmethod
    def from_record(cls, saved: SavedSVM) -> StructuredSVM:
        svm = cls(saved.problem)
        known = svm.get_params(deep=False)
        svm.set_params(**{name: v for name, v in saved.parameters.items() if name in known})
        svm._set_problem(
            saved.fitted_problem, svm.problem.coding(saved.classes, saved.feature_names)
        )
        svm.w_, svm.C_ = saved.w, saved.C
        svm._set_certificate(saved.history)
        return svm

    def _set_problem(self, problem: Any, coding: Coding) -> None:
        self.problem_, self._coding = problem, coding
        self._forget("classes_", "feature_names_")
        if coding.classes is not None:
            self.classes_ = coding.classes
        if coding.feature_names is not None:
            self.feature_names_ = coding.feature_names

    def _predicting_problem(self) -> Any:
        built_in = provides(self.problem, "fitted_to")
        return getattr(self, "problem_", self.problem) if built_in else self.problem

    def _states(self, X: Any) -> list[Any]:
        check_is_fitted(self, "w_")
        return predictions(self._predicting_problem(), self._coding.inputs(examples_of(X)), self.w_)

    def _ask(self, method: str, purpose: str, X: Any, *arguments: Any) -> list[Any]:
        check_is_fitted(self, "w_")
        problem, xs = self._predicting_problem(), self._coding.inputs(examples_of(X))
        require(problem, [method], purpose)
        return for_each_example(lambda x: getattr(problem, method)(x, self.w_, *arguments), xs)
