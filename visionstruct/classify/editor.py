"""Labelling whole images. A document's items are its classes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.classify.estimator import Classifier
from visionstruct.classify.options import ScoreFiles
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling import classes
from visionstruct.datasets.labelling.exports import Members, image_files
from visionstruct.datasets.labelling.folder import ROW, Files
from visionstruct.datasets.labelling.settings import LabelClass, Settings
from visionstruct.datasets.records import Sample
from visionstruct.datasets.tables.sheets import csv_bytes
from visionstruct.datasets.tables.tags import joined
from visionstruct.errors import DataError
from visionstruct.learning.editor import (
    LABELLED_SCORE,
    Editor,
    Json,
    Proposer,
    by_source,
    new_names,
)


class ClassEditor(Editor):
    tools = ()
    metric = "Accuracy"
    quick = {"mirror": False}  # noqa: RUF012
    max_training_images, most_ranked, scored = 600, 96, 50

    @property
    def tags(self) -> bool:
        return bool(self.settings.reading.get("tags"))

    def labels(self, name: str) -> list[str]:
        sample = self.sample(name)
        return _labels_of(sample) if sample else []

    def document(self, name: str) -> Json:
        return {"items": _items([self.settings.ids[a] for a in self.labels(name)], "kept")}

    def applied(self, operation: Json) -> Files:
        """Return the files that a label operation changes.

        `classes` has a list of ids for each image, or None to take the page's label away.
        """
        if operation["kind"] != "label":
            raise KeyError(operation["kind"])
        files: dict[str, bytes | None] = {}
        for name, ids in zip(operation["images"], operation["classes"], strict=True):
            names = {self.known_class(id).name for id in ids or ()}
            if ids is not None and len(names) != 1 and not self.tags:
                raise DataError("an image has one class; start with --tags for several")
            if ids is None and name not in self.data.own and self.data.state(name):
                raise DataError(
                    f"{name} has its label from the folder's own files, which the page never "
                    "changes; give it another class, or move the file away"
                )
            files[ROW + name] = None if ids is None else classes.encoded(names)
        return files

    def reclassed(self, settings: Settings) -> Files:
        folder, changes = self.data.folder, new_names(self.settings, settings)
        files: dict[str, bytes | None] = {}
        for name in folder.table.cells() if changes else ():
            old = classes.renamed(classes.names_in(folder, name), self.settings.named)
            if (new := classes.renamed(old, lambda a: changes.get(a, a))) != old:
                files[ROW + name] = classes.encoded(new) if new or self.tags else None
        return files

    def proposals(self, proposer: Proposer, names: Sequence[str]) -> list[Json]:
        ids = np.array(list(self.settings.ids.values()))
        rows = self.scores(proposer, list(map(self.image, names)))
        return [{"items": _items(ids[self.chosen(row)].tolist(), "proposed")} for row in rows]

    def scores(self, proposer: Proposer, images: Sequence[ImageSource]) -> Iterator[np.ndarray]:
        """Yield a model's scores for the page's present classes. An unknown class scores lowest."""
        present = [self.class_of(proposer, name) for name in proposer.model.classes_]
        same = np.array([[one == own for own in present] for one in self.settings.classes])
        for row in proposer.model.lazy_scores(images):
            yield np.where(same, row, -LABELLED_SCORE).max(axis=1)

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        return np.flatnonzero(scores > 0) if self.tags else np.array([scores.argmax()])

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        kinds = {tuple(_labels_of(sample)) for sample in samples}
        return None if len(kinds) > 1 and len(samples) > 3 else "Label four images, of two classes."

    def agreement(self, proposer: Proposer, sample: Sample) -> float:
        (row,) = self.scores(proposer, [sample.image])
        found = sorted(self.settings.classes[n].name for n in self.chosen(row))
        return float(found == _labels_of(sample))

    def cards(self, name: str, wanted: LabelClass) -> list[Json]:
        return [{"image": name}] * (wanted.name in self.labels(name))

    def doubts(self, proposer: Proposer, wanted: LabelClass, cards: Sequence[Json]) -> list[float]:
        place = self.settings.classes.index(wanted)
        rows = self.scores(proposer, [self.image(card["image"]) for card in cards])
        return [
            float((0 if self.tags else np.delete(row, place).max(initial=-1)) - row[place])
            for row in rows
        ]

    def with_labels(self, proposer: Proposer) -> tuple[Any, object]:
        model = proposer.model.as_subclass(_WithLabels)
        model.editor, model.proposer = self, proposer
        return model, ScoreFiles()

    @property
    def formats(self) -> Mapping[str, str]:
        return ({} if self.tags else {"folders": "A folder for each class"}) | {"csv": "A table"}

    def exported(self, format: str, samples: Sequence[Sample], scratch: Path) -> Members:
        if format == "csv":
            rows = ((f"images/{one.image.name}", joined(_labels_of(one))) for one in samples)
            table = csv_bytes(("image", "label"), rows)
            return image_files([one.image for one in samples]) | {"labels.csv": table}
        parts = (image_files([one.image], str(one.label)) for one in samples)
        return {name: file for part in parts for name, file in part.items()}


class _WithLabels(Classifier):
    editor: ClassEditor
    proposer: Proposer

    @property
    def classes_(self) -> np.ndarray:
        return np.array(list(self.editor.settings.ids), object)

    def answer(self, scores: np.ndarray) -> Any:
        names = tuple(self.classes_[self.editor.chosen(scores)])
        return names if self.tags else names[0]

    def lazy_scores(self, images: Sequence[ImageSource]) -> Iterator[np.ndarray]:
        def labelled(image: ImageSource) -> np.ndarray:
            given = self.editor.labels(image.name)
            return np.where([a in given for a in self.classes_], LABELLED_SCORE, -LABELLED_SCORE)

        return by_source(images, lambda some: self.editor.scores(self.proposer, some), labelled)


def _items(ids: Sequence[int], status: str) -> list[Json]:
    return [{"id": id, "class": id, "status": status} for id in ids]


def _labels_of(sample: Sample) -> list[str]:
    return [str(sample.label)] if sample.tags is None else sorted(sample.tags)
