"""Training from a joint kernel alone: each (example, labelling) met becomes one atom."""

import pickle
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.ssvm import vectors
from visionstruct.ssvm.metric import Metric
from visionstruct.ssvm.problem import Bracket, Problem, provides
from visionstruct.ssvm.vectors import SparseVector


class SupportPair(NamedTuple):
    example: int
    labelling: Any
    alpha: float


def explicit_feature(problem: Any, x: Any, y: Any) -> np.ndarray:
    if not provides(problem, "joint_feature"):
        return np.zeros(0)
    return vectors.dense(vectors.as_vector(problem.joint_feature(x, y)))


@dataclass(frozen=True, eq=False)
class KernelWeights:
    """The `w` of a problem with a joint kernel. `w(x, y)` is the score F(x, y).

    F(x, y) = <explicit, φ(x, y)> + Σ_i coefficients[i] k(pairs[i], (x, y)), where a true pair
    carries +Σ_y α_ny and every other pair −α_ny.
    """

    problem: Any
    explicit: np.ndarray
    pairs: Sequence[tuple[Any, Any]]
    coefficients: np.ndarray

    def __call__(self, x: Any, y: Any) -> float:
        explicit = self.explicit @ explicit_feature(self.problem, x, y)
        return float(explicit + self.coefficients @ self._products(x, y))

    def _products(self, x: Any, y: Any) -> np.ndarray:
        return np.array([self.problem.joint_kernel(*pair, x, y) for pair in self.pairs], float)


@dataclass(frozen=True, eq=False)
class _TrainingWeights(KernelWeights):
    """The same function on one training example, through the kernel cache."""

    space: "PairSpace"
    example: int

    def _products(self, x: Any, y: Any) -> np.ndarray:
        if x is not self.space.xs[self.example]:
            return super()._products(x, y)
        return self.space.row(self.example, y)[: len(self.pairs)]


class _Scorer(NamedTuple):
    """M w, computed on demand, because the oracle may add atoms while it is in use."""

    space: "PairSpace"
    w: np.ndarray

    def __getitem__(self, columns: Any) -> Any:
        return np.array([self.space.value(self.w, column) for column in columns])


class PairSpace(Metric):
    """The atoms met so far, and a cache of kernel rows that drops the least recently used."""

    kernel = True
    grows = True

    def __init__(self, problem: Any, xs: Sequence[Any], ys: Sequence[Any], cache_mb: float) -> None:
        self.problem, self.xs = problem, list(xs)
        self.head = len(explicit_feature(problem, self.xs[0], ys[0]))
        self.atoms: list[tuple[int, Any]] = []
        self.pairs: list[tuple[Any, Any]] = []
        self.columns: dict[tuple[int, bytes], int] = {}
        self.rows: OrderedDict[tuple[int, bytes], np.ndarray] = OrderedDict()
        self.cache_bytes, self.held_bytes = cache_mb * 2**20, 0
        self.true_atoms = len([self.column(example, y) for example, y in enumerate(ys)])

    def column(self, example: int, y: Any) -> int:
        key = _key(example, y)
        if key not in self.columns:
            self.columns[key] = self.head + len(self.atoms)
            self.atoms.append((example, y))
            self.pairs.append((self.xs[example], y))
        return self.columns[key]

    def row(self, example: int, y: Any) -> np.ndarray:
        """The kernel between (example, y) and every atom."""
        key = _key(example, y)
        row = self.rows.pop(key, np.zeros(0))
        if missing := self.pairs[len(row) :]:
            fresh = [self.problem.joint_kernel(*pair, self.xs[example], y) for pair in missing]
            row = np.concatenate([row, fresh])
            self.held_bytes += row.itemsize * len(fresh)
        self.rows[key] = row
        while self.held_bytes > self.cache_bytes:
            self.held_bytes -= self.rows.popitem(last=False)[1].nbytes
        return row

    def value(self, w: np.ndarray, column: int) -> float:
        if column < self.head:
            return float(w[column])
        return float(
            self.row(*self.atoms[column - self.head])[: len(w) - self.head] @ w[self.head :]
        )

    def dimension(self, first: int) -> int:
        return self.head + len(self.atoms)

    def explicit(self, first: int) -> int:
        return self.head

    def apply(self, vector: np.ndarray) -> np.ndarray:
        return np.array([self.value(vector, column) for column in range(len(vector))])

    def scorer(self, w: np.ndarray, applied: np.ndarray) -> Any:
        return _Scorer(self, w)

    def between(self, a: Any, b: Any) -> np.ndarray:
        applied = np.zeros((a.shape[1], b.shape[0]))
        applied[: self.head] = b[:, : self.head].T.toarray()
        atoms_of_b = b[:, self.head :]
        for column in np.unique(a.indices[a.indices >= self.head]):
            applied[column] = atoms_of_b @ self.row(*self.atoms[column - self.head])
        return a @ applied

    def weights(self, w: np.ndarray) -> KernelWeights:
        used = np.flatnonzero(w[self.head :])
        pairs = [self.pairs[atom] for atom in used]
        return KernelWeights(self.problem, w[: self.head], pairs, w[self.head + used])

    def support(self, w: np.ndarray) -> list[SupportPair]:
        wrong = zip(self.atoms[self.true_atoms :], -w[self.head + self.true_atoms :], strict=True)
        return [SupportPair(*atom, float(alpha)) for atom, alpha in wrong if alpha > 0]


class AtomProblem(Problem):
    """A problem with a joint kernel, as a linear one over atoms. Its inputs are example numbers."""

    def __init__(self, space: PairSpace) -> None:
        self.space, self.problem = space, space.problem
        self.nonnegative = getattr(self.problem, "nonnegative", ())

    def joint_feature(self, x: int, y: Any) -> SparseVector:
        space = self.space
        columns = np.append(np.arange(space.head), space.column(x, y))
        values = np.append(explicit_feature(self.problem, space.xs[x], y), 1.0)
        return SparseVector(columns, values, space.dimension(0))

    def loss(self, y_true: Any, y: Any) -> float:
        return self.problem.loss(y_true, y)

    def loss_augmented_inference(self, x: int, y_true: Any, w: _Scorer) -> Any:
        return self._ask(self.problem.loss_augmented_inference, x, y_true, w.w)

    def slack_rescaled_inference(self, x: int, y_true: Any, w: _Scorer) -> Any:
        return self._ask(self.problem.slack_rescaled_inference, x, y_true, w.w)

    def _ask(self, oracle: Any, example: int, y_true: Any, w: np.ndarray) -> Any:
        space = self.space
        explicit, coefficients = w[: space.head], w[space.head :]
        pairs = space.pairs[: len(coefficients)]
        weights = _TrainingWeights(self.problem, explicit, pairs, coefficients, space, example)
        answer = oracle(space.xs[example], y_true, weights)
        if isinstance(answer, Bracket) and answer.relaxed_feature is not None:
            raise ProblemError("a joint kernel cannot train on a relaxation; give an upper_bound")
        return answer


def _key(example: int, y: Any) -> tuple[int, bytes]:
    # Only a dictionary key, never loaded. Equal labellings that differ in type cost one more atom.
    return example, pickle.dumps(y)
