"""`CrammerSingerSVM`: multiclass classification of feature arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from visionstruct.classify.solvers import class_solver, open_classes, support_pairs
from visionstruct.errors import DataError
from visionstruct.problems.class_costs import cost_matrix
from visionstruct.ssvm.estimator import SolverEstimator
from visionstruct.ssvm.gram import DEFAULT_CACHE_MB, Gram
from visionstruct.ssvm.kernels import HISTOGRAM_KERNELS, Kernel, resolve_kernel
from visionstruct.ssvm.settings import check_positive
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Certificate


class CrammerSingerSVM(ClassifierMixin, SolverEstimator):
    """Minimises ½‖W‖² + (C/N) Σ ξ_n. scikit-learn's and liblinear's C is this C/N.

    After `fit`: `classes_`, `intercept_`, `primal_`, `dual_`, `certificate_`, `history_`, and
    either `coef_` (classes, features) or, with a kernel, `dual_coef_` (classes, support vectors),
    `support_vectors_` and `support_`. The intercept is the weight of a constant feature, so it is
    regularised.
    """

    def __init__(
        self,
        C: float = 100.0,
        *,
        solver: str = "auto",
        kernel: str | Kernel = "linear",
        gamma: float | None = None,
        loss: Any = "zero-one",
        slack: str = "linear",
        rescaling: str = "margin",
        fit_intercept: bool = False,
        tol: float = 1e-3,
        max_passes: int = 10_000,
        max_time: float | None = None,
        warm_start: bool = False,
        cache_mb: float = DEFAULT_CACHE_MB,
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
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_passes = max_passes
        self.max_time = max_time
        self.warm_start = warm_start
        self.cache_mb = cache_mb
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "CrammerSingerSVM":
        settings = self._settings()
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"training needs two classes or more; got one class, {y[0]!r}")
        costs = cost_matrix(self.loss, self.classes_.tolist())
        gram = None
        self.kernel_ = (
            None if self.kernel == "linear" else resolve_kernel(self.kernel, X, self.gamma)
        )
        if self.kernel_:
            check_positive("cache_mb", self.cache_mb)
            gram = Gram(X, self.kernel_, self.cache_mb, float(self.fit_intercept))
        elif self.fit_intercept:
            X = np.column_stack([X, np.ones(len(X), X.dtype)])
        settings = replace(
            settings, solver=class_solver(settings, kernel=bool(gram), cluster=False)
        )
        data = X, labels, costs, bool(gram), settings.solver
        warm = self._warm_state(data)
        with open_classes(gram or X, labels, costs, Workers()) as solve:
            solution = solve(settings, warm, self._observer())
        weights = solution.w.reshape(len(costs), -1)
        if gram:
            used = weights.any(axis=0)
            self.support_vectors_, self.dual_coef_ = X[used], weights[:, used]
            self.support_ = support_pairs(weights, self.classes_.tolist())
            self.intercept_ = weights.sum(axis=1) * self.fit_intercept
        else:
            self.coef_ = weights[:, : self.n_features_in_]
            self.intercept_ = weights[:, self.n_features_in_ :].sum(axis=1)
        self._record(solution, data)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """A score per class; for two classes, the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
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
