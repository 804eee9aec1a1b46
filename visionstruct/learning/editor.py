"""An app's share of the labelling page. It turns edits into files' contents, and writes none."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.folder import Files
from visionstruct.datasets.records import Sample
from visionstruct.errors import DataError

Json = dict[str, Any]


class Conflict(DataError):
    """An edit was made to labels that have changed since."""


class Editor(ABC):
    metric: ClassVar[str]
    first_classes: ClassVar[tuple[str, ...]] = ()
    quick: ClassVar[Mapping[str, Any]] = {}  # options of the page's own models
    most_taught: ClassVar[int] = 60  # images that those learn from
    most_ranked: ClassVar[int] = 12  # unlabelled ones, from which each picks the next
    scored: ClassVar[int] = 10  # the latest images, over which the score is taken

    def __init__(self, data: LabelledData) -> None:
        self.data = data
        self.image = lru_cache(maxsize=4096)(data.image)

    def sample(self, name: str) -> Sample | None:
        return self.data.sample(name, self.image(name)) if self.data.state(name) else None

    @abstractmethod
    def labels(self, name: str) -> Json: ...

    @abstractmethod
    def proposals(self, model: Any, names: Sequence[str]) -> list[Json]:
        """It may take long, and run beside edits."""

    def shown(self, name: str, proposal: Json) -> Json:
        """What the page is told of a proposal. No edit runs meanwhile."""
        return proposal

    @abstractmethod
    def edited(self, names: Sequence[str], edit: Json) -> Files: ...

    @abstractmethod
    def lacking(self, samples: Sequence[Sample]) -> str | None:
        """What the user must still label before a first model, in words."""

    @abstractmethod
    def agreement(self, model: Any, sample: Sample) -> float:
        """The `metric` of the model's own answer."""

    def renamed(self, old: str) -> Files:
        """The files that name this class, which the settings already call otherwise."""
        return {}

    def forget(self, names: Sequence[str]) -> None:
        """Their files are not as the last edit left them."""
        return

    def overlays(self, name: str) -> tuple[np.ndarray, ...]:
        """The strokes, the mask and the objects to draw over an image."""
        raise DataError("this app draws no masks")

    def known_class(self, name: object) -> str:
        if name not in [one.name for one in self.data.settings.classes]:
            raise Conflict(f"there is no class {name}")
        return str(name)
