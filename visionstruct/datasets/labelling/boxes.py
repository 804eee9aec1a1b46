"""Boxes, as labelme's JSON. Beside open proposals they are a draft, and teach nothing."""

import json
from dataclasses import replace

import numpy as np

from visionstruct.datasets.boxes.objects import as_objects
from visionstruct.datasets.files.text import UnusableFile, class_name, read_json
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import LabelFolder, Settings, State
from visionstruct.datasets.records import Objects, Sample

BOXES, DRAFTS = "boxes", "drafts"


def file_name(kind: str, image: str) -> str:
    return f"{kind}/{image}.json"


def states(folder: LabelFolder) -> dict[str, State]:
    done: dict[str, State] = dict.fromkeys(folder.images_in(BOXES, ".json"), "done")
    return done | dict.fromkeys(folder.images_in(DRAFTS, ".json"), "started")


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    draft, done = (folder.path / file_name(kind, image.name) for kind in (DRAFTS, BOXES))
    path = draft if draft.is_file() else done
    stated = read_json(path)
    try:
        shapes = stated["shapes"]
        corners = np.array([shape["points"] for shape in shapes], float).reshape(len(shapes), 2, 2)
        if not all(isinstance(shape["label"], str) and shape["label"].strip() for shape in shapes):
            raise ValueError("a box has no label")
        objects = Objects(
            np.sort(corners, axis=1).reshape(-1, 4),
            tuple(settings.named(class_name(shape["label"])) for shape in shapes),
            np.array([bool(shape.get("flags", {}).get("difficult")) for shape in shapes], bool),
        )
        return Sample(image, objects=as_objects(objects, image.size))
    except (TypeError, KeyError, ValueError) as error:
        raise UnusableFile(path, f"holds something other than labelled boxes ({error})") from None


def adopted(sample: Sample, settings: Settings) -> Sample:
    assert sample.objects
    labels = tuple(map(settings.named, sample.objects.labels))
    return replace(sample, objects=replace(sample.objects, labels=labels))


def encoded(image: ImageSource, objects: Objects) -> bytes:
    shapes = [
        {
            "label": label,
            "points": box.reshape(2, 2).tolist(),
            "shape_type": "rectangle",
            "flags": {"difficult": True} if hard else {},
        }
        for box, label, hard in zip(objects.boxes, objects.labels, objects.difficult, strict=True)
    ]
    stated = {
        "shapes": shapes,
        "imagePath": "../" * (3 + image.name.count("/")) + image.name,
        "imageData": None,
        "imageWidth": image.size[0],
        "imageHeight": image.size[1],
    }
    return json.dumps(stated, indent=1).encode()
