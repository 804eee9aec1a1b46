"""The loop that every solver runs, and the certificate that it ends with."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from visionstruct.ssvm.factored_n_slack import FactoredNSlack
from visionstruct.ssvm.frank_wolfe import FrankWolfe
from visionstruct.ssvm.master import Incumbent, Master, State
from visionstruct.ssvm.n_slack import GramNSlack, NSlack
from visionstruct.ssvm.one_slack import OneSlack
from visionstruct.ssvm.problem import provides
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.shard import Risk
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import widen
from visionstruct.summary import Certificate, Status, relative_gap

PILOT_STRIDE = 13  # a prime, so as not to keep step with mirrored copies or repeating classes
MIN_PILOT = 8  # examples; fewer give weights that are no better a start than zero
PILOT_TOLERANCE, PILOT_PASSES = 0.03, 25  # a sample's optimum is only roughly the whole set's
MIN_TRUE_DUAL_PASSES = 20  # a warm-started first fit is short, but the second starts with no planes
SETTLED = 0.1  # of the dual, and of the gap
BATCHED = ("batch_loss_augmented_inference", "constraint_finder")
STOPPED = ("max_time", "interrupted")

# Called after each pass with the bounds and a way to get the state. It may name a reason to stop.
Observer = Callable[[Certificate, Callable[[], State]], Status | None]


@dataclass(frozen=True)
class Solution:
    w: np.ndarray
    history: tuple[Certificate, ...]
    state: State  # a warm start for the same examples and slack form, at any C

    @property
    def certificate(self) -> Certificate:
        return self.history[-1]


Solve = Callable[[Settings, State | None, Observer | None], Solution]


def solve(
    training_set: TrainingSet,
    settings: Settings,
    warm: State | None = None,
    observe: Observer | None = None,
) -> Solution:
    """`warm` is an earlier solution's state, or just `{"w": weights}` from other data."""
    warm = warm or _pilot(training_set, settings)
    solution = minimise(_master(training_set, settings, False), settings, warm, observe)
    if not solution.state["relaxed"] or solution.certificate.status in STOPPED:
        return solution
    return _with_true_dual(solution, _master(training_set, settings, True), settings, observe)


def _with_true_dual(
    relaxed: Solution, master: Master, settings: Settings, observe: Observer | None
) -> Solution:
    """Relaxed planes bound only the relaxed problem. A fit on real labellings bounds the true."""
    last = relaxed.certificate

    def combined(real: Certificate) -> Certificate:
        return replace(last, dual=min(real.dual, last.primal), seconds=last.seconds + real.seconds)

    def watch(real: Certificate, state: Callable[[], State]) -> Status | None:
        # The first fit's state is the one to resume from.
        bounds = replace(combined(real), status="running")
        return observe(bounds, lambda: relaxed.state) if observe else None

    budget = replace(settings, max_passes=max(last.passes, MIN_TRUE_DUAL_PASSES))
    real = minimise(master, budget, {"w": relaxed.w}, watch).certificate
    final = combined(real)
    if final.gap <= settings.tol:
        final = replace(final, status="converged")
    elif real.status in STOPPED:
        final = replace(final, status=real.status)
    return replace(relaxed, history=(*relaxed.history[:-1], final))


