"""Sampling and folding images with boxes, so that no class is left out."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from visionstruct.datasets.records import Objects
from visionstruct.learning.examples import Example, folds
from visionstruct.localize.pyramid import Pyramid

FOLDS = 4  # the folds that give held-out boxes
# No more folds are fitted once this many are held out; that fixes a recall to 0.03.
ENOUGH_OBJECTS = 300

Examples = Sequence[Example[Objects]]


def some_images(examples: Examples, count: int, seed: int) -> list[Example[Objects]]:
    """Sample up to `count` images, taken in turn for each class and for the empty ones."""
    strata: dict[str, list[int]] = {}
    rarest = _Rarest(examples)
    for index in np.random.default_rng(seed).permutation(len(examples)).tolist():
        strata.setdefault(rarest(examples[index].truth), []).append(index)
    rounds = [index for row in zip_longest(*strata.values()) for index in row if index is not None]
    return [examples[index] for index in sorted(rounds[:count])]


def within_budget(
    examples: Examples, pyramid: Pyramid, cells: int, seed: int
) -> list[Example[Objects]]:
    """Sample images whose finest levels have about `cells` cells together."""
    each = np.mean([np.prod(pyramid.level(example.view.size, 0).shape) for example in examples])
    return some_images(examples, max(round(cells / each), 1), seed)


def image_folds(examples: Examples, seed: int) -> list[set[int]]:
    """Return the folds of groups to hold out, until they have enough objects. There may be none.

    Without any one fold, every class keeps an image to learn from.
    """
    chosen, objects = [], 0
    for fold in folds(examples, _Rarest(examples), FOLDS, seed):
        learned = {label for e in examples if e.group not in fold for label in _classes(e.truth)}
        held = fold - {e.group for e in examples if _classes(e.truth) - learned}
        if held and objects < ENOUGH_OBJECTS:
            chosen.append(held)
            objects += sum((~e.truth.difficult).sum() for e in examples if e.group in held)
    return chosen


def _classes(objects: Objects) -> set[str]:
    return {name for name, hard in zip(objects.labels, objects.difficult, strict=True) if not hard}


class _Rarest:
    """Names an image's rarest class."""

    def __init__(self, examples: Examples) -> None:
        self.counts = Counter(label for example in examples for label in _classes(example.truth))

    def __call__(self, objects: Objects) -> str:
        return min(_classes(objects), key=lambda label: (self.counts[label], label), default="")
