"""Drawing descriptors from the training images, to fit a map to."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from visionstruct.errors import DataError

MAX_IMAGES = 400  # the most images sampled; more add time and no useful variety
MAX_ROWS_PER_IMAGE = 1000  # a cap, since neighbouring descriptors are much alike

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sampler(Generic[Item]):
    items: Sequence[Item]
    run: Callable[[Callable[[Any], np.ndarray], Sequence[Any]], Iterable[np.ndarray]]  # a map
    seed: int

    def rows(self, describe: Callable[[Item], np.ndarray], total: int) -> np.ndarray:
        """Sample about `total` rows of `describe(item)`, whose last axis holds the features."""
        chosen = np.random.default_rng(self.seed).permutation(len(self.items))[:MAX_IMAGES]
        draw = partial(_draw, describe, min(total // len(chosen) + 1, MAX_ROWS_PER_IMAGE))
        drawn = list(self.run(draw, [(self.items[i], (self.seed, int(i))) for i in chosen]))
        if len(sizes := {rows.shape[1] for rows in drawn}) > 1:
            raise DataError(f"the extractor returned features of several lengths: {sorted(sizes)}")
        return np.concatenate(drawn)


def _draw(
    describe: Callable[[Item], np.ndarray], count: int, job: tuple[Item, tuple[int, int]]
) -> np.ndarray:
    item, seed = job
    values = describe(item)
    rows = values.reshape(-1, values.shape[-1])
    return rows[np.random.default_rng(seed).permutation(len(rows))[:count]]
