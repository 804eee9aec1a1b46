"""Choosing C on held-out images, along a path on which each fit starts from the last."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from visionstruct.learning.learner import Posed, Predictor
from visionstruct.learning.run import Run, Solved, starting_at

PATH_TOLERANCE = 0.03  # ranking values of C needs less precision than the final fit
ROUGH_TOLERANCE = 3 * PATH_TOLERANCE  # up to this gap, a model predicts much as at the optimum
PATH_STEP = 10**0.5  # the factor between two values of C
# The steps to try, counted from the usual C; the search usually ends early.
PATH_STEPS = range(-2, 6)
NO_GAIN = 0.002  # a smaller rise in the held-out score counts as none
NEIGHBOUR_VOTES = (0.2, 0.6, 0.2)  # smooths the held-out scores over neighbouring values of C
TIE_BREAK = 1e-4  # a tiny penalty for distance from the usual C


def choose_C(
    run: Run, name: str, posed: Posed[Predictor], score: Callable[[Predictor], float]
) -> Solved[Predictor]:
    candidates: list[Solved[Predictor]] = []
    scores: list[float] = []
    warm = starting_at(posed.start)
    for C in [posed.usual_C] if posed.steady else _path(posed.usual_C):
        settings = replace(
            run.settings,
            C=C,
            tol=max(run.settings.tol, ROUGH_TOLERANCE if posed.steady else PATH_TOLERANCE),
        )
        candidate, warm = run.solve(name, posed, settings, warm, "choosing C")
        candidates.append(candidate)
        scores.append(score(candidate.predictor))
        # Larger values cost ever more, so stop once the last two have brought nothing.
        past_peak = len(scores) > 2 and max(scores[-2:]) <= max(scores[:-2]) + NO_GAIN
        if run.should_stop() or (past_peak and 2 * posed.usual_C < C) or posed.largest_C <= C:
            break
    values = np.array([candidate.fit.C for candidate in candidates])
    best = candidates[best_place(values / posed.usual_C, scores)]
    if not posed.steady:
        run.workspace.progress.note(f"{name}: chose C = {best.fit.C:g}")
    curve = tuple(zip(values.tolist(), scores, strict=True))
    return replace(best, fit=replace(best.fit, validation=curve))


def best_place(factors: np.ndarray, scores: Sequence[float]) -> int:
    """Return the index of the best C, given each as a multiple of the usual one."""
    smoothed = np.convolve(np.pad(scores, 1, mode="edge"), NEIGHBOUR_VOTES, mode="valid")
    return int(np.argmax(smoothed - TIE_BREAK * np.abs(np.log(factors))))


def _path(usual_C: float) -> Iterator[float]:
    return (float(f"{usual_C * PATH_STEP**step:.2g}") for step in PATH_STEPS)
