"""Which solver runs, and on which kind of working set."""

from visionstruct.errors import OptionError
from visionstruct.ssvm.frank_wolfe import FrankWolfe
from visionstruct.ssvm.kernel_dual import KernelDual
from visionstruct.ssvm.master import Master
from visionstruct.ssvm.n_slack import NSlack
from visionstruct.ssvm.one_slack import OneSlack
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.term_set import TermSet
from visionstruct.ssvm.training_set import TrainingSet

COORDINATE_ASCENT = "auto"  # only "auto" selects coordinate ascent, so it is stored as that


def choose_solver(
    settings: Settings,
    *,
    kernel: bool = False,
    cluster: bool = False,
    sums: bool = False,
    classes: bool = False,
) -> str:
    """Resolve "auto", and refuse a solver that cannot do the job.

    `sums` says that the sum of all the examples' constraints costs far less than each one apart.
    `classes` says that the problem is to classify the rows of a matrix.
    """
    if cluster and kernel:
        raise OptionError("exact kernels train on one machine; use a kernel map, or no scheduler")
    if cluster and settings.solver not in ("auto", "one-slack"):
        raise OptionError(f"{settings.solver} does not run on a cluster; use the solver one-slack")
    if kernel and settings.solver == "frank-wolfe":
        raise OptionError(
            "the solver frank-wolfe does not support kernels; use the solver one-slack"
        )
    if settings.solver != "auto":
        return settings.solver
    if cluster or sums or (classes and (kernel or settings.qp == "cvxopt")):
        return "one-slack"
    plain = not settings.squared and settings.rescaling == "margin"
    return COORDINATE_ASCENT if classes and plain else "n-slack"


def master_for(training_set: TrainingSet, settings: Settings, real_only: bool = False) -> Master:
    """Create the solver that `choose_solver` named."""
    arguments = training_set, settings, real_only
    if settings.solver == "one-slack":
        return OneSlack(*arguments)
    if settings.solver == "frank-wolfe":
        return FrankWolfe(*arguments)
    if training_set.metric.kernel or settings.qp == "cvxopt":
        return KernelDual(*arguments)
    if (
        settings.rescaling == "margin"
        and training_set.factors
        and not len(training_set.nonnegative)
    ):
        return NSlack(*arguments, TermSet)
    return NSlack(*arguments)
