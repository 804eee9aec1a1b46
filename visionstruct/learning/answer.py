"""One image's prediction, in the form that `serve` and video output need."""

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
    tables: dict[str, Rows]  # by file name, without the column `image`
    verdict: str  # a summary of a few words
    views: Views = plain_views  # the last view draws the answer on the image
    pictures: dict[str, bytes] = field(default_factory=dict)  # PNG files, by name
    # By class; extra columns of the first table.
    scores: dict[str, float] = field(default_factory=dict)


Answerer = Callable[[ImageSource], Answer]
