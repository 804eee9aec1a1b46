"""The choices that define a fit, and which of them go together."""

from dataclasses import dataclass

from visionstruct.errors import OptionError
from visionstruct.options.checks import check_choice, check_count, check_positive
from visionstruct.ssvm.deadline import NEVER, Deadline

SOLVERS = ("auto", "one-slack", "n-slack", "frank-wolfe")
SLACKS = ("linear", "squared")
RESCALINGS = ("margin", "slack")
QPS = ("builtin", "cvxopt")


@dataclass(frozen=True)
class Settings:
    C: float = 1.0
    solver: str = "auto"
    slack: str = "linear"
    rescaling: str = "margin"
    tol: float = 1e-3
    max_passes: int = 10_000
    seed: int = 0
    qp: str = "builtin"
    check_oracle: bool = False  # off in the apps, whose searches may exclude the truth on purpose
    deadline: Deadline = NEVER
    keep_on_interrupt: bool = False  # whether Ctrl-C ends the fit with its best weights

    def __post_init__(self) -> None:
        check_positive("C", self.C)
        check_positive("tol", self.tol)
        check_count("max_passes", self.max_passes)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("slack", self.slack, SLACKS)
        check_choice("rescaling", self.rescaling, RESCALINGS)
        check_choice("qp", self.qp, QPS)
        if self.solver == "frank-wolfe" and self.qp == "cvxopt":
            raise OptionError(
                "the solver frank-wolfe has no QP for cvxopt to solve; use the solver n-slack or "
                "one-slack"
            )
        if self.solver == "frank-wolfe" and self.squared:
            raise OptionError("frank-wolfe cannot train squared slack; use the solver n-slack")

    @property
    def squared(self) -> bool:
        return self.slack == "squared"
