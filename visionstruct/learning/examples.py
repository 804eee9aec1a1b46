"""What the apps learn from, and how some of it is held out."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from visionstruct.features.views import View

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 400  # images; more would cost time and hardly sharpen the choice

Truth = TypeVar("Truth")


@dataclass(frozen=True, eq=False)
class Example(Generic[Truth]):
    view: View
    truth: Truth  # as the view shows it
    weight: float
    group: int  # the number of its training image, which the image's other views share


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
    """Examples to fit on, and examples to judge by. A group stays on one side, with any copies of
    its image."""
    firsts = list({example.group: example for example in reversed(examples)}.values())[::-1]
    share = min(HELD_OUT_SHARE, MAX_HELD_OUT / len(firsts))
    strata: dict[Hashable, dict[str, None]] = {}
    for index in np.random.default_rng(seed).permutation(len(firsts)):
        strata.setdefault(stratum(firsts[index].truth), {})[firsts[index].view.image.digest] = None
    digests = {d for some in strata.values() for d in list(some)[: int(share * len(some) + 0.5)]}
    held = {first.group for first in firsts if first.view.image.digest in digests}
    return [e for e in examples if e.group not in held], [e for e in examples if e.group in held]
