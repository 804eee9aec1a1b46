"""Write and read COCO's result JSON: a list of scored boxes, with images and classes by id."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from visionstruct.datasets.boxes.objects import to_coco
from visionstruct.datasets.files.outputs import GrowingFile, Outputs
from visionstruct.datasets.files.text import UnusableFile, class_name, read_json, to_number
from visionstruct.datasets.formats.coco import coco_box, coco_id
from visionstruct.datasets.predictions.rows import Row, unreversed
from visionstruct.datasets.records import CocoIds, Dataset


class CocoResults:
    """A result file that is valid JSON after each `add`.

    Without `ids`, an image's id is its stem, as in COCO itself. A class with no id gets the next
    one.
    """

    def __init__(self, path: Path, classes: Sequence[str], ids: CocoIds | None) -> None:
        self._file = GrowingFile(Outputs(path.parent), path.name, b"[", b"]\n")
        self._images, self._categories = (ids.images, dict(ids.categories)) if ids else ({}, {})
        keys = [coco_id(key, "an id") for key in self._categories.values()]
        last = max((key for key in keys if isinstance(key, int)), default=0)
        others = [label for label in classes if label not in self._categories]
        self._categories |= {label: n for n, label in enumerate(others, start=last + 1)}
        self._started = False

    def add(self, rows: Sequence[Row]) -> None:
        records = [""] * self._started + [json.dumps(self._record(row)) for row in rows]
        self._file.add(",\n".join(records).encode())
        self._started |= bool(rows)

    def _record(self, row: Row) -> dict[str, object]:
        stem = Path(row.image).stem
        return {
            "image_id": self._images.get(row.image, int(stem) if stem.isdecimal() else stem),
            "category_id": self._categories[row.label],
            "bbox": to_coco(row.box or ()),
            "score": row.score,
            **({} if row.probability is None else {"probability": row.probability}),
            "file_name": row.image,
            "category_name": row.label,
        }


def read_coco_results(path: Path, dataset: Dataset) -> list[Row]:
    results = read_json(path)
    if not isinstance(results, list) or not all(isinstance(item, dict) for item in results):
        raise UnusableFile(path, "is not a list of image_id, category_id, bbox and score records")
    ids = dataset.coco_ids or CocoIds({}, {})
    images = {coco_id(key, "an id"): name for name, key in ids.images.items()}
    categories = {coco_id(key, "an id"): name for name, key in ids.categories.items()}
    rows = []
    try:
        for number, item in enumerate(results, start=1):
            place = f"record {number}"
            score = to_number(item.get("score"), f"the score of {place}")
            box = unreversed(coco_box(item.get("bbox"), place), place)
            rows.append(
                Row(_image(item, images, place), _label(item, categories, place), score, box)
            )
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return rows


def _image(item: dict[str, Any], images: dict[int | str, str], place: str) -> str:
    if isinstance(item.get("file_name"), str):
        return item["file_name"].strip()
    key = coco_id(item.get("image_id"), f"image_id of {place}")
    return images.get(key, f"image_id {key}" if images and isinstance(key, int) else str(key))


def _label(item: dict[str, Any], categories: dict[int | str, str], place: str) -> str:
    if isinstance(item.get("category_name"), str):
        return class_name(item["category_name"])
    key = coco_id(item.get("category_id"), f"category_id of {place}")
    if key not in categories:
        remedy = "" if categories else "; give the COCO file that has the ids with --annotations"
        raise ValueError(f"{place} has category_id {key}, which the data lacks{remedy}")
    return categories[key]
