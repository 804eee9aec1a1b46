"""The n-slack cutting-plane solver: one working set of constraints per example."""

from functools import partial

import numpy as np
from scipy import sparse

from visionstruct.ssvm import qp, row_qp
from visionstruct.ssvm.master import CuttingPlanes, Incumbent, State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Constraints, Risk, penalty
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import Matrix, Rows

QP_SHARE = 0.3  # of the current gap, that a QP may leave; a tenth costs twice as much, to no gain
IDLE_PASSES = 3  # a constraint unused for this long seldom returns, and can be found again
MAX_SWEEPS = 200  # past this, new constraints help more than a better QP does
SKIPPED_SHARE = 0.05  # of the tolerance, that constraints passed over may together take up
WORTH_COMPACTING = 0.9  # dropping rows copies the rest, so wait until only this share is in use
MAX_GRAM_WORK = 10**10  # entries read; a large C needs many sweeps, and a small matrix affords them


class NSlack(CuttingPlanes):
    idle_passes = IDLE_PASSES

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        super().__init__(training_set, settings, real_only)
        caps = settings.C / training_set.count * training_set.weights
        self.caps, self.ridges = caps, np.zeros(len(caps))
        if settings.squared:  # an example of no weight never gets a constraint
            self.caps, self.ridges = caps + np.inf, 1 / (2 * np.where(caps > 0, caps, 1))
        self.random = np.random.default_rng(settings.seed)
        self.rows = Rows(sparse.csr_array((0, training_set.dimension)))
        self.owners, self.idle = np.zeros((2, 0), np.int64)
        self.offsets, self.alpha = np.zeros((2, 0))
        self.products = row_qp.Products(np.zeros(0), self.owners, self.owners)

    @property
    def row_length(self) -> int:
        return self.dimension

    def probe(self, w: np.ndarray) -> tuple[float, Risk]:
        applied = self.training_set.metric.apply(w)
        known = np.zeros(self.training_set.count)
        np.maximum.at(known, self.owners, self.offsets - self.margins(applied))
        shards, risk = self.training_set.constraints(self.query(w, applied))
        self._drop_idle()
        squared = self.settings.squared
        epsilon = SKIPPED_SHARE * self.settings.tol * risk.working
        for constraints in _merged(shards):
            news = penalty(constraints.slacks, squared) - penalty(
                known[constraints.examples], squared
            )
            new = np.flatnonzero(news > epsilon)
            if len(new):
                self.add(constraints.examples[new], constraints.offsets[new], constraints.rows[new])
        return float(w @ applied), risk

    def solve(self, best: Incumbent, gap: float) -> tuple[np.ndarray, float]:
        result = self.ascend(self.blocks(), QP_SHARE * gap)
        self.idle = np.where(self.alpha > 0, 0, self.idle + 1)
        return result

    def margins(self, w: np.ndarray) -> np.ndarray:
        return row_qp.row_products(self.rows.flat, np.arange(len(self.owners)), w)

    def blocks(self) -> qp.Blocks:
        return qp.blocks_of(self.owners, self.caps, self.ridges)

    def changed(self) -> None:
        """Constraints have come or gone."""

    def ascend(self, blocks: qp.Blocks, tolerance: float) -> tuple[np.ndarray, float]:
        point = self.dual_point()
        planes = self.rows.flat, self.offsets
        self.products = row_qp.fill_products(
            planes[0], blocks, self.products, np.zeros(self.dimension)
        )
        visit = partial(row_qp.sweep, *planes, self.products, blocks, point)
        row_qp.ascend(visit, len(blocks.caps), tolerance, MAX_SWEEPS, self.random)
        return point.w, self.dual_value(point.w)

    def dual_point(self) -> row_qp.DualPoint:
        return row_qp.dual_point(
            self.rows.flat, self.alpha, self.training_set.nonnegative, self.dimension
        )

    def dual_value(self, w: np.ndarray) -> float:
        mass = np.bincount(self.owners, self.alpha, len(self.ridges))
        return float(self.alpha @ self.offsets - w @ w / 2 - self.ridges @ mass**2 / 2)

    def add(self, owners: np.ndarray, offsets: np.ndarray, rows: Matrix) -> None:
        self.changed()
        if len(self.owners):
            self.rows.append(rows)
        else:
            self.rows = Rows(rows)
        self.owners = np.concatenate([self.owners, owners])
        self.offsets = np.concatenate([self.offsets, offsets])
        self.alpha = np.concatenate([self.alpha, np.zeros(len(owners))])
        self.idle = np.concatenate([self.idle, np.zeros(len(owners), np.int64)])
        values, *known = self.products
        unknown = np.full(len(owners), -1)
        self.products = row_qp.Products(values, *(np.concatenate([k, unknown]) for k in known))

    def keep(self, kept: np.ndarray) -> None:
        self.changed()
        self.rows.keep(kept)
        self.owners, self.offsets = self.owners[kept], self.offsets[kept]
        self.alpha, self.idle = self.alpha[kept], self.idle[kept]
        values, lines, places = self.products
        self.products = row_qp.Products(values, lines[kept], places[kept])

    def state(self) -> State:
        active = np.flatnonzero(self.alpha)
        rows = self.rows.matrix(self.row_length)[active]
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

    def _drop_idle(self) -> None:
        kept = np.flatnonzero(self.idle < self.idle_passes)
        if len(kept) < WORTH_COMPACTING * len(self.idle):
            self.keep(kept)


def _merged(shards: list[Constraints]) -> list[Constraints]:
    """Sparse rows are cheaper to select from all at once. Dense ones are too large to copy."""
    examples, offsets, rows, slacks, risks = zip(*shards, strict=True)
    if len(shards) == 1 or not all(map(sparse.issparse, rows)):
        return shards
    starts = np.append(0, np.cumsum(np.concatenate([np.diff(part.indptr) for part in rows])))
    values, columns = (
        np.concatenate([getattr(part, name) for part in rows]) for name in ("data", "indices")
    )
    shape = len(starts) - 1, max(part.shape[1] for part in rows)
    matrix = sparse.csr_array((values, columns, starts), shape=shape)
    return [
        Constraints(
            np.concatenate(examples),
            np.concatenate(offsets),
            matrix,
            np.concatenate(slacks),
            risks[0],
        )
    ]


class GramNSlack(NSlack):
    """The same working sets, solved through the Gram matrix of their constraints."""

    def __init__(
        self, training_set: TrainingSet, settings: Settings, real_only: bool = False
    ) -> None:
        super().__init__(training_set, settings, real_only)
        self.gram = np.zeros((0, 0))

    def ascend(self, blocks: qp.Blocks, tolerance: float) -> tuple[np.ndarray, float]:
        rows = sparse.csr_array(self.rows.matrix(self.dimension))
        known = len(self.gram)
        if known < rows.shape[0]:
            products = self.training_set.metric.between(rows, rows[known:])
            self.gram = np.block([[self.gram, products[:known]], [products.T]])
        constrained = rows[:, self.training_set.nonnegative].T.toarray(order="C")
        gram = np.ascontiguousarray(self.gram)
        sweeps = max(MAX_SWEEPS, MAX_GRAM_WORK // max(gram.size, 10**6))
        dual = self.ascend_gram(
            gram, self.offsets, constrained, self.alpha, blocks, tolerance, sweeps
        )
        return self.dual_point().w, dual

    def keep(self, kept: np.ndarray) -> None:
        super().keep(kept)
        known = kept[kept < len(self.gram)]
        self.gram = self.gram[np.ix_(known, known)]
