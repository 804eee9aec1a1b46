"""What the apps learn from, and how some of it is held out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from visionstruct.datasets.splits.groups import Splitter
from visionstruct.features.views import View

HELD_OUT_SHARE = 0.25  # the share of the training images that is held out
MAX_HELD_OUT = 400  # the most images held out; more would cost time and barely help

Truth = TypeVar("Truth")
_Other = TypeVar("_Other")


@dataclass(frozen=True, eq=False)
class Example(Generic[Truth]):
    view: View
    truth: Truth  # as the view shows it
    weight: float
    group: int  # examples of one group, such as copies or a patient, stay in one fold
    number: int  # the training image's index, shared by all views of it

    def with_truth(self, truth: _Other) -> "Example[_Other]":
        return Example(self.view, truth, self.weight, self.group, self.number)


def with_mirrors(
    examples: Sequence[Example[Truth]], flip: Callable[[Truth], Truth]
) -> list[Example[Truth]]:
    """Return each example, followed by its mirror image."""
    return [
        one
        for example in examples
        for one in (
            example,
            replace(example, view=example.view.mirror(), truth=flip(example.truth)),
        )
    ]


def views_of(examples: Sequence[Example[Truth]]) -> list[View]:
    return [example.view for example in examples]


def weights_of(examples: Sequence[Example[Truth]]) -> np.ndarray:
    return np.array([example.weight for example in examples])


def hold_out(
    examples: Sequence[Example[Truth]], stratum: Callable[[Truth], Hashable], seed: int
) -> tuple[list[Example[Truth]], list[Example[Truth]]]:
    """Split the examples into a training part and a held-out part."""
    splitter = _splitter(examples, stratum, seed)
    held = splitter.held_out(min(HELD_OUT_SHARE, MAX_HELD_OUT / splitter.total))
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]


def folds(
    examples: Sequence[Example[Truth]], stratum: Callable[[Truth], Hashable], count: int, seed: int
) -> list[set[int]]:
    """Return the groups in each of `count` folds."""
    return _splitter(examples, stratum, seed).folds(count)


def _splitter(
    examples: Sequence[Example[Truth]], stratum: Callable[[Truth], Hashable], seed: int
) -> Splitter:
    firsts: dict[int, Example[Truth]] = {}
    for example in examples:
        firsts.setdefault(example.number, example)
    images = firsts.values()
    return Splitter([e.group for e in images], [stratum(e.truth) for e in images], seed)
