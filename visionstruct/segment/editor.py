"""Painting strokes, and accepting the mask that follows them.

A proposal waits in a hidden folder from when it is shown, so that it can be accepted even after a
restart. The first operation on it copies it to the image's sidecar.
"""

import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from visionstruct.datasets.images.calibration import UNCALIBRATED
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.ranges import displayable
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling import masks
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.exports import Members, files_in, image_files
from visionstruct.datasets.labelling.folder import DOCUMENTS, Files
from visionstruct.datasets.labelling.masks import DRAFTS, MASKS, OBJECTS, STROKES, PaintedMask
from visionstruct.datasets.labelling.settings import LabelClass, Settings
from visionstruct.datasets.masks.class_lists import is_ground
from visionstruct.datasets.predictions.masks import PngFolder
from visionstruct.datasets.predictions.outlines import OutlineWriter
from visionstruct.datasets.records import Sample
from visionstruct.errors import DataError
from visionstruct.features.views import View
from visionstruct.learning.editor import Conflict, Editor, Json, Proposer, by_source
from visionstruct.segment.canvas import Canvas, MaskProposal
from visionstruct.segment.estimator import Segmenter
from visionstruct.segment.measures import measured
from visionstruct.segment.objects import classes_of_objects, compacted, fully_numbered
from visionstruct.segment.options import PredictionFiles
from visionstruct.segment.segmentation import Packed, Segmentation, Wanted
from visionstruct.sites.truth import nearest

SHOWN, MOST_SHOWN = ".proposals", 100  # the folder of proposals, and how many it keeps
OPEN_IMAGES = 2  # the images whose masks stay in memory
AGREED = 0.5  # the model doubts a mask if a class's IoU is below this


