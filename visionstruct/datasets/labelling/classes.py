"""Classes and tags, in one table. An image with no tags has an empty cell."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import LabelFolder, Settings, State
from visionstruct.datasets.records import Sample
from visionstruct.datasets.tables.sheets import csv_bytes, read_csv
from visionstruct.datasets.tables.tags import joined

TABLE = "labels.csv"

Labels = Mapping[str, tuple[str, ...]]  # by image


def table(folder: LabelFolder) -> Labels:
    if not (path := folder.path / TABLE).is_file():
        return {}
    status = path.stat()
    return _table(path, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=1)
def _table(path: Path, version: object) -> Labels:
    sheet = read_csv(path, ("image", "label"))
    image, label = sheet.column("image") or 0, sheet.column("label") or 0
    return {
        row[image]: tuple(filter(None, map(class_name, row[label].split(";"))))
        for _, row in sheet.rows
    }


def states(folder: LabelFolder) -> dict[str, State]:
    return dict.fromkeys(table(folder), "done")


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    labels = table(folder)[image.name]
    if settings.reading.get("tags"):
        return adopted(Sample(image, tags=labels), settings)
    if len(labels) != 1:
        raise UnusableFile(folder.path / TABLE, f"gives {image.name} {len(labels)} classes")
    return adopted(Sample(image, labels[0]), settings)


def adopted(sample: Sample, settings: Settings) -> Sample:
    if sample.tags is not None:
        return replace(sample, tags=tuple(sorted(map(settings.named, sample.tags))))
    return replace(sample, label=sample.label and settings.named(sample.label))


def encoded(labels: Labels) -> bytes:
    return csv_bytes(("image", "label"), ((image, joined(own)) for image, own in labels.items()))
