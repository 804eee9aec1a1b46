"""A fixed slice of the training set, which asks the oracle and turns its answers into planes."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.ssvm import vectors
from visionstruct.ssvm.deadline import Deadline
from visionstruct.ssvm.factors import ConstraintFinder, Factors, expanded, flat, margins
from visionstruct.ssvm.problem import Bracket, provides
from visionstruct.ssvm.vectors import Matrix, Vector

CACHED_PER_EXAMPLE = 10  # constraints cached per example; each is dense, so memory is the limit
ROUNDING = 1e-4  # the relative error allowed to an exact oracle, which may use float32
SAMPLED = 8  # the examples of a batched oracle that are checked one by one


@dataclass(frozen=True)
class Query:
    """The weights at which the oracle is called, and how its answers are to be treated."""

    w: Any
    squared: bool
    rescaled: bool
    real_only: bool  # ignore relaxations, so that the dual bounds the true problem
    factored: bool  # give constraints as rows of terms
    checked: bool  # refuse an answer that a known labelling beats
    deadline: Deadline
    roughness: float  # the share of a violation that an oracle with a bound may miss


class Risk(NamedTuple):
    """Penalties summed over examples, at the queried weights."""

    working: float  # by the planes that are trained on
    upper: float  # an upper bound on the true penalty
    relaxed: bool  # whether a plane came from a relaxation


class Constraint(NamedTuple):
    """One example's constraint: ξ >= offset − <w, psi>."""

    offset: float
    psi: Vector
    slack: float
    upper: float
    relaxed: bool


class Constraints(NamedTuple):
    """The violated constraints of a shard, one row each."""

    examples: np.ndarray
    offsets: np.ndarray
    rows: Matrix
    slacks: np.ndarray
    risk: Risk


class Plane(NamedTuple):
    """A lower bound on a shard's summed penalty: offset − <w, normal>."""

    offset: float
    normal: np.ndarray
    risk: Risk
    cached: bool  # whether the shard can answer `cached_plane`


class _Found(NamedTuple):
    """Each example's most violated constraint."""

    offsets: np.ndarray
    rows: Matrix
    slacks: np.ndarray
    risk: Risk


