"""Taking a learner from the search for C to its final fit, and checking that it learned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple

import numpy as np

from visionstruct.errors import NothingLearned
from visionstruct.learning.examples import Example, Truth, folds, hold_out
from visionstruct.learning.learner import Learner, Posed, Predictor
from visionstruct.learning.model import Model
from visionstruct.learning.run import FINAL, Run, Solved, starting_at
from visionstruct.learning.search import PATH_TOLERANCE, ROUGH_TOLERANCE, choose_C
from visionstruct.ssvm.shortfall import shortfall
from visionstruct.summary import NO_BETTER, Fit

FOLDS = 3  # the folds that give held-out scores for calibration
MIN_HELD_OUT = 3  # with fewer held-out images, the usual C is safer than a search
CHANCE_GAIN = 0.05  # a model must remove this share of the baseline's errors to count as better


class Tuned(NamedTuple, Generic[Predictor]):
    predictor: Predictor
    fit: Fit
    held_out_model: Predictor | None  # the same model, fitted without the held-out images


@dataclass
class Tuner(Run):
    choose_C: bool
    earlier: Model[Any] | None = None  # for a warm start
    learned: bool = False  # whether any fit beats a constant prediction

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
        fit_held_out: bool = False,
    ) -> Tuned[Predictor]:
        """Choose C on the held groups, and fit on all the examples.

        `fit_held_out` fits a model without the held groups even if C is given.
        """
        kept, held = ([e for e in examples if (e.group in held_groups) == o] for o in (False, True))
        chosen, enough = None, len({e.number for e in held}) >= MIN_HELD_OUT
        searched = self.choose_C and name not in self._earlier_C
        if searched and enough:
            with learner.pose(kept) as posed:
                chosen = choose_C(
                    self, name, posed, lambda predictor: learner.score(predictor, held)
                )
        if chosen and self.should_stop():
            self._judge(learner, chosen, kept, held)
            return self._conclude(chosen, None, partial=True)
        with learner.pose(examples) as posed:
            C = chosen.fit.C if chosen else self._first_C(name, posed)
            if searched and not (chosen or posed.steady):
                self.workspace.progress.note(f"too few images to choose C; using {C:g}")
            warm = starting_at(chosen.w if chosen and posed.transferable else posed.start)
            final = self.solve(name, posed, replace(self.settings, C=C), warm, FINAL)[0]
        if chosen and self.stopped and final.fit.certificate.working_gap > ROUGH_TOLERANCE:
            self._judge(learner, chosen, kept, held)
            return self._conclude(chosen, None, partial=True)
        if chosen:
            final = replace(final, fit=replace(final.fit, validation=chosen.fit.validation))
        self._judge(learner, final, examples, held)
        if fit_held_out and enough and not chosen and not self.should_stop():
            with learner.pose(kept) as posed:
                chosen = self._rough(name, "without the held-out images", posed)
            chosen = None if self.should_stop() else chosen
        return self._conclude(final, chosen)

    def on_folds(
        self,
        fit: Fit,
        learner: Learner[Truth, Predictor],
        examples: Sequence[Example[Truth]],
        rest: Sequence[Example[Truth]],
    ) -> list[tuple[Predictor, list[Example[Truth]]]]:
        """Fit a rough model like `fit` without each fold of `rest`, and return each
        with its fold."""
        found, settings = [], replace(self.settings, C=fit.C)
        settings = replace(settings, tol=max(settings.tol, ROUGH_TOLERANCE))
        for number, fold in enumerate(folds(rest, learner.stratum, FOLDS, settings.seed), 1):
            kept, held = ([e for e in examples if (e.group in fold) == o] for o in (False, True))
            whole = len({learner.stratum(e.truth) for e in kept}) > 1
            if held and whole and not self.should_stop():
                with learner.pose(kept) as posed:
                    solved = self.solve(fit.name, posed, settings, None, f"without fold {number}")
                    found.append((solved[0].predictor, held))
        enough = sum(len(held) for _, held in found) >= MIN_HELD_OUT
        return found if enough and not self.stopped else []

    def solved(self, name: str, step: str, posed: Posed[Predictor], C: float) -> Predictor:
        """Fit another model, at a C that was already chosen."""
        return self.solve(name, posed, replace(self.settings, C=C), None, step)[0].predictor

    def trial(
        self, name: str, step: str, posed: Posed[Predictor], tol: float = PATH_TOLERANCE
    ) -> np.ndarray:
        """Fit rough weights at the given or the usual C, for comparing other settings."""
        return self._rough(name, step, posed, tol).w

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

    def _judge(
        self,
        learner: Learner[Truth, Predictor],
        result: Solved[Predictor],
        examples: Sequence[Example[Truth]],
        held: Sequence[Example[Truth]],
    ) -> None:
        fit, fitted = result.fit, learner.score(result.predictor, examples)
        self.learned = self.learned or _beats(fitted, learner.chance_score(examples))
        reached, judged = (
            (dict(fit.validation)[fit.C], held) if fit.validation else (fitted, examples)
        )
        baseline = learner.baseline_score(judged)
        if not _beats(reached, baseline):
            kind = "validation" if fit.validation else "training"
            self.warnings.append(
                f"{fit.name}{NO_BETTER} ({reached:.3f} against {baseline:.3f} on {kind} images)"
            )

    @property
    def _earlier_C(self) -> dict[str, float]:
        return {fit.name: fit.C for fit in self.earlier.training.fits} if self.earlier else {}

    def _first_C(self, name: str, posed: Posed[Predictor]) -> float:
        return self._earlier_C.get(name, posed.usual_C) if self.choose_C else self.settings.C

    def _rough(
        self, name: str, step: str, posed: Posed[Predictor], tol: float = PATH_TOLERANCE
    ) -> Solved[Predictor]:
        tol = max(self.settings.tol, tol)
        settings = replace(self.settings, C=self._first_C(name, posed), tol=tol)
        return self.solve(name, posed, settings, starting_at(posed.start), step)[0]

    def _conclude(
        self,
        result: Solved[Predictor],
        held_out: Solved[Predictor] | None,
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
        return Tuned(result.predictor, result.fit, held_out.predictor if held_out else None)


def _beats(score: float, other: float) -> bool:
    return score - other > CHANCE_GAIN * (1 - other)
