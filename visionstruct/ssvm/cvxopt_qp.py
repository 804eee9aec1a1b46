"""The dual QP, solved by cvxopt's interior-point method, for `qp="cvxopt"`."""

from typing import Any

import numpy as np
from scipy import sparse

from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.qp import Blocks

# Cvxopt's relative tolerance.
PRECISION = 1e-9
# Added to the diagonal, as a share of the largest curvature. Without it, duplicate planes can fail
# the factorisation.
JITTER = 1e-12
# An α under this share of the largest is set to zero, since an interior point has no exact zeros.
UNUSED = 1e-9


def solve(
    gram: np.ndarray,
    offsets: np.ndarray,
    constrained: np.ndarray,
    alpha: np.ndarray,
    blocks: Blocks,
    deadline: Deadline,
) -> None:
    """Replace `alpha` with the optimum, found from a cold start. A failure leaves it as it is."""
    import cvxopt
    from cvxopt.misc import kkt_chol2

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
    quadratic = cvxopt.matrix(curvature)
    inequalities = cvxopt.spmatrix(*(a.tolist() for a in (left.data, *left.coords)), left.shape)
    cones = {"l": left.shape[0], "q": [], "s": []}
    factorise = kkt_chol2(inequalities, cones, cvxopt.spmatrix([], [], [], (0, size)))

    def newton_step(scaling: Any) -> Any:
        """Factorise as cvxopt does by default, after checking the deadline."""
        deadline.check()
        return factorise(scaling, quadratic)

    try:
        solution = cvxopt.solvers.qp(
            quadratic,
            cvxopt.matrix(np.append(-offsets, np.zeros(len(constrained)))),
            inequalities,
            cvxopt.matrix(np.append(np.zeros(size), blocks.caps[capped])),
            kktsolver=newton_step,
            options={"show_progress": False, "abstol": PRECISION**2, "reltol": PRECISION},
        )
    except (ArithmeticError, ValueError):  # how cvxopt reports a failed factorisation
        return
    found = np.array(solution["x"]).ravel()[:count]
    if np.isfinite(found).all():
        found[found < UNUSED * found.max(initial=0)] = 0
        # The certificate needs α to be feasible, and cvxopt meets its constraints only nearly.
        alpha[:] = blocks.within_caps(np.maximum(found, 0))
