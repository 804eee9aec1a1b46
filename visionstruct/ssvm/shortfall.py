"""Why a fit ended short of its tolerance, and what to try."""

import math
import warnings

from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import Solution
from visionstruct.summary import Certificate

NEARLY = 10  # a gap within this multiple of the tolerance only needs more passes


def shortfall(certificate: Certificate) -> str | None:
    """Say what stopped the fit, or return None if it converged."""
    reasons = {
        "approximate": "the approximate oracle found nothing better",
        "max_passes": f"the limit of {certificate.passes} passes was reached",
        "max_time": "the time limit was reached",
        "interrupted": "it was interrupted",
    }
    if certificate.status not in reasons:
        return None
    reason = reasons[certificate.status]
    if not certificate.passes:
        return f"training stopped within its first pass, so with no certified gap: {reason}"
    if math.isinf(certificate.gap):
        return f"training stopped with no certified gap: {reason}"
    return f"training stopped at a certified gap of {certificate.gap:.2%}: {reason}"


def warn_if_short(
    solution: Solution, settings: Settings, on_cluster: bool, stacklevel: int
) -> None:
    if message := shortfall(solution.certificate):
        warn_unconverged(f"{message}. {_advice(solution, settings, on_cluster)}", stacklevel + 1)


def warn_unconverged(message: str, stacklevel: int) -> None:
    """Issue a `ConvergenceWarning`. `stacklevel` counts from the caller, as for `warnings.warn`."""
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)


def _advice(solution: Solution, settings: Settings, on_cluster: bool) -> str:
    status, gap = solution.certificate.status, solution.certificate.working_gap
    if status == "interrupted":
        return "The best weights so far are kept"
    if status == "approximate":
        return "The gap is in the oracle's own bound, so raise tol, or tighten that bound"
    if gap <= NEARLY * settings.tol or solution.certificate.passes < 3:
        return f"Raise {status}" + (f", or accept this with tol={1.1 * gap:.2g}" * (gap < 0.5))
    could_switch = settings.solver in ("one-slack", "frank-wolfe") and not on_cluster
    other = 'try solver="n-slack", ' if could_switch else ""
    if solution.is_stalled:
        cause = f"The features are large or of very different sizes, for C={settings.C:g}"
        return f"{cause}: {other}standardise them, lower C, or raise {status}"
    return f"To close the gap, {other}lower C, or raise {status}"
