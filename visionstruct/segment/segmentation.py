"""What a segmenter says of one image."""

import zlib
from typing import NamedTuple

import numpy as np


class Wanted(NamedTuple):
    """What to give besides the labels."""

    without_pairwise: bool = False
    confidence: bool = False
    objects: bool = False
    expected_score: bool = False  # where the model has one
    margins: bool = False  # for mending


class Packed:
    """An array of an image's size. Compressed, many fit in memory and travel fast."""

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
