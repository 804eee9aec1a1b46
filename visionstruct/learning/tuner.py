"""Choosing C on held-out images along a warm-started path, then fitting on all of them."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from visionstruct.learning.checkpoint import Checkpoint
from visionstruct.learning.workspace import Session
from visionstruct.ssvm.gram import Gram
from visionstruct.ssvm.master import State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Solve, shortfall
from visionstruct.summary import Certificate, Fit, Status

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 400
MIN_HELD_OUT = 3
PATH_TOLERANCE = 0.03  # ranking values of C needs less precision than the final fit
PATH_STEP = 10**0.5
PATH_LENGTH = 8
CHANCE_GAIN = 0.05  # the share of the baseline's errors that luck may remove
CHECKED_IMAGES = 60  # training images compared with the baseline when none are held out


class Trainer(NamedTuple):
    """A problem set up on some of the images."""

    solve: Solve
    predictor: Callable[[np.ndarray], Any]  # from a solution's weights
    usual_C: float  # the middle of the useful range, given the features' scale
    transferable: bool  # whether its weights mean the same on other images


class Candidate(NamedTuple):
    predictor: Any
    fit: Fit
    w: np.ndarray


@dataclass
class Run:
    """A fit in progress. Indices count images, so a mirrored copy always follows its original."""

    session: Session
    settings: Settings
    choose_C: bool
    checkpoint: Checkpoint
    deadline: float = math.inf
    stopped: Status | None = None
    warnings: list[str] = field(default_factory=list)

    def fit(
        self,
        name: str,
        strata: Sequence[Hashable],
        digests: Sequence[str],
        open_trainer: Callable[[np.ndarray], AbstractContextManager[Trainer]],
        score: Callable[[Any, np.ndarray], float],
    ) -> tuple[Any, Fit]:
        """`score(predictor, images)` rates a predictor, or with None the baseline."""
        kept, held = split_images(strata, digests, self.settings.seed)
        chosen = None
        if self.choose_C and len(held) >= MIN_HELD_OUT:
            with open_trainer(kept) as trainer:
                chosen = self._choose(name, trainer, lambda predictor: score(predictor, held))
        if chosen and self.should_stop():
            return self._conclude(chosen, partial=True)
        everything = np.arange(len(strata))
        with open_trainer(everything) as trainer:
            C = chosen.fit.C if chosen else trainer.usual_C if self.choose_C else self.settings.C
            if self.choose_C and not chosen:
                self.session.progress.note(f"too few images to choose C; using {C:g}")
            warm = {"w": chosen.w} if chosen and trainer.transferable else None
            final = self._solve(name, trainer, replace(self.settings, C=C), warm, final=True)[0]
        if chosen and self.stopped and final.fit.certificate.working_gap > 3 * PATH_TOLERANCE:
            return self._conclude(chosen, partial=True)
        if chosen:
            final = final._replace(fit=replace(final.fit, validation=chosen.fit.validation))
            reached, judged = dict(chosen.fit.validation)[C], held
        else:
            judged = everything[:: len(everything) // CHECKED_IMAGES + 1]
            reached = score(final.predictor, judged)
        baseline = score(None, judged)
        if reached - baseline <= CHANCE_GAIN * (1 - baseline):
            self.warnings.append(
                f"{name} is no better than the baseline that ignores the image ({reached:.3f} "
                f"against {baseline:.3f} on {'held-out' if chosen else 'training'} images)"
            )
        return self._conclude(final)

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
        self.session.progress.note(
            f"exact kernel on {examples:,} examples: expect about "
            f"{cost.megabytes + 8 * numbers / 2**20:,.0f} MB, and {seconds:,.0f} s for a value of C"
        )

    def _conclude(self, result: Candidate, *, partial: bool = False) -> tuple[Any, Fit]:
        if partial:
            self.warnings.append(
                f"{result.fit.name}: training was stopped early, so this is the best model from "
                "the search for C, which left out some of the images"
            )
        if message := shortfall(result.fit.certificate):
            self.warnings.append(f"{result.fit.name}: {message}")
        return result.predictor, result.fit

    def _choose(self, name: str, trainer: Trainer, score: Callable[[Any], float]) -> Candidate:
        candidates: list[Candidate] = []
        scores: list[float] = []
        warm = None
        for C in _path(trainer.usual_C):
            settings = replace(self.settings, C=C, tol=max(self.settings.tol, PATH_TOLERANCE))
            candidate, warm = self._solve(name, trainer, settings, warm, final=False)
            candidates.append(candidate)
            scores.append(score(candidate.predictor))
            # Larger values cost ever more, so stop once the last two have brought nothing.
            past_peak = len(scores) > 2 and max(scores[-2:]) <= max(scores[:-2]) + 0.002
            if self.should_stop() or (past_peak and 2 * trainer.usual_C < C):
                break
        # Held-out scores are noisy, so neighbours vote too, and ties go to the usual value.
        smoothed = np.convolve(np.pad(scores, 1, mode="edge"), [0.2, 0.6, 0.2], mode="valid")
        values = np.array([candidate.fit.C for candidate in candidates])
        best = candidates[np.argmax(smoothed - 1e-4 * np.abs(np.log(values / trainer.usual_C)))]
        self.session.progress.note(f"{name}: chose C = {best.fit.C:g}")
        curve = tuple(zip(values.tolist(), scores, strict=True))
        return best._replace(fit=replace(best.fit, validation=curve))

    def _solve(
        self, name: str, trainer: Trainer, settings: Settings, warm: State | None, *, final: bool
    ) -> tuple[Candidate, State]:
        """Only the final fit resumes midway. A step of the search starts over, since a slightly
        different model there could lead to another C. `warm` is used up."""
        stage = f"{name}, {'all images' if final else 'choosing C'}, C = {settings.C:g}"

        def observe(certificate: Certificate, state: Callable[[], State]) -> Status | None:
            if warm:  # the solver has its own copy by now, and this one is as large
                warm.clear()
            if final:
                self.checkpoint.offer(stage, state)
            self.session.progress.bounds(stage, certificate)
            return self._reason_to_stop()

        solution = self.checkpoint.solved(stage)
        if solution is None:
            solution = trainer.solve(settings, self.checkpoint.state(stage) or warm, observe)
            if solution.certificate.status not in ("max_time", "interrupted"):
                self.checkpoint.finish(stage, solution)
            elif self.should_stop() and final:
                self.checkpoint.save(stage, solution.state)
        fit = Fit(name, float(settings.C), solution.certificate, solution.history)
        return Candidate(trainer.predictor(solution.w), fit, solution.w), solution.state

    def should_stop(self) -> bool:
        self.stopped = self.stopped or self._reason_to_stop()
        return self.stopped is not None

    def _reason_to_stop(self) -> Status | None:
        if self.session.progress.interrupted:
            return "interrupted"
        return "max_time" if time.monotonic() >= self.deadline else None


def split_images(
    strata: Sequence[Hashable], digests: Sequence[str], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Images to fit on and images to hold out. Copies of one file stay together."""
    share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(strata))
    groups: dict[Hashable, dict[str, None]] = {}
    for index in np.random.default_rng(seed).permutation(len(strata)):
        groups.setdefault(strata[index], {})[digests[index]] = None
    held = {d for group in groups.values() for d in list(group)[: int(share * len(group) + 0.5)]}
    is_held = np.array([digest in held for digest in digests])
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def view_numbers(images: np.ndarray, mirror: bool) -> np.ndarray:
    """Where these images' views lie in `Session.views`."""
    return (images[:, None] * (1 + mirror) + np.arange(1 + mirror)).ravel()


def _path(usual_C: float) -> Iterator[float]:
    return (float(f"{usual_C * PATH_STEP**step:.2g}") for step in range(-2, PATH_LENGTH - 2))
