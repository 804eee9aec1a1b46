"""Interpret an object's attributes in any format: its class, and flags such as `difficult`."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from visionstruct.datasets.files.text import Unclear, is_yes
from visionstruct.datasets.tables.sheets import plain

LABEL_COLUMNS = (
    *("label", "class", "class name", "label name", "labels", "category", "category name"),
    *("diagnosis", "dx", "species", "breed", "target", "class id", "label id", "category id"),
)
_VAGUE = "name", "object", "type"  # each may hold the class, or something unrelated
OBJECT_COLUMNS = (*LABEL_COLUMNS, *_VAGUE)
NO_COLUMN = "none"  # the value of --label-column for "no column"
UNNAMED = "object"  # the class of objects that have no label

DIFFICULT = frozenset({"difficult", "isdifficult"})
CROWD = frozenset({"iscrowd", "crowd", "isgroupof", "ignore", "ignored"})
# These attributes change neither an object's class nor its position, so they are ignored.
HARMLESS = frozenset(
    {"occluded", "isoccluded", "truncated", "istruncated", "isdepiction", "isinside", "pose"}
    | {"trackid", "keyframe", "area", "id", "index", "score", "probability", "depth"}
    | {"unfamiliar", "rescaled"}
)


class Flags(NamedTuple):
    difficult: bool
    crowd: bool
    oddities: list[str]  # a note for each attribute that is set but not read


def flags_of(attributes: Mapping[str, object]) -> Flags:
    on = {plain(name) for name, value in attributes.items() if is_yes(value)}
    unread = [
        f"objects with the attribute {name}, which is not read"
        for name, value in attributes.items()
        if value and value != "false" and plain(name) not in DIFFICULT | CROWD | HARMLESS
    ]
    return Flags(bool(on & DIFFICULT), bool(on & CROWD), unread)


def class_field(
    names: Collection[str],
    chosen: str | None,
    file: object,
    usual: Collection[str] = OBJECT_COLUMNS,
) -> str | None:
    """Pick the field that holds the class: the chosen one, one with a usual name, or the only one.

    Returns None if there is no such field.
    """
    by_plain = {plain(name): name for name in names}
    if chosen == NO_COLUMN or not (names or chosen):
        return None
    found = [
        by_plain[plain(name)] for name in ([chosen] if chosen else usual) if plain(name) in by_plain
    ]
    if found and (not found[1:] or plain(found[0]) not in _VAGUE):
        return found[0]
    if chosen:
        raise Unclear(f"{file} has no {chosen} for --label-column; it has {', '.join(names)}")
    if len(names) > 1:
        raise Unclear(
            f"{file}: any of {', '.join(found or names)} may hold the class; name one with "
            "--label-column"
        )
    return next(iter(names))
