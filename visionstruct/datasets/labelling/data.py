"""Read a folder that the page has labelled. Its labels replace older ones, image by image."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from visionstruct.datasets.boxes.sets import BoxSet
from visionstruct.datasets.data import Data
from visionstruct.datasets.files.tree import split_of
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.registry import Job, NoLabels, find_listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling import boxes, classes, masks
from visionstruct.datasets.labelling.folder import LabelFolder, State
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Sample, TaskName
from visionstruct.errors import DataError

_STORES: dict[str, Any] = {"classify": classes, "segment": masks, "localize": boxes}
# The options that the page's files depend on.
MEANINGS = "foreground", "classes", "void", "strokes", "tags"


def changed_flags(given: ReadOptions) -> dict[str, Any]:
    return {k: v for k, v in vars(given).items() if v != getattr(ReadOptions(), k)}


def open_labelled(task: TaskName, root: Path, given: ReadOptions) -> "LabelledData | None":
    """Open a folder with the page's labels. Returns None if the page has labelled nothing there."""
    folder = LabelFolder(root, task)
    if not ((settings := folder.settings()) and _STORES[task].states(folder)):
        return None
    return LabelledData(task, root, settings, given)


class LabelledData(Data):
    def __init__(self, task: TaskName, root: Path, settings: Settings, given: ReadOptions) -> None:
        self.folder, self.settings, self.store = LabelFolder(root, task), settings, _STORES[task]
        self.task, self.given = task, given
        self.own: dict[str, State] = {}
        stored: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in settings.reading.items()
        }
        other = {k: v for k, v in changed_flags(given).items() if v != stored.get(k)}
        plain = {name: value for name, value in other.items() if name not in MEANINGS}
        super().__init__(task, root, ReadOptions(**stored | plain))
        idle = {} if self.older else {"strokes": True, "classes": ("all",)}
        idle |= {"classes": ("all",)} if len(settings.classes) > 2 else {}
        for name in other.keys() - plain.keys():
            if other[name] != idle.get(name):
                raise DataError(
                    f"{root} has labels from the labelling page, which were made without this "
                    f"--{name}; leave it out, or move {self.folder.path} away to read only the "
                    "other labels"
                )
        self._has_masks = any(e.masks or e.drawing for e in self.older.values()) and self._has_masks

    def reread(self, names: Iterable[str]) -> None:
        """Update the state of these images from their files."""
        for name in names:
            state = self.store.state(self.folder, name)
            self.own.pop(name, None)
            if state:
                self.own[name] = "replaced" if self._is_replaced(name) else state

    def reread_all(self) -> None:
        self.own = self.store.states(self.folder)
        self.own |= dict.fromkeys(filter(self._is_replaced, self.own), "replaced")

    def state(self, name: str) -> State | None:
        if name in self.own or name not in self.older:
            return self.own.get(name)
        label = self.older[name].label
        if self._job == "classify" and label and not self.settings.adopted(label):
            return None
        return "started" if self.settings.reading.get("strokes") else "done"

    def teaches(self, name: str) -> bool:
        return self.state(name) in (("done", "started") if self.task == "segment" else ("done",))

    @property
    def options(self) -> ReadOptions:
        return self._options

    def image(self, name: str) -> ImageSource:
        if name in self.older and name not in self.own:
            return super()._sample(self.older[name], BoxSet(self._job), Oddities()).image
        return self._image(Entry(self.images[name], None), Oddities(), None)

    def sample(self, name: str, image: ImageSource | None = None) -> Sample:
        """Read the sample of a labelled image."""
        if name in self.own:
            return self.store.read(self.folder, self.settings, image or self.image(name))
        return self._sample(self.older[name], BoxSet(self._job), Oddities())

    def older_classes(self) -> list[str]:
        """List the classes of the folder's earlier labels, as far as they show without
        reading all."""
        if self.task == "segment" and self.older:
            mask = (
                super()._sample(next(iter(self.older.values())), BoxSet("segment"), Oddities()).mask
            )
            return list(mask.legend.values()) if isinstance(mask, Mask) else []
        found = ((entry.label, *(entry.tags or ())) for entry in self.older.values())
        return sorted({name for names in found for name in names if name})

    @cached_property
    def notes(self) -> list[str]:
        replaced = sorted(name for name, state in self.own.items() if state == "replaced")
        drafts = sum(not self.teaches(name) for name in self.own) - len(replaced)
        lost = sorted(self.own.keys() - self.images.keys())
        ignored = (
            "labels that the folder had before the page are ignored, as `label --no-existing` "
            f"asked; `visionstruct {self.task} label FOLDER --existing` brings them back"
        )
        return [
            *super().notes,
            *[f"images whose boxes were not accepted, left out: {drafts}"] * bool(drafts),
            *(f"labels whose image is gone: {len(lost)} (first: {name})" for name in lost[:1]),
            *(
                f"images that were replaced after they were labelled, left out: {len(replaced)} "
                f"(first: {name}); open them in the page to keep or clear their labels"
                for name in replaced[:1]
            ),
            *[ignored] * (not self.settings.existing),
        ]

    def _is_replaced(self, name: str) -> bool:
        with suppress(DataError):  # the error is reported when the image is opened
            journal = self.folder.journal
            return name in self.images and journal.is_replaced(name, self.images[name].path)
        return False

    def _find_listing(self, job: Job, sources: Sources) -> Listing:
        older = self._older_listing(job, sources)
        self.older = {e.image.name: e for e in older.entries if not e.unlabelled} if older else {}
        listed = [entry.image for entry in older.entries] if older else []
        # Where there are masks, only the listing can tell which pictures are images.
        masked = older and any(entry.masks for entry in older.entries)
        files = listed if masked else [*listed, *sources.photographs]
        self.images = {file.name: file for file in sorted(files, key=lambda file: file.name)}
        self.reread_all()
        self.splits_of = {name: split_of(file.folders) for name, file in self.images.items()}
        self.splits_of |= {name: entry.split for name, entry in self.older.items()}
        usual = "train" if any(self.splits_of.values()) else None
        entries = [
            Entry(file, self.splits_of[name] or usual) if name in self.own else self.older[name]
            for name, file in self.images.items()
            if self.teaches(name)
        ]
        if older and self.older:
            return replace(older, name=f"the labelling page, over {older.name}", entries=entries)
        return Listing("the labelling page", entries)

    def _older_listing(self, job: Job, sources: Sources) -> Listing | None:
        try:
            listing = find_listing(job, sources) if self.settings.existing else None
        except NoLabels:
            return None
        if listing and job == "classify":  # a single folder of images, or boxes, give no classes
            return listing if len({entry.label for entry in listing.entries} - {None}) > 1 else None
        return listing

    @cached_property
    def _mask_entries(self) -> list[Entry]:
        return list(self.older.values())

    def _sample(self, entry: Entry, boxes: BoxSet, oddities: Oddities) -> Sample:
        if entry.image.name in self.own:
            return self.sample(entry.image.name)
        sample = super()._sample(entry, boxes, oddities)
        return self.store.adopted(self._tagged(sample), self.settings)
