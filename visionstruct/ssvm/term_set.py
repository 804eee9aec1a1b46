"""n-slack's working sets for the ready models, as rows of terms (see `factors`)."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from visionstruct.ssvm import row_qp, term_qp
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.factors import expanded, joined
from visionstruct.ssvm.master import State
from visionstruct.ssvm.planes import Ascent
from visionstruct.ssvm.qp import Blocks
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.term_qp import Table, Used
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import FlatRows
from visionstruct.ssvm.working_set import Visit, WorkingSet

# The rows from which the columns' sizes are estimated.
SAMPLED_ROWS = 2000
DENSE_SHARE = 0.25  # with a larger share of non-zero features, dense storage is faster


class TermSet(WorkingSet):
    """A working set of terms. It orders the weights by state, so that a term's are contiguous."""

    factored = True
    max_sweeps = 6  # the oracle costs only a few sweeps, so it is called often
    idle_passes = 1  # finding a constraint again is cheap

    def __init__(self, training_set: TrainingSet, settings: Settings) -> None:
        super().__init__(training_set, settings)
        self.factors = factors = joined(training_set.factors)
        self.features = (self.dimension - factors.pairwise) // factors.width
        places = (factors.places - np.uint32(factors.pairwise)) // np.uint32(factors.width)
        self.table = Table(factors.values, places, np.ones(factors.pairwise))
        self.starts, nodes = factors.starts, len(factors.starts) - 1
        if len(places) > DENSE_SHARE * nodes * self.features:
            rows = sparse.csr_array((factors.values, places, self.starts), (nodes, self.features))
            self.table = self.table._replace(values=rows.toarray().ravel(), places=places[:0])
            self.starts = self.features * np.arange(nodes + 1)
        self.steps = self.table  # the table, times each column's reach
        self.zeros, self.scratch = np.zeros(self.dimension), np.zeros(factors.terms)
        self.w: np.ndarray | None = None  # the weights of the present α, ordered by state
        self.rows(self.owners)  # an empty call, to compile it before the fit

    @property
    def row_length(self) -> int:
        return len(self.scratch)

    @property
    def entries(self) -> int:
        values = len(self.table.values) / (1 if len(self.table.places) else 4)
        return int(self._used.starts[-1] * (4 + values / len(self.starts)))

    @property
    def used_columns(self) -> int:
        return min(self.dimension, len(self.factors.values) * self.factors.width + self.entries)

    def margins(self, w: np.ndarray) -> np.ndarray:
        return term_qp.margins(*self._layout, self._by_state(w), self.scratch)

    def rows(self, chosen: np.ndarray) -> sparse.csr_array:
        terms = sparse.csr_array(self.stored.matrix(self.row_length)[chosen])
        return expanded(self.factors, terms, self.owners[chosen], self.dimension)

    def summed(self, alpha: np.ndarray) -> np.ndarray:
        v = np.zeros(self.dimension)
        term_qp.add_planes(*self._layout, alpha, v, self.scratch)
        return self._by_feature(v)

    def mean_squares(self) -> np.ndarray:
        """Estimate each column's mean square from a sample, averaged over a feature's states."""
        rows = self.rows(np.arange(0, len(self.owners), len(self.owners) // SAMPLED_ROWS + 1))
        rows.sum_duplicates()
        squares = np.bincount(rows.indices, rows.data**2, self.dimension) / rows.shape[0]
        matrix = squares[self.factors.pairwise :].reshape(self.features, -1)
        matrix[:] = matrix.mean(axis=1, keepdims=True)
        return squares

    def ascend(self, tolerance: float, deadline: Deadline) -> Ascent:
        self.w = self._by_state(self.summed(self.alpha)) if self.w is None else self.w
        point = row_qp.dual_point(self.alpha, self.w, self.nonnegative)
        ascent = self._ascend_from(point, tolerance, deadline)
        return ascent._replace(w=self._by_feature(ascent.w))

    def scale_steps(self, reach: np.ndarray) -> None:
        super().scale_steps(reach)
        (values, places, _), first = self.table, self.factors.pairwise
        own = reach[first :: self.factors.width]
        scaled = values * own[places] if len(places) else (values.reshape(-1, len(own)) * own)
        self.steps = Table(scaled.ravel(), places, reach[:first].copy())

    def sweep(self, v: np.ndarray) -> float:
        gap = super().sweep(by_state := self._by_state(v))
        v[:] = self._by_feature(by_state)
        return gap

    def assign(self, alpha: np.ndarray) -> None:
        self.alpha[:], self.w = alpha, None

    def restore(self, state: State, shrink: float) -> None:
        """Restore the rows of terms. Plain rows, as in a 0.2 checkpoint, are dropped and found
        again.
        """
        if "starts" in state and state["columns"].max(initial=0) < self.row_length:
            super().restore(state, shrink)

    def changed(self) -> None:
        super().changed()
        self.__dict__.pop("_used", None)

    def _by_state(self, w: np.ndarray) -> np.ndarray:
        first = self.factors.pairwise
        return np.concatenate([w[:first], w[first:].reshape(self.features, -1).T.ravel()])

    def _by_feature(self, w: np.ndarray) -> np.ndarray:
        first = self.factors.pairwise
        return np.concatenate([w[:first], w[first:].reshape(-1, self.features).T.ravel()])

    @cached_property
    def _used(self) -> Used:
        factors, seen = self.factors._replace(starts=self.starts), np.full(self.row_length, -1)
        planes = self.stored.flat, self.blocks, self.owners
        return term_qp.used_terms(factors, self.features, *planes, seen)

    @property
    def _layout(self) -> tuple[Table, FlatRows, Blocks, Used]:
        return self.table, self.stored.flat, self.blocks, self._used

    def _visit(self, point: row_qp.DualPoint) -> Visit:
        planes = *self._layout, self.steps
        if not self.products_are_current:
            self.products, unknown = row_qp.carry_products(self.blocks, self.products)
            term_qp.fill_products(*planes, self.products, unknown, self.zeros, self.scratch)
            self.products_are_current = True
        state = self.offsets, self.products, self.alpha, point.w, self.scratch
        return partial(term_qp.sweep, *planes, *state)
