"""Store classes and tags in one table. An image with no tags has an empty cell."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.folder import ROW, LabelFolder, State
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.records import Sample
from visionstruct.datasets.tables.tags import joined


def files_of(image: str) -> list[str]:
    return [ROW + image]


def states(folder: LabelFolder) -> dict[str, State]:
    return dict.fromkeys(folder.table.cells(), "done")


def state(folder: LabelFolder, image: str) -> State | None:
    return "done" if folder.has(ROW + image) else None


def names_in(folder: LabelFolder, image: str) -> tuple[str, ...]:
    return tuple(filter(None, map(class_name, folder.table.cells()[image].split(";"))))


def read(folder: LabelFolder, settings: Settings, image: ImageSource) -> Sample:
    labels = renamed(names_in(folder, image.name), settings.named)
    if settings.reading.get("tags"):
        return Sample(image, tags=labels)
    if len(labels) != 1:
        raise UnusableFile(folder.table.path, f"gives {image.name} {len(labels)} classes")
    return Sample(image, labels[0])


def adopted(sample: Sample, settings: Settings) -> Sample:
    if sample.tags is not None:
        return replace(sample, tags=renamed(sample.tags, settings.adopted))
    return replace(sample, label=sample.label and settings.adopted(sample.label))


def renamed(names: Iterable[str], rename: Callable[[str], str | None]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, map(rename, names)))))


def encoded(labels: Iterable[str]) -> bytes:
    return joined(sorted(labels)).encode()


def moved(content: bytes, image: str) -> bytes:
    return content
