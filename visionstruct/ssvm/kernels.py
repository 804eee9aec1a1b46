"""Base kernels. Each takes two arrays of row vectors and returns the matrix of their products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from visionstruct.errors import DataError
from visionstruct.options.checks import check_choice, check_positive
from visionstruct.persistence.archive import storable
from visionstruct.persistence.compiled_cache import njit

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
KERNEL_NAMES = ("linear", "chi2", "intersection", "rbf")


@storable("additive-kernel/1")
@dataclass(frozen=True)
class _Additive:
    """A sum over dimensions of one function of two numbers.

    Parameters
    ----------
    name : {"linear", "chi2", "intersection"}
        Σ ab, Σ 2ab / (a + b) or Σ min(a, b). The last two refuse negative features.

    Examples
    --------
    >>> intersection(np.array([[1, 3]]), np.array([[2, 2]]))
    array([[3.]])
    """

    name: str

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if self.name == "linear":
            return _doubles(a) @ _doubles(b).T
        return _additive(histograms(a, self.name), histograms(b, self.name), self.name == "chi2")


linear = _Additive("linear")  # Σ ab
chi2 = _Additive("chi2")  # Σ 2ab / (a + b), which is neither of scikit-learn's χ² functions
intersection = _Additive("intersection")  # Σ min(a, b)
HISTOGRAM_KERNELS = ("chi2", "intersection", chi2, intersection)


@storable("rbf-kernel/1")
@dataclass(frozen=True)
class RBF:
    """The Gaussian kernel, exp(−gamma ‖a − b‖²).

    Parameters
    ----------
    gamma : float
        The inverse of the squared distance at which the kernel has fallen to 1/e.

    Examples
    --------
    >>> RBF(gamma=0.5)(np.zeros((1, 2)), np.ones((1, 2))).round(3)
    array([[0.368]])
    """

    gamma: float

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = _doubles(a), _doubles(b)
        distances = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * (a @ b.T)
        return np.exp(-self.gamma * np.maximum(distances, 0))


@dataclass(frozen=True)
class SumKernel:
    """A sum of kernels, each on its own columns.

    Parameters
    ----------
    terms : sequence of (kernel, columns)
        `columns` is a slice or a list of column numbers.

    Examples
    --------
    >>> rows = np.array([[2.0, 3.0]])
    >>> SumKernel([(intersection, slice(0, 1)), (linear, [1])])(rows, rows)
    array([[11.]])
    """

    terms: Sequence[tuple[Kernel, slice | Sequence[int] | np.ndarray]]

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        products = [kernel(a[:, columns], b[:, columns]) for kernel, columns in self.terms]
        return np.sum(products, axis=0)


@dataclass(frozen=True)
class FactorKernel:
    """A joint kernel that sums over the factors of two labelled inputs.

    Parameters
    ----------
    terms : sequence of (factors, kernel)
        `factors(x, y)` returns a feature row and an integer state for every factor. The term is
        Σ_f Σ_g kernel(row_f, row_g) [state_f = state_g].

    Examples
    --------
    >>> nodes = FactorKernel([(lambda x, y: (x, y), linear)])
    >>> nodes(np.eye(2), [0, 1], np.eye(2), [0, 0])
    1.0
    """

    terms: Sequence[tuple[Callable[[Any, Any], tuple[Any, Any]], Kernel]]

    def __call__(self, x: Any, y: Any, other_x: Any, other_y: Any) -> float:
        total = 0.0
        for factors, kernel in self.terms:
            (rows, states), (other_rows, other_states) = factors(x, y), factors(other_x, other_y)
            total += kernel(rows, other_rows)[np.equal.outer(states, other_states)].sum()
        return float(total)


def resolve_kernel(
    kernel: str | Kernel,
    points: np.ndarray,
    gamma: float | None = None,
    weights: np.ndarray | None = None,
) -> Kernel:
    """Turn a kernel's name into a kernel. RBF's gamma defaults to 1 / the total variance."""
    if callable(kernel):
        return kernel
    check_choice("kernel", kernel, KERNEL_NAMES)
    if kernel != "rbf":
        return _Additive(kernel)
    if gamma is None:
        if weights is None:
            variances = points.var(axis=0, dtype=float)
        else:
            variances = np.average((points - np.average(points, 0, weights)) ** 2, 0, weights)
        return RBF(1 / (float(variances.sum()) or 1))
    check_positive("gamma", gamma)
    return RBF(float(gamma))


def histograms(points: np.ndarray, kernel: str) -> np.ndarray:
    points = _doubles(points)
    if points.min(initial=0) < 0:
        raise DataError(
            f"Negative values in data: the {kernel} kernel needs histograms, and got "
            f"{points.min():.3g}; the rbf kernel takes signed features"
        )
    return points


def _doubles(points: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points, dtype=float)


@njit(nogil=True, fastmath=True, error_model="numpy")
def _additive(a: np.ndarray, b: np.ndarray, harmonic: bool) -> np.ndarray:
    products = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            total = 0.0
            if harmonic:
                for d in range(a.shape[1]):
                    total += 2 * a[i, d] * b[j, d] / (a[i, d] + b[j, d] + 1e-300)
            else:
                for d in range(a.shape[1]):
                    total += min(a[i, d], b[j, d])
            products[i, j] = total
    return products
