"""The one owner of a folder's labels. It applies operations, and describes documents."""

import hashlib
import threading
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from visionstruct.datasets.files.tree import list_files
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.folder import SETTINGS, Files
from visionstruct.datasets.labelling.journal import Stamp, stamp_of
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.records import Sample
from visionstruct.datasets.splits.subsets import classes_of
from visionstruct.errors import DataError
from visionstruct.learning.editor import Conflict, Json
from visionstruct.learning.task import Task
from visionstruct.report.palette import ON_PHOTOS
from visionstruct.server.history import Change, History

ON_CLASSES = "add", "rename", "recolour", "merge", "drop"
# The least time between scans of the folder, and the largest share of the time spent on them.
WATCH_SECONDS, WATCH_SHARE = 2.0, 0.03
_LETTERS = {None: "n", "started": "s", "done": "d", "replaced": "r"}


class Labels:
    def __init__(self, task: Task, root: Path, data: LabelledData) -> None:
        self.task, self.root = task, root
        self.lock = threading.RLock()
        self.history = History(data.folder)
        # The revision starts from the clock, so that a page can order replies across restarts.
        self.revision = time.time_ns() // 1000
        # Each listener gets the images whose labels changed, or an empty list if any may have.
        self.listeners: list[Callable[[Sequence[str]], None]] = []
        self.trouble: str | None = None  # an error about the folder as a whole
        self.pictures: dict[str, str] = {}  # picture key to image name
        self._open(data, _listing(root), ())

    @property
    def settings(self) -> Settings:
        return self.data.settings

    @property
    def version(self) -> str:
        """A version that changes with any label, class or image, and survives a restart."""
        return f"{self.data.folder.journal.last} {self.listing}"

    def state(self, listing: object) -> Json:
        """Return the classes and each image's state, and the names if `listing` is old."""
        with self.lock:
            return {
                "revision": self.revision,
                "listing": self.listing,
                **({} if listing == self.listing else {"names": list(self._states)}),
                "states": "".join(self._states.values()),
                "classes": list(map(vars, self.settings.classes)),
                "last_class": self.settings.last_id,
                "objects": self.settings.objects,
                "trouble": self.trouble,
                **{way: bool(steps) for way, steps in self.history.steps.items()},
            }

    def sample(self, name: str) -> Sample | None:
        """Return an image's labels, and add any class that another tool's files have introduced."""
        with self.lock:
            if sample := self.editor.sample(name):
                self.discover(classes_of([sample]))
            return sample

    def document(self, name: str) -> Json:
        with self.lock:
            state, known = self.data.state(name), dict[str, object]()
            try:
                known["picture"] = self.picture(name)
                image = self.editor.image(name)
                self.sample(name)
                names = image.bands.names[: image.bands.opaque]
                known |= self.editor.document(name) | {"size": image.size}
                known["channels"] = [own or str(n) for n, own in enumerate(names, 1)]
            except DataError as error:
                known |= {"items": [], "fault": str(error), "own": name in self.data.own}
            marks = {"done": state == "done", "replaced": state == "replaced"}
            return known | marks | {"revision": self.revision}

    def picture(self, name: str) -> str:
        """Return a key for the picture that this file holds now."""
        if name not in self.data.images:
            raise Conflict(f"{name} is no longer in the folder")
        digest = self.editor.digest(name)
        if self._digests.setdefault(name, digest) != digest:  # replaced since `watch` looked
            self._reopen(_listing(self.root))
        own = f"{name} {digest}".encode(errors="backslashreplace")
        self.pictures[key := hashlib.sha256(own).hexdigest()[:20]] = name
        return key

    def apply(self, operation: Json) -> Json:
        """Apply an operation once, however often it is sent, and name what it changed."""
        id, kind = str(operation["id"]), operation["kind"]
        with self.lock:
            if id in self.data.folder.journal.applied:
                return {"what": kind, "images": operation.get("images", [])}
            try:
                way = kind if kind in self.history.steps else None
                change = self.history.next(way) if way else self._change(operation)
                if change:
                    self._write(change, way)
            except Exception:
                self.editor.forget()
                raise
            names = [name for name in change.images if name in self._states] if change else []
            fresh = names if kind == "keep" else [n for n in names if n not in self.data.own]
            self.data.folder.journal.add(id, {} if way else self._stamps(fresh))
            self._changed(None if change and change.classes else names)
            return {"what": change and change.what, "images": names}

    def configure(self, settings: Settings) -> None:
        """Save new settings, without making a step of Undo."""
        with self.lock:
            self.data.folder.write({SETTINGS: settings.encoded()})
            self.data.settings = settings
            self.editor.forget()
            self.revision += 1

    def discover(self, names: Iterable[str]) -> None:
        if (settings := with_classes(self.settings, names)) is not self.settings:
            self.configure(settings)

    def watch(self) -> None:
        """Follow the images as they are added, renamed, replaced and deleted.

        This never returns.
        """
        while True:
            started = time.thread_time()
            try:
                if (listing := _listing(self.root)) != self.listing:
                    self._reopen(listing)
                self._stamp_the_rest()
                self.trouble = None
            except (DataError, OSError) as error:
                self.trouble = f"The folder has changed, and cannot be read: {error}"
            time.sleep(max(WATCH_SECONDS, (time.thread_time() - started) / WATCH_SHARE))

    def _change(self, operation: Json) -> Change:
        kind = operation["kind"]
        if kind in ON_CLASSES:
            settings = _reclassed(self.settings, operation)
            return Change(kind, [], self.editor.reclassed(settings), settings)
        names = list(operation["images"])
        for name, seen in zip(names, operation["pictures"], strict=True):
            if self.picture(name) != seen:
                raise Conflict(f"{name} was replaced on disk, so that edit was not made")
            if self.data.state(name) == "replaced" and kind not in ("keep", "clear"):
                raise Conflict(f"{name} was replaced on disk; first keep or clear its labels")
        if kind in ("keep", "clear"):
            self.editor.forget()
            files = [file for name in names for file in self.data.store.files_of(name)]
            return Change(kind, names, dict.fromkeys(files if kind == "clear" else ()))
        # Write the proposal apart from the operation, so that Undo leaves it.
        self.data.folder.write(self.editor.pinned(operation))
        return Change(kind, names, self.editor.applied(operation))

    def _write(self, change: Change, way: str | None) -> None:
        settings, more = self.settings, dict[str, bytes | None]()
        if new := change.classes:
            last = max(new.last_id, settings.last_id)
            settings = replace(settings, classes=new.classes, removed=new.removed, last_id=last)
            more[SETTINGS] = settings.encoded()
        if way or settings != self.settings or self.data.folder.read(change.files) != change.files:
            self.history.write(change, self.settings, more, way)
        self.data.settings = settings
        if way or new:
            self.editor.forget()

    def _changed(self, names: Sequence[str] | None) -> None:
        """Update the state of these images, or with None of all, and tell the listeners."""
        taught = [name for name in names or () if self.data.teaches(name)]
        self.data.reread(names or ())
        if names is None:
            self.data.reread_all()
        for name in self._states if names is None else names:
            self._states[name] = _LETTERS[self.data.state(name)]
        self.revision += 1
        if names is None or taught or any(map(self.data.teaches, names)):
            self._tell(names or ())

    def _tell(self, names: Sequence[str]) -> None:
        for listener in self.listeners:
            listener(names)

    def _reopen(self, listing: str) -> None:
        data = LabelledData(self.task.name, self.root, self.settings, self.data.given)
        with self.lock:  # listing a large folder takes seconds, in which edits have gone on
            data.folder, data.settings = self.data.folder, self.settings
            data.reread_all()
            self._open(data, listing, self._states)
            self.revision += 1
            self._tell(())

    def _open(self, data: LabelledData, listing: str, known: Container[str]) -> None:
        self.data, self.editor, self.listing = data, self.task.editor()(data), listing
        self._digests: dict[str, str] = {}
        self._follow_renames(known)
        self.discover(data.older_classes())
        self._states = {name: _LETTERS[data.state(name)] for name in data.images}

    def _follow_renames(self, known: Container[str]) -> None:
        """Move the labels of a missing image to a new file with the same content."""
        data, folder = self.data, self.data.folder
        stamps = folder.journal.stamps
        lost = {stamps[n].digest: n for n in data.own.keys() - data.images.keys() if n in stamps}
        sizes = {stamps[name].size for name in lost.values()}
        for name, file in data.images.items() if lost else ():
            if name in known or data.state(name) or file.path.stat().st_size not in sizes:
                continue
            if old := lost.pop((stamp := stamp_of(file.path)).digest, None):
                contents = folder.read(data.store.files_of(old))
                pairs = zip(data.store.files_of(name), contents.values(), strict=True)
                moved: Files = {new: own and data.store.moved(own, name) for new, own in pairs}
                folder.write({**moved, **dict.fromkeys(contents)})
                folder.journal.add(None, {name: stamp})
                data.reread([old, name])

    def _stamp_the_rest(self) -> None:
        """Record the picture of each label that has none on record."""
        with self.lock:
            journal = self.data.folder.journal
            names = (self.data.own.keys() - journal.stamps.keys()) & self.data.images.keys()
        if stamps := self._stamps(names):
            with self.lock:
                journal.add(None, {k: v for k, v in stamps.items() if k not in journal.stamps})

    def _stamps(self, names: Iterable[str]) -> dict[str, Stamp]:
        found = {}
        for name in names:
            with suppress(DataError):
                found[name] = stamp_of(self.data.images[name].path)
        return found


