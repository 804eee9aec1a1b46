"""The further fields of an object, in any format: which hold its class, and which flag it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from visionstruct.datasets.files.text import Unclear, is_yes
from visionstruct.datasets.tables.sheets import plain

LABEL_COLUMNS = (
    *("label", "class", "class name", "label name", "labels", "category", "category name"),
    *("diagnosis", "dx", "species", "breed", "target", "class id", "label id", "category id"),
)
_VAGUE = "name", "object", "type"  # each may hold the class, or something else
OBJECT_COLUMNS = (*LABEL_COLUMNS, *_VAGUE)
NO_COLUMN = "none"  # as --label-column takes it
UNNAMED = "object"  # the class of objects that are given none

DIFFICULT = frozenset({"difficult", "isdifficult"})
CROWD = frozenset({"iscrowd", "crowd", "isgroupof", "ignore", "ignored"})
# These describe an object, and change neither its class nor its place.
HARMLESS = frozenset(
    {"occluded", "isoccluded", "truncated", "istruncated", "isdepiction", "isinside", "pose"}
    | {"trackid", "keyframe", "area", "id", "index", "score", "probability", "depth"}
    | {"unfamiliar", "rescaled"}
)


class Flags(NamedTuple):
    difficult: bool
    crowd: bool
    oddities: list[str]  # one for each attribute that is set and not read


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
    """The one that was chosen, or has a usual name, or is the only one. None if there is none."""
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
