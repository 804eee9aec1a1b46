"""The interface between an app and the labelling page.

An editor turns the page's operations into file contents, but writes no file itself.

A document is what the page shows of one image: whether it is done, and its items. Each item has an
id, a class id, a shape, and a status of proposed, kept or rejected.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.exports import Members
from visionstruct.datasets.labelling.folder import Files
from visionstruct.datasets.labelling.journal import stamp_of
from visionstruct.datasets.labelling.settings import LabelClass, Settings
from visionstruct.datasets.records import Sample
from visionstruct.errors import DataError

Json = dict[str, Any]
_Answer = TypeVar("_Answer")

LABELLED_SCORE = 100.0  # the score of the user's own labels in results; above any model's


class Conflict(DataError):
    """An operation was made on labels or a picture that have changed since."""


class Proposer(NamedTuple):
    """A model that proposes labels, with the class ids that it was trained with."""

    model: Any
    ids: Mapping[str, int]  # class name to id, in the order of the page's classes
    key: str  # a unique id of the model


class Editor(ABC):
    tools: ClassVar[tuple[str, ...]]  # the drawing tools that the page offers
    metric: ClassVar[str]
    first_classes: ClassVar[tuple[str, ...]] = ()
    quick: ClassVar[Mapping[str, Any]] = {}  # the options of the page's quick models
    max_training_images: ClassVar[int] = 60  # the most images that a quick model trains on
    most_ranked: ClassVar[int] = 12  # the most unlabelled images that are ranked to pick the next
    scored: ClassVar[int] = 10  # the page's score is over this many of the latest images

    def __init__(self, data: LabelledData) -> None:
        self.data = data
        self.image = lru_cache(maxsize=4096)(data.image)

    @property
    def settings(self) -> Settings:
        return self.data.settings

    def sample(self, name: str) -> Sample | None:
        labelled = self.data.state(name) in ("started", "done")
        return self.data.sample(name, self.image(name)) if labelled else None

    def digest(self, name: str) -> str:
        """Return the digest of the image's file, as it is now."""
        known = self.data.folder.journal.stamps.get(name)
        return stamp_of(self.data.images[name].path, known).digest

    # Editing. The caller holds the lock on the labels.

    @abstractmethod
    def document(self, name: str) -> Json: ...

    def only_tool(self, proposer: Proposer | None) -> str | None:
        """Return the only tool that the labels, or else the model, allow. None allows any."""
        return None

    def pinned(self, operation: Json) -> Files:
        """Return the sidecar file that pins the operation's proposal, if it is not pinned."""
        return {}

    @abstractmethod
    def applied(self, operation: Json) -> Files: ...

    def reclassed(self, settings: Settings) -> Files:
        """Return the files that must change when the classes become those of `settings`."""
        return {}

    def forget(self) -> None:
        """Drop any cached labels, since their files or the classes have changed."""
        return

    def overlays(self, name: str, proposal: str | None) -> tuple[np.ndarray, ...]:
        """Return the strokes, the mask and the objects to draw over an image."""
        raise DataError("this app draws no masks")

    # Asking a model. This is slow, so it runs without the lock.

    @abstractmethod
    def proposals(self, proposer: Proposer, names: Sequence[str]) -> list[Json]: ...

    @abstractmethod
    def lacking(self, samples: Sequence[Sample]) -> str | None:
        """Say what must still be labelled before a first model is trained, or return None."""

    @abstractmethod
    def agreement(self, proposer: Proposer, sample: Sample) -> float:
        """Score the model's prediction against a labelled sample, by `metric`."""

    @abstractmethod
    def cards(self, name: str, wanted: LabelClass) -> list[Json]:
        """Return review cards for the image, or its boxes, of the wanted class. This needs the
        lock.
        """

    @abstractmethod
    def doubts(self, proposer: Proposer, wanted: LabelClass, cards: Sequence[Json]) -> list[float]:
        """Score how far the model disagrees with each card. Above 0, it predicts another label."""

    # Results and exports.

    @abstractmethod
    def with_labels(self, proposer: Proposer) -> tuple[Any, object]:
        """Return a model that yields to the user's labels, and the flags for its `predict`.

        Each image's `source` says whether its labels or the model answer for it.
        """

    def counts(self, sample: Sample) -> Mapping[int, int]:
        """Count an accepted image's objects, by class id."""
        raise DataError("this app counts no objects")

    @property
    @abstractmethod
    def formats(self) -> Mapping[str, str]:
        """The export formats, each with its display name."""

    @abstractmethod
    def exported(self, format: str, samples: Sequence[Sample], scratch: Path) -> Members: ...

    def known_class(self, id: object) -> LabelClass:
        if not (found := self.settings.by_id(id)):
            raise Conflict("that class has been removed; choose another")
        return found

    def class_of(self, proposer: Proposer, name: object) -> LabelClass | None:
        """Return the page's present class for a model's class name, or None if it was removed."""
        id = proposer.ids.get(str(name)) or self.settings.ids.get(
            self.settings.adopted(str(name)) or ""
        )
        return self.settings.by_id(id)


def new_names(old: Settings, new: Settings) -> dict[str, str | None]:
    """Map each renamed class to its new name, and each removed class to None."""
    found = {one.name: new.by_id(one.id) for one in old.classes}
    return {a: b.name if b else None for a, b in found.items() if not b or a != b.name}


def by_source(
    images: Sequence[ImageSource],
    predict: Callable[[list[ImageSource]], Iterator[_Answer]],
    labelled: Callable[[ImageSource], _Answer],
) -> Iterator[_Answer]:
    """Yield each image's answer: from the model, or from the user's labels, by its `source`."""
    predicted = predict([image for image in images if image.source == "predicted"])
    return (next(predicted) if i.source == "predicted" else labelled(i) for i in images)
