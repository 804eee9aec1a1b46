"""The page's classes and options, with the history of renamed and merged classes."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from visionstruct.datasets.files.text import class_name
from visionstruct.errors import DataError

MOST_CLASSES = 254  # a mask's file has 8 bits


@dataclass(frozen=True)
class LabelClass:
    name: str
    colour: str
    id: int  # the value in mask files; never reused
    was: Sequence[str] = ()  # its earlier names, which another tool's labels may have
    merged: Sequence[int] = ()  # the ids of the classes that were merged into it


@dataclass(frozen=True)
class Settings:
    classes: Sequence[LabelClass] = ()
    reading: dict[str, Any] = field(default_factory=dict)  # the reading options that the data needs
    existing: bool = True  # whether labels from other tools count
    objects: bool = False  # whether accepted masks number their objects
    removed: Sequence[str] = ()  # the names of removed classes
    last_id: int = 0

    @classmethod
    def decoded(cls, stated: dict[str, Any]) -> "Settings":
        """Parse settings.json. A class with no id has its place in the list, from 1."""
        classes = [LabelClass(**{"id": n} | own) for n, own in enumerate(stated["classes"], 1)]
        fields: dict[str, Any] = {"last_id": len(classes), **stated, "classes": classes}
        return cls(**fields)

    def encoded(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    @property
    def ids(self) -> dict[str, int]:
        return {one.name: one.id for one in self.classes}

    def by_id(self, id: object) -> LabelClass | None:
        """Return that class, or the one that it was merged into, or None if it was removed."""
        return next((one for one in self.classes if id == one.id or id in one.merged), None)

    def named(self, name: str) -> str | None:
        """Return the current name of a class in the page's own files, or None if it was removed."""
        return name if any(name == one.name for one in self.classes) else self.adopted(name)

    def adopted(self, name: str) -> str | None:
        """Return the current name of a class in another tool's labels, or None if it was removed.

        Those labels are older than the page's, so they never mean a new class that reuses a name.
        """
        found = next((one.name for one in self.classes if name in one.was), None)
        return found or (None if name in self.removed else name)

    def added(self, name: str, colour: str) -> "Settings":
        if len(self.classes) >= MOST_CLASSES:
            raise DataError(f"the page takes up to {MOST_CLASSES} classes")
        new = LabelClass(name, colour, self.last_id + 1)
        return replace(self, classes=[*self.classes, new], last_id=new.id)

    def renamed(self, old: LabelClass, name: str) -> "Settings":
        was = sorted({*self._names_of(old)} - {name})
        return self._with(old, replace(old, name=name, was=was))

    def recoloured(self, old: LabelClass, colour: str) -> "Settings":
        if not re.fullmatch("#[0-9a-f]{6}", colour):
            raise DataError("a colour is written #rrggbb")
        return self._with(old, replace(old, colour=colour))

    def merged(self, old: LabelClass, into: LabelClass) -> "Settings":
        was = sorted({*into.was, *self._names_of(old)} - {into.name})
        grown = replace(into, was=was, merged=[*into.merged, old.id, *old.merged])
        return self._with(into, grown)._with(old, None)

    def without(self, old: LabelClass) -> "Settings":
        return replace(self._with(old, None), removed=[*self.removed, *self._names_of(old)])

    def free_name(self, typed: str) -> str:
        """Normalise and check the name of a new or renamed class."""
        name = class_name(typed)
        if not name or ";" in name or len(name) > 100 or not name.isprintable():
            raise DataError("a class needs a name of up to 100 letters, without a semicolon")
        if name in self.ids:
            raise DataError(f"there is a class {name} already; choose another name, or merge them")
        return name

    def _names_of(self, old: LabelClass) -> list[str]:
        """List the names in other tools' labels that stand for a class."""
        return [*old.was, *[old.name] * (self.adopted(old.name) == old.name)]

    def _with(self, old: LabelClass, new: LabelClass | None) -> "Settings":
        classes = (new if one.id == old.id else one for one in self.classes)
        return replace(self, classes=list(filter(None, classes)))
