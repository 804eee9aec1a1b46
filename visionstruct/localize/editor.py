"""Labelling boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from visionstruct.datasets.boxes.objects import as_objects
from visionstruct.datasets.labelling import boxes
from visionstruct.datasets.labelling.folder import Files
from visionstruct.datasets.records import Detections, Objects, Sample
from visionstruct.learning.editor import Conflict, Editor, Json
from visionstruct.metrics.detection import match_detections

if TYPE_CHECKING:
    from visionstruct.localize.estimator import Localizer

FEWEST_IMAGES = 3


class BoxEditor(Editor):
    metric = "F1"
    first_classes = ("object",)
    quick = {"review": False, "components": 1, "tol": 0.05}  # noqa: RUF012

    def labels(self, name: str) -> Json:
        if not (sample := self.sample(name)) or not sample.objects:
            return {"boxes": []}
        own = sample.objects
        rows = zip(own.boxes.tolist(), own.labels, own.difficult.tolist(), strict=True)
        return {"boxes": [{"box": box, "label": a, "difficult": hard} for box, a, hard in rows]}

    def proposals(self, model: "Localizer", names: Sequence[str]) -> list[Json]:
        found = (self._found(model, name) for name in names)
        pairs = (zip(one.boxes.round(1).tolist(), one.labels, strict=True) for one in found)
        return [{"boxes": [{"box": box, "label": label} for box, label in own]} for own in pairs]

    def edited(self, names: Sequence[str], edit: Json) -> Files:
        """`boxes` replaces `before`. Without `done` they are a draft; none at all is no label."""
        (name,), given = names, edit["boxes"]
        if self.labels(name)["boxes"] not in (edit["before"], given):
            raise Conflict(f"the boxes of {name} were changed elsewhere")
        objects = Objects(
            np.array([one["box"] for one in given], float).reshape(len(given), 4),
            tuple(self.known_class(one["label"]) for one in given),
            np.array([bool(one.get("difficult")) for one in given], bool),
        )
        return self._files(name, objects, bool(edit["done"]))

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        boxed = sum(bool(sample.objects and sample.objects.labels) for sample in samples)
        return None if boxed >= FEWEST_IMAGES else f"Box every object in {FEWEST_IMAGES} images."

    def agreement(self, model: "Localizer", sample: Sample) -> float:
        assert sample.objects
        matches = match_detections([sample.objects], [self._found(model, sample.image.name)])
        hits = np.concatenate([[], *(match.counted()[1] for match in matches.values())])
        total = len(hits) + np.count_nonzero(~sample.objects.difficult)
        return float(2 * hits.sum() / total) if total else 1.0

    def renamed(self, old: str) -> Files:
        files: dict[str, bytes | None] = {}
        for name in self.data.own.keys() & self.data.images.keys():
            objects = self.data.sample(name).objects
            if objects and self.data.settings.named(old) in objects.labels:
                files |= self._files(name, objects, self.data.own[name] == "done")
        return files

    def _files(self, name: str, objects: Objects, done: bool) -> Files:
        image = self.image(name)
        content = boxes.encoded(image, as_objects(objects, image.size))
        kept, other = (boxes.BOXES, boxes.DRAFTS) if done else (boxes.DRAFTS, boxes.BOXES)
        labelled = done or objects.labels or name in self.data.older
        return {
            boxes.file_name(kept, name): content if labelled else None,
            boxes.file_name(other, name): None,
        }

    def _found(self, model: "Localizer", name: str) -> Detections:
        (found,) = model.predict([self.image(name)], threshold="auto")
        return replace(found, labels=tuple(map(self.data.settings.named, found.labels)))
