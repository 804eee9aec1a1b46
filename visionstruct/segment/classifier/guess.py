"""What the site classifier says of a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_SUREST = 12  # in log odds; beyond it, a network only extrapolates


@dataclass(frozen=True, eq=False)
class Guess:
    """`scores` is a stack: one for each class, then the log odds of each mark.

    The first mark is the rim of a region or an object. If the masks number their objects, the
    second is where two of them touch.
    """

    scores: np.ndarray
    classes: int

    @cached_property
    def odds(self) -> np.ndarray:
        """The figure's log odds or, of more than two classes, each one's log probability."""
        own = self.scores[: self.classes].astype(np.float32)
        if self.classes == 2:
            return np.clip(own[1:] - own[:1], -_SUREST, _SUREST)
        own = np.maximum(own - own.max(axis=0), -_SUREST)
        return own - np.log(np.exp(own).sum(axis=0))

    @cached_property
    def shares(self) -> np.ndarray:
        """The probabilities that go with `odds`."""
        return _logistic(self.odds) if self.classes == 2 else np.exp(self.odds)

    @cached_property
    def marks(self) -> np.ndarray:
        return _logistic(np.clip(self.scores[self.classes :].astype(np.float32), -_SUREST, _SUREST))

    def of_each_class(self) -> np.ndarray:
        """A stack of probabilities that includes the ground's."""
        return np.concatenate([1 - self.shares, self.shares]) if self.classes == 2 else self.shares

    @property
    def labels(self) -> np.ndarray:
        return self.scores[: self.classes].argmax(axis=0)


def _logistic(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))
