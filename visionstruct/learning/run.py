"""One run of training: the solves that share a deadline, a checkpoint and a progress report."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.learner import Posed, Predictor
from visionstruct.learning.workspace import Workspace
from visionstruct.persistence.archive import fingerprint, is_storable
from visionstruct.persistence.supplied import Supplied
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import Kernel, resolve_kernel
from visionstruct.ssvm.master import State
from visionstruct.ssvm.settings import Settings
from visionstruct.summary import Certificate, Fit, Status

FINAL = "all images"  # the name of the final step of a fit


@dataclass(frozen=True, eq=False)
class Solved(Generic[Predictor]):
    predictor: Predictor
    fit: Fit
    w: np.ndarray


@dataclass
class Run:
    workspace: Workspace
    settings: Settings
    checkpoint: Checkpoint
    deadline: float
    stopped: Status | None = field(default=None, init=False)
    warnings: list[str] = field(default_factory=list, init=False)
    own_kernel: Supplied | None = field(default=None, init=False)

    def solve(
        self,
        name: str,
        posed: Posed[Predictor],
        settings: Settings,
        warm: State | None,
        step: str,
    ) -> tuple[Solved[Predictor], State]:
        """Solve a posed problem, with progress and checkpoints.

        Only the final fit resumes midway. A step of the search starts over, since a slightly
        different model there could lead to another C. `warm` is used up.
        """
        title = ", ".join(filter(None, [name, posed.variant, step, f"C = {settings.C:g}"]))
        stage, final = title + posed.key, step == FINAL

        def observe(certificate: Certificate, state: Callable[[], State]) -> Status | None:
            if warm:  # free the warm start: the solver has its own copy by now
                warm.clear()
            if final:
                self.checkpoint.offer(stage, state)
            self.workspace.progress.bounds(title, certificate)
            # On separable data the optimum is near zero, and a relative gap takes long to close.
            if not final and certificate.primal - certificate.dual < settings.C * posed.negligible:
                return self._reason_to_stop() or "approximate"
            return self._reason_to_stop()

        solution = self.checkpoint.solved(stage)
        if solution is None:
            solution = posed.solve(settings, self.checkpoint.state(stage) or warm, observe)
            if solution.certificate.status not in ("max_time", "interrupted"):
                self.checkpoint.finish(stage, solution)
            elif self.should_stop() and final:
                self.checkpoint.save(stage, solution.state)
                # Later fits stop at once, so there is nothing more to save.
                self.checkpoint.path = None
        fit = Fit(name, float(settings.C), solution.certificate, solution.history)
        return Solved(posed.predictor(solution.w), fit, solution.w), solution.state

    def should_stop(self) -> bool:
        self.stopped = self.stopped or self._reason_to_stop()
        return self.stopped is not None

    def _reason_to_stop(self) -> Status | None:
        if self.workspace.progress.interrupted:
            return "interrupted"
        return "max_time" if time.monotonic() >= self.deadline else None

    def kernel(self, kernel: str | Kernel, points: np.ndarray) -> Kernel:
        """Resolve the option `kernel` to a function, for these points."""
        if not callable(kernel) or is_storable(kernel):
            return resolve_kernel(kernel, points)
        if self.own_kernel is None:
            self.own_kernel = Supplied.kernel(kernel, points.shape[1])
            self.checkpoint.confirm({"kernel's values": fingerprint(self.own_kernel)})
        return self.own_kernel

    def announce_cost(
        self, gram: Gram, copies: int, examples: int, oracle_seconds: float = 0.0
    ) -> None:
        """Print an estimate of an exact kernel's time and memory, from one pass's seconds."""
        cost, n_slack = gram.cost(), self.settings.solver == "n-slack"
        if n_slack:  # about four live constraints an example, and their Gram matrix twice over
            passes, products, numbers = 10, examples * min(copies, 2) / 20, 2 * (4 * examples) ** 2
        else:
            passes, products, numbers = 100, 2, 200 * copies * len(gram.points)
        seconds = cost.setup_seconds + passes * (products * cost.product_seconds + oracle_seconds)
        self.workspace.progress.note(
            f"exact kernel on {examples:,} examples: expect about "
            f"{cost.megabytes + 8 * numbers / 2**20:,.0f} MB, and {seconds:,.0f} s for a value of C"
        )


def starting_at(w: np.ndarray | None) -> State | None:
    return None if w is None else {"w": w}
