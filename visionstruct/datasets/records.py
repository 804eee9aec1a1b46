"""The records that readers return and writers take.

A box is (x0, y0, x1, y1) in pixels, 0-based and half-open. A mask is a 2-D uint8 array of
0 (background), 1 (foreground) and VOID.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from PIL.Image import Image

from visionstruct.datasets.images.source import ImageSource

TaskName = Literal["classify", "segment", "localize"]
VOID = 255
UNFAMILIAR = "unfamiliar"
MARKS = "rescaled", UNFAMILIAR  # a table's last columns, present if any image has the mark
SOURCE = "source"  # the column before them, in the labelling page's results


def marked_images(images: Sequence[ImageSource]) -> dict[str, set[str]]:
    """Name the images that have each mark. Marks that no image has are left out."""
    found = {mark: {image.name for image in images if getattr(image, mark)} for mark in MARKS}
    return {mark: names for mark, names in found.items() if names}


@runtime_checkable
class MaskSource(Protocol):
    """A mask that is read when needed, so that a data set need not fit in memory."""

    def read(self) -> np.ndarray:
        """Read the mask at its own size, which has its image's aspect ratio."""


@dataclass(frozen=True, eq=False)
class Objects:
    """The true boxes of one image.

    Parameters
    ----------
    boxes : array of shape (n, 4)
        Each is x0, y0, x1, y1 in pixels, 0-based and half-open.
    labels : tuple of str
        The class of each.
    difficult : boolean array of shape (n,)
        A difficult object is neither a target nor, when found, a false positive.
    crowd : boolean array of shape (n,), optional
        Which of the difficult boxes are COCO's crowds, in which any detection is ignored.
    reach : float, optional
        Set if the objects are points, whose boxes are x, y, x, y: the distance in pixels within
        which a predicted point finds a true one.

    Examples
    --------
    >>> import numpy as np
    >>> Objects(np.array([[40, 50, 160, 150]]), ("tile",), np.array([False])).labels
    ('tile',)
    """

    boxes: np.ndarray
    labels: tuple[str, ...]
    difficult: np.ndarray
    crowd: np.ndarray | None = None
    reach: float | None = None

    def of_classes(self, names: Collection[str]) -> "Objects":
        rows = np.flatnonzero([label in names for label in self.labels])
        crowd = None if self.crowd is None else self.crowd[rows]
        labels = tuple(self.labels[n] for n in rows)
        return Objects(self.boxes[rows], labels, self.difficult[rows], crowd, self.reach)


@dataclass(frozen=True, eq=False)
class Detections:
    """The scored boxes of one image.

    Parameters
    ----------
    boxes : array of shape (n, 4)
        Each is x0, y0, x1, y1 in pixels, 0-based and half-open.
    labels : tuple of str
        The class of each.
    scores : array of shape (n,)
        Greater is surer.
    order : array of shape (n,), optional
        Each box's place in the file that it came from, which breaks ties of score.
    probabilities : array of shape (n,), optional
        The chance that each box is right, from a model that was calibrated.
    draw : function, optional
        Paints the boxes on their image, as a notebook then shows them. `predict` sets it.

    Examples
    --------
    >>> import numpy as np
    >>> found = Detections(np.array([[4, 5, 20, 21]]), ("tile",), np.array([1.4]))
    >>> found.boxes[found.scores > 0].tolist()
    [[4, 5, 20, 21]]
    """

    boxes: np.ndarray
    labels: tuple[str, ...]
    scores: np.ndarray
    order: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    draw: Callable[["Detections"], Image] | None = field(default=None, repr=False)

    def _repr_png_(self) -> bytes | None:
        return self.draw(self)._repr_png_() if self.draw else None

    @property
    def points(self) -> np.ndarray:
        """The x and y of each box's centre, as (n, 2). A predicted point is a box with no size."""
        return self.boxes.reshape(-1, 2, 2).mean(axis=1)

    def above(self, thresholds: Mapping[str, float]) -> "Detections":
        """Keep the boxes that score at least their class's threshold."""
        return self.only(self.scores >= np.array([thresholds[label] for label in self.labels]))

    def to_dict(self) -> dict[str, Any]:
        """Return the columns as a dict, for `pandas.DataFrame`."""
        chances = {} if self.probabilities is None else {"probability": self.probabilities}
        corners = dict(zip(("x0", "y0", "x1", "y1"), self.boxes.reshape(-1, 4).T, strict=True))
        return {"label": list(self.labels), "score": self.scores, **corners, **chances}

    def only(self, kept: np.ndarray) -> "Detections":
        """Keep the boxes that a boolean array or an array of indices selects."""
        rows = np.arange(len(self.scores))[kept]
        order, chances = (a if a is None else a[rows] for a in (self.order, self.probabilities))
        labels = tuple(self.labels[row] for row in rows)
        return Detections(self.boxes[rows], labels, self.scores[rows], order, chances, self.draw)


