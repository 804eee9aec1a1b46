"""A user's own kernel or extractor, which a file cannot hold and so must recognise.

A name is not enough, since every lambda has the same one. The file also keeps what the function
answered to a fixed probe, which survives edits and new Python versions as its code would not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Function = Callable[..., Any]
_KERNEL_ROW_LENGTHS = (0.1, 0.3, 1.0, 3.0)  # several, so that kernels of any width differ on them
_KEPT_VALUES = 256
_TOLERANCE = 0.02  # relative, since a network's outputs vary slightly with the hardware


def name_of(function: Function) -> str:
    return str(getattr(function, "name", getattr(function, "__name__", type(function).__name__)))


@dataclass(frozen=True, eq=False)
class Supplied:
    function: Function
    probe: tuple[int, ...]  # the probe's shape: an image's, or (rows, features) for a kernel
    answer: tuple[float, ...]  # empty if the function refuses the probe, or answers at random

    @classmethod
    def extractor(cls, function: Function, size: tuple[int, int]) -> "Supplied":
        return cls._probed(function, (size[1], size[0], 3))

    @classmethod
    def kernel(cls, function: Function, features: int) -> "Supplied":
        return cls._probed(function, (len(_KERNEL_ROW_LENGTHS), features))

    @classmethod
    def _probed(cls, function: Function, probe: tuple[int, ...]) -> "Supplied":
        answer = _answer(function, probe)
        return cls(function, probe, answer if _agree(answer, _answer(function, probe)) else ())

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, *arguments: np.ndarray) -> Any:
        return self.function(*arguments)


def recognise(
    given: Sequence[Function], name: str, probe: tuple[int, ...], answer: tuple[float, ...]
) -> Supplied:
    """Find the `given` function that a file refers to. A LookupError says why there is none."""
    named = list({id(f): f for f in given if name_of(f) == name}.values())
    if not named:
        raise LookupError("pass it to visionstruct.load")
    if answer:
        alike = [function for function in named if _agree(answer, _answer(function, probe))]
        named = alike[:1] or [f for f in named if getattr(f, "unchecked", False)]
    elif probe and len(named) > 1:
        named = [f for f in named if not _answer(f, probe)] or named
    if not named:
        raise LookupError(
            "the one given computes something else (to use it all the same, set its attribute "
            "`unchecked` to True)"
        )
    if len(named) > 1:
        raise LookupError("several of those given have that name, and cannot be told apart")
    return Supplied(named[0], probe, answer)


def _answer(function: Function, probe: tuple[int, ...]) -> tuple[float, ...]:
    random = np.random.RandomState(0)  # NumPy never changes this generator's numbers
    arguments: list[np.ndarray]
    if len(probe) == 3:
        arguments = [random.randint(0, 256, probe, np.uint8)]
    else:
        rows = random.random_sample(probe) ** 4
        lengths = np.array(_KERNEL_ROW_LENGTHS) / np.linalg.norm(rows, axis=1)
        arguments = [rows * lengths[:, None]] * 2
    try:
        values = np.asarray(function(*arguments), float).ravel()
    except Exception:  # it may look its inputs up, or be meant for the other role
        return ()
    if not (values.size and np.isfinite(values).all()):
        return ()
    return tuple(values[:: values.size // _KEPT_VALUES + 1].tolist())


def _agree(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return len(first) == len(second) and bool(
        np.linalg.norm(np.subtract(first, second)) <= _TOLERANCE * np.linalg.norm(first)
    )