class Shard:
    """Some consecutive examples, held by one worker."""

    def __init__(self, problem: Any, xs: Any, ys: Any, weights: np.ndarray, first: int) -> None:
        self.problem = problem
        self.xs = problem.prepare(xs) if provides(problem, "prepare") else xs
        self.ys, self.weights, self.first = ys, weights, first
        self.uniform = bool((weights == 1).all())
        self.truths: dict[int, Vector] = {}
        self.cache: _Cache | None = None
        self.rivals: dict[int, Constraint] = {}  # each example's latest wrong labelling
        self.last_batch: tuple[Any, Plane] | None = None
        self.batches = 0
        self.rough = getattr(problem, "rough_inference", None)
        self.batched = provides(problem, "batch_loss_augmented_inference")
        summing = "batch_joint_feature" if self.uniform else "weighted_joint_feature"
        self.summed = self.batched and all(
            provides(problem, name) for name in ("batch_loss", summing)
        )

    @cached_property
    def finder(self) -> ConstraintFinder | None:
        offered = provides(self.problem, "constraint_finder")
        return self.problem.constraint_finder(self.xs, self.ys) if offered else None

    @cached_property
    def summed_truth(self) -> np.ndarray:
        return self._summed_feature(self.ys).copy()

    def factors(self) -> Factors | None:
        return self.finder.factors if self.finder else None

    def dimension(self) -> int:
        feature = vectors.as_vector(self.problem.joint_feature(self.xs[0], self.ys[0]))
        if isinstance(feature, np.ndarray) and feature.ndim != 1:
            raise ProblemError(f"joint_feature must return a vector; got shape {feature.shape}")
        return int(feature.size)

    def constraint(self, query: Query, index: int) -> Constraint:
        return self._to_constraint(query, index, self._ask(query, index))

    def constraints(self, query: Query) -> Constraints:
        offsets, rows, slacks, risk = self._find(query, self._answers(query))
        kept = np.flatnonzero((slacks > 0) & (self.weights > 0))
        rows = vectors.thin(rows)
        rows = rows if len(kept) == len(slacks) else rows[kept]
        return Constraints(self.first + kept, offsets[kept], rows, slacks[kept], risk)

    def plane(self, query: Query) -> Plane:
        answers = self._answers(query)
        if self.summed and not (query.squared or query.rescaled or _any_bracket(answers)):
            offset = float(np.sum(self.weights * self.problem.batch_loss(self.ys, answers)))
            normal = self.summed_truth - self._summed_feature(answers)
            risk = offset - float(query.w @ normal)
            if not math.isfinite(risk):
                raise ProblemError("a loss or a joint feature is NaN or infinite")
            plane = Plane(offset, normal, Risk(risk, risk, False), False)
            if query.checked:
                self._check_batch(query, answers, plane)
            return plane
        found = self._find(query, answers)
        if isinstance(found.rows, np.ndarray):
            self.cache = self.cache or _Cache(found.rows)
            self.cache.add(found.offsets, found.rows)
        offset, normal = self._tangent(found.offsets, found.rows, found.slacks, query.squared)
        return Plane(offset, normal, found.risk, self.cache is not None)

    def forget(self) -> None:
        self.cache = None

    def cached_plane(self, query: Query) -> Plane:
        """Return the most violated plane among cached labellings. It gives no upper bound."""
        if self.cache is None:  # this shard was rebuilt after its worker died
            return self.plane(query)
        offsets, rows = self.cache.most_violated(query.w)
        slacks = offsets - rows @ query.w
        offset, normal = self._tangent(offsets, rows, slacks, query.squared)
        return Plane(offset, normal, Risk(offset - normal @ query.w, math.inf, False), True)

    def _summed_feature(self, labellings: Any) -> np.ndarray:
        if self.uniform:
            feature = self.problem.batch_joint_feature(self.xs, labellings)
        else:
            feature = self.problem.weighted_joint_feature(self.xs, labellings, self.weights)
        return vectors.dense(vectors.as_vector(feature))

    def _ask(self, query: Query, index: int) -> Any:
        query.deadline.check()
        if self.rough and not query.rescaled:
            return self.rough(self.xs[index], self.ys[index], query.w, query.roughness)
        method = "slack_rescaled_inference" if query.rescaled else "loss_augmented_inference"
        return getattr(self.problem, method)(self.xs[index], self.ys[index], query.w)

    def _answers(self, query: Query) -> Any:
        """Ask the oracle, lazily unless it is batched, so that inputs are used while cached."""
        query.deadline.check()
        if self.batched and not query.rescaled:
            return self.problem.batch_loss_augmented_inference(self.xs, self.ys, query.w)
        return (self._ask(query, index) for index in range(len(self.ys)))

    def _find(self, query: Query, answers: Iterable[Any]) -> _Found:
        if self.finder and not query.rescaled:
            offsets, rows = self.finder.find(query.w)
            slacks = uppers = offsets - margins(self.finder.factors, flat(rows), query.w)
            if not query.factored:
                rows = expanded(self.finder.factors, rows, np.arange(len(offsets)), len(query.w))
            if not np.isfinite(slacks).all():
                raise ProblemError("a score has overflowed; scale the features down")
            relaxed: Sequence[bool] = ()
        else:
            found = [self._to_constraint(query, *answer) for answer in enumerate(answers)]
            losses, psis, values, bounds, relaxed = zip(*found, strict=True)
            offsets, slacks, uppers = np.array(losses), np.array(values), np.array(bounds)
            rows = vectors.stack(psis)
        counted = self.weights > 0  # a bound may be infinite
        working, upper = (
            float(self.weights[counted] @ penalty(part[counted], query.squared))
            for part in (slacks, uppers)
        )
        return _Found(offsets, rows, slacks, Risk(working, upper, any(relaxed)))

    def _tangent(
        self, offsets: np.ndarray, rows: Matrix, slacks: np.ndarray, squared: bool
    ) -> tuple[float, np.ndarray]:
        """Return the tangent plane of the summed penalty, at the weights that gave `slacks`."""
        slacks = np.maximum(slacks, 0)
        slopes = self.weights * (2 * slacks if squared else slacks > 0)
        return float(slopes @ (offsets - slacks / 2 if squared else offsets)), slopes @ rows

    def _check_batch(self, query: Query, answers: Any, plane: Plane) -> None:
        """Spot-check a batched oracle on a few examples, less often as training goes on.

        All examples are checked if the batch's sum is below that of an earlier batch's labellings.
        """
        self.batches += 1
        due = self.first == 0 and math.isqrt(self.batches) ** 2 == self.batches
        for index in range(min(SAMPLED, len(self.ys)) if due else 0):
            self._to_constraint(query, index, answers[index])
        earlier, last = self.last_batch or (self.ys, plane)
        known = max(last.offset - float(query.w @ last.normal), 0)
        if plane.risk.working < known - ROUNDING * (plane.offset + last.offset):
            self._find(replace(query, checked=False), earlier)
            self._find(query, answers)
        self.last_batch = copy(answers), plane

    def _to_constraint(self, query: Query, index: int, answer: Any) -> Constraint:
        found, rival = self._constraint_of(query, index, answer), self.rivals.get(index)
        if query.checked:
            self._check(query, index, found, rival)
        if (query.checked or self.last_batch) and found.offset > 0 and not found.relaxed:
            self.rivals[index] = found
        return found

    def _check(self, query: Query, index: int, found: Constraint, rival: Constraint | None) -> None:
        known = max(rival.offset - vectors.dot(query.w, rival.psi), 0) if rival else 0
        if (short := known - found.upper) <= 0:
            return
        scale = abs(vectors.dot(query.w, self.truths[index])) + found.offset + abs(found.slack)
        if short > ROUNDING * (scale + (rival.offset if rival else 0)):
            method = "slack_rescaled_inference" if query.rescaled else "loss_augmented_inference"
            other = "a labelling that it gave before" if known else "the true labelling"
            raise ProblemError(
                f"{method} is wrong on example {self.first + index}: with the loss, {other} scores "
                f"{short:.3g} more than its answer. Try check_problem; an oracle that is meant to "
                "be approximate must return a Bracket"
            )

    def _constraint_of(self, query: Query, index: int, answer: Any) -> Constraint:
        x, y = self.xs[index], self.ys[index]
        if index not in self.truths:
            self.truths[index] = vectors.copied(self.problem.joint_feature(x, y))
        truth = self.truths[index]
        bracket = answer if isinstance(answer, Bracket) else None

        def constraint(loss: float, feature: Any) -> tuple[float, Vector, float]:
            psi = vectors.subtract(truth, vectors.as_vector(feature))
            if query.rescaled:
                psi = vectors.scale(psi, loss)
            slack = loss - vectors.dot(query.w, psi)
            if loss < 0 or not math.isfinite(slack):
                fault = f"a negative loss, {loss}" if loss < 0 else "a NaN or infinite value"
                raise ProblemError(f"example {self.first + index} has {fault}; try check_problem")
            return loss, psi, slack

        upper = -math.inf
        if bracket and bracket.relaxed_feature is not None:
            loss, psi, upper = constraint(float(bracket.relaxed_loss), bracket.relaxed_feature)
            if not query.real_only:
                return Constraint(loss, psi, upper, upper, True)
        elif bracket:
            upper = bracket.upper_bound - (0 if query.rescaled else vectors.dot(query.w, truth))
        found = bracket.labelling if bracket else answer
        loss, psi, slack = constraint(
            float(self.problem.loss(y, found)), self.problem.joint_feature(x, found)
        )
        return Constraint(loss, psi, slack, max(slack, upper), False)


