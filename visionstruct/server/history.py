"""Undo and redo. Each step is a hidden file that holds the inverse of an operation."""

import json
from base64 import b64decode, b64encode
from typing import NamedTuple

from visionstruct.datasets.labelling.folder import DOCUMENTS, Files, LabelFolder
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.learning.editor import Conflict

HISTORY = ".history"
MOST_STEPS = 200  # the most steps that can be undone


class Change(NamedTuple):
    what: str  # the operation's kind
    images: list[str]
    files: Files
    classes: Settings | None = None  # the new classes, if they change


class History:
    def __init__(self, folder: LabelFolder) -> None:
        self.folder = folder
        self.steps = {
            way: sorted(f"{HISTORY}/{f.name}" for f in (folder.path / HISTORY).glob(f"*.{way}"))
            for way in ("undo", "redo")
        }

    def write(self, change: Change, now: Settings, more: Files, way: str | None = None) -> None:
        """Write a change and the files `more`, and store its inverse. `way` marks an undo or a
        redo.
        """
        back = "redo" if way == "undo" else "undo"
        last = self.steps[back][-1] if self.steps[back] else f"{HISTORY}/0.{back}"
        name = f"{HISTORY}/{int(last.split('/')[1].split('.')[0]) + 1:09}.{back}"
        inverse = {
            "what": change.what,
            "images": change.images,
            "files": _as_text(self.folder.read(change.files)),
            "expected": _as_text(change.files),
            "classes": change.classes and now.encoded().decode(),
        }
        spent = self.steps[way][-1:] if way else self.steps["redo"]
        spent = [*spent, *self.steps[back][: -MOST_STEPS + 1]]
        step = {name: json.dumps(inverse).encode()}
        self.folder.write({**more, **change.files, **step, **dict.fromkeys(spent)})
        self.steps = {k: [n for n in own if n not in spent] for k, own in self.steps.items()}
        self.steps[back].append(name)

    def next(self, way: str) -> Change | None:
        """Return the change that "undo" or "redo" would write. A step that no longer fits is
        dropped.
        """
        if not self.steps[way]:
            return None
        try:
            step = json.loads(self.folder.content(self.steps[way][-1]) or b"")
            expected = _as_bytes(step["expected"])
            labels = {k: v for k, v in expected.items() if not k.startswith(f"{DOCUMENTS}/")}
            if self.folder.read(labels) == labels:
                classes = step["classes"] and Settings.decoded(json.loads(step["classes"]))
                return Change(step["what"], step["images"], _as_bytes(step["files"]), classes)
            cause = "its labels have been changed outside the page"
        except (ValueError, KeyError, TypeError):
            cause = "its record is damaged"
        self.folder.write({self.steps[way].pop(): None})
        raise Conflict(f"cannot {way} that step, since {cause}; press again for the one before")


def _as_text(files: Files) -> dict[str, str | None]:
    return {name: None if own is None else b64encode(own).decode() for name, own in files.items()}


def _as_bytes(files: dict[str, str | None]) -> Files:
    return {name: None if own is None else b64decode(own) for name, own in files.items()}
