"""Read the files that name the values or colours of masks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from visionstruct.datasets.files.text import (
    MAX_SMALL_FILE_BYTES,
    UnusableFile,
    class_name,
    read_json,
    read_lines,
)
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.masks.survey import Survey
from visionstruct.datasets.masks.values import COLOUR, colour_value, voc_colour
from visionstruct.datasets.tables.sheets import find_table

FILE_NAMES = (
    *("labelmap.txt", "_classes.csv", "class_dict.csv", "classes.csv"),
    *("class_names.txt", "classes.txt", "label_colors.txt", "label_names.txt"),
    "obj_class_to_machine_color.json",  # Supervisely's
)
GROUND_NAMES = ("background", "_background_", "__background__", "bg")
# "void" is not among these names, since it is also a kind of defect.
_IGNORED_NAME = re.compile(r"ignored?(region|area)?s?|dontcare")

_RGB = r"(?P<r>\d{1,3})[,\s]\s*(?P<g>\d{1,3})[,\s]\s*(?P<b>\d{1,3})"
_LINES = (
    rf"(?P<name>[^:]+):\s*(?:{_RGB})?\s*:.*:.*",  # CVAT
    rf"{_RGB}[,\s]+(?P<name>\D.*)",  # CamVid
    rf"(?P<name>.+?)[:,\s]+{_RGB}",
    r"(?P<value>\d{1,5})[:,\s]+(?P<name>\D.*)",
    r"(?P<name>.+?)\s*[:,\t]\s*(?P<value>\d{1,5})",
    r"(?P<name>.+)",
)
_NAME_COLUMNS = ("class", "name", "class name", "class names", "label")
_VALUE_COLUMNS = ("pixel value", "value", "id", "index", "class id")


@dataclass(frozen=True)
class NamedClass:
    name: str
    value: int | None = None  # None: its position in the list
    colour: int | None = None


@dataclass(frozen=True)
class ClassList:
    source: str  # where it came from, for messages
    classes: Sequence[NamedClass]
    paths: Sequence[Path] = ()

    def values(self, survey: Survey) -> dict[str, int]:
        """Return the value that stands for each class in these masks."""
        classes, present = self.classes, survey.pixels.keys() - {255}
        colours = {c.name: c.colour for c in classes if c.colour is not None}
        in_colour = any(value >= COLOUR for value in present)
        if colours and survey.indexed:
            index = {colour: n for n, colour in reversed(list(enumerate(survey.palette)))}
            found = {name: index[colour] for name, colour in colours.items() if colour in index}
            if present <= set(found.values()):
                return found
        elif colours and (in_colour or present <= set(colours.values())):
            return colours
        numbers = {c.name: n if c.value is None else c.value for n, c in enumerate(classes)}
        if in_colour:
            return {name: voc_colour(number) for name, number in numbers.items()}
        lacks_ground = classes[0].value is None and classes[0].name.lower() not in GROUND_NAMES
        if lacks_ground and max(present, default=0) == len(classes):
            return {"background": 0} | {name: number + 1 for name, number in numbers.items()}
        return numbers


def find_class_list(files: Sequence[File]) -> ClassList | None:
    """Find and read the list of classes. Copies in several folders must agree."""
    for name in FILE_NAMES:
        found = [(file, _read(file.path)) for file in files if file.path.name.lower() == name]
        if found := [(file, classes) for file, classes in found if classes]:
            first, longest = max(found, key=lambda pair: len(pair[1]))
            for file, classes in found:
                if classes != longest[: len(classes)]:
                    raise UnusableFile(file.path, f"lists other classes than {first.name}")
            return ClassList(first.name, longest, [file.path for file, _ in found])
    return None


def _read(path: Path) -> list[NamedClass]:
    rows = {".csv": _table_rows, ".json": _json_rows}.get(path.suffix.lower(), _text_rows)(path)
    classes: dict[str, NamedClass] = {}
    for line, row in rows:
        numbers = {key: row[key] for key in ("value", "r", "g", "b") if row.get(key)}
        if wrong := [
            cell for cell in numbers.values() if not re.fullmatch(r"\d{1,5}(\.0+)?", cell)
        ]:
            raise UnusableFile(path, f"line {line} has {wrong[0]!r:.40}, not a whole number")
        whole = {key: int(float(cell)) for key, cell in numbers.items()}
        value, name = whole.pop("value", None), class_name(row["name"])
        rgb = whole["r"] << 16 | whole["g"] << 8 | whole["b"] if len(whole) == 3 else None
        if name in classes:
            raise UnusableFile(path, f"line {line} names {name} a second time")
        classes[name] = NamedClass(name, value, None if rgb is None else colour_value(rgb))
    return list(classes.values())


def _text_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    """Parse a text file of class names and colours.

    A form counts only if every line has it, since a name may hold digits and commas.
    """
    lines = read_lines(path, MAX_SMALL_FILE_BYTES)
    lines = [(n, line) for n, line in lines if not line.startswith("#") and line != "__ignore__"]
    for form in _LINES:
        found = [(n, match.groupdict()) for n, line in lines if (match := re.fullmatch(form, line))]
        if len(found) == len(lines):
            break
        if _RGB in form and 2 * len(found) > len(lines):
            number, line = next(pair for pair in lines if not re.fullmatch(form, pair[1]))
            raise UnusableFile(path, f"line {number} is {line!r:.60}, not a name and its colour")
    return found


def _json_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    colours = read_json(path)
    if not isinstance(colours, dict) or not all(
        isinstance(c, list) and len(c) == 3 for c in colours.values()
    ):
        raise UnusableFile(path, "does not give each class its red, green and blue")
    if [0, 0, 0] not in colours.values() and "background" not in colours:
        colours = {"background": [0, 0, 0]} | colours
    return [
        (n, {"name": name, **dict(zip("rgb", map(str, colour), strict=True))})
        for n, (name, colour) in enumerate(colours.items(), 1)
    ]


def _table_rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    table = find_table(path, [_NAME_COLUMNS])
    if table is None:
        return []
    columns = {
        "name": table.column(*_NAME_COLUMNS),
        "value": table.column(*_VALUE_COLUMNS),
        **{name[0]: table.column(name[0], name) for name in ("red", "green", "blue")},
    }
    return [
        (line, {key: cells[column] for key, column in columns.items() if column is not None})
        for line, cells in table.rows
    ]


def is_ground(name: str) -> bool:
    """Check whether a class's name means the background."""
    return name == "0" or names_ground(name)


def names_ground(label: str) -> bool:
    return label.lower() in GROUND_NAMES


def names_void(label: str) -> bool:
    """Check whether a label marks a region to leave out, as labelme's `__ignore__` does."""
    return bool(_IGNORED_NAME.fullmatch(re.sub(r"[\W_]", "", label.lower())))
