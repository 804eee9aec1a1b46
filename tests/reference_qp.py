"""The primal QP over a full list of constraints, by cvxopt: slow, but an independent check."""

from collections.abc import Sequence

import cvxopt
import numpy as np
from scipy import sparse


def solve_primal(
    examples: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    weight: float,
    nonnegative: Sequence[int] = (),
    squared: bool = False,
) -> tuple[np.ndarray, float]:
    """Minimise ½‖w‖² + weight Σ ξ (or ξ²), with ξ[examples[i]] >= offsets[i] − <w, rows[i]>.

    Returns the weights and the optimum.
    """
    size, count = rows.shape[1], int(examples.max()) + 1
    slack_of_row = sparse.eye_array(count, format="csr")[examples]
    signed = np.concatenate([np.asarray(nonnegative, int), size + np.arange(count)])
    signs = sparse.eye_array(size + count, format="csr")[signed]
    left = sparse.coo_array(
        -sparse.vstack([sparse.hstack([sparse.csr_array(rows), slack_of_row]), signs])
    )
    curvature = np.concatenate([np.ones(size), np.full(count, 2.0 * weight * squared)])
    slope = np.concatenate([np.zeros(size), np.full(count, 0.0 if squared else weight)])
    solution = cvxopt.solvers.qp(
        cvxopt.spdiag(curvature.tolist()),
        cvxopt.matrix(slope),
        cvxopt.spmatrix(left.data.tolist(), left.row.tolist(), left.col.tolist(), left.shape),
        cvxopt.matrix(-np.concatenate([offsets, np.zeros(len(signed))])),
        kktsolver="ldl" if np.abs(rows).max() > 100 else None,  # slower, and keeps more digits
        options={"show_progress": False, "abstol": 1e-9, "reltol": 1e-9, "refinement": 2},
    )
    if solution["status"] != "optimal":
        raise ArithmeticError(f"cvxopt stopped with the status {solution['status']!r}")
    return np.array(solution["x"]).ravel()[:size], float(solution["primal objective"])
