"""Checks that refuse a setting which is out of range."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from visionstruct.errors import OptionError


def check_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise OptionError(f"{name} must be a positive, finite number; got {value!r}")


def check_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise OptionError(f"{name} must be a whole number, at least {least}; got {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def check_share(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < value <= 1):
        raise OptionError(f"{name} must be above 0 and at most 1, such as 0.9; got {value!r}")
