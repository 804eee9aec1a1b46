"""A segmenter's results for one image."""

import zlib
from typing import NamedTuple

import numpy as np


class Wanted(NamedTuple):
    """The outputs to compute besides the labels."""

    without_pairwise: bool = False
    confidence: bool = False
    objects: bool = False
    expected_score: bool = False  # if the model is calibrated
    margins: bool = False  # for correcting by strokes


class Packed:
    """A compressed array of an image's size, so that many fit in memory and pass quickly to
    workers.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.shape, self.dtype = values.shape, values.dtype
        self.content = zlib.compress(np.ascontiguousarray(values).data, 1)

    def read(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.content), self.dtype).reshape(self.shape)


class Segmentation(NamedTuple):
    labels: Packed  # class numbers
    without_pairwise: Packed | None = None
    confidence: Packed | None = None  # from 0 to 255
    objects: Packed | None = None
    object_classes: tuple[int, ...] = ()
    expected_score: float | None = None