class MaskEditor(Editor):
    tools = "brush", "eraser"
    metric = "IoU"
    first_classes = ("background", "foreground")
    quick = {"tol": 0.05, "strokes": True}  # noqa: RUF012
    max_training_images = 30

    def __init__(self, data: LabelledData) -> None:
        super().__init__(data)
        self._open: dict[str, tuple[Canvas, bool]] = {}  # name to (canvas, whether it is pinned)

    def document(self, name: str) -> Json:
        canvas, pinned = self._canvas(name)
        own = canvas.proposal if pinned else None
        proposal = {"proposal": own and own.id, "model": own and own.model}
        return {"items": [], "whole": canvas.whole, "objects": canvas.count, **proposal}

    def pinned(self, operation: Json) -> Files:
        (name,), shown = operation["images"], operation.get("proposal")
        canvas, pinned = self._canvas(name, shown and shown["id"])
        if pinned or not (shown and canvas.proposal and canvas.proposal.id == shown["id"]):
            return {}
        self._open[name] = canvas, True
        return {masks.file_name(DOCUMENTS, name): self._shown(shown["id"])}

    def applied(self, operation: Json) -> Files:
        (name,), kind = operation["images"], operation["kind"]
        (canvas, pinned), done = self._canvas(name), self.data.state(name) == "done"
        files: dict[str, bytes | None] = {}
        if kind == "stroke":
            id = operation["class"]
            value = self.settings.classes.index(self.known_class(id)) + 1 if id else 0
            canvas.paint(operation["points"], operation["radius"], value)
            files = self._whole(canvas, MASKS if done else DRAFTS) if canvas.whole else {}
            painted = canvas.whole or name in self.data.older or canvas.strokes.any()
            files[STROKES] = masks.encoded(canvas.strokes, self.settings) if painted else None
        elif kind == "accept" and not done:
            seen = (operation.get("proposal") or {}).get("id")
            if not (canvas.whole or (pinned and canvas.proposal and canvas.proposal.id == seen)):
                raise Conflict(f"the mask of {name} is no longer the one that you saw; look again")
            canvas.take_whole(canvas.mask, canvas.objects, False)
            files = self._whole(canvas, MASKS) | {DRAFTS: None, DOCUMENTS: None}
        elif kind == "reopen" and done:
            files = self._whole(canvas, DRAFTS) | {MASKS: None}
            files[STROKES] = masks.encoded(canvas.strokes, self.settings)
        elif kind == "propose" and not done:
            if not (content := self._shown(operation["newer"]["id"])):
                raise Conflict("that proposal has expired; press U for the newer one")
            files = {DOCUMENTS: content, DRAFTS: None, OBJECTS: None}
            self.forget()
        elif kind not in ("accept", "reopen", "propose"):
            raise KeyError(kind)
        return {masks.file_name(own, name): content for own, content in files.items()}

    def reclassed(self, settings: Settings) -> Files:
        """Refuse classes that masks cannot have. No file changes, since a mask holds ids."""
        ground = self.settings.classes[0]
        if len(settings.classes) < 2 or settings.classes[0].id != ground.id:
            raise DataError(
                f"segment needs {ground.name} as its background, and at least one other class"
            )
        if settings.last_id > np.iinfo(np.uint8).max:
            raise DataError("masks have no room for another class; rename one that you do not use")
        return {}

    def forget(self) -> None:
        self._open.clear()

    def overlays(self, name: str, proposal: str | None) -> tuple[np.ndarray, ...]:
        canvas = self._canvas(name, proposal)[0]
        objects = canvas.mask if canvas.objects is None else canvas.objects
        # An accepted mask is shown without the strokes, which would hide it.
        strokes = np.broadcast_to(np.uint8(0), objects.shape) if canvas.whole else canvas.strokes
        return strokes, canvas.mask, objects

    def proposals(self, proposer: Proposer, names: Sequence[str]) -> list[Json]:
        found = [self.proposal(proposer, name) for name in names]
        folder = self.data.folder
        folder.write({f"{SHOWN}/{one.id}": one.encoded() for one in found})
        by_age = sorted((folder.path / SHOWN).glob("[0-9a-f]*"), key=lambda f: f.stat().st_mtime)
        for file in by_age[:-MOST_SHOWN]:
            file.unlink()
        return [{"id": one.id, "items": []} for one in found]

    def proposal(self, proposer: Proposer, name: str) -> MaskProposal:
        draft = proposer.model.draft(self.image(name))
        own, ids = draft.mendable, np.array([0, *self.settings.ids.values()], np.uint8)
        about = secrets.token_hex(8), proposer.key, self.digest(name), own.site, own.object_centric
        maps = ids[self.places(proposer)][own.labels], own.margins, draft.maps.get("interiors")
        return MaskProposal(*about, *maps, draft.objects if "interiors" in draft.maps else None)

    def places(self, proposer: Proposer) -> np.ndarray:
        """Return the page's value for each of a model's classes. A removed class becomes ground."""
        names = getattr(proposer.model, "classes_", list(proposer.ids)[:2])
        present = (self.class_of(proposer, name) for name in names)
        return np.array([self.settings.classes.index(c) + 1 if c else 1 for c in present], np.uint8)

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        painted: set[int] = set()
        for sample in samples:
            painted.update(np.flatnonzero(np.bincount(_values(sample).ravel())[1:]).tolist())
            if len(painted) > 1:
                return None
        return "Paint a stroke on an object, and one on the background."

    def agreement(self, proposer: Proposer, sample: Sample) -> float:
        """Return the mean IoU of the classes in the mask or the prediction, without the ground."""
        ious = self._ious(proposer, sample)[2:]
        return 1.0 if np.isnan(ious).all() else float(np.nanmean(ious))

    def cards(self, name: str, wanted: LabelClass) -> list[Json]:
        sample = self.sample(name) if self.data.state(name) == "done" else None
        place = self.settings.classes.index(wanted) + 1
        return [{"image": name}] if sample and (_values(sample) == place).any() else []

    def doubts(self, proposer: Proposer, wanted: LabelClass, cards: Sequence[Json]) -> list[float]:
        place = self.settings.classes.index(wanted) + 1
        samples = (self.sample(card["image"]) for card in cards)
        ious = (self._ious(proposer, one)[place] if one else np.nan for one in samples)
        return [float(np.nan_to_num(AGREED - iou)) for iou in ious]

    def with_labels(self, proposer: Proposer) -> tuple[Any, object]:
        model = proposer.model.as_subclass(_WithLabels)
        model.editor, model.proposer = self, proposer
        model.classes = "all" if len(self.settings.classes) > 2 else None
        return model, PredictionFiles(objects=True)

    def counts(self, sample: Sample) -> Mapping[int, int]:
        own = self.settings.classes
        things = [n for n, one in enumerate(own[1:], 2) if not (own[2:] and is_ground(one.name))]
        return Counter(own[value - 1].id for value in _numbered(*_maps(sample), things)[1])

    @property
    def formats(self) -> Mapping[str, str]:
        return {"masks": "Masks", "coco": "COCO", "yolo": "YOLO"}

    def exported(self, format: str, samples: Sequence[Sample], scratch: Path) -> Members:
        images, names = [one.image for one in samples], list(self.settings.ids)
        if format == "masks":
            return image_files(images) | self._mask_files(samples, scratch)
        outlines = OutlineWriter(scratch, format, images, names[1:])
        for place, sample in enumerate(samples):
            values, objects = _maps(sample)
            numbers, classes = _numbered(values, objects, range(2, len(names) + 1))
            outlines.add(place, measured(numbers, [names[n - 1] for n in classes], UNCALIBRATED))
        return image_files(images) | files_in(scratch)

    def _mask_files(self, samples: Sequence[Sample], scratch: Path) -> Members:
        """Write masks for export. Classes count from 0, and 255 is void.

        With one foreground class, the mask holds 255 or the objects' numbers.
        """
        folder, names = PngFolder(scratch, "masks", [s.image for s in samples]), self.settings.ids
        numbered = len(names) == 2 and self.settings.objects
        for place, sample in enumerate(samples):
            values, objects = _maps(sample)
            if numbered:
                folder.write(place, _numbered(values, objects, [2])[0].astype(np.uint16))
            else:
                folder.write(place, values - 1 if len(names) > 2 else (values == 2) * np.uint8(255))
        listed = "".join(f"{name}\n" for name in names).encode()
        return files_in(scratch) | ({"classes.txt": listed} if len(names) > 2 else {})

    def _ious(self, proposer: Proposer, sample: Sample) -> np.ndarray:
        """Return the model's IoU for each of the page's values; NaN if neither mask has it."""
        found = self.places(proposer)[proposer.model.draft(sample.image).maps["labels"]]
        truth = nearest(_values(sample), found.shape)
        found, truth, count = found[truth > 0], truth[truth > 0], len(self.settings.classes) + 1
        both, *each = (
            np.bincount(a, minlength=count) for a in (truth[truth == found], truth, found)
        )
        either = sum(each) - both
        return both / np.where(either, either, np.nan)

    def _canvas(self, name: str, shown: str | None = None) -> tuple[Canvas, bool]:
        """Return the image's canvas, blank ones with `shown`, and whether it is pinned."""
        canvas, pinned = self._open.pop(name) if name in self._open else self._opened(name)
        if shown and not (
            pinned or canvas.whole or (canvas.proposal and canvas.proposal.id == shown)
        ):
            self._follow(name, canvas, self._shown(shown))
        self._open = dict(list(self._open.items())[1 - OPEN_IMAGES :]) | {name: (canvas, pinned)}
        return canvas, pinned

    def _opened(self, name: str) -> tuple[Canvas, bool]:
        canvas = self.painted(name)
        sidecar = (
            None if canvas.whole else self.data.folder.content(masks.file_name(DOCUMENTS, name))
        )
        return canvas, self._follow(name, canvas, sidecar)

    def painted(self, name: str) -> Canvas:
        """Load what the user has painted or accepted, without any proposal."""
        image, folder, sample = self.image(name), self.data.folder, self.sample(name)
        shape, whole = image.size[::-1], sample and sample.mask
        strokes = masks.painted(folder, self.settings, image, STROKES) if sample else None
        if isinstance(whole, PaintedMask) and whole.sparse:
            strokes, whole = whole, masks.painted(folder, self.settings, image, DRAFTS)
        painted = nearest(strokes.values(), shape) if strokes else np.zeros(shape)
        canvas = Canvas(painted.astype(np.uint8), len(self.settings.classes))
        if isinstance(whole, PaintedMask):
            canvas.take_whole(*_maps(Sample(image, mask=whole)), self.settings.objects)
        return canvas

    def _follow(self, name: str, canvas: Canvas, content: bytes | None) -> bool:
        with suppress(BadZipFile, ValueError, KeyError):  # a damaged proposal can be ignored
            proposal = MaskProposal.decoded(content) if content else None
            if proposal and proposal.picture == self.digest(name):
                self.follow(name, canvas, proposal, self.settings.objects)
                return True
        return False

    def follow(self, name: str, canvas: Canvas, proposal: MaskProposal, numbered: bool) -> None:
        places = masks.places_of_ids(self.settings, removed=1)
        canvas.follow(proposal, places, View(displayable(self.image(name))), numbered)

    def _shown(self, id: str) -> bytes | None:
        return self.data.folder.content(f"{SHOWN}/{id}") if re.fullmatch("[0-9a-f]+", id) else None

    def _whole(self, canvas: Canvas, kind: str) -> dict[str, bytes | None]:
        numbers = None if canvas.objects is None else compacted(canvas.objects).astype(np.uint16)
        objects = None if numbers is None else masks.encoded(numbers)
        return {OBJECTS: objects, kind: masks.encoded(canvas.mask, self.settings)}