def minimise(
    master: Master, settings: Settings, warm: State | None = None, observe: Observer | None = None
) -> Solution:
    started = time.perf_counter()
    warm = warm or {}
    w = widen(warm.get("w", np.zeros(0)), master.dimension)
    relaxed = bool(warm.get("relaxed", False))
    if "C" in warm:
        master.restore(warm, min(settings.C / float(warm["C"]), 1.0))
    # A resumed fit's first pass only finds its place again, so stopping there would gain nothing.
    least_passes = 2 if warm.get("C") == settings.C else 1
    best = Incumbent(w, smooth=master.smooth)
    if warm and "C" not in warm:  # good weights, but a model that knows nothing yet
        best.step = best.shortest
    dual = 0.0
    history: list[Certificate] = []

    def state() -> State:
        own = {"w": best.w, "C": np.array(settings.C), "relaxed": np.array(relaxed)}
        return master.state() | own

    def certify(risk: Risk) -> Certificate:
        # Rounding can put a converged dual a hair above the primal.
        true_dual = 0.0 if relaxed else min(dual, best.upper)
        working_gap = relative_gap(best.value, dual)
        status: Status = "running"
        if relative_gap(best.upper, true_dual) <= settings.tol:
            status = "converged"
        elif working_gap <= settings.tol and (relaxed or risk.upper > risk.working):
            status = "approximate"
        elif len(history) + 1 >= settings.max_passes:
            status = "max_passes"
        seconds = time.perf_counter() - started
        return Certificate(best.upper, true_dual, working_gap, status, len(history) + 1, seconds)

    while True:
        norm, risk = master.probe(w)
        relaxed |= risk.relaxed
        best.offer(w, norm / 2 + settings.C * risk.working, norm / 2 + settings.C * risk.upper)
        earlier = dual
        if relative_gap(best.value, dual) > settings.tol or not history:
            target, bound = master.solve(best, max(best.value - dual, settings.tol * best.value))
            dual = max(dual, bound)
        certificate = certify(risk)
        reason = observe(certificate, state) if observe else None
        if reason and certificate.status == "running" and certificate.passes >= least_passes:
            certificate = replace(certificate, status=reason)
        history.append(certificate)
        if certificate.status != "running":
            return Solution(widen(best.w, master.dimension), tuple(history), state())
        # On separable data the dual settles at ½‖w‖², while C times a tiny slack rules the primal.
        # Slightly longer weights have none.
        settled = max(dual - earlier, abs(norm / 2 - dual)) < SETTLED * min(dual, best.value - dual)
        stretch = master.smooth and settled and w is best.w
        w = w * np.sqrt(1 + min(best.value / dual - 1, 4) / 4) if stretch else best.towards(target)


def shortfall(certificate: Certificate) -> str | None:
    """Why a fit did not reach its tolerance, in words."""
    reasons = {
        "approximate": "the approximate oracle found nothing better",
        "max_passes": f"the limit of {certificate.passes} passes was reached",
        "max_time": "the time limit was reached",
        "interrupted": "it was interrupted",
    }
    if certificate.status not in reasons:
        return None
    reason = reasons[certificate.status]
    return f"training stopped at a certified gap of {certificate.gap:.2%}: {reason}"


def warn_if_short(certificate: Certificate) -> None:
    if message := shortfall(certificate):
        warn_unconverged(message, stacklevel=4)


def warn_unconverged(message: str, stacklevel: int = 3) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


def _pilot(training_set: TrainingSet, settings: Settings) -> State | None:
    """Weights from a sample. They cost about one pass, and spare n-slack its wild first ones."""
    sample = range(0, training_set.count, PILOT_STRIDE)
    # A batched oracle shares work between examples, so a sample would save little of it.
    batched = any(provides(training_set.problem, name) for name in BATCHED)
    if (
        settings.solver != "n-slack"
        or len(sample) < MIN_PILOT
        or batched
        or training_set.metric.kernel
    ):
        return None
    C = settings.C * training_set.count / len(sample)
    rough = replace(settings, C=C, tol=PILOT_TOLERANCE, max_passes=PILOT_PASSES, qp="builtin")
    with training_set.only(sample) as few:
        return {"w": minimise(NSlack(few, rough), rough).w}


def _master(training_set: TrainingSet, settings: Settings, real_only: bool) -> Master:
    n_slack: type[NSlack] = NSlack
    if training_set.metric.kernel or settings.qp == "cvxopt":
        n_slack = GramNSlack
    elif settings.solver == "n-slack" and settings.rescaling == "margin" and training_set.factors:
        n_slack = FactoredNSlack
    kinds: dict[str, Callable[..., Master]] = {
        "one-slack": OneSlack,
        "n-slack": n_slack,
        "frank-wolfe": FrankWolfe,
    }
    return kinds[settings.solver](training_set, settings, real_only)
