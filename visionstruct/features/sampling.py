"""Drawing descriptors from the training images, to fit a map to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from visionstruct.errors import DataError

MAX_IMAGES = 400


@dataclass(frozen=True)
class Sampler:
    items: Sequence[Any]
    run: Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]  # a parallel map
    seed: int

    def rows(
        self, describe: Callable[[Any], np.ndarray], total: int, per_image: int = 1000
    ) -> np.ndarray:
        """About `total` rows of `describe(item)`, whose last axis holds the features."""
        chosen = np.random.default_rng(self.seed).permutation(len(self.items))[:MAX_IMAGES]
        draw = partial(_draw, describe, min(total // len(chosen) + 1, per_image))
        drawn = list(self.run(draw, [(self.items[i], (self.seed, int(i))) for i in chosen]))
        if len(sizes := {rows.shape[1] for rows in drawn}) > 1:
            raise DataError(f"the extractor returned features of several lengths: {sorted(sizes)}")
        return np.concatenate(drawn)


def _draw(describe: Callable[[Any], np.ndarray], count: int, job: tuple[Any, Any]) -> np.ndarray:
    item, seed = job
    values = describe(item)
    rows = values.reshape(-1, values.shape[-1])
    return rows[np.random.default_rng(seed).permutation(len(rows))[:count]]