def with_classes(settings: Settings, names: Iterable[str]) -> Settings:
    for name in names:
        if (new := settings.named(name)) and new not in settings.ids:
            settings = _added(settings, new)
    return settings


def _added(settings: Settings, name: str) -> Settings:
    taken = [one.colour for one in settings.classes]
    return settings.added(name, min(ON_PHOTOS, key=taken.count))


def _reclassed(settings: Settings, operation: Json) -> Settings:
    kind, old = operation["kind"], settings.by_id(operation["class"])
    if kind == "add":
        if operation["class"] != settings.last_id + 1:
            raise Conflict("the classes have changed meanwhile; add this one again")
        return _added(settings, settings.free_name(operation["name"]))
    into = settings.by_id(operation["into"]) if kind == "merge" else old
    if not (old and into):
        raise Conflict("that class has been removed")
    if kind == "rename":
        return settings.renamed(old, settings.free_name(operation["name"]))
    if kind == "recolour":
        return settings.recoloured(old, operation["colour"])
    if kind == "merge":
        return settings if into == old else settings.merged(old, into)
    return settings.without(old)


def _listing(root: Path) -> str:
    """Hash the name, the size and the time of every file in the folder."""
    digest = hashlib.sha256()
    for file in list_files(root):
        with suppress(OSError):
            status = file.path.stat()
            digest.update(f"{file.name!a} {status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()[:16]
