"""YOLO: a text file an image, with classes named in data.yaml or obj.names."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from visionstruct.datasets.boxes import Annotation, LabelledBox
from visionstruct.datasets.formats.listing import Entry, Listing, spare_notes, unpaired_entry
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.pairing import pair
from visionstruct.datasets.text import (
    MAX_SMALL_FILE_BYTES,
    UnusableFile,
    read_bytes,
    read_lines,
    to_number,
)
from visionstruct.datasets.tree import File, name_parts, split_mentioned, split_of

_NAME_FILES = ("data.yaml", "*.y*ml", "obj.names", "*.names", "classes.txt", "*.labels")
_LARGEST_FRACTION = 2  # a box may overhang its image, but more than this is in pixels


def find(sources: Sources) -> Listing | None:
    images, files = sources.photographs, sources.labels
    pairing = pair(images, [file for file in files if file.suffix == ".txt"])
    if not pairing.partners:
        return None
    source, names, settings = _class_names(next(iter(pairing.partners.values())), files)
    spare = [f for f in pairing.spare if f.stem != "classes" and not split_mentioned(f.stem)]
    notes = spare_notes("label files without an image", [f for f in spare if f.folders])
    notes.append(
        f"class names are from {source.parent.name}/{source.name}"
        if source
        else "there is no data.yaml or obj.names, so classes are named by their numbers"
    )
    stated = _stated_splits(settings, images, notes)
    entries = []
    for image in images:
        labels = pairing.partners.get(image)
        if image in pairing.ambiguous:
            entries.append(unpaired_entry(image, pairing, "label file"))
            continue
        split = stated.get(image) or split_of(image.folders + (labels.folders if labels else ()))
        read = partial(read_yolo, labels.path, names) if labels else partial(Annotation, image, [])
        entries.append(Entry(image, split, annotation=read))
    if unlabelled := len(images) - len(pairing.partners) - len(pairing.ambiguous):
        notes.append(f"images without a label file, taken to hold no objects: {unlabelled}")
    return Listing("YOLO", entries, notes)


def _class_names(
    labels: File, files: Sequence[File]
) -> tuple[Path | None, dict[int, str] | None, dict[str, Any]]:
    """The nearest list of classes. One with a usual name may lie just above the folder given."""
    listed = {file.path.absolute() for file in files}
    for height, folder in enumerate(labels.path.absolute().parents[: len(labels.folders) + 3]):
        inside = height <= len(labels.folders)
        for pattern in _NAME_FILES:
            for path in sorted(folder.glob(pattern)):
                if not (path in listed if inside else path.name == pattern):
                    continue
                if path.suffix not in (".yaml", ".yml"):
                    lines = read_lines(path, MAX_SMALL_FILE_BYTES)
                    return path, dict(enumerate(name for _, name in lines)), {}
                settings = _read_yaml(path)
                if "names" in settings or path.stem == "data":
                    names = _yaml_names(path, settings.get("names"))
                    return path, names, settings if inside else {}
    return None, None, {}


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # This loader builds only strings, lists and dicts, so a class called `no` stays a name.
        settings = yaml.load(read_bytes(path, MAX_SMALL_FILE_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UnusableFile(path, f"is not valid YAML: {' '.join(str(error).split())}") from error
    return settings if isinstance(settings, dict) else {}


def _yaml_names(path: Path, names: object) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"[0-9]{1,9}", number) and isinstance(name, str) and name.strip()
        for number, name in names.items()
    ):
        raise UnusableFile(path, "needs `names`: a list of classes, or classes by their numbers")
    return {int(number): name.strip() for number, name in names.items()}


def _stated_splits(
    settings: dict[str, Any], images: Sequence[File], notes: list[str]
) -> dict[File, str]:
    """The split of each image in a folder that data.yaml names, wherever that file was written."""
    splits: dict[File, str] = {}
    for split in ("train", "val", "test"):
        value = settings.get(split)
        for folder in value if isinstance(value, list) else [value]:
            if not isinstance(folder, str) or folder.endswith(".txt") or not name_parts(folder):
                continue  # lists of images are found as in any layout
            parts = name_parts(folder)
            inside = [
                image
                for image in images
                if image.folders[-len(parts) :] == parts[-len(image.folders) :]
                and image not in splits
            ]
            splits |= dict.fromkeys(inside, split)
            if not inside:
                notes.append(f"`{split}: {folder}` names no folder with images of its own, ignored")
    return splits


def read_yolo(path: Path, names: dict[int, str] | None) -> Annotation:
    lines = read_lines(path, MAX_SMALL_FILE_BYTES)
    try:
        boxes = [_box(line.split(), f"line {number}", names) for number, line in lines]
    except ValueError as error:
        raise UnusableFile(path, str(error)) from error
    return Annotation(path, boxes, relative=True)


def _box(fields: list[str], place: str, names: dict[int, str] | None) -> LabelledBox:
    if len(fields) < 5 or len(fields) % 2 == 0:
        raise ValueError(f"{place} has {len(fields)} fields, not class, x, y, width and height")
    number, *values = (to_number(field, f"a value on {place}") for field in fields)
    if not number.is_integer() or number < 0 or (names is not None and number not in names):
        known = f"the {len(names)} named classes" if names is not None else "0, 1, 2, …"
        raise ValueError(f"{place} has class {fields[0]}, which is not among {known}")
    if max(map(abs, values)) > _LARGEST_FRACTION:
        raise ValueError(f"{place} is in pixels, but YOLO takes fractions of the image's size")
    if len(values) == 4:
        x, y, width, height = values
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:  # a polygon
        box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    return LabelledBox(names[int(number)] if names else str(int(number)), box, place)