@dataclass(frozen=True, eq=False)
class Instances:
    """The objects in one image's mask. Lengths are in pixels, times the pixel size if given.

    Parameters
    ----------
    numbers : int32 array of shape (height, width)
        The object of each pixel, from 1, and 0 for none. Object n has row n − 1 of the others.
    labels : tuple of str
        The class of each.
    areas : array of shape (n,)
    centres : array of shape (n, 2)
        x and y of each centroid, from the image's top left corner.
    boxes : array of shape (n, 4)
        x0, y0, x1, y1.
    measures : dict of arrays of shape (n,)
        The unit, the shape and each channel's intensity, by their columns in objects.csv.
    draw : function, optional
        Paints `numbers` on their image, as a notebook then shows them. `predict_objects` sets it.

    Examples
    --------
    >>> import numpy as np
    >>> where = np.array([[1.5, 0.5]]), np.array([[1, 0, 2, 1]])
    >>> len(Instances(np.array([[0, 1]]), ("foreground",), np.ones(1), *where).labels)
    1
    """

    numbers: np.ndarray
    labels: tuple[str, ...]
    areas: np.ndarray
    centres: np.ndarray
    boxes: np.ndarray
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    draw: Callable[[np.ndarray], Image] | None = field(default=None, repr=False)

    def _repr_png_(self) -> bytes | None:
        return self.draw(self.numbers)._repr_png_() if self.draw else None

    def to_dict(self) -> dict[str, Any]:
        """Return the columns of objects.csv as a dict, for `pandas.DataFrame`."""
        return {
            "object": np.arange(1, len(self.labels) + 1),
            "label": list(self.labels),
            "area": self.areas,
            **dict(zip("xy", self.centres.T, strict=True)),
            "diameter": 2 * np.sqrt(self.areas / np.pi),  # of the circle with the same area
            **dict(zip(("left", "top", "right", "bottom"), self.boxes.T, strict=True)),
            **self.measures,
        }


@dataclass(frozen=True, eq=False)
class ClassScores:
    """A classifier's scores and predictions for a list of images."""

    classes: tuple[str, ...]
    scores: np.ndarray  # (images, classes); -inf where a file gave no score
    labels: tuple[str, ...]  # the predicted class of each image


@dataclass(frozen=True, eq=False)
class Sample:
    """An image with the labels that its task needs."""

    image: ImageSource
    label: str | None = None
    mask: MaskSource | None = None
    objects: Objects | None = None
    tags: tuple[str, ...] | None = None
    group: str | None = None  # from --group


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
    """One split of a data set, whose files have been checked."""

    task: TaskName
    name: str  # the folder's name
    layout: str  # the format in words, such as "a folder per class" or "VOC"
    split: str | None  # None: the data has no splits and is used whole
    samples: tuple[Sample, ...]
    classes: tuple[str, ...]  # sorted; for segment, in the data's order, and only with --classes
    notes: tuple[str, ...] = ()  # what was inferred, and each kind of oddity with its count
    unusable: tuple[Unusable, ...] = ()  # left out of `samples`
    coco_ids: CocoIds | None = None
    class_numbers: dict[int, str] | None = None  # the class of each number, in YOLO data
    has_oddities: bool = False  # whether `inspect` would show any odd or unusable file

    @property
    def title(self) -> str:
        return f"{self.name}, split {self.split}" if self.split else self.name

    @property
    def images(self) -> list[ImageSource]:
        return [sample.image for sample in self.samples]

    @property
    def has_points(self) -> bool:
        return any(sample.objects and sample.objects.reach for sample in self.samples)

    @property
    def groups(self) -> list[str] | None:
        return [sample.group for sample in self.samples if sample.group is not None] or None

    def with_images(self, images: Sequence[ImageSource]) -> "Dataset":
        pairs = zip(self.samples, images, strict=True)
        return replace(self, samples=tuple(replace(sample, image=image) for sample, image in pairs))
