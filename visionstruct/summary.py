"""The records of a fit: the solver's certificate, and how a model was trained."""

import math
from dataclasses import dataclass, field
from typing import Literal

from visionstruct.persistence.archive import storable

Status = Literal["converged", "approximate", "max_passes", "max_time", "interrupted", "running"]

NO_BETTER = " is no better than the baseline that ignores the image"  # stored warnings hold it


def relative_gap(primal: float, dual: float) -> float:
    if math.isinf(primal):
        return math.inf
    return max(primal - dual, 0.0) / primal if primal > 0 else 0.0


@storable("certificate/1")
@dataclass(frozen=True)
class Certificate:
    """Bounds on the true objective: dual <= optimum <= objective of the weights <= primal.

    Attributes
    ----------
    primal, dual : float
        The two bounds.
    gap : float
        (primal − dual) / primal.
    working_gap : float
        The gap that the solver stops on. It differs from `gap` only with an approximate oracle.
    status : {"converged", "approximate", "max_passes", "max_time", "interrupted", "running"}
        "approximate" means that `working_gap` met the tolerance and `gap` did not.
    passes : int
        The number of oracle passes over the training set.
    seconds : float
        The time taken so far.

    Examples
    --------
    >>> Certificate(2.0, 1.5, 0.25, "max_passes", passes=10, seconds=0.1).gap
    0.25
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

    def __repr__(self) -> str:
        return (
            f"Certificate(status={self.status!r}, gap={self.gap:.3g}, primal={self.primal:.6g}, "
            f"dual={self.dual:.6g}, passes={self.passes}, seconds={self.seconds:.3g})"
        )


@storable("fit/1")
@dataclass(frozen=True)
class Fit:
    """One solved problem. A localizer has one per class, named after it; other models have one.

    Attributes
    ----------
    name : str
    C : float
        As given, or as chosen on held-out images.
    certificate : Certificate
    history : tuple of Certificate
        The bounds after each pass of the oracle.
    validation : tuple of (C, held-out score)
        Empty if C was given.

    Examples
    --------
    >>> bounds = Certificate(2.0, 2.0, 0.0, "converged", passes=1, seconds=0.1)
    >>> Fit("car", 100.0, bounds, (bounds,)).certificate.status
    'converged'
    """

    name: str
    C: float
    certificate: Certificate
    history: tuple[Certificate, ...]
    validation: tuple[tuple[float, float], ...] = ()


@storable("decision/1")
@dataclass(frozen=True)
class Decision:
    """One choice that training made from the data.

    Attributes
    ----------
    subject, choice, reason : str
        What was decided, the outcome, and why, in words.
    option : str
        The option that overrides it.

    Examples
    --------
    >>> print(Decision("Rotated copies", "none", "the objects are upright", "rotate"))
    Rotated copies: none; the objects are upright (--rotate)
    """

    subject: str
    choice: str
    reason: str
    option: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.choice}; {self.reason} (--{self.option.replace('_', '-')})"


@storable("training/2")
@dataclass(frozen=True)
class Training:
    """A summary of a model's training: its data, settings, fits and warnings.

    Attributes
    ----------
    images : int
    settings : dict of str to str
        The settings, as the report shows them.
    fits : tuple of Fit
    validation_metric : str
        What the scores in `Fit.validation` measure.
    seconds : float
    warnings : tuple of str
    image_digests : tuple of str
        Hashes by which an evaluation recognises training images.
    data : str
        Such as "horses, split train"; empty when the images came from Python.
    plan : tuple of Decision
        What was chosen from the data, where no option settled it.

    Examples
    --------
    >>> Training(40, {"solver": "n-slack"}, (), "accuracy", seconds=2.0).settings["solver"]
    'n-slack'
    """

    images: int
    settings: dict[str, str]
    fits: tuple[Fit, ...]
    validation_metric: str
    seconds: float
    warnings: tuple[str, ...] = ()
    image_digests: tuple[str, ...] = field(default=(), repr=False)
    data: str = ""
    plan: tuple[Decision, ...] = ()

    @property
    def was_stopped(self) -> bool:
        return any(fit.certificate.status in ("max_time", "interrupted") for fit in self.fits)

    @property
    def unlearned(self) -> list[str]:
        """The names of the fits that did no better than the baseline."""
        return [text.rpartition(NO_BETTER)[0] for text in self.warnings if NO_BETTER in text]


@storable("doubt/1")
@dataclass(frozen=True)
class Doubt:
    """A training label that an out-of-fold prediction disagrees with."""

    image: str
    digest: str
    strength: float
    reason: str
    box: tuple[float, ...] = ()
