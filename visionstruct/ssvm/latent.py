"""`LatentSVM`: the estimator for a problem with a hidden part."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from visionstruct.options.checks import check_count, check_positive
from visionstruct.ssvm.cccp import LatentSet
from visionstruct.ssvm.examples import examples_of, losses_of, mean_loss, predictions
from visionstruct.ssvm.latent_problem import Completed, LatentProblem
from visionstruct.ssvm.shortfall import warn_unconverged
from visionstruct.ssvm.solver_estimator import SolverEstimator
from visionstruct.ssvm.solvers import choose_solver
from visionstruct.ssvm.training_set import check_examples
from visionstruct.ssvm.worker_choice import open_workers
from visionstruct.ssvm.workers import single_threaded
from visionstruct.summary import Certificate


@dataclass(frozen=True)
class StepCertificate(Certificate):
    """Bounds on one convex step, in which each example's h is fixed. The optimum over h is not
    certified."""

    covers: str = field(default="the last convex step only", init=False)


class LatentSVM(SolverEstimator):
    """A latent structured SVM. It trains a `LatentProblem` to a local minimum of

        ½‖w‖² + (C/N) Σ_n [max_{y,h} (Δ(y_n, y) + <w, φ(x_n, y, h)>) − max_h <w, φ(x_n, y_n, h)>]

    Each round fixes every training example's h at its best, and solves the convex problem that
    is left, from the last round's solution.

    Parameters
    ----------
    problem : LatentProblem
    C : float, default=1
        The weight of the mean slack.
    max_rounds : int, default=50
        Reaching it gives a warning.
    tol : float, default=0.001
        The relative duality gap of each round. The fit ends when a round gains less than this.
    solver, slack, qp : str
    max_passes, jobs, random_state : int
    scheduler, verbose, callback : optional
        As for `StructuredSVM`, in each round.
    max_time : float or None, default=None
        A limit on the seconds of all rounds together.

    Attributes
    ----------
    w_ : ndarray
    latent_ : list
        Each training example's h in the last round.
    objectives_ : tuple of float
        The convex objective after each round. It bounds the objective above, and with exact
        oracles it never rises.
    certificate_ : Certificate
        It covers the last convex step only, as do `primal_`, `dual_` and `history_`.

    Examples
    --------
    Which way up is each vector? The two classes lie along the two axes, pointing either way.

    >>> import numpy as np
    >>> from visionstruct import LatentProblem
    >>> class Flips(LatentProblem):
    ...     def joint_feature(self, x, y, h):
    ...         return h * np.outer(np.eye(2)[y], x).ravel()
    ...     def loss(self, y_true, y):
    ...         return float(y != y_true)
    ...     def initial_latent(self, x, y):
    ...         return 1
    ...     def latent_inference(self, x, y, w):
    ...         return 1 if w @ self.joint_feature(x, y, 1) >= 0 else -1
    ...     def inference(self, x, w, bonus=0):
    ...         y = int(np.argmax(abs(w.reshape(2, -1) @ x) + bonus))
    ...         return y, self.latent_inference(x, y, w)
    ...     def loss_augmented_inference(self, x, y_true, w):
    ...         return self.inference(x, w, bonus=np.arange(2) != y_true)
    >>> X = np.array([[1, 0], [1, 0], [1, 0], [1, 0], [-1, 0], [0, 1]])
    >>> svm = LatentSVM(Flips(), C=10).fit(X, [0, 0, 0, 0, 0, 1])
    >>> svm.predict_latent([[-2, 0], [0, -2]])
    [(0, -1), (1, -1)]
    """

    rescaling = "margin"
    warm_start = False

    def __init__(
        self,
        problem: LatentProblem,
        C: float = 1.0,
        *,
        max_rounds: int = 50,
        tol: float = 1e-3,
        solver: str = "auto",
        slack: str = "linear",
        qp: str = "builtin",
        max_passes: int = 10_000,
        max_time: float | None = None,
        jobs: int = 1,
        scheduler: Any = None,
        verbose: bool = False,
        callback: Callable[[Certificate], object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.problem = problem
        self.C = C
        self.max_rounds = max_rounds
        self.tol = tol
        self.solver = solver
        self.slack = slack
        self.qp = qp
        self.max_passes = max_passes
        self.max_time = max_time
        self.jobs = jobs
        self.scheduler = scheduler
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> "LatentSVM":
        """Train by the concave-convex procedure.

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
        check_positive("C", self.C)
        settings = self._settings()
        check_count("max_rounds", self.max_rounds)
        X, Y = examples_of(X), examples_of(Y)
        check_examples(Completed(self.problem), X, Y, settings)
        solver = choose_solver(settings, cluster=self.scheduler is not None)
        settings = replace(settings, solver=solver)
        objectives: list[float] = []
        with (
            single_threaded(),
            open_workers(self.jobs, self.scheduler) as workers,
            settings.deadline.ended_by_ctrl_c(),
        ):
            examples = LatentSet.of(self.problem, X, Y, workers, sample_weight)
            for latest in examples.rounds(settings, None, self._observer()):
                objectives.append(latest.solution.certificate.primal)
                if not latest.is_last and len(objectives) == self.max_rounds:
                    warn_unconverged(
                        f"the latent variables were still changing at the limit of "
                        f"{self.max_rounds} rounds. Raise max_rounds",
                        stacklevel=2,
                    )
                    break
        solution, self.C_ = latest.solution, settings.C
        self.w_, self.objectives_ = solution.w, tuple(objectives)
        self.latent_ = [h for _, h in latest.truths]
        history = tuple(StepCertificate(**vars(bounds)) for bounds in solution.history)
        self._record(replace(solution, history=history), settings, None)
        return self

    def predict(self, X: Any) -> list[Any]:
        """Predict the best output y of each input, without its latent value.

        Parameters
        ----------
        X : list of inputs

        Returns
        -------
        list of outputs
        """
        return [y for y, _ in self.predict_latent(X)]

    def predict_latent(self, X: Any) -> list[tuple[Any, Any]]:
        """Predict the best output and latent value, (y, h), of each input."""
        check_is_fitted(self, "w_")
        return predictions(Completed(self.problem), examples_of(X), self.w_)

    def score(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Measure the mean loss.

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
        return -mean_loss(
            losses_of(self.problem.loss, examples_of(Y), self.predict(X)), sample_weight
        )