class _WithLabels(Segmenter):
    editor: MaskEditor
    proposer: Proposer

    @property
    def _fitted_legend(self) -> dict[int, str]:
        names = list(self.editor.settings.ids)
        return dict(enumerate(names if self.classes else ["background", names[1]]))

    def segmentations(
        self, images: Iterable[ImageLike], wanted: Wanted, strokes: object = None
    ) -> Iterator[Segmentation]:
        places = self.editor.places(self.proposer)

        def predicted(some: list[ImageSource]) -> Iterator[Segmentation]:
            for found in self.proposer.model.segmentations(some, wanted):
                yield self._answer(places[found.labels.read()], found.objects.read())

        return by_source(self._opened(images), predicted, self._labelled)

    def _labelled(self, image: ImageSource) -> Segmentation:
        """Return the user's mask, or else the model's, corrected by the user's strokes."""
        editor, name = self.editor, image.name
        if not (canvas := editor.painted(name)).whole:
            editor.follow(name, canvas, editor.proposal(self.proposer, name), numbered=True)
        return self._answer(np.maximum(canvas.mask, 1), canvas.objects)

    def _answer(self, values: np.ndarray, objects: np.ndarray | None) -> Segmentation:
        things = [n + 1 for n, name in self._fitted_legend.items() if not is_ground(name)]
        numbers, classes = _numbered(values, objects, things)
        own = tuple(value - 1 for value in classes)
        return Segmentation(Packed(values - 1), objects=Packed(numbers), object_classes=own)


def _values(sample: Sample) -> np.ndarray:
    assert isinstance(sample.mask, PaintedMask)
    return sample.mask.values()


def _maps(sample: Sample) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a mask's values and any object numbers, at the image's size."""
    assert isinstance(sample.mask, PaintedMask)
    shape, objects = sample.image.size[::-1], sample.mask.instances()
    values = nearest(sample.mask.values(), shape).astype(np.uint8)
    return values, None if objects is None else nearest(objects, shape)


def _numbered(
    values: np.ndarray, objects: np.ndarray | None, things: Sequence[int]
) -> tuple[np.ndarray, list[int]]:
    """Number the objects of these classes, and return each one's value too."""
    numbers = (
        np.zeros(values.shape, np.int32) if objects is None else objects * np.isin(values, things)
    )
    numbers = fully_numbered(numbers, values, things)
    return numbers, classes_of_objects(numbers, values)
