"""The second-order step: the QP of a working set, by Mehrotra's interior-point method (1992).

    minimise  ½‖w‖² + Σ_b penalty_b(ξ_b)    with  <w, ψ_i> + ξ_b ≥ δ_i  for each plane i of block b

Newton's method does not depend on the units of the features, so this solves in about 15 steps
what ascent on the dual cannot. Each step costs a Cholesky factorisation. w is a variable of its
own, because Σ α_i ψ_i loses most of its digits in a column of large values.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.vectors import Matrix

MAX_ENTRIES = 3e7  # the limit on the dense rows' size; a step holds three copies
MAX_STEPS, USUAL_STEPS = 80, 15  # the limit on Newton steps, and the number assumed for the cost
TO_BOUNDARY = 0.995  # the share of the longest feasible step that is taken
PRECISION = 1e-4  # the relative gap at which the active planes can be told from the rest
# Each diagonal entry grows by this share. Without it, collinear columns of large values fail the
# factorisation.
JITTER = 1e-14


class Solved(NamedTuple):
    w: np.ndarray
    alpha: np.ndarray  # feasible, and never exactly zero
    used: np.ndarray  # whether each plane is active


def seconds(planes: int, blocks: int, columns: int) -> float:
    """Estimate the time of `solve` on one core, by formula, so that no fit depends on a clock."""
    rows, rank = planes + blocks, min(planes, columns)
    if max(rows * rank, planes * columns) > MAX_ENTRIES:
        return np.inf
    return USUAL_STEPS * step_seconds(rows, rank) + (columns > rank) * columns * rank**2 * 4e-10


def step_seconds(rows: int, columns: int) -> float:
    return 2e-4 + rows * columns * (8e-9 + columns * 3e-11) + columns**3 * 1e-11


def solve(
    rows: Matrix,
    offsets: np.ndarray,
    blocks: Blocks,
    nonnegative: np.ndarray,
    tolerance: float,
    deadline: Deadline,
) -> Solved:
    """Solve the QP of explicit planes. With fewer planes than columns, it works in their span."""
    from scipy.linalg import qr

    sizes = np.asarray(abs(rows).sum(axis=0)).ravel()
    signed = nonnegative[sizes[nonnegative] > 0]
    sizes[signed] = 0
    # Largest first, which keeps the small columns' digits through the QR factorisation.
    free = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    part, basis = dense_columns(rows, free), None
    if len(free) > len(offsets):
        basis, triangle, order = qr(part.T, mode="economic", pivoting=True, check_finite=False)
        part = triangle.T[np.argsort(order)]
    problem = _Problem(np.hstack([dense_columns(rows, signed), part]), offsets, blocks, len(signed))
    found, w = problem.solve(tolerance, deadline), np.zeros(rows.shape[1])
    w[signed], rest = np.split(found.w, [len(signed)])
    w[free] = rest if basis is None else basis @ rest
    return found._replace(w=w)


def solve_gram(
    gram: np.ndarray,
    offsets: np.ndarray,
    blocks: Blocks,
    constrained: np.ndarray,
    tolerance: float,
    deadline: Deadline,
) -> Solved:
    """Solve the QP of planes that are known by their products.

    Only α has a meaning in the result.
    """
    from scipy.linalg.lapack import dpstrf

    factor, order, rank, _ = dpstrf(gram - constrained.T @ constrained, lower=True)
    rows = np.hstack([constrained.T, np.tril(factor)[np.argsort(order), :rank]])
    problem = _Problem(rows, offsets, blocks, len(constrained))
    return problem.solve(tolerance, deadline, from_alpha=True)


def dense_columns(rows: Matrix, columns: np.ndarray) -> np.ndarray:
    chosen = rows[:, columns]
    return np.asarray(chosen if isinstance(chosen, np.ndarray) else chosen.toarray(), float)


class NormalEquations:
    """The system (ridge I + Σ_i θ_i c_i c_iᵀ + Σ_b rest_b m_b m_bᵀ) x = y, with the slacks
    eliminated.

    m_b is the mean of block b's rows, weighted by θ, in which a row of zeros has the weight
    `rest[b]`. c_i is row i less its block's mean.
    """

    def __init__(
        self,
        rows: np.ndarray,
        owners: np.ndarray,
        theta: np.ndarray,
        rest: np.ndarray,
        ridge: float = 1.0,
    ) -> None:
        from scipy.linalg import cho_factor, cho_solve

        self.totals = np.bincount(owners, theta, len(rest)) + rest
        shares = theta / self.totals[owners], owners, np.arange(len(owners) + 1)
        self.means = sparse.csc_array(shares, shape=(len(rest), len(owners))) @ rows
        self.centred = rows - self.means[owners]
        held = np.flatnonzero((rest > 0) & (rest < np.inf))
        scaled = np.sqrt(theta)[:, None] * self.centred
        scaled_means = np.sqrt(rest[held])[:, None] * self.means[held]
        matrix = scaled.T @ scaled + scaled_means.T @ scaled_means
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + JITTER * len(matrix)) + ridge
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        self.solve: Callable[[np.ndarray], np.ndarray] = partial(
            cho_solve, factor, check_finite=False
        )


class _Point(NamedTuple):
    w: np.ndarray
    xi: np.ndarray  # each block's slack
    alpha: np.ndarray  # each row's multiplier
    surplus: np.ndarray  # the amount by which each row's constraint is met

    def moved(self, direction: "_Point", length: float) -> "_Point":
        return _Point(*(a + length * b for a, b in zip(self, direction, strict=True)))

    def longest_step(self, direction: "_Point") -> float:
        rates = -direction.alpha / self.alpha, -direction.surplus / self.surplus
        return 1 / max(rates[0].max(), rates[1].max(), 1e-9)


class _Problem:
    """Every inequality as a row: the planes, ξ_b ≥ 0, and w_j ≥ 0 for the first `signed` columns.

    The rows of the sign constraints form one more block, whose ξ is held at zero.
    """

    def __init__(self, rows: np.ndarray, offsets: np.ndarray, blocks: Blocks, signed: int) -> None:
        self.planes, self.signed, self.blocks = len(offsets), signed, blocks
        count, self.squared = len(blocks.caps), bool(blocks.ridges.any())
        floors = np.arange(0 if self.squared else count)  # a squared slack needs no ξ ≥ 0
        # Scale the sign constraints to their columns' units, so that one starting point suits all
        # rows.
        signs = np.eye(signed, rows.shape[1]) * np.abs(rows).max(axis=0)
        signs[:, :signed][np.diag_indices(signed)] += ~signs.any(axis=1)
        self.rows = np.vstack([rows, np.zeros((len(floors), rows.shape[1])), signs])
        self.offsets = np.append(offsets, np.zeros(len(floors) + signed))
        self.owners = np.concatenate([blocks.owners, floors, np.full(signed, count)])
        self.caps = np.zeros(count) if self.squared else blocks.caps
        self.curvatures = 1 / blocks.ridges if self.squared else np.zeros(count)

    def solve(self, tolerance: float, deadline: Deadline, from_alpha: bool = False) -> Solved:
        point, best, least = self._start(), None, np.inf
        for _ in range(MAX_STEPS):
            found, primal, gap = self._bounds(point, from_alpha)
            if best is None or gap < least:
                best, least = found, gap
            if gap <= min(tolerance, PRECISION * primal) or deadline.passed:
                break
            if point.alpha @ point.surplus < 1e-13 * primal:  # the rest of the gap is rounding
                break
            try:
                point = self._step(point)
            except np.linalg.LinAlgError:
                break
        assert best is not None
        return best

    def _start(self) -> _Point:
        xi = np.full(len(self.caps), 2 * (np.abs(self.offsets).max() or 1.0))
        masses = self.caps + self.curvatures * xi
        shares = np.append(masses, masses.mean()) / np.maximum(self._sums(1.0), 1)
        return _Point(np.zeros(self.rows.shape[1]), xi, shares[self.owners], xi[0] - self.offsets)

    def _sums(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self.owners, values + np.zeros(len(self.owners)), len(self.caps) + 1)

    def _step(self, point: _Point) -> _Point:
        """Take a predictor step towards the optimum, then a corrector along the central path."""
        w, xi, alpha, surplus = point
        theta, owners = alpha / surplus, self.owners
        normal = NormalEquations(self.rows, owners, theta, np.append(self.curvatures, np.inf))
        off_w = w - alpha @ self.rows
        off_mass = np.append(self.caps + self.curvatures * xi, 0) - self._sums(alpha)
        off_rows = self.rows @ w + np.append(xi, 0)[owners] - self.offsets - surplus

        def direction(products: np.ndarray) -> _Point:
            """Return Newton's step for the given change in α × surplus."""
            pull = products / surplus - theta * off_rows
            level = (self._sums(pull) - off_mass) / normal.totals
            pull -= theta * level[owners]
            step = normal.solve(pull @ self.rows - off_w)
            margins = normal.centred @ step
            slacks = (level - normal.means @ step)[:-1]
            return _Point(step, slacks, pull - theta * margins, margins + level[owners] + off_rows)

        products = alpha * surplus
        predictor = direction(-products)
        ahead = point.moved(predictor, min(point.longest_step(predictor), 1))
        centre = (ahead.alpha @ ahead.surplus / products.sum()) ** 3 * products.mean()
        corrector = direction(centre - products - predictor.alpha * predictor.surplus)
        return point.moved(corrector, min(TO_BOUNDARY * point.longest_step(corrector), 1))

    def _bounds(self, point: _Point, from_alpha: bool) -> tuple[Solved, float, float]:
        """Make the point feasible, and return it with its objective and its duality gap."""
        blocks, own = self.blocks, slice(self.planes)
        rows, offsets, owners = self.rows[own], self.offsets[own], self.owners[own]
        alpha = blocks.within_caps(point.alpha[own])
        summed, w = alpha @ rows, point.w.copy()
        for vector in (summed, w):
            vector[: self.signed] = np.maximum(vector[: self.signed], 0)
        w = summed if from_alpha else w
        violations, slacks = offsets - rows @ w, np.zeros(len(self.caps))
        np.maximum.at(slacks, owners, violations)
        primal = w @ w / 2 + self.caps @ slacks + self.curvatures @ slacks**2 / 2
        gap = primal - blocks.dual_value(alpha, offsets, summed @ summed)
        used = point.surplus[own] <= 0.01 * np.abs(offsets).mean()
        return Solved(w, alpha, used | (alpha > 1e-3 * alpha.max())), primal, gap
