"""C="auto": the C that does best on held-out examples.

1. Start from a rule like SVM^light's, which follows the size of the features.
2. Train roughly on three quarters of the examples, and find the loss on the rest.
3. Multiply C by about 3, and train on from there, until the loss has stopped falling.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from visionstruct.ssvm import vectors
from visionstruct.ssvm.deadline import Deadline, OutOfTime
from visionstruct.ssvm.master import CuttingPlanes, State
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.solve import STOPPED, Solve
from visionstruct.ssvm.training_set import TrainingSet
from visionstruct.ssvm.vectors import Matrix

# Each fold holds out a quarter of the examples.
FOLDS = 4
MIN_EXAMPLES = 8  # the fewest to search on; with fewer, the rule is more reliable
ENOUGH_LABELS = 100  # folds are held out until they total this many labels
SAMPLED = 32  # the examples that the rule is estimated from
OUTLIER = 10  # the cap on a column's size in the rule, as a multiple of the median column's
# The first C to try, and the usual best one, in half powers of ten above the rule's C.
FIRST, USUAL = 1, 3
MAX_STEPS, PATIENCE = 14, 2  # the most values of C to try, and how many past the best
ROUGH_TOLERANCE, ROUGH_PASSES = 0.1, 100  # the held-out loss settles long before the objective
TIME_SHARE = 0.5  # the search's share of `max_time`


class Trial(NamedTuple):
    """What choosing C needs of an estimator."""

    weights: np.ndarray  # the examples' weights
    labels: np.ndarray  # the number of labels in each example
    # Opens a solver with other example weights.
    open: Callable[[np.ndarray], AbstractContextManager[Solve]]
    losses: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (w, example indices) -> their losses
    rule: Callable[[], float]


class Choice(NamedTuple):
    C: float
    warm: State | None = None


def choose_c(trial: Trial, settings: Settings, report: Callable[[float, float], None]) -> Choice:
    """Choose C, and give a warm start for it. `report` is told each C and its held-out loss."""
    rough = replace(
        settings,
        tol=max(settings.tol, ROUGH_TOLERANCE),
        max_passes=min(settings.max_passes, ROUGH_PASSES),
        deadline=Deadline(TIME_SHARE * settings.deadline.seconds_left, settings.deadline),
    )
    path, counted = _Path(trial, rough, report), np.flatnonzero(trial.weights * trial.labels)
    # Liblinear's default, in case time runs out before the rule.
    usual = round(2 * np.log10(len(counted) or 1))
    try:
        usual = round(2 * np.log10(trial.rule())) + USUAL  # step 1
        if len(counted) >= MIN_EXAMPLES:
            with ExitStack() as stack:
                for held_out in _held_out(counted, trial.labels, settings.seed):
                    path.folds.append(_open_fold(stack, trial, held_out))
                path.walk(usual - USUAL + FIRST)  # steps 2 and 3
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        settings.deadline.interruption.set()
    return path.best(usual)


def rule_for(training_set: TrainingSet, settings: Settings) -> float:
    """Estimate `rule` from the most violated constraints of a few examples at w = 0."""
    counted = np.flatnonzero(training_set.weights)
    zeros = np.zeros(training_set.dimension)
    query = CuttingPlanes(training_set, settings).query(zeros, zeros)
    found = [training_set.constraint(query, example) for example in sampled(counted)]
    if not (found := [constraint for constraint in found if constraint.offset > 0]):
        return float(len(counted))
    rows = vectors.stack([constraint.psi for constraint in found])
    loss = float(np.mean([constraint.offset for constraint in found]))
    if training_set.metric.kernel:
        rows = sparse.csr_array(rows)
        rows.resize((len(found), training_set.dimension))
        return rule(len(counted), loss, training_set.metric.between(rows, rows).diagonal().mean())
    return rule(len(counted), loss, typical_norm(rows))


def sampled(items: np.ndarray) -> np.ndarray:
    """Return at most `SAMPLED` of the items, evenly spaced."""
    return items[:: -(-len(items) // SAMPLED)]


def rule(examples: int, loss: float, norm: float) -> float:
    """Return the C at which one example's α can just meet a constraint whose ‖ψ‖² is `norm`."""
    return examples * loss / norm if norm > 0 else float(examples)


