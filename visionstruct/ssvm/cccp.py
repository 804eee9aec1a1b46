"""The concave-convex procedure for hidden variables (Yu and Joachims 2009).

    minimise  ½‖w‖² + (C/N) Σ_n ξ_n
    where     ξ_n = max_y,h (Δ(y_n, y) + <w, φ(x_n, y, h)>) − max_h <w, φ(x_n, y_n, h)>

1. Fix each example's h, which leaves a plain structured SVM, and solve that.
2. Give each example its best h under the new weights.
3. Repeat until no h changes, or the objective stops falling.

It is the loop under `LatentSVM`, and under a ready model with unlabelled nodes.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.ssvm import vectors
from visionstruct.ssvm.deadline import Deadline, OutOfTime
from visionstruct.ssvm.latent_problem import Completed, LatentProblem
from visionstruct.ssvm.master import State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import STOPPED, Observer, Solution, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Certificate, Status

FIRST_TOLERANCE = 0.03  # the gap to which the first guess at h is trained
Change = vectors.Vector | None  # the change in a truth's joint feature, if it has one


class Round(NamedTuple):
    solution: Solution
    truths: list[Any]  # with the h that the round held fixed
    is_last: bool


@dataclass(frozen=True)
class LatentSet:
    """Training examples whose truths have a hidden part, filled with a first guess.

    `problem.completed(x, truth, w)` gives the same truth with its best hidden part.
    """

    problem: Any
    xs: Sequence[Any]
    truths: Sequence[Any]
    workers: Workers
    weights: ArrayLike | None = None

    @classmethod
    def of(
        cls,
        latent: LatentProblem,
        xs: Sequence[Any],
        ys: Sequence[Any],
        workers: Workers,
        weights: ArrayLike | None,
    ) -> "LatentSet":
        truths = [(y, deepcopy(latent.initial_latent(x, y))) for x, y in zip(xs, ys, strict=True)]
        return cls(Completed(latent), xs, truths, workers, weights)

    def rounds(
        self, settings: Settings, warm: State | None, observe: Observer | None
    ) -> Iterator[Round]:
        """Yield rounds of CCCP until h settles.

        `observe` is told the seconds of all rounds together.
        """
        started, truths, objectives = time.perf_counter(), list(self.truths), []

        def watch(certificate: Certificate, state: Callable[[], State]) -> Status | None:
            overall = replace(certificate, seconds=time.perf_counter() - started)
            return observe(overall, lambda: _weights_only(state())) if observe else None

        last: Round | None = None
        while True:
            with open_training_set(
                self.problem, self.xs, truths, self.workers, None, self.weights
            ) as training_set:
                solution = solve(training_set, settings, warm, watch)  # step 1
                if last and not solution.certificate.passes:  # it was stopped at once
                    solution, truths = (
                        last.solution.stopped(solution.certificate.status),
                        last.truths,
                    )
                    break
                # One-slack's planes mix the examples, and rows of terms are not joint features.
                movable = settings.solver != "one-slack" and not training_set.factors
            objectives.append(solution.certificate.primal)
            if solution.certificate.status in STOPPED or _has_settled(objectives, settings.tol):
                break
            solution, better, changes = self._completed(truths, solution, settings)  # step 2
            if all(change is None for change in changes):
                break
            yield (last := Round(solution, truths, False))
            truths, warm = better, _moved(solution, changes) if movable else {"w": solution.w}
        yield Round(solution, truths, True)

    def solve(
        self, most_rounds: int, settings: Settings, warm: State | None, observe: Observer | None
    ) -> Solution:
        """Run up to `most_rounds` rounds, and return the last one's solution."""
        *_, last = islice(self.rounds(settings, warm, observe), most_rounds)
        return replace(last.solution, state=_weights_only(last.solution.state))

    def solve_from_gaps(
        self, most_rounds: int, settings: Settings, warm: State | None, observe: Observer | None
    ) -> Solution:
        """Solve for truths that have no guess at h yet.

        A fit without the gaps makes the first guess.
        """
        first = self.solve(1, replace(settings, tol=max(settings.tol, FIRST_TOLERANCE)), warm, None)
        if first.certificate.status not in STOPPED:
            first, truths, _ = self._completed(list(self.truths), first, settings, guessed=False)
        if first.certificate.status in STOPPED:
            return first
        return replace(self, truths=truths).solve(most_rounds, settings, first.state, observe)

    def _completed(
        self, truths: list[Any], solution: Solution, settings: Settings, guessed: bool = True
    ) -> tuple[Solution, list[Any], list[Change]]:
        """Give each truth its best h, and return the solution, the truths and their changes.

        If the fit is stopped meanwhile, the solution carries that status.
        """
        complete = partial(_complete, self.problem, solution.w, settings.deadline, guessed)
        try:
            found = list(self.workers.map(complete, list(zip(self.xs, truths, strict=True))))
        except OutOfTime:
            return solution.stopped(settings.deadline.reason), truths, []
        except KeyboardInterrupt:
            if not settings.keep_on_interrupt:
                raise
            return solution.stopped("interrupted"), truths, []
        return solution, [truth for truth, _ in found], [change for _, change in found]


def _weights_only(state: State) -> State:
    """Keep only the weights. A later fit starts from the first h, where the constraints are
    invalid.
    """
    return {"w": state["w"]}


def _has_settled(objectives: list[float], tol: float) -> bool:
    return len(objectives) > 1 and objectives[-2] - objectives[-1] <= tol * objectives[-1] < np.inf


def _complete(
    problem: Any, w: np.ndarray, deadline: Deadline, guessed: bool, example: tuple[Any, Any]
) -> tuple[Any, Change]:
    """Return the truth with its best h, and the change in its joint feature.

    A tie keeps the old h.
    """
    deadline.check()
    x, old = example
    new = problem.completed(x, old, w)
    if not guessed or new is old:
        return new, None
    change = vectors.subtract(*(vectors.copied(problem.joint_feature(x, y)) for y in (new, old)))
    return (new, change) if vectors.dot(w, change) > 0 else (old, None)


def _moved(solution: Solution, changes: list[Change]) -> State:
    """Carry the working set over to the new h, which shifts all of an example's constraints
    equally.
    """
    state, size = solution.state, len(solution.w)
    if not len(state["owners"]):
        return {"w": solution.w}
    nothing = vectors.SparseVector(np.zeros(0, np.int64), np.zeros(0), size)
    moves = vectors.stack([nothing if change is None else change for change in changes])
    if "starts" not in state:
        moved = moves[state["owners"]]
        moved = moved if isinstance(moved, np.ndarray) else moved.toarray()
        return state | {"values": state["values"] + moved}
    shape = len(state["owners"]), size
    rows = sparse.csr_array((state["values"], state["columns"], state["starts"]), shape=shape)
    rows = rows + sparse.csr_array(moves)[state["owners"]]
    return state | {"values": rows.data, "columns": rows.indices, "starts": rows.indptr}
