"""What `predict` says of one image, as the server and a video need it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from visionstruct.datasets.images.source import ImageSource
from visionstruct.report.gallery import plain_views
from visionstruct.report.overlays import Views


class Rows(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> "Rows":
        return cls(columns, [[record[name] for name in columns] for record in records])


@dataclass(frozen=True)
class Answer:
    tables: dict[str, Rows]  # by the names of their files, without the column `image`
    verdict: str  # in a few words
    views: Views = plain_views  # the last shows it on the image
    pictures: dict[str, bytes] = field(default_factory=dict)  # as PNG
    scores: dict[str, float] = field(default_factory=dict)  # by class, to follow the first table


Answerer = Callable[[ImageSource], Answer]
