"""Export the page's finished labels with their images, as a data set in a common format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visionstruct.datasets.files.tree import name_parts
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.predictions.naming import output_stems
from visionstruct.datasets.predictions.outlines import coco_file
from visionstruct.datasets.predictions.points import POINTS_NAME
from visionstruct.datasets.predictions.voc_xml import voc_xml
from visionstruct.datasets.predictions.yolo_results import write_yolo_results
from visionstruct.datasets.records import Detections, Objects
from visionstruct.datasets.tables.sheets import csv_bytes

Members = dict[str, Path | bytes]  # a zip's contents, by name
_UNSAFE = str.maketrans(dict.fromkeys('<>:"|?*', "_"))  # characters that Windows forbids in names


def flat_names(images: Sequence[ImageSource]) -> list[ImageSource]:
    """Rename the images without folders, so that each has a unique stem."""
    bare = [name_parts(image.name)[-1] for image in images]
    whole = ["_".join(name_parts(image.name)) for image in images]
    names = bare if len(set(bare)) == len(bare) else whole
    flat = [image.changed(name=name) for image, name in zip(images, names, strict=True)]
    pairs = zip(flat, output_stems(flat), strict=True)
    return [image.changed(name=stem + Path(image.name).suffix) for image, stem in pairs]


def image_files(images: Sequence[ImageSource], folder: str = "images") -> Members:
    safe = "/".join(name_parts(folder.translate(_UNSAFE))) or "_"
    return {f"{safe}/{i.name}": i.content for i in images if isinstance(i.content, Path)}


def files_in(folder: Path) -> Members:
    """List a folder's files, without the hidden ledger that would mark them as predictions."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    named = {file.relative_to(folder).as_posix(): file for file in files}
    return {name: file for name, file in named.items() if not file.name.startswith(".")}


def box_files(
    format: str,
    images: Sequence[ImageSource],
    truths: Sequence[Objects],
    classes: Sequence[str],
    scratch: Path,
) -> Members:
    if format == "yolo":
        found = (Detections(one.boxes, one.labels, np.ones(len(one.labels))) for one in truths)
        write_yolo_results(scratch, images, found, classes)
        return image_files(images) | files_in(scratch)
    if format == "coco":
        return image_files(images) | {"instances.json": _coco(images, truths, classes)}
    return image_files(images, "JPEGImages") | {
        f"Annotations/{stem}.xml": voc_xml(image, one.labels, one.boxes, one.difficult.tolist())
        for stem, image, one in zip(output_stems(images), images, truths, strict=True)
    }


def point_files(images: Sequence[ImageSource], truths: Sequence[Objects]) -> Members:
    rows: list[Sequence[object]] = []
    for image, one in zip(images, truths, strict=True):
        places = zip(one.labels, one.boxes[:, :2].tolist(), strict=True)
        rows += [(image.name, label, *at) for label, at in places] or [(image.name, "", "", "")]
    return image_files(images) | {POINTS_NAME: csv_bytes(("image", "label", "x", "y"), rows)}


def _coco(
    images: Sequence[ImageSource], truths: Sequence[Objects], classes: Sequence[str]
) -> bytes:
    annotations: list[dict[str, Any]] = []
    for number, one in enumerate(truths, 1):
        for (x0, y0, x1, y1), label, hard in zip(
            one.boxes.tolist(), one.labels, one.difficult, strict=True
        ):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": classes.index(label) + 1,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": (x1 - x0) * (y1 - y0),
                    "iscrowd": 0,
                    **({"attributes": {"difficult": True}} if hard else {}),
                }
            )
    return coco_file(images, classes, annotations)