def typical_norm(rows: Matrix) -> float:
    """Return the rows' mean ‖ψ‖², with each column capped at `OUTLIER` times the median size."""
    entries = sparse.coo_array(rows)
    counts = np.bincount(entries.col, entries.data != 0)
    squares = np.bincount(entries.col, entries.data.astype(float) ** 2)[counts > 0]
    if not len(counts := counts[counts > 0]):
        return 0.0
    sizes = squares / counts
    return float(np.minimum(sizes, OUTLIER**2 * np.median(sizes)) @ counts) / rows.shape[0]


def _c_at(step: int) -> float:
    """Return the C at a step of the search: 1, 3, 10, 30 and so on."""
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def _held_out(examples: np.ndarray, labels: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    seen = 0
    for fold in np.array_split(np.random.default_rng(seed).permutation(examples), FOLDS):
        if seen < ENOUGH_LABELS:
            yield np.sort(fold)
        seen += labels[fold].sum()


@dataclass
class _Fold:
    solve: Solve
    held_out: np.ndarray
    share: float  # its share of the total weight; scaling C by it keeps each example's cap
    state: State | None = None


def _open_fold(stack: ExitStack, trial: Trial, held_out: np.ndarray) -> _Fold:
    weights = trial.weights.copy()
    weights[held_out] = 0
    solve = stack.enter_context(trial.open(weights))
    return _Fold(solve, held_out, weights.sum() / trial.weights.sum())


class _Path:
    """The values of C tried so far, with their held-out losses."""

    def __init__(
        self, trial: Trial, settings: Settings, report: Callable[[float, float], None]
    ) -> None:
        self.trial, self.settings, self.report = trial, settings, report
        self.folds: list[_Fold] = []
        self.unscored: State | None = None  # the weights of a fit that was stopped
        self.losses: dict[int, float] = {}
        # The first fold's solver states, at the steps that may still win.
        self.states: dict[int, State] = {}

    def walk(self, first: int) -> None:
        best = first
        for step in range(first, first + MAX_STEPS):
            loss = self._try(step)
            # A C that is far too small gives one answer to everything, whatever its value.
            if loss < self.losses[best] or (loss > 0 and len(set(self.losses.values())) == 1):
                best = step
            if step - best >= PATIENCE:
                break
        for step in range(first - 1, first - MAX_STEPS, -1):
            if min(self.losses[step + 2], self.losses[step + 3]) <= self.losses[step + 1]:
                break
            for fold in self.folds:
                fold.state = None
            self._try(step)

    def best(self, otherwise: int) -> Choice:
        if not self.losses:
            return Choice(_c_at(otherwise), self.unscored)
        step = self._best_step()
        state = self.states.get(step)
        # one-slack's planes sum over the fold, so they cannot be reused.
        if state and "planes" in state:
            state = {"w": state["w"]}
        elif state:
            state = state | {"C": np.array(_c_at(step))}
        return Choice(_c_at(step), state)

    def _best_step(self) -> int:
        """Return the step with the least loss, after smoothing over neighbouring steps."""
        steps = sorted(self.losses)
        losses = np.pad([self.losses[step] for step in steps], 1, mode="edge")
        return steps[int(np.argmin(np.convolve(losses, [1, 4, 1], "valid").round(12)))]

    def _try(self, step: int) -> float:
        total = weight = 0.0
        for fold in self.folds:
            solution = fold.solve(
                replace(self.settings, C=_c_at(step) * fold.share), fold.state, None
            )
            if (status := solution.certificate.status) in STOPPED:
                self.unscored = {"w": solution.w}
                raise OutOfTime if status == "max_time" else KeyboardInterrupt
            fold.state, weights = solution.state, self.trial.weights[fold.held_out]
            for some in np.array_split(np.arange(len(weights)), self._pieces(len(weights))):
                self.settings.deadline.check()
                total += self.trial.losses(solution.w, fold.held_out[some]) @ weights[some]
            weight += weights.sum()
        self.losses[step], self.states[step] = total / weight, self.folds[0].state or {}
        self.states = {at: self.states[at] for at in {step, self._best_step()} & set(self.states)}
        self.report(_c_at(step), total / weight)
        return total / weight

    def _pieces(self, examples: int) -> int:
        """Return the number of pieces to predict in. A time limit is checked between them."""
        return 1 if self.settings.deadline.seconds_left == np.inf else min(examples, 64)
