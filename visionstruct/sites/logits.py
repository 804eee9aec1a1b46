"""The site classifier's outputs on a grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_SUREST = 12  # log odds are clipped here; beyond it a network only extrapolates


@dataclass(frozen=True, eq=False)
class Logits:
    """The site classifier's outputs.

    `values` is a stack: a logit for each class, then one for each boundary map.

    The first boundary is the rim of a region or an object. If the masks number their objects, the
    second is where two of them touch.
    """

    values: np.ndarray
    classes: int

    @cached_property
    def log_odds(self) -> np.ndarray:
        """The figure's log odds or, with more than two classes, each one's log probability."""
        own = self.values[: self.classes].astype(np.float32)
        if self.classes == 2:
            return np.clip(own[1:] - own[:1], -_SUREST, _SUREST)
        own = np.maximum(own - own.max(axis=0), -_SUREST)
        return own - np.log(np.exp(own).sum(axis=0))

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The probabilities that go with `log_odds`."""
        return _logistic(self.log_odds) if self.classes == 2 else np.exp(self.log_odds)

    @cached_property
    def boundaries(self) -> np.ndarray:
        return _logistic(np.clip(self.values[self.classes :].astype(np.float32), -_SUREST, _SUREST))

    def class_probabilities(self) -> np.ndarray:
        """Return a stack of probabilities that includes the ground's."""
        return (
            np.concatenate([1 - self.probabilities, self.probabilities])
            if self.classes == 2
            else self.probabilities
        )

    @property
    def labels(self) -> np.ndarray:
        return self.values[: self.classes].argmax(axis=0)


def _logistic(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds))
