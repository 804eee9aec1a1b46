"""`CrammerSingerSVM`: multiclass classification of feature arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from visionstruct.classify.repeats import distinct, may_repeat
from visionstruct.classify.solvers import class_trial, support_pairs
from visionstruct.errors import DataError
from visionstruct.options.checks import check_positive
from visionstruct.problems.class_costs import cost_matrix
from visionstruct.ssvm.gram import DEFAULT_CACHE_MB, Gram
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS, Kernel, resolve_kernel
from visionstruct.ssvm.solver_estimator import SolverEstimator
from visionstruct.ssvm.solvers import choose_solver
from visionstruct.ssvm.training_set import checked_weights
from visionstruct.ssvm.workers import single_threaded
from visionstruct.summary import Certificate


class CrammerSingerSVM(ClassifierMixin, SolverEstimator):
    """A Crammer-Singer multiclass SVM on feature vectors, which minimises ½‖W‖² + (C/N) Σ ξ_n.

    Parameters
    ----------
    C : float or "auto", default="auto"
        The weight of the mean slack. scikit-learn's and liblinear's C is this C/N. "auto" chooses
        it on held-out examples.
    solver : {"auto", "n-slack", "one-slack", "frank-wolfe"}, default="auto"
        "auto" is dual coordinate ascent where that applies.
    kernel : {"linear", "chi2", "intersection", "rbf"} or callable, default="linear"
        A callable takes two arrays of rows, and returns the matrix of their products.
    gamma : float or None, default=None
        The width of "rbf". By default, 1/gamma is the features' total variance.
    loss : {"zero-one", "hierarchical"}, dict or array, default="zero-one"
        A tree as `{child: parent}`, or `costs[true, predicted]` over the sorted classes.
    fit_intercept : bool, default=False
        Add a constant feature. Its weight is regularised, as in liblinear.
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
    verbose : bool, default=False
        Print each C that is tried, and the passes with their objective and gap.
    callback : callable or None, default=None
        Called with a `Certificate` after each pass.
    random_state : int, default=0
        Seeds the order in which examples are visited, and the choice of held-out ones.

    Attributes
    ----------
    C_ : float
        As given or chosen.
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, features)
        Without a kernel only.
    intercept_ : ndarray of shape (classes,)
    dual_coef_ : ndarray of shape (classes, support vectors)
    support_vectors_ : ndarray of shape (support vectors, features)
    support_ : list of (example, class, alpha)
        These three with a kernel only.
    primal_, dual_ : float
        Bounds on the optimum, from above and from below.
    certificate_ : Certificate
        Those bounds, their gap, and why the fit ended.
    history_ : tuple of Certificate
        One for each pass.

    Examples
    --------
    >>> svm = CrammerSingerSVM().fit([[1, 0], [0, 1], [-1, -1]], ["a", "b", "c"])
    >>> svm.predict([[0.1, 2]]).tolist()
    ['b']
    """

    def __init__(
        self,
        C: float | str = "auto",
        *,
        solver: str = "auto",
        kernel: str | Kernel = "linear",
        gamma: float | None = None,
        loss: Any = "zero-one",
        slack: str = "linear",
        rescaling: str = "margin",
        qp: str = "builtin",
        fit_intercept: bool = False,
        tol: float = 1e-3,
        max_passes: int = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        cache_mb: float = DEFAULT_CACHE_MB,
        verbose: bool = False,
        callback: Callable[[Certificate], object] | None = None,
        random_state: int = 0,
    ) -> None:
        self.C = C
        self.solver = solver
        self.kernel = kernel
        self.gamma = gamma
        self.loss = loss
        self.slack = slack
        self.rescaling = rescaling
        self.qp = qp
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_passes = max_passes
        self.max_time = max_time
        self.warm_start = warm_start
        self.cache_mb = cache_mb
        self.verbose = verbose
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> "CrammerSingerSVM":
        """Train the weights.

        Parameters
        ----------
        X : array of shape (examples, features)
        y : array of shape (examples,)
        sample_weight : array of shape (examples,), optional
            Weights the mean slack, so that at the same C a weight of 2 is an example given twice.

        Returns
        -------
        self
        """
        settings = self._settings()
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        if y.dtype.kind not in "biu":  # skipped for integers, since it takes a tenth of a small fit
            check_classification_targets(y)
        given = checked_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[given > 0])
        labels = np.searchsorted(self.classes_, y)
        if len(self.classes_) < 2:
            raise DataError(
                f"training needs two classes or more; got one class, {self.classes_[0]!r}"
            )
        costs = cost_matrix(self.loss, self.classes_.tolist())
        self.kernel_ = None
        if self.kernel != "linear":
            self.kernel_ = resolve_kernel(
                self.kernel, X, self.gamma, None if sample_weight is None else given
            )
        gram, merged, shares = None, None, given
        if sample_weight is not None or may_repeat(X):
            merged = distinct(X, labels, given)
            X, labels, shares = X[merged.examples], labels[merged.examples], merged.weights
        if self.kernel_:
            check_positive("cache_mb", self.cache_mb)
            gram = Gram(X, self.kernel_, self.cache_mb, float(self.fit_intercept))
        elif self.fit_intercept:
            X = np.column_stack([X, np.ones(len(X), X.dtype)])
        settings = replace(
            settings, solver=choose_solver(settings, kernel=bool(gram), classes=True)
        )
        data = X, labels, shares, costs, bool(gram), settings.solver
        with single_threaded():
            trial = class_trial(gram or X, labels, costs, shares)
            solution = self._train(trial, settings, self._warm_state(data))
        weights = solution.w.reshape(len(costs), -1)
        self._forget("coef_", "dual_coef_", "support_", "support_vectors_")
        if gram:
            used = weights.any(axis=0)
            self.support_vectors_, self.dual_coef_ = X[used], weights[:, used]
            # Repeated examples share their multiplier, in proportion to their weights.
            own = weights[:, merged.kinds] * given / shares[merged.kinds] if merged else weights
            self.support_ = support_pairs(own, self.classes_.tolist())
            self.intercept_ = weights.sum(axis=1) * self.fit_intercept
        else:
            self.coef_ = weights[:, : self.n_features_in_]
            self.intercept_ = weights[:, self.n_features_in_ :].sum(axis=1)
        self._record(solution, settings, data)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each class.

        Parameters
        ----------
        X : array of shape (examples, features)

        Returns
        -------
        array of shape (examples, classes)
            With two classes it is (examples,): the second's score less the first's.
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array of shape (examples, features)

        Returns
        -------
        array of shape (examples,)
        """
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "intercept_")
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        if self.kernel_ is None:
            return X @ self.coef_.T + self.intercept_
        return Gram(self.support_vectors_, self.kernel_).at(X, self.dual_coef_.T) + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.kernel in HISTOGRAM_KERNELS
        return tags
