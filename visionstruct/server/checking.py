"""The page's total, estimated from images that the user corrects in a random order.

A check keeps the counts of the results from which it began. A later model has learned from the
checked images, so its errors there would say nothing of the others.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from visionstruct.datasets.files.text import read_json
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.predictions.detections import COUNTS_NAME
from visionstruct.datasets.predictions.draws import read_counts, shuffled
from visionstruct.errors import DataError
from visionstruct.learning.editor import Json
from visionstruct.metrics.totals import ADVISED, ClassTotal, class_totals
from visionstruct.persistence.files import atomic_write
from visionstruct.server.labels import Labels

CHECK = "check.json"
READY = ".check.json"  # saved among the results: the check that can start from them
QUEUED = 50  # the upcoming images that the page is told of
PLOTTED = 40  # the most intervals in the plot


def prepare_check(
    out: Path, images: Sequence[ImageSource], trained_on: Sequence[str], settings: Settings
) -> None:
    """Add to the results in `out` a random order of the images that no model has learned from."""
    training = {*trained_on, *(image.digest for image in images if image.source != "predicted")}
    stated, ids = read_counts(out / COUNTS_NAME), settings.ids
    # counts.csv calls a figure "foreground", which is the page's last class, whatever its name.
    counts = {
        image.name: [(ids.get(label, [*ids.values()][-1]), n) for label, n in own.items()]
        for image, own in zip(images, stated.values(), strict=True)
    }
    order = [image.name for image in shuffled(images, training)]
    (out / READY).write_text(json.dumps({"counts": counts, "order": order}))


class Check:
    def __init__(self, labels: Labels) -> None:
        self.labels, self.path = labels, labels.data.folder.path / CHECK
        self.drawn: Json | None = None
        self._true: dict[str, Mapping[int, int]] = {}  # a cache, since reading many masks is slow
        labels.listeners.append(self._changed)
        with suppress(DataError):  # no check has begun yet
            self.drawn = read_json(self.path)

    def begin(self, results: Path) -> None:
        if not (results / READY).is_file():
            raise DataError("apply the model to this folder first")
        drawn = read_json(results / READY)
        with atomic_write(self.path) as stream:
            stream.write(json.dumps(drawn).encode())
        self.drawn = drawn

    def state(self) -> Json | None:
        """Return the totals so far, the history of the last one's interval, and the next images."""
        if not self.drawn:
            return None
        counts, order = self.drawn["counts"], self.drawn["order"]
        checked, images = self._checked(order), self.labels.data.images
        sizes = range(2, len(checked) + 1)[:: -1 - len(checked) // PLOTTED][::-1]
        *curve, rows = self._totals(checked, [*sizes, len(checked)])
        return {
            "rows": [row._asdict() for row in rows],
            "curve": [own[-1]._asdict() for own in curve if own],
            "checked": len(checked),
            "advised": min(ADVISED, len(order)),
            "images": len(counts),
            "known": len(counts) - len(order),
            "queue": order[len(checked) :][:QUEUED],
            "gone": sum(name not in images for name in counts),
        }

    def totals(self) -> list[ClassTotal]:
        """Estimate the totals. There are none until enough images are checked for an interval."""
        checked = self._checked(self.drawn["order"]) if self.drawn else []
        return self._totals(checked, [len(checked)])[0] if self.drawn else []

    def _checked(self, order: Sequence[str]) -> list[str]:
        """List the images before the first that is not accepted, since a sample with gaps is not
        random.
        """
        return list(takewhile(lambda name: self._counts(name) is not None, order))

    def _totals(self, checked: Sequence[str], sizes: Sequence[int]) -> list[list[ClassTotal]]:
        """Estimate the totals from the first n images of the sample, for each n in `sizes`."""
        assert self.drawn
        counts, order = self.drawn["counts"], set(self.drawn["order"])
        found = {name: self._counts(name) for name in [*(counts.keys() - order), *checked]}
        true = {name: self._named(own.items()) for name, own in found.items() if own is not None}
        predicted = {name: self._named(own) for name, own in counts.items()}
        used = {label for own in (*predicted.values(), *true.values()) for label in own}
        labels = [label for label in self.labels.settings.ids if label in used]
        known = {name: own for name, own in true.items() if name not in order}
        return [
            class_totals(predicted, known | {a: true[a] for a in checked[:n]}, checked[:n], labels)
            if n >= min(2, len(order))
            else []
            for n in sizes
        ]

    def _counts(self, name: str) -> Mapping[int, int] | None:
        """Return an image's true counts, or None if it is not accepted."""
        labels = self.labels
        # The page reports the fault when the image is opened.
        with labels.lock, suppress(DataError):
            if name in labels.data.images and labels.data.state(name) == "done":
                if name not in self._true and (sample := labels.sample(name)):
                    self._true[name] = labels.editor.counts(sample)
                return self._true[name]
        return None

    def _named(self, counts: Iterable[Sequence[Any]]) -> Counter[str]:
        """Convert counts by class id to counts by the classes' present names."""
        named = Counter[str]()
        for id, count in counts:
            if present := self.labels.settings.by_id(id):
                named[present.name] += count
        return named

    def _changed(self, names: Sequence[str]) -> None:
        for name in names or list(self._true):
            self._true.pop(name, None)
