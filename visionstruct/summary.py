"""What a fit says about itself: the solver's certificate, and how a model was trained."""

import math
from dataclasses import dataclass, field
from typing import Literal

from visionstruct.persistence.archive import storable

Status = Literal["converged", "approximate", "max_passes", "max_time", "interrupted", "running"]


def relative_gap(primal: float, dual: float) -> float:
    if math.isinf(primal):
        return math.inf
    return max(primal - dual, 0.0) / primal if primal > 0 else 0.0


@storable("certificate/1")
@dataclass(frozen=True)
class Certificate:
    """Bounds on the true objective: dual <= optimum <= objective of the weights <= primal.

    `working_gap` is the gap that the solver stops on. It differs from `gap` only with an
    approximate oracle, and the status is "approximate" if it met the tolerance and `gap` did not.
    """

    primal: float
    dual: float
    working_gap: float
    status: Status
    passes: int
    seconds: float

    @property
    def gap(self) -> float:
        return relative_gap(self.primal, self.dual)


@storable("fit/1")
@dataclass(frozen=True)
class Fit:
    """One solved problem. A localizer has one per class, named after it; other models have one."""

    name: str
    C: float
    certificate: Certificate
    history: tuple[Certificate, ...]  # the bounds after each pass of the oracle
    validation: tuple[tuple[float, float], ...] = ()  # (C, held-out score); empty if C was given


@storable("training/1")
@dataclass(frozen=True)
class Training:
    """What was trained on what."""

    images: int
    settings: dict[str, str]  # as shown to people: {"features": "classic", "solver": "n-slack"}
    fits: tuple[Fit, ...]
    validation_metric: str  # what the scores in `Fit.validation` measure
    seconds: float
    warnings: tuple[str, ...] = ()
    image_digests: tuple[str, ...] = field(default=(), repr=False)
    data: str = ""  # "horses, split train"; empty when the images came from Python
