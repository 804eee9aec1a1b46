"""Store boxes or points as labelme JSON. They are a draft, not trained on, until accepted."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from visionstruct.datasets.boxes.objects import as_objects
from visionstruct.datasets.files.text import UnusableFile, class_name, read_json
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import DOCUMENTS, LabelFolder, State
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.records import Objects, Sample

BOXES, DRAFTS = "boxes", "drafts"


def file_name(kind: str, image: str) -> str:
    return f"{kind}/{image}.json"


def files_of(image: str) -> list[str]:
    return [file_name(kind, image) for kind in (DOCUMENTS, BOXES, DRAFTS)]


def state(folder: LabelFolder, image: str) -> State | None:
    if folder.has(file_name(DRAFTS, image)):
        return "started"
    return "done" if folder.has(file_name(BOXES, image)) else None


def states(folder: LabelFolder) -> dict[str, State]:
    done: dict[str, State] = dict.fromkeys(folder.images_in(BOXES, ".json"), "done")
    return done | dict.fromkeys(folder.images_in(DRAFTS, ".json"), "started")


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    draft, done = (folder.path / file_name(kind, image.name) for kind in (DRAFTS, BOXES))
    path = draft if draft.is_file() else done
    stated = read_json(path)
    try:
        shapes = stated["shapes"]
        points = bool(shapes) and all(len(shape["points"]) == 1 for shape in shapes)
        corners = np.array([shape["points"] * (1 + points) for shape in shapes], float)
        if not all(isinstance(shape["label"], str) and shape["label"].strip() for shape in shapes):
            raise ValueError("a box has no label")
        objects = Objects(
            np.sort(corners.reshape(len(shapes), 2, 2), axis=1).reshape(-1, 4),
            tuple(class_name(shape["label"]) for shape in shapes),
            np.array([bool(shape.get("flags", {}).get("difficult")) for shape in shapes], bool),
            reach=float(points) or None,
        )
        return Sample(image, objects=renamed(as_objects(objects, image.size), settings.named))
    except (TypeError, KeyError, ValueError) as error:
        cause = f"holds something other than labelled boxes, or labelled points ({error})"
        raise UnusableFile(path, cause) from None


def adopted(sample: Sample, settings: Settings) -> Sample:
    assert sample.objects
    return replace(sample, objects=renamed(sample.objects, settings.adopted))


def renamed(objects: Objects, rename: Callable[[str], str | None]) -> Objects:
    """Rename the boxes' classes. Boxes of a removed class are dropped."""
    kept = objects.of_classes(set(filter(rename, set(objects.labels))))
    return replace(kept, labels=tuple(filter(None, map(rename, kept.labels))))


def is_point(box: Sequence[float]) -> bool:
    return bool(box[0] == box[2] and box[1] == box[3])


def encoded(image: ImageSource, objects: Objects) -> bytes:
    shapes = [
        {
            "label": label,
            "points": box.reshape(2, 2)[: 1 if is_point(box) else 2].tolist(),
            "shape_type": "point" if is_point(box) else "rectangle",
            "flags": {"difficult": True} if hard else {},
        }
        for box, label, hard in zip(objects.boxes, objects.labels, objects.difficult, strict=True)
    ]
    stated = {
        "shapes": shapes,
        "imagePath": _image_path(image.name),
        "imageData": None,
        "imageWidth": image.size[0],
        "imageHeight": image.size[1],
    }
    return json.dumps(stated, indent=1).encode()


def moved(content: bytes, image: str) -> bytes:
    """Rewrite a label file for its image's new name."""
    stated = json.loads(content)
    place = {"imagePath": _image_path(image)} if "imagePath" in stated else {}
    return json.dumps(stated | place, indent=1).encode()


def _image_path(image: str) -> str:
    return "../" * (3 + image.count("/")) + image
