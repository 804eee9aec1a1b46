"""The protocol of a problem with a hidden part, and the plain problem that fixing it gives."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from visionstruct.errors import ProblemError
from visionstruct.ssvm.problem import Bracket, Problem, labelling_of, provides, require

METHODS = (
    "joint_feature",
    "loss",
    "inference",
    "loss_augmented_inference",
    "latent_inference",
    "initial_latent",
)


class LatentProblem:
    """An output space in which each output y has a hidden part h. Override the six methods below.

    The training data hold no h: `LatentSVM` infers it. `batch_loss_augmented_inference(xs, ys, w)`
    is used when present.

    Attributes
    ----------
    nonnegative : sequence of int, default=()
        The indices of the weights that must stay at or above zero.
    shard_size : int, default=16
        How many examples are worth sending to a worker together.

    Examples
    --------
    A bag of rows is positive if one of them is, and h says which.

    >>> import numpy as np
    >>> from visionstruct import LatentSVM
    >>> class Bags(LatentProblem):
    ...     def joint_feature(self, x, y, h):
    ...         return y * np.append(x[h], 1)
    ...     def loss(self, y_true, y):
    ...         return float(y != y_true)
    ...     def initial_latent(self, x, y):
    ...         return 0
    ...     def latent_inference(self, x, y, w):
    ...         return int(np.argmax(x @ w[:-1]))
    ...     def inference(self, x, w, bonus=0):
    ...         h = self.latent_inference(x, 1, w)
    ...         return int(w @ self.joint_feature(x, 1, h) + bonus > 0), h
    ...     def loss_augmented_inference(self, x, y_true, w):
    ...         return self.inference(x, w, bonus=1 - 2 * y_true)
    >>> X = [[[5], [0]], [[4], [1]], [[2], [5]], [[0], [1]]]
    >>> LatentSVM(Bags(), C=100).fit(np.array(X), [1, 1, 1, 0]).latent_[:3]
    [0, 0, 1]
    """

    nonnegative: Sequence[int] = ()
    shard_size: int = Problem.shard_size

    def joint_feature(self, x: Any, y: Any, h: Any) -> Any:
        """Return φ(x, y, h): a vector of fixed length, as a NumPy or a scipy sparse array."""
        raise NotImplementedError

    def loss(self, y_true: Any, y: Any) -> float:
        """Return Δ(y_true, y), which is never negative, and zero at y_true."""
        raise NotImplementedError

    def initial_latent(self, x: Any, y: Any) -> Any:
        """Guess the h of a training example. The local optimum depends on this guess."""
        raise NotImplementedError

    def latent_inference(self, x: Any, y: Any, w: np.ndarray) -> Any:
        """Return the h that maximises <w, φ(x, y, h)>."""
        raise NotImplementedError

    def inference(self, x: Any, w: np.ndarray) -> Any:
        """Return the pair (y, h) that maximises <w, φ(x, y, h)>."""
        raise NotImplementedError

    def loss_augmented_inference(self, x: Any, y_true: Any, w: np.ndarray) -> Any:
        """Return the (y, h) that maximises Δ(y_true, y) + <w, φ(x, y, h)>, or a `Bracket` of it."""
        raise NotImplementedError


class Completed(Problem):
    """A latent problem as a plain one, whose labellings are the pairs (y, h)."""

    def __init__(self, latent: LatentProblem) -> None:
        require(latent, METHODS, "a latent problem", LatentProblem)
        self.latent = latent
        self.nonnegative = getattr(latent, "nonnegative", ())
        self.shard_size = getattr(latent, "shard_size", Problem.shard_size)
        if provides(latent, "batch_loss_augmented_inference", LatentProblem):
            self.batch_loss_augmented_inference = self._batch

    def joint_feature(self, x: Any, y: tuple[Any, Any]) -> Any:
        return self.latent.joint_feature(x, *y)

    def loss(self, y_true: tuple[Any, Any], y: tuple[Any, Any]) -> float:
        return self.latent.loss(y_true[0], y[0])

    def inference(self, x: Any, w: np.ndarray) -> Any:
        return _checked("inference", self.latent.inference(x, w))

    def loss_augmented_inference(self, x: Any, y_true: tuple[Any, Any], w: np.ndarray) -> Any:
        answer = self.latent.loss_augmented_inference(x, y_true[0], w)
        return _checked("loss_augmented_inference", answer)

    def completed(self, x: Any, truth: tuple[Any, Any], w: np.ndarray) -> tuple[Any, Any]:
        """Return the truth with its best h."""
        return truth[0], deepcopy(labelling_of(self.latent.latent_inference(x, truth[0], w)))

    def _batch(self, xs: Sequence[Any], ys: Sequence[tuple[Any, Any]], w: np.ndarray) -> Any:
        name = "batch_loss_augmented_inference"
        return [_checked(name, a) for a in getattr(self.latent, name)(xs, [y for y, _ in ys], w)]


def _checked(method: str, answer: Any) -> Any:
    pair = answer.labelling if isinstance(answer, Bracket) else answer
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise ProblemError(f"{method} of a latent problem must return (y, h); got {pair!r}")
    return answer
