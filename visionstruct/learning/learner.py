"""What an app gives the tuner: a way to pose its problem on some examples, and to score."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from visionstruct.learning.examples import Example, Truth
from visionstruct.ssvm.solve import Solve

Predictor = TypeVar("Predictor")


@dataclass(frozen=True)
class Posed(Generic[Predictor]):
    """A problem set up on some of the examples, to be solved at any C."""

    solve: Solve
    predictor: Callable[[np.ndarray], Predictor]  # builds a predictor from a solution's weights
    usual_C: float  # the middle of the useful range, given the features' scale
    transferable: bool  # whether its weights can warm-start a fit on other examples
    variant: str = ""  # names any setting besides C that varies between posed problems
    start: np.ndarray | None = None  # good weights to begin from
    largest_C: float = math.inf  # the largest C worth trying
    key: str = ""  # identifies the examples, where they depend on earlier fits
    # Whether results are known not to depend on C, so that no search is needed.
    steady: bool = False
    negligible: float = 0.0  # a mean loss too small to change any score


class Learner(Protocol[Truth, Predictor]):
    """Poses an app's problem and scores its predictors.

    It adds mirrored copies and windows itself.
    """

    def stratum(self, truth: Truth) -> Hashable:
        """Return a truth's stratum. Examples are held out evenly from each."""

    def pose(self, examples: Sequence[Example[Truth]]) -> AbstractContextManager[Posed[Predictor]]:
        """Pose the problem on these examples.

        Anything that learns from the truths is fitted here, so it never sees a held-out example.
        """

    def score(self, predictor: Predictor, examples: Sequence[Example[Truth]]) -> float:
        """Score a predictor on the examples, from 0 to 1. Greater is better."""

    def baseline_score(self, examples: Sequence[Example[Truth]]) -> float:
        """Return the score of a baseline that ignores the image."""

    def chance_score(self, examples: Sequence[Example[Truth]]) -> float:
        """Return the score of a baseline that ignores both the image and position within it."""
