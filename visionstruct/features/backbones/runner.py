"""A loaded network, in the same form for each runtime."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

# The class token, if there is one, and each stage as (rows, columns, features).
Outputs = tuple[np.ndarray | None, list[np.ndarray]]


class Runner(NamedTuple):
    run: Callable[[np.ndarray], Outputs]  # on normalised pixels (rows, columns, 3)
    step: int  # a picture's sides must be multiples of this
    weights: Mapping[str, np.ndarray]
    single_threaded: Callable[[], AbstractContextManager[object]] = nullcontext
