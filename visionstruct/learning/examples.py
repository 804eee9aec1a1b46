"""What the apps learn from, and how some of it is held out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from visionstruct.datasets.splits.groups import Splitter
from visionstruct.features.views import View

HELD_OUT_SHARE = 0.25  # of the training images
MAX_HELD_OUT = 400  # images; more would cost time and hardly sharpen the choice

Truth = TypeVar("Truth")
_Other = TypeVar("_Other")


@dataclass(frozen=True, eq=False)
class Example(Generic[Truth]):
    view: View
    truth: Truth  # as the view shows it
    weight: float
    group: int  # shared with what stays on its side of a hold-out: copies, frames, a patient
    number: int  # of its training image, which the image's other views share

    def with_truth(self, truth: _Other) -> "Example[_Other]":
        return Example(self.view, truth, self.weight, self.group, self.number)


def with_mirrors(
    examples: Sequence[Example[Truth]], flip: Callable[[Truth], Truth]
) -> list[Example[Truth]]:
    """Each example, followed by its mirror image."""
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
    """Examples to fit on, and examples to judge by."""
    splitter = _splitter(examples, stratum, seed)
    held = splitter.held_out(min(HELD_OUT_SHARE, MAX_HELD_OUT / splitter.total))
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]


def folds(
    examples: Sequence[Example[Truth]], stratum: Callable[[Truth], Hashable], count: int, seed: int
) -> list[set[int]]:
    """The groups of each fold."""
    return _splitter(examples, stratum, seed).folds(count)


def _splitter(
    examples: Sequence[Example[Truth]], stratum: Callable[[Truth], Hashable], seed: int
) -> Splitter:
    firsts: dict[int, Example[Truth]] = {}
    for example in examples:
        firsts.setdefault(example.number, example)
    images = firsts.values()
    return Splitter([e.group for e in images], [stratum(e.truth) for e in images], seed)
