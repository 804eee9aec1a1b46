"""The dual QP of `qp` by cvxopt's interior-point method, for those who choose it."""

import numpy as np
from scipy import sparse

from visionstruct.ssvm import qp

PRECISION = 1e-9
JITTER = 1e-12  # of the largest curvature; without it, duplicate planes can fail the factorisation
UNUSED = 1e-9  # of the largest α; an interior point leaves none at exactly zero


def ascend_gram(
    gram: np.ndarray,
    offsets: np.ndarray,
    constrained: np.ndarray,
    alpha: np.ndarray,
    blocks: qp.Blocks,
    tolerance: float,
    max_sweeps: int,
) -> float:
    """As `qp.ascend_gram`, but from a cold start and to full precision.

    The compiled ascent then takes over from the answer. It computes the dual value, and takes
    steps only if cvxopt stopped short of the tolerance.
    """
    if len(alpha):
        found = _solve(gram[: len(alpha), : len(alpha)], offsets, constrained, blocks)
        alpha[:] = alpha if found is None else found
    return qp.ascend_gram(gram, offsets, constrained, alpha, blocks, tolerance, max_sweeps)


def _solve(
    gram: np.ndarray, offsets: np.ndarray, constrained: np.ndarray, blocks: qp.Blocks
) -> np.ndarray | None:
    import cvxopt

    count, size = len(offsets), len(offsets) + len(constrained)
    sums = sparse.csr_array(
        (np.ones(count), blocks.members, blocks.starts), shape=(len(blocks.caps), size)
    )
    # The variables are α, then the lift of each constrained coordinate.
    curvature = np.block([[gram, constrained.T], [constrained, np.eye(len(constrained))]])
    curvature += (sums.T @ sparse.diags_array(blocks.ridges) @ sums).toarray()
    curvature += JITTER * curvature.max() * np.eye(size)
    capped = np.isfinite(blocks.caps)
    left = sparse.coo_array(sparse.vstack([-sparse.eye_array(size), sums[capped]]))
    try:
        solution = cvxopt.solvers.qp(
            cvxopt.matrix(curvature),
            cvxopt.matrix(np.append(-offsets, np.zeros(len(constrained)))),
            cvxopt.spmatrix(left.data.tolist(), left.row.tolist(), left.col.tolist(), left.shape),
            cvxopt.matrix(np.append(np.zeros(size), blocks.caps[capped])),
            options={"show_progress": False, "abstol": PRECISION**2, "reltol": PRECISION},
        )
    except (ArithmeticError, ValueError):  # how cvxopt reports a failed factorisation
        return None
    found = np.array(solution["x"]).ravel()
    found[found < UNUSED * found[:count].max(initial=0)] = 0
    # The certificate needs α to be feasible, and cvxopt meets its constraints only nearly.
    excess = np.maximum(sums @ found / blocks.caps, 1)
    return found[:count] / (sums.T @ excess)[:count] if np.isfinite(found).all() else None
