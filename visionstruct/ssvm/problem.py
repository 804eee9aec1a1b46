"""The protocol between a structured problem and the solvers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from visionstruct.errors import ProblemError

_T = TypeVar("_T")


@dataclass(frozen=True)
class Bracket:
    """The answer of an approximate oracle.

    Parameters
    ----------
    labelling : object
        The best real labelling found.
    upper_bound : float, default=inf
        A bound on the value that the oracle maximises. Without one, the certificate has no
        finite primal bound.
    relaxed_loss : float, default=0
    relaxed_feature : array or None, default=None
        The loss and the joint feature of a relaxation's maximiser. They bound the value too, and
        the solver trains on them.

    Examples
    --------
    >>> Bracket([0, 1, 1], upper_bound=2.5).labelling
    [0, 1, 1]
    """

    labelling: Any
    upper_bound: float = math.inf
    relaxed_loss: float = 0.0
    relaxed_feature: Any = None


class Problem:
    """An output space. Override the four methods below.

    Optional methods, used when present:

    - `slack_rescaled_inference(x, y_true, w)`: argmax of Δ(y_true, y) (1 + s(y) − s(y_true)).
    - `joint_kernel(x, y, other_x, other_y)`: adds to `joint_feature`, or stands in for it. The
      `w` given to inference is then a function, and `w(x, y)` is the score.
    - `batch_inference(xs, w)`, `batch_loss_augmented_inference(xs, ys, w)` and
      `batch_loss(ys, predicted)`: one result per example.
    - `batch_joint_feature(xs, ys)`: the sum over the examples.
    - `prepare(xs)`: converts a shard's inputs once, on the worker that holds them.

    Attributes
    ----------
    nonnegative : sequence of int, default=()
        The indices of the weights that must stay at or above zero.
    shard_size : int, default=16
        How many examples are worth sending to a worker together.

    Examples
    --------
    >>> import numpy as np
    >>> from visionstruct import StructuredSVM
    >>> class Sign(Problem):
    ...     def joint_feature(self, x, y):
    ...         return y * np.asarray(x)
    ...     def loss(self, y_true, y):
    ...         return float(y != y_true)
    ...     def inference(self, x, w):
    ...         return 1 if w @ x > 0 else -1
    ...     def loss_augmented_inference(self, x, y_true, w):
    ...         return max((-1, 1), key=lambda y: self.loss(y_true, y) + y * (w @ x))
    >>> StructuredSVM(Sign()).fit([[2.0], [-1.0]], [1, -1]).predict([[3.0]])
    [1]
    """

    nonnegative: Sequence[int] = ()
    shard_size: int = 16

    def joint_feature(self, x: Any, y: Any) -> Any:
        """Return φ(x, y): a vector of fixed length, as a NumPy or a scipy sparse array."""
        raise NotImplementedError

    def loss(self, y_true: Any, y: Any) -> float:
        """Return Δ(y_true, y), which is never negative, and zero at y_true."""
        raise NotImplementedError

    def inference(self, x: Any, w: Any) -> Any:
        """Return the y that maximises <w, φ(x, y)>."""
        raise NotImplementedError

    def loss_augmented_inference(self, x: Any, y_true: Any, w: Any) -> Any:
        """Return the y that maximises Δ(y_true, y) + <w, φ(x, y)>, or a `Bracket` around it."""
        raise NotImplementedError


def provides(problem: object, method: str, base: type = Problem) -> bool:
    """Whether the problem has this method, other than as the stub in `base`."""
    found = getattr(problem, method, None)
    inherited = getattr(base, method, None)
    return callable(found) and getattr(found, "__func__", found) is not inherited


def require(problem: object, methods: Sequence[str], purpose: str, base: type = Problem) -> None:
    missing = [method for method in methods if not provides(problem, method, base)]
    if missing:
        name = type(problem).__name__
        raise ProblemError(f"{purpose} needs {', '.join(missing)}, which {name} does not define")


def for_each_example(read: Callable[..., _T], *columns: Iterable[object]) -> list[_T]:
    """Call `read` on each example's arguments. An error gains the example's number."""
    results: list[_T] = []
    for arguments in zip(*columns, strict=True):
        try:
            results.append(read(*arguments))
        except ProblemError as error:
            raise ProblemError(f"example {len(results)}: {error}") from None
    return results


def labelling_of(answer: Any) -> Any:
    return answer.labelling if isinstance(answer, Bracket) else answer
