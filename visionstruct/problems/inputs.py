"""Users' features and labels, as the arrays that the built-in models work on."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.errors import ProblemError
from visionstruct.ssvm.vectors import Matrix

UNLABELLED = -1
Features: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix


def numbers(values: object, what: str) -> np.ndarray:
    try:
        array = np.asarray(
            values.toarray() if isinstance(values, sparse.sparray | sparse.spmatrix) else values
        )
        array = array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError):
        raise ProblemError(f"{what} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise ProblemError(f"{what} must be real numbers; got the type {array.dtype}")
    return array


def whole_numbers(values: object, what: str) -> np.ndarray:
    array = numbers(values, what)
    if array.dtype.kind == "f" and not (np.isfinite(array) & (array == np.floor(array))).all():
        raise ProblemError(f"{what} must be whole numbers, and not NaN")
    return array.astype(np.int64, copy=False)


def feature_rows(x: Features, what: str, features: int | None = None) -> Matrix:
    """Check and return a matrix with a row for each `what`, which is "position" or "node".

    It may have no rows only if the number of `features` is given.

    With a number of `features`, there may be no rows.
    """
    rows = _matrix(x)
    if rows.shape[:1] == (0,):
        if features is not None:
            return np.zeros((0, features))
        raise ProblemError(f"the input is empty; it needs at least one {what}")
    if rows.ndim != 2:
        raise ProblemError(
            f"the features must have the shape ({what}s, features); got {rows.shape}"
        )
    return rows


def feature_row(x: Features) -> Matrix:
    """Check and return one vector of features, as a matrix of one row."""
    row = _matrix(x)
    if row.ndim == 1:
        return row[None] if isinstance(row, np.ndarray) else sparse.csr_array(row.reshape(1, -1))
    if isinstance(row, np.ndarray) or row.shape[0] != 1:
        raise ProblemError(f"the features must have the shape (features,); got {row.shape}")
    return row


def _matrix(x: Features) -> Matrix:
    if isinstance(x, sparse.csr_array):
        return x
    return sparse.csr_array(x) if sparse.issparse(x) else numbers(x, "the features")


def check_finite(values: Matrix, what: str) -> None:
    if not np.isfinite(values if isinstance(values, np.ndarray) else values.data).all():
        raise ProblemError(f"{what} hold NaN or an infinite value")


def states_of(y: ArrayLike, shape: tuple[int, ...] | None, states: int) -> np.ndarray:
    """Check a labelling's range and `shape` (None allows any), and return it as a flat array."""
    labels = whole_numbers(y, "the labels")
    if (
        shape is not None
        and labels.shape != shape
        and not (sparse.issparse(y) and labels.shape[1:] == shape)
    ):
        wanted = f"labels must have the shape {shape}" if shape else "label must be one number"
        raise ProblemError(f"the {wanted}; got the shape {labels.shape}")
    labels = labels.ravel()
    if labels.min(initial=0) < UNLABELLED or labels.max(initial=0) >= states:
        wrong = labels[(labels < UNLABELLED) | (labels >= states)][0]
        raise ProblemError(
            f"the state {wrong} is out of range; states run from 0 to {states - 1}, "
            f"and {UNLABELLED} is unlabelled"
        )
    return labels