class _Cache:
    """Each example's most recently useful constraints."""

    def __init__(self, rows: np.ndarray) -> None:
        self.examples = np.arange(len(rows))
        self.rows = np.zeros((len(rows), CACHED_PER_EXAMPLE, rows.shape[1]), rows.dtype)
        self.offsets = np.zeros(self.rows.shape[:2])
        self.last_used = np.zeros(self.rows.shape[:2], np.int64)
        self.clock = 0

    def add(self, offsets: np.ndarray, rows: np.ndarray) -> None:
        slots = self._touch(self.last_used.argmin(axis=1))
        self.offsets[slots], self.rows[slots] = offsets, rows

    def most_violated(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slacks = self.offsets - self.rows @ w.astype(self.rows.dtype)
        slots = self._touch(slacks.argmax(axis=1))
        return self.offsets[slots], self.rows[slots]

    def _touch(self, choice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.clock += 1
        self.last_used[self.examples, choice] = self.clock
        return self.examples, choice


def _any_bracket(answers: Sequence[Any]) -> bool:
    return not isinstance(answers, np.ndarray) and any(isinstance(a, Bracket) for a in answers)


def penalty(slacks: np.ndarray, squared: bool) -> np.ndarray:
    return np.maximum(slacks, 0) ** (2 if squared else 1)
