"""Read YOLO's data.yaml and lists of classes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from visionstruct.datasets.files.text import (
    MAX_SMALL_FILE_BYTES,
    UnusableFile,
    class_name,
    read_bytes,
    read_lines,
)
from visionstruct.datasets.files.tree import File, name_parts

_NAME_FILES = ("data.yaml", "*.y*ml", "obj.names", "*.names", "classes.txt", "*.labels")
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_COMMENT = re.compile(r"#\s|#+$|##|#[^\W\d].* |//")  # but not a name such as #8 screw
_HEADING = re.compile(r"(?i).*:|#\D+|(id\W+)?(class|label|categor|name)(e?s|y|ies)?([ _]?names?)?")
_NUMBERED = re.compile(r"([0-9]{1,5})(?:\s*[:,;=]\s*|[.)]?\s+)(\S.*)")
_ABOVE = 2  # how many folders above the data are searched for a list with a usual name


@dataclass
class Settings:
    """The settings that apply to the label files of one folder."""

    names: dict[int, str] | None = None  # None: classes are named by their numbers
    source: Path | None = None  # the file that gave the names
    keypoint_values: int = 0  # values that follow the box on each row
    yaml: Path | None = None  # the YAML file, if it lies inside the data
    stated: dict[str, Any] = field(default_factory=dict)  # the contents of that file


def nearest_settings(labels: File, listed: set[Path]) -> Settings:
    """Read the nearest list of classes and the nearest YAML file. `listed` are the data's files."""
    settings, seen_yaml, count = Settings(), False, None
    for path, inside in _candidates(labels, listed):
        if path.suffix not in (".yaml", ".yml"):
            if settings.names is None:
                settings.names, settings.source = _listed_names(path), path
        elif not seen_yaml and (inside or settings.names is None):
            stated = _read_yaml(path)
            if not ({"names", "nc", "kpt_shape"} & stated.keys() or path.stem == "data"):
                continue
            seen_yaml, count = True, stated.get("nc")
            settings.keypoint_values = _keypoint_values(path, stated.get("kpt_shape"))
            settings.yaml, settings.stated = (path, stated) if inside else (None, {})
            if settings.names is None and "names" in stated:
                settings.names, settings.source = _yaml_names(path, stated["names"]), path
    if settings.source and settings.names and str(count).isdecimal():
        is_list = settings.source.suffix not in (".yaml", ".yml")
        if is_list and len(settings.names) != int(str(count)):
            cause = f"has {len(settings.names)} lines, but nc is {count}; keep a name a line"
            raise UnusableFile(settings.source, cause)
    if settings.names is None and re.fullmatch("[0-9]{1,5}", str(count)):
        settings.names = {number: str(number) for number in range(int(str(count)))}
    return settings


def _listed_names(path: Path) -> dict[int, str]:
    """Read one class name from each line, skipping comments, a heading and line numbers."""
    lines = [line for _, line in read_lines(path, MAX_SMALL_FILE_BYTES) if not _COMMENT.match(line)]
    lines = lines[1:] if lines[1:] and _HEADING.fullmatch(lines[0]) else lines
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    numbers = sorted(int(match[1]) for match in numbered)
    if numbered and numbers == list(range(len(lines))):
        return {int(match[1]): class_name(match[2]) for match in numbered}
    if numbered[1:] and numbers in (list(range(1, len(lines) + 1)), list(range(len(lines) - 1))):
        cause = "its numbers may be part of its names, since they do not count every line from 0"
        raise UnusableFile(path, f"{cause}; remove them, or list the `names` in a data.yaml")
    return dict(enumerate(map(class_name, lines)))


def _candidates(labels: File, listed: set[Path]) -> Iterator[tuple[Path, bool]]:
    folders = labels.path.absolute().parents[: len(labels.folders) + 1 + _ABOVE]
    for height, folder in enumerate(folders):
        inside = height <= len(labels.folders)
        for pattern in _NAME_FILES:
            for path in sorted(folder.glob(pattern)):
                if path in listed if inside else path.name == pattern:
                    yield path, inside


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
    return {int(number): class_name(name) for number, name in names.items()}


def _keypoint_values(path: Path, shape: object) -> int:
    if shape is None:
        return 0
    if not isinstance(shape, list) or not re.fullmatch(
        "[0-9]{1,4} [23]", " ".join(map(str, shape))
    ):
        raise UnusableFile(path, "needs `kpt_shape` as [keypoints, 2 or 3]")
    return int(shape[0]) * int(shape[1])


@dataclass
class StatedSplits:
    # The split of each image in a stated folder.
    by_image: dict[File, str] = field(default_factory=dict)
    # The list files of each stated split.
    lists: dict[str, list[File]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def stated_splits(
    all_settings: Sequence[Settings], images: Sequence[File], files: Sequence[File]
) -> StatedSplits:
    """Find the folders and lists of each split that the YAML files name, on any machine."""
    splits, folders = StatedSplits(), []
    for path, stated in {s.yaml: s.stated for s in all_settings if s.yaml}.items():
        for key, split in _SPLIT_KEYS.items():
            values = stated.get(key)
            for value in values if isinstance(values, list) else [values]:
                if not isinstance(value, str) or value in ("", "null", "~"):
                    continue
                parts = name_parts(f"{stated.get('path', '')}/{value}")
                if not value.lower().endswith(".txt"):
                    inside = _below(images, path.parent, parts, name_parts(value))
                    folders.append((inside, split, f"{key}: {value}"))
                elif found := _below(files, path.parent, parts, name_parts(value)):
                    splits.lists.setdefault(split, []).append(found[0])
                else:
                    missing = File(path.parent / value, value)  # reported when its split is read
                    splits.lists.setdefault(split, []).append(missing)
    # Smaller folders go first, so that one inside another split's folder keeps its images.
    for inside, split, line in sorted(folders, key=lambda folder: len(folder[0])):
        if own := [image for image in inside if image not in splits.by_image]:
            splits.by_image |= dict.fromkeys(own, split)
            splits.lists.setdefault(split, [])
        else:
            splits.notes.append(f"`{line}` names no folder with images of its own, ignored")
    return splits


def _below(
    files: Sequence[File], home: Path, parts: tuple[str, ...], given: tuple[str, ...]
) -> list[File]:
    """Find the files at or below a path from another machine, by matching its end."""
    paths = [name_parts(str(file.path.absolute())) for file in files]

    def anchored(depth: int) -> list[File]:
        start = name_parts(str(home)) + parts[len(parts) - depth :]
        return [f for f, path in zip(files, paths, strict=True) if path[: len(start)] == start]

    def anywhere() -> list[File]:
        wanted = f"/{'/'.join(given)}/"
        return [file for file in files if wanted in f"/{'/'.join(name_parts(file.name))}/"]

    whole = (anchored(depth) for depth in range(len(parts), len(given) - 1, -1))
    ends = (anchored(depth) for depth in range(len(given) - 1, 0, -1))
    return next(filter(None, whole), None) or anywhere() or next(filter(None, ends), [])
