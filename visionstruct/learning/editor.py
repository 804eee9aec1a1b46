"""An app's share of the labelling page. It turns operations into files' contents, and writes none.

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

LABELLED_SCORE = 100.0  # of the user's own labels, in results; no model is so sure


class Conflict(DataError):
    """An operation was made on labels or a picture that have changed since."""


class Proposer(NamedTuple):
    """A model, with what its classes' names meant when it was trained."""

    model: Any
    ids: Mapping[str, int]  # in the order of the page's classes
    key: str  # tells it from every other model


class Editor(ABC):
    tools: ClassVar[tuple[str, ...]]  # what the page offers to draw with
    metric: ClassVar[str]
    first_classes: ClassVar[tuple[str, ...]] = ()
    quick: ClassVar[Mapping[str, Any]] = {}  # options of the page's own models
    most_taught: ClassVar[int] = 60  # images that those learn from
    most_ranked: ClassVar[int] = 12  # unlabelled ones, from which each picks the next
    scored: ClassVar[int] = 10  # the latest images, over which the score is taken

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
        """The one of `tools` that the labels so far, or else the model, allow. None for any."""
        return None

    def pinned(self, operation: Json) -> Files:
        """The sidecar that keeps the proposal on which this operation was made, if it is new."""
        return {}

    @abstractmethod
    def applied(self, operation: Json) -> Files: ...

    def reclassed(self, settings: Settings) -> Files:
        """The files that must change when the classes become those of `settings`."""
        return {}

    def forget(self) -> None:
        """Drop any cached labels, since their files or the classes have changed."""
        return

    def overlays(self, name: str, proposal: str | None) -> tuple[np.ndarray, ...]:
        """The strokes, the mask and the objects to draw over an image."""
        raise DataError("this app draws no masks")

    # Asking a model. This is slow, so it runs without the lock.

    @abstractmethod
    def proposals(self, proposer: Proposer, names: Sequence[str]) -> list[Json]: ...

    @abstractmethod
    def lacking(self, samples: Sequence[Sample]) -> str | None:
        """What the user must still label before a first model, in words."""

    @abstractmethod
    def agreement(self, proposer: Proposer, sample: Sample) -> float:
        """The `metric` of the model's own answer."""

    @abstractmethod
    def cards(self, name: str, wanted: LabelClass) -> list[Json]:
        """The image, or each of its boxes, if it is of that class. This one needs the lock."""

    @abstractmethod
    def doubts(self, proposer: Proposer, wanted: LabelClass, cards: Sequence[Json]) -> list[float]:
        """How far the model disagrees with each card. Above 0, it would have said otherwise."""

    # Handing the work over.

    @abstractmethod
    def with_labels(self, proposer: Proposer) -> tuple[Any, object]:
        """A model that answers as each image's `source` says, and the flags for its `predict`."""

    def counts(self, sample: Sample) -> Mapping[int, int]:
        """The number of an accepted image's objects, by class id."""
        raise DataError("this app counts no objects")

    @property
    @abstractmethod
    def formats(self) -> Mapping[str, str]:
        """What `exported` writes, each with its name in words."""

    @abstractmethod
    def exported(self, format: str, samples: Sequence[Sample], scratch: Path) -> Members: ...

    def known_class(self, id: object) -> LabelClass:
        if not (found := self.settings.by_id(id)):
            raise Conflict("that class has been removed; choose another")
        return found

    def class_of(self, proposer: Proposer, name: object) -> LabelClass | None:
        """Today's class for one of a model's. None if it has been removed."""
        id = proposer.ids.get(str(name)) or self.settings.ids.get(
            self.settings.adopted(str(name)) or ""
        )
        return self.settings.by_id(id)


def new_names(old: Settings, new: Settings) -> dict[str, str | None]:
    """The classes whose name changes, each with its new one, or None if it is removed."""
    found = {one.name: new.by_id(one.id) for one in old.classes}
    return {a: b.name if b else None for a, b in found.items() if not b or a != b.name}


def by_source(
    images: Sequence[ImageSource],
    predict: Callable[[list[ImageSource]], Iterator[_Answer]],
    labelled: Callable[[ImageSource], _Answer],
) -> Iterator[_Answer]:
    """Each image's answer in turn: the model's, or the one that rests on the user's labels."""
    predicted = predict([image for image in images if image.source == "predicted"])
    return (next(predicted) if i.source == "predicted" else labelled(i) for i in images)
