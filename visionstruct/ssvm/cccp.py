"""The concave-convex procedure of Yu and Joachims (2009): the loop under `LatentSVM`."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from visionstruct.ssvm import vectors
from visionstruct.ssvm.latent_problem import Completed, LatentProblem
from visionstruct.ssvm.master import State
from visionstruct.ssvm.problem import labelling_of
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import STOPPED, Observer, Solution, solve
from visionstruct.ssvm.training_set import open_training_set
from visionstruct.ssvm.workers import Workers
from visionstruct.summary import Certificate, Status


class Round(NamedTuple):
    solution: Solution
    hidden: list[Any]  # each example's h, which the round held fixed
    is_last: bool


@dataclass(frozen=True)
class LatentSet:
    """Training examples whose outputs have a hidden part."""

    problem: LatentProblem
    xs: Sequence[Any]
    ys: Sequence[Any]
    workers: Workers
    weights: ArrayLike | None = None

    def rounds(
        self, settings: Settings, warm: State | None, observe: Observer | None
    ) -> Iterator[Round]:
        """Until h settles. `observe` is told the seconds of all rounds together."""
        started, convex = time.perf_counter(), Completed(self.problem)

        def watch(certificate: Certificate, state: Callable[[], State]) -> Status | None:
            overall = replace(certificate, seconds=time.perf_counter() - started)
            return observe(overall, lambda: _weights_only(state())) if observe else None

        pairs = zip(self.xs, self.ys, strict=True)
        truths, objectives = [(y, self.problem.initial_latent(x, y)) for x, y in pairs], []
        while True:
            with open_training_set(
                convex, self.xs, truths, self.workers, None, self.weights
            ) as training_set:
                solution = solve(training_set, settings, warm, watch)
            objectives.append(solution.certificate.primal)
            hidden = [h for _, h in truths]
            if solution.certificate.status in STOPPED or _has_settled(objectives, settings.tol):
                break
            completing = partial(_complete, self.problem, solution.w)
            examples = list(zip(self.xs, truths, strict=True))
            better, changes = zip(*self.workers.map(completing, examples), strict=True)
            if all(change is None for change in changes):
                break
            yield Round(solution, hidden, False)
            truths, warm = list(better), _warm_start(solution, changes, settings)
        yield Round(solution, hidden, True)

    def solve(
        self, most_rounds: int, settings: Settings, warm: State | None, observe: Observer | None
    ) -> Solution:
        """The last round's solution."""
        *_, last = islice(self.rounds(settings, warm, observe), most_rounds)
        return replace(last.solution, state=_weights_only(last.solution.state))


def _weights_only(state: State) -> State:
    """Another fit begins from the first h again, for which these constraints do not hold."""
    return {"w": state["w"]}


def _has_settled(objectives: list[float], tol: float) -> bool:
    return len(objectives) > 1 and objectives[-2] - objectives[-1] <= tol * objectives[-1] < np.inf


def _complete(
    problem: LatentProblem, w: np.ndarray, example: tuple[Any, tuple[Any, Any]]
) -> tuple[tuple[Any, Any], vectors.Vector | None]:
    """The truth with its best h, and the change in its joint feature. A tie keeps the old h."""
    x, (y, old) = example
    new = labelling_of(problem.latent_inference(x, y, w))
    change = vectors.subtract(
        *(vectors.as_vector(problem.joint_feature(x, y, h)) for h in (new, old))
    )
    return ((y, new), change) if vectors.dot(w, change) > 0 else ((y, old), None)


def _warm_start(
    solution: Solution, changes: tuple[vectors.Vector | None, ...], settings: Settings
) -> State:
    """A new h moves all of an example's constraints alike, so they and their multipliers carry
    over. A one-slack plane mixes the examples, so there only the weights do."""
    state, size = solution.state, len(solution.w)
    if settings.solver == "one-slack" or not len(state["owners"]):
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
