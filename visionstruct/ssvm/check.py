"""`check_problem`: find the faults in a user's problem that training would hide."""

import math
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.ssvm import vectors
from visionstruct.ssvm.examples import examples_of, training_examples
from visionstruct.ssvm.joint_kernel import KernelWeights, explicit_feature
from visionstruct.ssvm.latent_problem import Completed, LatentProblem
from visionstruct.ssvm.problem import Bracket, labelling_of, provides, require
from visionstruct.ssvm.settings import Settings
from visionstruct.ssvm.training_set import check_examples

_MAX_EXAMPLES = 10  # the number checked; the cost is quadratic in it
_ROUNDING = 1e-6  # the relative tolerance; features may be float32
_ORACLES = ("inference", "loss_augmented_inference", "slack_rescaled_inference")


def check_problem(
    problem: Any,
    X: Any,
    Y: Any,
    *,
    labellings: Callable[[Any], Iterable[Any]] | None = None,
    trials: int = 12,
    random_state: int = 0,
) -> None:
    """Test a problem's methods against each other, and raise `ProblemError` if they disagree.

    Each oracle runs at random weights on the first few examples, and must not lose to any other
    known labelling. The error names the method and the example.

    Parameters
    ----------
    problem : Problem or LatentProblem
    X : list of inputs
    Y : list of outputs
    labellings : callable, optional
        Lists every output of an input, which makes the test exhaustive. For a `LatentProblem` it
        lists the pairs (y, h), and `latent_inference` is checked too.
    trials : int
        The number of random weights.
    random_state : int

    Examples
    --------
    >>> import numpy as np
    >>> from visionstruct.problems import Multiclass
    >>> check_problem(Multiclass(2, n_features=2), np.eye(2), [0, 1], labellings=lambda x: [0, 1])
    """
    X, Y = examples_of(X), examples_of(Y)
    if isinstance(problem, LatentProblem) or provides(problem, "latent_inference"):
        problem = Completed(problem)
        check_examples(problem, X, Y, Settings())
        X, Y = X[:_MAX_EXAMPLES], Y[:_MAX_EXAMPLES]
        Y = [(y, problem.latent.initial_latent(x, y)) for x, y in zip(X, Y, strict=True)]
    problem, _, X, Y, *_ = training_examples(problem, X, Y, None, Settings(), trains=False)
    require(problem, ["inference"], "prediction")
    if not provides(problem, "joint_kernel"):
        require(problem, ["joint_feature"], "training without a joint_kernel")
    xs, ys = X[:_MAX_EXAMPLES], Y[:_MAX_EXAMPLES]
    checker = _Checker(problem, xs, ys)
    random = np.random.default_rng(random_state)
    weights = [checker.random_weights(random, size) for size in np.geomspace(0.01, 10, trials)]
    for example in range(len(ys)):
        checker.check_oracles(
            example, weights, [*map(deepcopy, labellings(xs[example]))] if labellings else []
        )
    checker.check_batches(weights[len(weights) // 2])


def _beats(value: float, claimed: float) -> bool:
    return value > claimed + _ROUNDING * (1 + abs(value))


def _compact(feature: np.ndarray) -> vectors.SparseVector:
    columns = np.flatnonzero(feature)
    return vectors.SparseVector(columns, feature[columns], len(feature))


def _same(a: Any, b: Any) -> bool:
    """Compare two outputs, which may be arrays or tuples of arrays."""
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    return np.array_equal(a, b)


class _Checker:
    def __init__(self, problem: Any, xs: Any, ys: Any) -> None:
        self.problem, self.xs, self.ys = problem, xs, ys
        self.size = explicit_feature(problem, xs[0], ys[0]).size
        self.nonnegative = list(getattr(problem, "nonnegative", ()))
        if any(not 0 <= index < self.size for index in self.nonnegative):
            raise ProblemError(f"nonnegative must hold indices from 0 to {self.size - 1}")
        for example, y in enumerate(ys):
            self.feature(example, y)
            if abs(loss := self.loss(example, y)) > 1e-9:
                raise ProblemError(f"loss(y, y) must be 0, and is {loss} on example {example}")
        if provides(problem, "joint_kernel"):
            self.check_kernel()

    def feature(self, example: int, y: Any) -> np.ndarray:
        feature = explicit_feature(self.problem, self.xs[example], y)
        if feature.shape != (self.size,):
            raise ProblemError(
                f"joint_feature returned shape {feature.shape} on example {example}; "
                f"every call must return a vector of shape ({self.size},)"
            )
        if not np.isfinite(feature).all():
            raise ProblemError(f"joint_feature is NaN or infinite on example {example}")
        return feature

    def loss(self, example: int, y: Any) -> float:
        loss = float(self.problem.loss(self.ys[example], y))
        if not 0 <= loss < math.inf:
            fault = "negative" if loss < 0 else "not finite"
            raise ProblemError(f"loss is {fault} ({loss}) on example {example}, for {y!r}")
        return loss

    def random_weights(self, random: np.random.Generator, size: float) -> Any:
        w = size * random.standard_normal(self.size)
        w[self.nonnegative] = np.abs(w[self.nonnegative])
        if not provides(self.problem, "joint_kernel"):
            return w
        pairs = list(zip(self.xs, self.ys, strict=True))
        return KernelWeights(self.problem, w, pairs, size * random.standard_normal(len(pairs)))

    def objective(self, oracle: str, example: int, ys: list[Any]) -> Callable[[Any], np.ndarray]:
        """Return a function from the weights to what `oracle` should maximise, at
        each labelling."""
        x, listed = self.xs[example], [*ys, self.ys[example]]
        features = vectors.stack([_compact(self.feature(example, y)) for y in listed])
        losses = np.array([self.loss(example, y) for y in ys])

        def values(w: Any) -> np.ndarray:
            scores = np.array([w(x, y) for y in listed]) if callable(w) else features @ w
            if oracle == "slack_rescaled_inference":
                return losses * (1 + scores[:-1] - scores[-1])
            return scores[:-1] + losses * (oracle == "loss_augmented_inference")

        return values

    def value(self, oracle: str, example: int, y: Any, w: Any) -> float:
        return float(self.objective(oracle, example, [y])(w)[0])

    def check_oracles(self, example: int, weights: list[Any], rivals: list[Any]) -> None:
        x, y = self.xs[example], self.ys[example]
        answers = [
            (name, w, deepcopy(getattr(self.problem, name)(x, *[y][: name != "inference"], w)))
            for name in _ORACLES
            if provides(self.problem, name)
            for w in weights
        ]
        rivals = [y, *rivals, *(labelling_of(answer) for _, _, answer in answers)]
        if isinstance(self.problem, Completed):
            self.check_completion(example, weights, rivals)
        # A built-in problem trains on the labelled nodes alone, and predicts them all.
        fields = dict.fromkeys(_ORACLES, rivals)
        if provides(self.problem, "comparable"):
            for name in _ORACLES:
                truth = None if name == "inference" else y
                fields[name] = [self.problem.comparable(rival, truth) for rival in rivals]
        if provides(self.problem, "allows"):
            fields = {name: [*filter(self.problem.allows, fields[name])] for name in _ORACLES}
        asked = {name for name, _, _ in answers}
        objectives = {
            name: self.objective(name, example, fields[name]) for name in _ORACLES if name in asked
        }
        for oracle, w, answer in answers:
            rivals = fields[oracle]
            claimed = self._claim(oracle, example, answer, w)
            values = objectives[oracle](w)
            best = int(np.argmax(values))
            if _beats(values[best], claimed):
                kind = "bounds its maximum by" if isinstance(answer, Bracket) else "reaches"
                raise ProblemError(
                    f"{oracle} is wrong on example {example}: it {kind} {claimed:.6g}, "
                    f"but {rivals[best]!r} reaches {values[best]:.6g}"
                )

    def check_completion(self, example: int, weights: list[Any], rivals: list[Any]) -> None:
        x, (y, _) = self.xs[example], self.ys[example]
        found = [self.problem.completed(x, (y, None), w) for w in weights]
        pairs = found + [rival for rival in rivals if _same(rival[0], y)]
        features = np.array([self.feature(example, pair) for pair in pairs])
        for own, w in enumerate(weights):
            values = features @ w
            if _beats(values.max(), values[own]):
                raise ProblemError(
                    f"latent_inference is wrong on example {example}: "
                    f"it reaches {values[own]:.6g}, "
                    f"but {pairs[values.argmax()][1]!r} reaches {values.max():.6g}"
                )

    def _claim(self, oracle: str, example: int, answer: Any, w: Any) -> float:
        if not isinstance(answer, Bracket):
            return self.value(oracle, example, answer, w)
        if answer.relaxed_feature is None:
            return answer.upper_bound
        score = vectors.dot(w, vectors.as_vector(answer.relaxed_feature))
        if oracle == "slack_rescaled_inference":
            return answer.relaxed_loss * (1 + score - w @ self.feature(example, self.ys[example]))
        return answer.relaxed_loss + score

    def check_kernel(self) -> None:
        pairs = list(zip(self.xs, self.ys, strict=True))
        gram = np.array([[self.problem.joint_kernel(*a, *b) for b in pairs] for a in pairs], float)
        if not np.allclose(gram, gram.T):
            raise ProblemError("joint_kernel is not symmetric")
        if np.linalg.eigvalsh(gram)[0] < -1e-6 * np.abs(gram).max():
            raise ProblemError("joint_kernel is not positive semi-definite")

    def check_batches(self, w: Any) -> None:
        problem, xs, ys = self.problem, self.xs, self.ys
        examples = range(len(ys))

        def compare(method: str, batch: Any, single: Any) -> None:
            if np.shape(batch) != np.shape(single) or not np.allclose(batch, single, atol=1e-6):
                raise ProblemError(f"batch_{method} disagrees with {method}")

        def values(oracle: str, answers: Any) -> list[float]:
            return [self.value(oracle, n, labelling_of(y), w) for n, y in enumerate(answers)]

        found: Any = [
            deepcopy(labelling_of(problem.loss_augmented_inference(xs[n], ys[n], w)))
            for n in examples
        ]
        if provides(problem, "batch_inference"):
            single = values("inference", [deepcopy(problem.inference(x, w)) for x in xs])
            compare("inference", values("inference", problem.batch_inference(xs, w)), single)
        if provides(problem, "batch_loss_augmented_inference"):
            oracle = "loss_augmented_inference"
            batch = problem.batch_loss_augmented_inference(xs, ys, w)
            compare(oracle, values(oracle, batch), values(oracle, found))
            found = batch if isinstance(batch, np.ndarray) else [labelling_of(y) for y in batch]
        if provides(problem, "batch_loss"):
            compare(
                "loss", problem.batch_loss(ys, found), [self.loss(n, found[n]) for n in examples]
            )
        if provides(problem, "batch_joint_feature"):
            summed = vectors.dense(vectors.copied(problem.batch_joint_feature(xs, found)))
            compare("joint_feature", summed, sum(self.feature(n, found[n]) for n in examples))
