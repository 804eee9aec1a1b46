"""What readers return and writers take.

A box is (x0, y0, x1, y1) in pixels, 0-based and half-open. A mask is a 2-D uint8 array of
0 (background), 1 (foreground) and VOID.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from visionstruct.datasets.images import ImageSource

Task = Literal["classify", "segment", "localize"]
VOID = 255


class MaskSource(Protocol):
    """A mask that is read when needed, so that a data set need not fit in memory."""

    def read(self) -> np.ndarray:
        """The mask at its own size, which has its image's aspect."""


@dataclass(frozen=True, eq=False)
class Objects:
    """The true boxes of one image."""

    boxes: np.ndarray  # (n, 4) float
    labels: tuple[str, ...]
    difficult: np.ndarray  # (n,) bool


@dataclass(frozen=True, eq=False)
class Detections:
    """The scored boxes of one image."""

    boxes: np.ndarray  # (n, 4) float
    labels: tuple[str, ...]
    scores: np.ndarray  # (n,)
    order: np.ndarray | None = None  # place in the file they came from, which breaks score ties


@dataclass(frozen=True, eq=False)
class ClassScores:
    """A classifier's answers for a list of images."""

    classes: tuple[str, ...]
    scores: np.ndarray  # (images, classes); -inf where a file gave no score
    labels: tuple[str, ...]  # the predicted class of each image


@dataclass(frozen=True, eq=False)
class Sample:
    """An image with the truth that its task needs."""

    image: ImageSource
    label: str | None = None
    mask: MaskSource | None = None
    objects: Objects | None = None


@dataclass(frozen=True)
class Unusable:
    file: str
    cause: str


@dataclass(frozen=True, eq=False)
class CocoIds:
    """The ids that a COCO file gave, which COCO results use in place of names."""

    images: dict[str, int | str]  # by the image's name
    categories: dict[str, int | str]  # by the class's name


@dataclass(frozen=True, eq=False)
class Dataset:
    """One split of a data set, checked."""

    task: Task
    name: str  # the folder's name
    layout: str  # in words: "a folder per class", "VOC"
    split: str | None  # None: the data has no splits and is used whole
    samples: tuple[Sample, ...]
    classes: tuple[str, ...]  # sorted; empty for segment
    notes: tuple[str, ...] = ()  # what was inferred, and each kind of oddity with its count
    unusable: tuple[Unusable, ...] = ()  # left out of `samples`
    coco_ids: CocoIds | None = None
