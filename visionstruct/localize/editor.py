"""Labelling boxes or points. A point is a box with no size, and a folder has one kind or the other.

The kept items are labelme's file, and a sidecar has every item with its id.
"""

import json
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.boxes.objects import as_objects
from visionstruct.datasets.boxes.points import with_reach
from visionstruct.datasets.images.opening import ImageLike
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling import boxes
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.exports import Members, box_files, point_files
from visionstruct.datasets.labelling.folder import DOCUMENTS, Files
from visionstruct.datasets.labelling.settings import LabelClass, Settings
from visionstruct.datasets.records import Detections, Objects, Sample
from visionstruct.errors import DataError
from visionstruct.learning.editor import (
    LABELLED_SCORE,
    Conflict,
    Editor,
    Json,
    Proposer,
    by_source,
    new_names,
)
from visionstruct.localize.estimator import Localizer
from visionstruct.localize.options import BoxFiles
from visionstruct.metrics.detection import HIT_OVERLAP, match_detections, overlaps_with
from visionstruct.report.page import counted

FEWEST_IMAGES, FEWEST_POINTS = 3, 20  # the labels needed for a first model: of boxes, of points
SAME = 0.3  # a proposal with this overlap repeats a box that was kept or rejected
UNSEEN = 2.0  # the doubt of a box where the model finds nothing: minus its lowest score


