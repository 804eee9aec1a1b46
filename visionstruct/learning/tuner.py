"""Choosing C on held-out images along a warm-started path, then fitting on all of them."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple

import numpy as np

from visionstruct.errors import NothingLearned
from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.examples import Example, Truth, hold_out
from visionstruct.learning.learner import Learner, Posed, Predictor
from visionstruct.learning.workspace import Workspace
from visionstruct.persistence.archive import fingerprint, is_storable
from visionstruct.persistence.supplied import Supplied
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.kernels import Kernel, resolve_kernel
from visionstruct.ssvm.master import State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import shortfall
from visionstruct.summary import Certificate, Fit, Status

MIN_HELD_OUT = 3  # a choice on fewer images is worse than the usual C
PATH_TOLERANCE = 0.03  # ranking values of C needs less precision than the final fit
ROUGH_TOLERANCE = (
    3 * PATH_TOLERANCE
)  # up to this gap, a model still predicts much as at the optimum
PATH_STEP = 10**0.5
PATH_STEPS = range(-2, 6)  # from the usual C; the search mostly ends long before the last
NO_GAIN = 0.002  # in the held-out score
NEIGHBOUR_VOTES = (0.2, 0.6, 0.2)  # held-out scores are noisy
TIE_BREAK = 1e-4  # towards the usual C
DOUBT = 0.25  # standard errors that the score must gain for each factor of e from the usual C
CHANCE_GAIN = 0.05  # the share of the baseline's errors that luck may remove
CHECKED_IMAGES = 60  # training images compared with the baseline when none are held out

_FINAL = "all images"


@dataclass(frozen=True, eq=False)
class _Candidate(Generic[Predictor]):
    predictor: Predictor
    fit: Fit
    w: np.ndarray


class Tuned(NamedTuple, Generic[Predictor]):
    predictor: Predictor
    fit: Fit
    rehearsed: Predictor | None  # fitted in the same way, but without the held-out images


@dataclass
class Tuner:
    """Takes learners to their fitted predictors, within one deadline and one checkpoint."""

    workspace: Workspace
    settings: Settings
    choose_C: bool
    checkpoint: Checkpoint
    deadline: float = math.inf
    stopped: Status | None = None
    warnings: list[str] = field(default_factory=list)
    own_kernel: Supplied | None = None
    learned: bool = False  # whether any fit beats an answer that is the same everywhere

    def fit(
        self, name: str, learner: Learner[Truth, Predictor], examples: Sequence[Example[Truth]]
    ) -> tuple[Predictor, Fit]:
        held = hold_out(examples, learner.stratum, self.settings.seed)[1]
        return self.tune(name, learner, examples, {example.group for example in held})[:2]

    def tune(
        self,
        name: str,
        learner: Learner[Truth, Predictor],
        examples: Sequence[Example[Truth]],
        held_groups: set[int],
        *,
        rehearse: bool = False,
    ) -> Tuned[Predictor]:
        """`rehearse` fits a model without the held groups even if C is given."""
        kept, held = ([e for e in examples if (e.group in held_groups) == o] for o in (False, True))
        chosen, enough = None, len({e.number for e in held}) >= MIN_HELD_OUT
        if self.choose_C and enough:
            with learner.pose(kept) as posed:
                chosen = self._choose(name, posed, lambda predictor: learner.score(predictor, held))
        if chosen and self.should_stop():
            self._judge(learner, chosen, kept, held)
            return self._conclude(chosen, None, partial=True)
        with learner.pose(examples) as posed:
            C = chosen.fit.C if chosen else posed.usual_C if self.choose_C else self.settings.C
            if self.choose_C and not chosen:
                self.workspace.progress.note(f"too few images to choose C; using {C:g}")
            warm = _from(chosen.w if chosen and posed.transferable else posed.start)
            final = self._solve(name, posed, replace(self.settings, C=C), warm, _FINAL)[0]
        if chosen and self.stopped and final.fit.certificate.working_gap > ROUGH_TOLERANCE:
            self._judge(learner, chosen, kept, held)
            return self._conclude(chosen, None, partial=True)
        if chosen:
            final = replace(final, fit=replace(final.fit, validation=chosen.fit.validation))
        self._judge(learner, final, examples, held)
        if rehearse and enough and not chosen and not self.should_stop():
            with learner.pose(kept) as posed:
                chosen = self._rough(name, "without the held-out images", posed)
            chosen = None if self.should_stop() else chosen
        return self._conclude(final, chosen)

    def solved(self, name: str, step: str, posed: Posed[Predictor], C: float) -> Predictor:
        """Another model at a C that was already chosen."""
        return self._solve(name, posed, replace(self.settings, C=C), None, step)[0].predictor

    def trial(self, name: str, step: str, posed: Posed[Predictor]) -> np.ndarray:
        """Rough weights at the given or else the usual C, by which to judge another setting."""
        return self._rough(name, step, posed).w

    def check_learned(self) -> None:
        if self.learned:
            return
        if self.stopped:
            raise NothingLearned("training was stopped before the model had learned anything")
        remedy = "label more images" if self.choose_C else "leave out -C, or label more images"
        raise NothingLearned(
            "the model learned nothing: on its own training images it does no better than one "
            f"answer for all. Check the labels with the command inspect, then {remedy}"
        )

    def kernel(self, kernel: str | Kernel, points: np.ndarray) -> Kernel:
        """The function that the option stands for on these points."""
        if not callable(kernel) or is_storable(kernel):
            return resolve_kernel(kernel, points)
        if self.own_kernel is None:
            self.own_kernel = Supplied.kernel(kernel, points.shape[1])
            self.checkpoint.confirm({"kernel's values": fingerprint(self.own_kernel)})
        return self.own_kernel

    def announce_cost(
        self, gram: Gram, copies: int, examples: int, oracle_seconds: float = 0.0
    ) -> None:
        """Say roughly what an exact kernel will take. `oracle_seconds` is for one pass."""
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

    def _judge(
        self,
        learner: Learner[Truth, Predictor],
        result: _Candidate[Predictor],
        examples: Sequence[Example[Truth]],
        held: Sequence[Example[Truth]],
    ) -> None:
        some, fit = examples[:: len(examples) // CHECKED_IMAGES + 1], result.fit
        if fit.validation:
            reached, judged = dict(fit.validation)[fit.C], held
        else:
            reached, judged = learner.score(result.predictor, some), some
        baseline = learner.baseline_score(judged)
        if not _beats(reached, baseline):
            kind = "validation" if fit.validation else "training"
            self.warnings.append(
                f"{fit.name} is no better than the baseline that ignores the image ({reached:.3f} "
                f"against {baseline:.3f} on {kind} images)"
            )
        self.learned = (
            self.learned
            or _beats(reached, learner.chance_score(judged))
            or _beats(learner.score(result.predictor, examples), learner.chance_score(examples))
        )

    def _rough(self, name: str, step: str, posed: Posed[Predictor]) -> _Candidate[Predictor]:
        C = posed.usual_C if self.choose_C else self.settings.C
        settings = replace(self.settings, C=C, tol=max(self.settings.tol, PATH_TOLERANCE))
        return self._solve(name, posed, settings, _from(posed.start), step)[0]

    def _conclude(
        self,
        result: _Candidate[Predictor],
        rehearsal: _Candidate[Predictor] | None,
        *,
        partial: bool = False,
    ) -> Tuned[Predictor]:
        if partial:
            self.warnings.append(
                f"{result.fit.name}: training was stopped early, so this is the best model from "
                "the search for C, which left out some of the images"
            )
        if message := shortfall(result.fit.certificate):
            self.warnings.append(f"{result.fit.name}: {message}")
        return Tuned(result.predictor, result.fit, rehearsal.predictor if rehearsal else None)

    def _choose(
        self, name: str, posed: Posed[Predictor], score: Callable[[Predictor], float]
    ) -> _Candidate[Predictor]:
        candidates: list[_Candidate[Predictor]] = []
        scores: list[float] = []
        warm = _from(posed.start)
        for C in _path(posed.usual_C):
            settings = replace(self.settings, C=C, tol=max(self.settings.tol, PATH_TOLERANCE))
            candidate, warm = self._solve(name, posed, settings, warm, "choosing C")
            candidates.append(candidate)
            scores.append(score(candidate.predictor))
            # Larger values cost ever more, so stop once the last two have brought nothing.
            past_peak = len(scores) > 2 and max(scores[-2:]) <= max(scores[:-2]) + NO_GAIN
            if self.should_stop() or (past_peak and 2 * posed.usual_C < C) or posed.largest_C <= C:
                break
        values = np.array([candidate.fit.C for candidate in candidates])
        best = candidates[best_place(values / posed.usual_C, scores, posed.cases)]
        self.workspace.progress.note(f"{name}: chose C = {best.fit.C:g}")
        curve = tuple(zip(values.tolist(), scores, strict=True))
        return replace(best, fit=replace(best.fit, validation=curve))

    def _solve(
        self,
        name: str,
        posed: Posed[Predictor],
        settings: Settings,
        warm: State | None,
        step: str,
    ) -> tuple[_Candidate[Predictor], State]:
        """Only the final fit resumes midway. A step of the search starts over, since a slightly
        different model there could lead to another C. `warm` is used up."""
        title = ", ".join(filter(None, [name, posed.variant, step, f"C = {settings.C:g}"]))
        stage, final = title + posed.key, step == _FINAL

        def observe(certificate: Certificate, state: Callable[[], State]) -> Status | None:
            if warm:  # the solver has its own copy by now, and this one is as large
                warm.clear()
            if final:
                self.checkpoint.offer(stage, state)
            self.workspace.progress.bounds(title, certificate)
            return self._reason_to_stop()

        solution = self.checkpoint.solved(stage)
        if solution is None:
            solution = posed.solve(settings, self.checkpoint.state(stage) or warm, observe)
            if solution.certificate.status not in ("max_time", "interrupted"):
                self.checkpoint.finish(stage, solution)
            elif self.should_stop() and final:
                self.checkpoint.save(stage, solution.state)
                self.checkpoint.path = None  # later classes get only a stopgap, not worth resuming
        fit = Fit(name, float(settings.C), solution.certificate, solution.history)
        return _Candidate(posed.predictor(solution.w), fit, solution.w), solution.state

    def should_stop(self) -> bool:
        self.stopped = self.stopped or self._reason_to_stop()
        return self.stopped is not None

    def _reason_to_stop(self) -> Status | None:
        if self.workspace.progress.interrupted:
            return "interrupted"
        return "max_time" if time.monotonic() >= self.deadline else None


def best_place(factors: np.ndarray, scores: Sequence[float], cases: float) -> int:
    """Which of these multiples of the usual C to take, by their scores on so many cases."""
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), NEIGHBOUR_VOTES, mode="valid")
    best = min(max(scores), 1)
    pull = max(DOUBT * math.sqrt(best * (1 - best) / cases), TIE_BREAK)
    return int(np.argmax(smoothed - pull * np.abs(np.log(factors))))


def _beats(score: float, other: float) -> bool:
    return score - other > CHANCE_GAIN * (1 - other)


def _from(w: np.ndarray | None) -> State | None:
    return None if w is None else {"w": w}


def _path(usual_C: float) -> Iterator[float]:
    return (float(f"{usual_C * PATH_STEP**step:.2g}") for step in PATH_STEPS)
