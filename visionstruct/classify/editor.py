"""Labelling whole images."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from visionstruct.datasets.labelling import classes
from visionstruct.datasets.labelling.folder import Files
from visionstruct.datasets.records import Sample
from visionstruct.errors import DataError
from visionstruct.learning.editor import Editor, Json

if TYPE_CHECKING:
    from visionstruct.classify.estimator import Classifier


class ClassEditor(Editor):
    metric = "Accuracy"
    quick = {"mirror": False}  # noqa: RUF012
    most_taught, most_ranked, scored = 600, 96, 50

    def labels(self, name: str) -> Json:
        sample = self.sample(name)
        return {"labels": _labels_of(sample) if sample else None}

    def proposals(self, model: "Classifier", names: Sequence[str]) -> list[Json]:
        answers = model.predict(list(map(self.image, names)))
        return [{"labels": self._named(answer)} for answer in answers]

    def edited(self, names: Sequence[str], edit: Json) -> Files:
        """`labels` has a list for each image, or None to take the page's label away."""
        table = dict(classes.table(self.data.folder))
        for name, own in zip(names, edit["labels"], strict=True):
            table.pop(name, None)
            if own is not None:
                table[name] = tuple(sorted(map(self.known_class, own)))
                if len(own) != 1 and not self.data.settings.reading.get("tags"):
                    raise DataError("an image has one class; start with --tags for several")
        return {classes.TABLE: classes.encoded(table)}

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        kinds = {tuple(_labels_of(sample)) for sample in samples}
        return None if len(kinds) > 1 and len(samples) > 3 else "Label four images, of two classes."

    def agreement(self, model: "Classifier", sample: Sample) -> float:
        return float(self._named(model.predict([sample.image])[0]) == _labels_of(sample))

    def renamed(self, old: str) -> Files:
        table = classes.table(self.data.folder)
        return {classes.TABLE: classes.encoded({k: (*self._named(v),) for k, v in table.items()})}

    def _named(self, answer: object) -> list[str]:
        names = answer if isinstance(answer, tuple) else (answer,)
        return sorted(self.data.settings.named(str(name)) for name in names)


def _labels_of(sample: Sample) -> list[str]:
    return [str(sample.label)] if sample.tags is None else sorted(sample.tags)
