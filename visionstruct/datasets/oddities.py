"""Count harmless oddities in the data, so that each kind gives one note."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

Place = tuple[str, tuple[float, ...]]  # a kind of oddity, and the box that has it


class Oddities:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, object] = {}
        self.image: str | None = None  # the image being checked
        self.images: dict[str, dict[str, None]] = {}  # the images that have each kind
        self.places: dict[str, list[Place]] = {}  # by image

    def add(self, kind: str, example: object, box: Sequence[float] = ()) -> None:
        """Record one oddity. `kind` is a plural phrase, such as "boxes clipped to their image"."""
        self._counts[kind] += 1
        if self.image is not None:
            self.images.setdefault(kind, {})[self.image] = None
            if box:
                self.places.setdefault(self.image, []).append((kind, tuple(box)))
        self._examples.setdefault(kind, example.name if isinstance(example, Path) else example)

    def notes(self) -> list[str]:
        return [
            f"{kind}: {count} ({'first: ' if count > 1 else ''}{self._examples[kind]})"
            for kind, count in self._counts.items()
        ]
