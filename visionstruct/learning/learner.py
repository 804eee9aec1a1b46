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
    predictor: Callable[[np.ndarray], Predictor]  # from a solution's weights
    usual_C: float  # the middle of the useful range, given the features' scale
    transferable: bool  # whether its weights mean the same on other examples
    variant: str = ""  # names any setting besides C that differs from one posing to the next
    start: np.ndarray | None = None  # good weights to begin from
    largest_C: float = math.inf  # worth trying
    key: str = ""  # changes with the examples, where they depend on how far earlier fits got
    steady: bool = False  # whether every C near the usual one is known to give the same answers
    negligible: float = 0.0  # a mean loss that no score would show


class Learner(Protocol[Truth, Predictor]):
    """Poses an app's problem and scores its predictors.

    It adds mirrored copies and windows itself.
    """

    def stratum(self, truth: Truth) -> Hashable:
        """Examples are held out evenly from each stratum."""

    def pose(self, examples: Sequence[Example[Truth]]) -> AbstractContextManager[Posed[Predictor]]:
        """Whatever learns from the truths is fitted here, and so never sees a held-out one."""

    def score(self, predictor: Predictor, examples: Sequence[Example[Truth]]) -> float:
        """Score a predictor on the examples, from 0 to 1. Greater is better."""

    def baseline_score(self, examples: Sequence[Example[Truth]]) -> float:
        """The score of an answer that ignores the image."""

    def chance_score(self, examples: Sequence[Example[Truth]]) -> float:
        """The same, of an answer that ignores the place in the image too."""
