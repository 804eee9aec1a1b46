"""n-slack's working sets: the constraints that have been found for each example."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from visionstruct.ssvm import qp, row_qp
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.master import State
from visionstruct.ssvm.planes import Ascent, Planes
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import Matrix, Rows

WORTH_COMPACTING = 0.9  # compact the rows only once the share in use falls below this
# Sweeps blocks in the given order, and returns their gaps.
Visit = Callable[[np.ndarray], np.ndarray]


class WorkingSet(Planes):
    """The constraints that n-slack has found so far. Each one's ψ is a row, dense or sparse."""

    factored = False  # whether the rows are of terms; see `factors`
    max_sweeps = 200  # the limit in one pass; beyond it, new constraints help more
    idle_passes = 3  # a constraint that is idle for this long is seldom needed again

    def __init__(self, training_set: TrainingSet, settings: Settings) -> None:
        self.training_set, self.nonnegative = training_set, training_set.nonnegative
        caps = settings.C / training_set.count * training_set.weights
        self.caps, self.ridges = caps, np.zeros(len(caps))
        if settings.squared:  # an example of weight 0 never gets a constraint
            self.caps, self.ridges = caps + np.inf, 1 / (2 * np.where(caps > 0, caps, 1))
        self.random = np.random.default_rng(settings.seed)
        self.stored = Rows(sparse.csr_array((0, training_set.dimension)))
        self.owners, self.idle = np.zeros((2, 0), np.int64)
        self.offsets, self.alpha, self.surplus, self.reach = np.zeros((4, 0))
        self.products = row_qp.unknown_products(0)

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return self.training_set.dimension

    @property
    def row_length(self) -> int:
        return self.dimension

    @cached_property
    def blocks(self) -> qp.Blocks:
        return qp.blocks_of(self.owners, self.caps, self.ridges)

    @property
    def entries(self) -> int:
        return int(self.stored.starts[-1])

    @property
    def used_columns(self) -> int:
        return min(self.dimension, self.entries)

    def slacks(self, w: np.ndarray) -> np.ndarray:
        """Return each example's slack under the constraints in the working set."""
        slacks, violations = np.zeros(len(self.caps)), self.offsets - self.margins(w)
        np.maximum.at(slacks, self.owners, violations)
        self.surplus = slacks[self.owners] - violations  # the amount by which each is met
        return slacks

    def margins(self, w: np.ndarray) -> np.ndarray:
        return row_qp.row_products(self.stored.flat, np.arange(len(self.owners)), w)

    def rows(self, chosen: np.ndarray) -> Matrix:
        return self.stored.matrix(self.dimension)[chosen]

    def summed(self, alpha: np.ndarray) -> np.ndarray:
        return row_qp.summed(self.stored.flat, alpha, self.dimension)

    def mean_norm(self) -> float:
        values, lines, places = self.products
        known = lines >= 0
        if not known.any():
            return float(self.mean_squares().sum()) if len(known) else 0.0
        return float(values[lines[known] + places[known]].mean())

    def mean_squares(self) -> np.ndarray:
        return row_qp.column_squares(self.stored.flat, self.dimension) / len(self.owners)

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        point = row_qp.dual_point(self.alpha, self.summed(self.alpha), self.nonnegative)
        return self._ascend_from(point, tolerance, deadline)

    def scale_steps(self, reach: np.ndarray) -> None:
        self.reach, self.products = reach, row_qp.unknown_products(len(self.owners))
        self.changed()

    def sweep(self, v: np.ndarray) -> float:
        point = row_qp.dual_point(self.alpha, v, self.nonnegative)
        gaps = self._visit(point)(self.random.permutation(len(self.blocks.caps)))
        v[self.nonnegative] -= point.lift
        return float(gaps.sum())

    def add(self, owners: np.ndarray, offsets: np.ndarray, rows: Matrix) -> None:
        self.changed()
        if len(self.owners):
            self.stored.append(rows)
        else:
            self.stored = Rows(rows)
        self.owners = np.concatenate([self.owners, owners])
        self.offsets = np.concatenate([self.offsets, offsets])
        self.alpha = np.concatenate([self.alpha, np.zeros(len(owners))])
        self.idle = np.concatenate([self.idle, np.zeros(len(owners), np.int64)])
        values, *known = self.products
        unknown = np.full(len(owners), -1)
        self.products = row_qp.Products(values, *(np.concatenate([k, unknown]) for k in known))

    def age(self) -> None:
        self.idle = np.where(self.alpha > 0, 0, self.idle + 1)

    def drop_idle(self, passes: int, spare: bool) -> None:
        """Drop the constraints that have been idle for `passes`.

        With `spare`, as many idle constraints as there are others stay: the tightest ones.
        """
        idle = self.idle >= passes
        if spare:
            idle[np.argsort(np.where(idle, self.surplus, np.inf))[: np.sum(self.idle == 0)]] = False
        kept = np.flatnonzero(~idle)
        if len(kept) < WORTH_COMPACTING * len(self.idle):
            self.keep(kept)

    def keep(self, kept: np.ndarray) -> None:
        self.changed()
        self.stored.keep(kept)
        self.owners, self.offsets = self.owners[kept], self.offsets[kept]
        self.alpha, self.idle = self.alpha[kept], self.idle[kept]
        values, lines, places = self.products
        self.products = row_qp.Products(values, lines[kept], places[kept])

    def changed(self) -> None:
        """Clear the caches that depend on the rows."""
        self.products_are_current = False
        self.__dict__.pop("blocks", None)

    def state(self) -> State:
        active = np.flatnonzero(self.alpha)
        rows = self.stored.matrix(self.row_length)[active]
        if not isinstance(rows, np.ndarray):
            stored = {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
        else:
            stored = {"values": rows}
        named = {"owners": self.owners, "offsets": self.offsets, "alpha": self.alpha}
        return stored | {name: values[active] for name, values in named.items()}

    def restore(self, state: State, shrink: float) -> None:
        rows = state["values"]
        if "starts" in state:
            shape = len(state["owners"]), self.row_length
            rows = sparse.csr_array((rows, state["columns"], state["starts"]), shape=shape)
        self.add(state["owners"], state["offsets"], rows)
        self.alpha = state["alpha"] * shrink

    def _ascend_from(self, point: row_qp.DualPoint, tolerance: float, deadline: Deadline) -> Ascent:
        count, visit = len(self.blocks.caps), self._visit(point)
        work = row_qp.ascend(visit, count, tolerance, self.max_sweeps, self.random, deadline)
        return Ascent(point.w.copy(), self.dual_value(self.alpha, point.w), *work)

    def _visit(self, point: row_qp.DualPoint) -> Visit:
        planes = self.stored.flat, self.reach, self.blocks
        if not self.products_are_current:
            self.products = row_qp.fill_products(*planes, self.products, np.zeros(self.dimension))
            self.products_are_current = True
        return partial(row_qp.sweep, *planes, self.offsets, self.products, point)