class BoxEditor(Editor):
    tools = "box", "point"
    metric = "F1"
    first_classes = ("object",)
    quick = {"review": False, "components": 1, "tol": 0.05}  # noqa: RUF012

    def __init__(self, data: LabelledData) -> None:
        super().__init__(data)
        self._tools: dict[str, str | None] = {}  # the tool that each labelled image was drawn with

    def only_tool(self, proposer: Proposer | None) -> str | None:
        for name in chain(self.data.own, self.data.older):
            if name not in self._tools:
                self._tools[name] = None
                with suppress(DataError, KeyError):  # the page reports unreadable files itself
                    if (sample := self.sample(name)) and (own := sample.objects) and own.labels:
                        self._tools[name] = _tool(own.boxes[0])
            if self._tools[name]:
                return self._tools[name]
        return ("point" if proposer.model.finds_points else "box") if proposer else None

    def forget(self) -> None:
        self._tools = {}

    def document(self, name: str) -> Json:
        """Build an image's document. The label file decides what is kept, so other tools may edit
        it.
        """
        sidecar = self._sidecar(name)
        ids = {str(one["box"]): list[str]() for one in sidecar["items"]}
        for one in _with_status(sidecar["items"], "kept"):
            ids[str(one["box"])].append(one["id"])
        items, sample = [], self.sample(name)
        if sample and (own := sample.objects):
            rows = zip(own.boxes.tolist(), own.labels, own.difficult.tolist(), strict=True)
            for n, (box, label, hard) in enumerate(rows):
                id = (ids.get(str(box)) or [f"{n} {box}"]).pop(0)
                items.append(_item(id, self.settings.ids[label], box, "kept", hard))
        if sidecar["picture"] == self.digest(name):
            items += self._with_present_classes(
                _with_status(sidecar["items"], "proposed", "rejected")
            )
        return {"items": items, "model": sidecar["model"]}

    def pinned(self, operation: Json) -> Files:
        (name,), proposal = operation["images"], operation.get("proposal")
        if not proposal or self.data.state(name) == "done" or self.document(name)["items"]:
            return {}
        items = self._proposed(name, proposal["items"])
        return self._sidecar_file(name, {"items": items, "model": proposal["model"]})

    def applied(self, operation: Json) -> Files:
        (name,), kind = operation["images"], operation["kind"]
        document, done = self.document(name), self.data.state(name) == "done"
        items = {one["id"]: one for one in document["items"]}
        named = [items[id] for id in operation.get("ids", ()) if id in items]
        if kind == "put":
            items |= {one["id"]: self._checked(name, one, "kept") for one in operation["items"]}
        elif kind in ("remove", "empty"):
            items |= {one["id"]: one | {"status": "rejected"} for one in named}
        elif kind == "accept":
            items |= {
                one["id"]: one | {"status": "kept"} for one in _with_status(named, "proposed")
            }
        elif kind not in ("propose", "reopen"):
            raise KeyError(kind)
        done = kind in ("accept", "empty") or (done and kind != "reopen")
        document["items"] = list(items.values())
        if done or kind == "propose":  # a proposal that the user has not seen is never saved
            document["items"] = _with_status(items.values(), "kept", "rejected")
        if kind == "propose" and not done:
            newer = self._proposed(name, operation["newer"]["items"])
            document["items"] += _unjudged(newer, document["items"], self.image(name))
            document["model"] = operation["newer"]["model"]
        used = {_tool(one["box"]) for one in _with_status(document["items"], "kept", "proposed")}
        if len(used | {self.only_tool(None)} - {None}) > 1:
            raise Conflict("a folder has boxes or points, and never both; reload the page")
        self._tools.pop(name, None)
        return self._sidecar_file(name, document) | self._label_files(name, document["items"], done)

    def reclassed(self, settings: Settings) -> Files:
        changes, files = new_names(self.settings, settings), dict[str, bytes | None]()
        for name in self.data.own if changes else ():
            for file, content in self.data.folder.read(boxes.files_of(name)[1:]).items():
                # Opening the image reports the damage.
                with suppress(ValueError, KeyError, TypeError):
                    stated = json.loads(content or b"")
                    old = [self.settings.named(shape["label"]) for shape in stated["shapes"]]
                    if changes.keys() & old:
                        pairs = zip(stated["shapes"], old, strict=True)
                        shapes = (shape | {"label": a and changes.get(a, a)} for shape, a in pairs)
                        stated["shapes"] = [shape for shape in shapes if shape["label"]]
                        files[file] = json.dumps(stated, indent=1).encode()
        return files

    def proposals(self, proposer: Proposer, names: Sequence[str]) -> list[Json]:
        def proposal(name: str, found: Detections) -> Json:
            pairs = zip(found.labels, found.boxes.round(1).tolist(), strict=True)
            ids = self.settings.ids
            items = [_item(secrets.token_hex(8), ids[a], box, "proposed") for a, box in pairs]
            return {"items": items, "reach": _objects(items, self.image(name)).reach}

        return list(map(proposal, names, self.found(proposer, map(self.image, names))))

    def found(
        self, proposer: Proposer, images: Iterable[ImageSource], margins: bool = False
    ) -> Iterator[Detections]:
        """Yield the model's counted boxes, under the page's present class names.

        With `margins`, yield all its boxes, each scored by its lead over its threshold.
        """
        cuts = proposer.model.thresholds()
        present = {name: one.name for name in cuts if (one := self.class_of(proposer, name))}
        for found in proposer.model.lazy_detections(images):
            leads = found.scores - np.array([cuts[label] for label in found.labels])
            known = np.array([label in present for label in found.labels], bool)
            found = replace(found, scores=leads) if margins else found
            found = found.only(known & (margins | (leads >= 0)))
            yield replace(found, labels=tuple(present[label] for label in found.labels))

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        truths = [one.objects for one in samples if one.objects and one.objects.labels]
        left = FEWEST_IMAGES - len(truths)
        if left > 0 and self.only_tool(None) == "point":
            points = FEWEST_POINTS - sum(len(one.labels) for one in truths)
            text = f"Proposals start once you have accepted {counted(points, 'more point')}."
            return text if points > 0 else None
        return f"Proposals start after {counted(left, 'more image')}." if left > 0 else None

    def agreement(self, proposer: Proposer, sample: Sample) -> float:
        assert sample.objects
        truths = with_reach([sample.objects], [sample.image])
        matches = match_detections(truths, list(self.found(proposer, [sample.image])))
        hits = np.concatenate([[], *(match.counted()[1] for match in matches.values())])
        total = len(hits) + np.count_nonzero(~sample.objects.difficult)
        return float(2 * hits.sum() / total) if total else 1.0

    def cards(self, name: str, wanted: LabelClass) -> list[Json]:
        kept = _with_status(self.document(name)["items"], "kept")
        own = (one for one in kept if one["class"] == wanted.id)
        reach = _objects(kept, self.image(name)).reach
        return [{"image": name, "item": o["id"], "box": o["box"], "reach": reach} for o in own]

    def doubts(self, proposer: Proposer, wanted: LabelClass, cards: Sequence[Json]) -> list[float]:
        names = list(dict.fromkeys(card["image"] for card in cards))
        found = dict(zip(names, self.found(proposer, map(self.image, names), True), strict=True))

        def doubt(card: Json) -> float:
            own = found[card["image"]]
            truth = Objects(np.array([card["box"]]), ("",), np.zeros(1, bool), None, card["reach"])
            near = overlaps_with(own.boxes, truth)[:, 0] >= HIT_OVERLAP
            same = np.array([label == wanted.name for label in own.labels], bool)
            return -float(own.scores[near & same].max(initial=-UNSEEN))

        return list(map(doubt, cards))

    def with_labels(self, proposer: Proposer) -> tuple[Any, object]:
        model = proposer.model.as_subclass(_WithLabels)
        model.editor, model.proposer = self, proposer
        return model, BoxFiles(threshold="auto")

    def counts(self, sample: Sample) -> Mapping[int, int]:
        own = sample.objects
        assert own
        return Counter(self.settings.ids[label] for label in compress(own.labels, ~own.difficult))

    @property
    def formats(self) -> Mapping[str, str]:
        if self.only_tool(None) == "point":
            return {"points": "A table of points"}
        return {"coco": "COCO", "yolo": "YOLO", "voc": "PASCAL VOC"}

    def exported(self, format: str, samples: Sequence[Sample], scratch: Path) -> Members:
        truths = [one.objects for one in samples if one.objects]
        images = [one.image for one in samples]
        if format == "points":
            return point_files(images, truths)
        return box_files(format, images, truths, list(self.settings.ids), scratch)

    def _checked(self, name: str, given: Json, status: str) -> Json:
        shape = given["box"]
        shape = shape[:2] if len(shape) == 4 and boxes.is_point(shape) else shape
        (box,) = as_objects([shape], self.image(name).size).boxes.tolist()
        if not isinstance(given["id"], str):
            raise DataError("a box needs an id")
        hard = bool(given.get("difficult"))
        return _item(given["id"], self.known_class(given["class"]).id, box, status, hard)

    def _proposed(self, name: str, items: Iterable[Json]) -> list[Json]:
        return [self._checked(name, one, "proposed") for one in self._with_present_classes(items)]

    def _with_present_classes(self, items: Iterable[Json]) -> list[Json]:
        found = ((one, self.settings.by_id(one["class"])) for one in items)
        return [one | {"class": present.id} for one, present in found if present]

    def _sidecar(self, name: str) -> Json:
        empty: Json = {"items": [], "model": None, "picture": None}
        with suppress(ValueError, TypeError):  # a sidecar holds no label, so damage is ignored
            content = self.data.folder.content(boxes.file_name(DOCUMENTS, name))
            return empty | json.loads(content or b"")
        return empty

    def _sidecar_file(self, name: str, document: Json) -> dict[str, bytes | None]:
        stated = document | {"picture": self.digest(name)}
        return {boxes.file_name(DOCUMENTS, name): json.dumps(stated).encode()}

    def _label_files(self, name: str, items: Sequence[Json], done: bool) -> dict[str, bytes | None]:
        kept = _with_status(items, "kept")
        objects = Objects(
            np.array([one["box"] for one in kept], float).reshape(len(kept), 4),
            tuple(self.known_class(one["class"]).name for one in kept),
            np.array([one["difficult"] for one in kept], bool),
        )
        own, other = (boxes.BOXES, boxes.DRAFTS) if done else (boxes.DRAFTS, boxes.BOXES)
        labelled = done or _with_status(items, "kept", "rejected") or name in self.data.older
        content = boxes.encoded(self.image(name), objects) if labelled else None
        return {boxes.file_name(own, name): content, boxes.file_name(other, name): None}


