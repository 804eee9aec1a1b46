"""The training set as the solvers see it: shards on workers, and an inner product."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visionstruct.errors import DataError, ProblemError
from visionstruct.ssvm import vectors
from visionstruct.ssvm.factors import Factors
from visionstruct.ssvm.metric import Metric
from visionstruct.ssvm.problem import provides, require
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Constraint, Constraints, Plane, Query, Risk, Shard
from visionstruct.ssvm.workers import Broadcast, Builder, Workers

MAX_SHARDS = 64  # the limit on shards: enough for many workers, and few enough to sum cheaply


class TrainingSet:
    """The examples, in shards. Sums run in a fixed order, so the workers cannot change a result.

    `weights` has an entry for each example, and a mean of one.
    """

    def __init__(
        self,
        problem: Any,
        xs: Any,
        ys: Any,
        weights: np.ndarray,
        metric: Metric,
        workers: Workers,
        broadcast: Broadcast,
    ) -> None:
        self.problem, self.xs, self.ys, self.weights = problem, xs, ys, weights
        self.count = len(ys)
        self.metric = metric
        self.workers, self.broadcast = workers, broadcast
        self.singles: dict[int, Shard] = {}
        sizes = set(broadcast("dimension"))
        if len(sizes) > 1 and not metric.grows:
            raise ProblemError(f"joint_feature returns vectors of lengths {sorted(sizes)}")
        self.first_dimension = max(sizes)
        self.nonnegative = np.unique(np.asarray(getattr(problem, "nonnegative", ()), np.int64))
        explicit = metric.explicit(self.first_dimension)
        if ((self.nonnegative < 0) | (self.nonnegative >= explicit)).any():
            raise ProblemError(f"nonnegative must hold indices from 0 to {explicit - 1}")

    @property
    def dimension(self) -> int:
        return self.metric.dimension(self.first_dimension)

    @cached_property
    def factors(self) -> list[Factors]:
        """Each shard's `Factors`, if the problem builds its constraints from terms."""
        offered = provides(self.problem, "constraint_finder")
        return [part for part in self.broadcast("factors") if part] if offered else []

    def clip(self, v: np.ndarray) -> np.ndarray:
        """Return the weights of a dual point whose planes sum to `v`."""
        return vectors.clipped(vectors.widen(v, self.dimension), self.nonnegative)

    def plane(self, query: Query, *, cached: bool = False) -> Plane:
        """Return the mean of the most violated constraints, as one plane."""
        planes: list[Plane] = self.broadcast("cached_plane" if cached else "plane", query)
        normal = np.zeros(self.dimension)
        for plane in planes:
            normal[: len(plane.normal)] += plane.normal
        return Plane(
            sum(plane.offset for plane in planes) / self.count,
            normal / self.count,
            self._mean([plane.risk for plane in planes]),
            all(plane.cached for plane in planes),
        )

    def constraints(self, query: Query) -> tuple[list[Constraints], Risk]:
        constraints: list[Constraints] = self.broadcast("constraints", query)
        return constraints, self._mean([part.risk for part in constraints])

    def constraint(self, query: Query, example: int) -> Constraint:
        """Find one example's most violated constraint, in this process."""
        if example not in self.singles:
            examples = self.problem, self.xs, self.ys, self.weights
            self.singles[example] = _builder(*examples, example, example + 1)()
        return self.singles[example].constraint(query, 0)

    def only(self, chosen: Sequence[int]) -> AbstractContextManager["TrainingSet"]:
        """Open the same training set, with only the chosen examples counted."""
        examples = self.problem, self.xs, self.ys
        return open_training_set(*examples, self.workers, self.metric, self.weights, chosen)

    def _mean(self, risks: list[Risk]) -> Risk:
        working, upper, relaxed = zip(*risks, strict=True)
        return Risk(sum(working) / self.count, sum(upper) / self.count, any(relaxed))


def check_examples(problem: Any, xs: Any, ys: Any, settings: Settings) -> None:
    inputs = xs.shape[0] if hasattr(xs, "shape") else len(xs)
    if inputs != len(ys):
        raise DataError(f"got {inputs} inputs but {len(ys)} outputs")
    if inputs == 0:
        raise DataError("there are no training examples")
    if provides(problem, "latent_inference"):
        raise ProblemError(
            f"{type(problem).__name__} has latent variables; train it with LatentSVM"
        )
    if settings.rescaling == "slack":
        require(problem, ["loss", "slack_rescaled_inference"], "slack rescaling")
    else:
        require(problem, ["loss", "loss_augmented_inference"], "training")


def checked_weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    try:
        given = np.ones(count) if weights is None else np.asarray(weights, float)
    except (TypeError, ValueError):
        raise DataError("sample_weight must hold numbers") from None
    if given.shape != (count,):
        raise DataError(f"sample_weight must have the shape ({count},); got {given.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(given) | (given < 0))):
        raise DataError(
            f"sample_weight must be finite and not negative; example {bad[0]} has {given[bad[0]]}"
        )
    if not given.any():
        raise DataError("every sample_weight is zero")
    return given


def relative_weights(weights: ArrayLike | None, count: int) -> np.ndarray:
    """Scale the weights to a mean of one. Equal weights become exactly one."""
    given = checked_weights(weights, count)
    given = given / given.max()
    return given / given.mean()


@contextmanager
def open_training_set(
    problem: Any,
    xs: Any,
    ys: Any,
    workers: Workers,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    chosen: Sequence[int] | None = None,
) -> Iterator[TrainingSet]:
    """Check the examples, and place them on the workers.

    `weights` make the mean slack a weighted one: a weight of 2 is an example given twice.

    With `chosen`, only those examples are prepared and asked about. They keep their numbers.
    """
    shares = relative_weights(weights, len(ys))
    require(problem, ["joint_feature"], "training without a joint_kernel")
    shards = min(max(len(ys) // getattr(problem, "shard_size", 16), 1), MAX_SHARDS)
    edges = [len(ys) * shard // shards for shard in range(shards + 1)]
    spans = pairwise(edges) if chosen is None else [(n, n + 1) for n in chosen]
    with workers.host([_builder(problem, xs, ys, shares, *span) for span in spans]) as broadcast:
        yield TrainingSet(problem, xs, ys, shares, metric or Metric(), workers, broadcast)


def _builder(problem: Any, xs: Any, ys: Any, weights: np.ndarray, start: int, end: int) -> Builder:
    return partial(Shard, problem, xs[start:end], ys[start:end], weights[start:end], start)
