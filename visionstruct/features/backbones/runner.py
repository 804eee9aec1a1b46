"""What a runtime makes of a network's weights."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

# The class token, if there is one, and each stage as (rows, columns, features).
Outputs = tuple[np.ndarray | None, list[np.ndarray]]


class Runner(NamedTuple):
    run: Callable[[np.ndarray], Outputs]  # on normalised pixels (rows, columns, 3)
    step: int  # pixels, of which a picture's sides are multiples
    weights: Mapping[str, np.ndarray]
    single_threaded: Callable[[], AbstractContextManager[object]] = nullcontext