class _WithLabels(Localizer):
    editor: BoxEditor
    proposer: Proposer

    @property
    def classes_(self) -> tuple[str, ...]:
        return tuple(self.editor.settings.ids)

    def thresholds(self, **_: Any) -> dict[str, float]:
        """Return the lowest threshold of each merged class, whose boxes are already cut at their
        own.
        """
        cuts: dict[str, list[float]] = {name: [] for name in self.classes_}
        for name, cut in self.proposer.model.thresholds().items():
            if present := self.editor.class_of(self.proposer, name):
                cuts[present.name].append(cut)
        return {name: min(own, default=0.0) for name, own in cuts.items()}

    def lazy_detections(self, images: Iterable[ImageLike]) -> Iterator[Detections]:
        sources = self._opened(images)
        return by_source(sources, lambda own: self.editor.found(self.proposer, own), self._labelled)

    def _labelled(self, image: ImageSource) -> Detections:
        """Return the kept boxes and, in a draft, the model's boxes that the user has not judged."""
        items = self.editor.document(image.name)["items"]
        rows = [
            (one["box"], self.editor.known_class(one["class"]).name, LABELLED_SCORE)
            for one in _with_status(items, "kept")
        ]
        for found in self.editor.found(self.proposer, [image] * (image.source == "corrected")):
            own = zip(found.boxes.tolist(), found.labels, found.scores.tolist(), strict=True)
            offered = [{"box": row[0], "row": row} for row in own]
            judged = _with_status(items, "kept", "rejected")
            rows += [one["row"] for one in _unjudged(offered, judged, image)]
        corners, labels, scores = zip(*rows, strict=True) if rows else ((), (), ())
        return Detections(np.reshape(corners, (-1, 4)), labels, np.array(scores, float))


def _item(id: str, of: int, box: list[float], status: str, difficult: bool = False) -> Json:
    return {"id": id, "class": of, "box": box, "status": status, "difficult": difficult}


def _with_status(items: Iterable[Json], *statuses: str) -> list[Json]:
    return [one for one in items if one["status"] in statuses]


def _tool(box: Sequence[float]) -> str:
    return "point" if boxes.is_point(box) else "box"


def _objects(items: Sequence[Json], image: ImageSource) -> Objects:
    """Convert items to objects without classes. Points get a reach, from their spacing."""
    corners = np.reshape([one["box"] for one in items], (-1, 4))
    reach = 1.0 if items and boxes.is_point(corners[0]) else None
    own = Objects(corners, ("",) * len(items), np.zeros(len(items), bool), None, reach)
    return with_reach([own], [image])[0]


def _unjudged(proposed: Sequence[Json], judged: Sequence[Json], image: ImageSource) -> list[Json]:
    """Drop the proposals that repeat an item which the user has kept or rejected."""
    own = _objects(proposed, image)
    overlaps = overlaps_with(np.reshape([one["box"] for one in judged], (-1, 4)), own)
    new = overlaps.max(axis=0, initial=0) < (HIT_OVERLAP if own.reach else SAME)
    return list(compress(proposed, new))
