"""Painting strokes, and accepting the mask that follows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from visionstruct.datasets.labelling import masks
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.folder import Files
from visionstruct.datasets.labelling.masks import PaintedMask
from visionstruct.datasets.records import Sample
from visionstruct.errors import DataError
from visionstruct.learning.editor import Conflict, Editor, Json
from visionstruct.metrics.segmentation import class_confusion, class_iou, class_metrics
from visionstruct.segment.corrections import Mendable
from visionstruct.segment.grid.resolution import Region
from visionstruct.segment.grid.sites import nearest
from visionstruct.segment.objects import number_objects, seeded

if TYPE_CHECKING:
    from visionstruct.segment.estimator import Segmenter
    from visionstruct.segment.predictor import Draft

WIDEST_BRUSH = 1000  # pixels of radius
_revisions = count(1)


@dataclass
class _Canvas:
    """An open image. Its maps hold the page's values: 0 for none, and n for the nth class."""

    strokes: np.ndarray
    mask: np.ndarray
    objects: np.ndarray | None
    done: bool
    draft: "Draft | None" = None
    mendable: Mendable | None = None  # the draft, in the page's values
    values: np.ndarray | None = None  # of the model's classes
    revision: int = field(default_factory=_revisions.__next__)


class MaskEditor(Editor):
    metric = "IoU"
    first_classes = ("background", "foreground")
    quick = {"tol": 0.05}  # noqa: RUF012
    most_taught = 30

    def __init__(self, data: LabelledData) -> None:
        super().__init__(data)
        self._canvas = lru_cache(maxsize=2)(self._opened)

    def labels(self, name: str) -> Json:
        canvas = self._canvas(name)
        count = None if canvas.objects is None else int(canvas.objects.max())
        return {"revision": canvas.revision, "predicted": bool(canvas.draft), "objects": count}

    def proposals(self, model: "Segmenter", names: Sequence[str]) -> list[Json]:
        return [{"draft": model.draft(self.image(name)), "model": model} for name in names]

    def shown(self, name: str, proposal: Json) -> Json:
        canvas, draft = self._canvas(name), proposal["draft"]
        if not canvas.done:
            own, canvas.draft, canvas.values = (
                draft.mendable,
                draft,
                self._values(proposal["model"]),
            )
            canvas.mendable = own.relabelled(canvas.values)
            self._follow(canvas, np.s_[0 : own.labels.shape[0], 0 : own.labels.shape[1]])
        return self.labels(name)

    def edited(self, names: Sequence[str], edit: Json) -> Files:
        (name,) = names
        canvas, settings = self._canvas(name), self.data.settings
        if edit["kind"] == "reopen":
            self.forget(names)
            return {masks.file_name(kind, name): None for kind in (masks.MASKS, masks.OBJECTS)}
        if edit["kind"] == "accept":
            if edit["revision"] != canvas.revision:
                raise Conflict(f"the mask of {name} has changed; look at it again")
            if not (canvas.draft or canvas.done):
                raise DataError("there is no mask to accept yet")
            canvas.done = True
            return self._whole(name, canvas)
        value = edit["value"] and self._value(edit["value"])
        region, brush = _brushed(edit["points"], edit["radius"], canvas.strokes.shape)
        if not canvas.done:
            canvas.strokes[region][brush] = value
            self._follow(canvas, region)
            content = masks.encoded(canvas.strokes, settings) if canvas.strokes.any() else None
            return {masks.file_name(masks.STROKES, name): content}
        canvas.mask[region][brush], canvas.revision = value or 1, next(_revisions)
        if canvas.objects is not None:  # new paint goes to the object that it touches
            regions = number_objects(canvas.mask, range(2, len(settings.classes) + 1))[0]
            canvas.objects = seeded(regions, canvas.objects * (canvas.mask > 1))
        return self._whole(name, canvas)

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        painted: set[int] = set()
        for sample in samples:
            assert isinstance(sample.mask, PaintedMask)
            painted.update(np.flatnonzero(np.bincount(sample.mask.values().ravel())[1:]).tolist())
            if len(painted) > 1:
                return None
        return "Paint a stroke on an object, and one on the background."

    def agreement(self, model: "Segmenter", sample: Sample) -> float:
        assert isinstance(sample.mask, PaintedMask)
        found = self._values(model)[model.draft(sample.image).maps["labels"]].astype(np.int16)
        truth = nearest(sample.mask.values(), found.shape).astype(np.int16)
        counts = class_confusion(truth - 1, found - 1, len(self.data.settings.classes))
        return float(
            class_iou(counts, 1) if len(counts) == 2 else class_metrics(counts)["mean_iou"]
        )

    def forget(self, names: Sequence[str]) -> None:
        self._canvas.cache_clear()

    def overlays(self, name: str) -> tuple[np.ndarray, ...]:
        canvas = self._canvas(name)
        return (
            canvas.strokes,
            canvas.mask,
            canvas.mask if canvas.objects is None else canvas.objects,
        )

    def _opened(self, name: str) -> _Canvas:
        shape, sample = self.image(name).size[::-1], self.sample(name)
        blank = np.zeros(shape, np.uint8)
        if not (sample and isinstance(sample.mask, PaintedMask)):
            return _Canvas(blank, blank.copy(), None, False)
        values, objects = nearest(sample.mask.values(), shape), sample.mask.instances()
        if sample.mask.sparse:
            return _Canvas(values.astype(np.uint8), blank, None, False)
        objects = None if objects is None else nearest(objects, shape)
        return _Canvas(blank, values.astype(np.uint8), objects, True)

    def _follow(self, canvas: _Canvas, changed: Region) -> None:
        canvas.revision = next(_revisions)
        if not (canvas.draft and canvas.mendable and canvas.values is not None):
            return
        canvas.mendable.mend(canvas.mask, canvas.strokes, changed, unpainted=0)
        canvas.objects = None
        if self.data.settings.objects:
            things = range(2, len(self.data.settings.classes) + 1)
            right = canvas.mask == canvas.mendable.labels
            canvas.objects = canvas.draft.objects(canvas.mask, things, canvas.strokes, right)[0]

    def _whole(self, name: str, canvas: _Canvas) -> Files:
        numbers = (
            None if canvas.objects is None else masks.encoded(canvas.objects.astype(np.uint16))
        )
        return {
            masks.file_name(masks.OBJECTS, name): numbers,
            masks.file_name(masks.MASKS, name): masks.encoded(canvas.mask, self.data.settings),
        }

    def _value(self, number: int) -> int:
        if number not in range(1, len(self.data.settings.classes) + 1):
            raise Conflict(f"there is no class {number}")
        return int(number)

    def _values(self, model: "Segmenter") -> np.ndarray:
        """The page's value for each of a model's classes."""
        settings = self.data.settings
        if not hasattr(model, "classes_"):
            return np.array([1, 2], np.uint8)
        names = [one.name for one in settings.classes]
        return np.array([names.index(settings.named(a)) + 1 for a in model.classes_], np.uint8)


def _brushed(points: object, radius: float, shape: tuple[int, ...]) -> tuple[Region, np.ndarray]:
    """The part of the image that a stroke touches, and its pixels in that."""
    path = np.array(points, float).reshape(-1, 2)
    if not (len(path) and np.abs(path).max() < 1e6 and 0 < radius <= WIDEST_BRUSH):
        raise DataError(f"a stroke needs points, and a radius up to {WIDEST_BRUSH}")
    path, reach = np.floor(path).astype(int), int(radius)
    low = np.clip(path.min(axis=0) - reach, 0, shape[::-1])
    high = np.clip(path.max(axis=0) + reach + 1, 0, shape[::-1])
    picture = Image.new("1", tuple((high - low).tolist()))
    pen, path = ImageDraw.Draw(picture), path - low
    pen.line(path.ravel().tolist(), 1, 2 * reach + 1)
    pen.point(path.ravel().tolist(), 1)
    for x, y in path.tolist():
        pen.ellipse((x - reach, y - reach, x + reach, y + reach), 1)
    region = slice(low[1], high[1]), slice(low[0], high[0])
    return region, np.asarray(picture, bool).reshape(tuple(high - low)[::-1])
