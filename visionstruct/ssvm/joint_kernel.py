"""Training from a joint kernel alone. Each (example, labelling) seen becomes an atom."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.ssvm import vectors
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.factor_sums import FactorSums, Score, has_blocks
from visionstruct.ssvm.metric import Metric
from visionstruct.ssvm.pair_rows import PairKey, PairRows, pair_key
from visionstruct.ssvm.problem import Bracket, Problem, provides
from visionstruct.ssvm.vectors import SparseVector


class SupportPair(NamedTuple):
    example: int
    labelling: Any
    alpha: float


def explicit_feature(problem: Any, x: Any, y: Any) -> np.ndarray:
    if not provides(problem, "joint_feature"):
        return np.zeros(0)
    return vectors.dense(vectors.copied(problem.joint_feature(x, y)))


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
        if not len(self.explicit):
            return float(self._kernel_part(x, y))
        return float(self.explicit @ explicit_feature(self.problem, x, y) + self._kernel_part(x, y))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _kernel_part(self) -> Score:
        kernel, pairs, coefficients = self.problem.joint_kernel, self.pairs, self.coefficients
        if not (pairs and has_blocks(kernel, *pairs[0])):
            return lambda x, y: coefficients @ np.array([kernel(*p, x, y) for p in pairs], float)
        sums = FactorSums(kernel, cache_mb=0)
        for number, pair in enumerate(pairs):
            sums.add(number, *pair)
        return sums.function(coefficients, in_training=False)


class _Scorer(NamedTuple):
    """M w, computed on demand, because the oracle may add atoms while it is in use."""

    space: "PairSpace"
    weights: KernelWeights

    def __getitem__(self, columns: Any) -> Any:
        head, pairs, weights = self.space.head, self.space.pairs, self.weights
        return np.array(
            [
                weights.explicit[c] if c < head else weights._kernel_part(*pairs[c - head])
                for c in columns
            ]
        )


class PairSpace(Metric):
    """The space whose coordinates are the explicit features and the atoms seen so far."""

    kernel = True
    grows = True

    def __init__(self, problem: Any, xs: Sequence[Any], ys: Sequence[Any], cache_mb: float) -> None:
        self.problem, self.xs = problem, list(xs)
        self.head = len(explicit_feature(problem, self.xs[0], ys[0]))
        self.atoms: list[tuple[int, Any]] = []
        self.pairs: list[tuple[Any, Any]] = []
        self.columns: dict[PairKey, int] = {}
        self.products: FactorSums | PairRows = PairRows(problem.joint_kernel, cache_mb)
        if has_blocks(problem.joint_kernel, self.xs[0], ys[0]):
            self.products = FactorSums(problem.joint_kernel, cache_mb)
        self.true_atoms = len([self.column(example, y) for example, y in enumerate(ys)])

    def stop_at(self, deadline: Deadline) -> None:
        self.products.deadline = deadline

    def column(self, example: int, y: Any) -> int:
        key = pair_key(example, y)
        if key not in self.columns:
            y = deepcopy(y)  # the oracle may write its next answer into the same buffer
            self.columns[key] = self.head + len(self.atoms)
            self.atoms.append((example, y))
            self.pairs.append((self.xs[example], y))
            self.products.add(example, self.xs[example], y)
        return self.columns[key]

    def dimension(self, first: int) -> int:
        return self.head + len(self.atoms)

    def explicit(self, first: int) -> int:
        return self.head

    def apply(self, vector: np.ndarray) -> np.ndarray:
        return np.append(vector[: self.head], self.products.times(vector[self.head :]))

    def scorer(self, w: np.ndarray, applied: np.ndarray) -> _Scorer:
        explicit, coefficients = w[: self.head], w[self.head :]
        weights = KernelWeights(
            self.problem, explicit, self.pairs[: len(coefficients)], coefficients
        )
        vars(weights)["_kernel_part"] = self.products.function(coefficients)  # through the cache
        return _Scorer(self, weights)

    def between(self, a: Any, b: Any) -> np.ndarray:
        explicit = super().between(a[:, : self.head], b[:, : self.head])
        return explicit + self.products.between(a[:, self.head :], b[:, self.head :])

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
        return self._ask(self.problem.loss_augmented_inference, x, y_true, w)

    def slack_rescaled_inference(self, x: int, y_true: Any, w: _Scorer) -> Any:
        return self._ask(self.problem.slack_rescaled_inference, x, y_true, w)

    def _ask(self, oracle: Any, example: int, y_true: Any, w: _Scorer) -> Any:
        answer = oracle(self.space.xs[example], y_true, w.weights)
        if isinstance(answer, Bracket) and answer.relaxed_feature is not None:
            raise ProblemError("a joint kernel cannot train on a relaxation; give an upper_bound")
        return answer
