"""The entries that a format's reader finds, before any image is opened."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from visionstruct.datasets.boxes.objects import Annotation
from visionstruct.datasets.files.left_out import LeftOut
from visionstruct.datasets.files.pairing import Pairing
from visionstruct.datasets.files.text import class_name
from visionstruct.datasets.files.tree import File, split_of
from visionstruct.datasets.masks.class_lists import ClassList
from visionstruct.datasets.masks.shapes import Drawing

Note = str | LeftOut


@dataclass(frozen=True, eq=False)
class CocoImage:
    file: Path
    image: dict[str, Any]
    annotations: list[dict[str, Any]]
    categories: dict[int | str, str]  # names by id
    category_ids: dict[str, int | str]  # by name, as the file writes them


@dataclass(frozen=True, eq=False)
class Entry:
    """An image, with the location of its labels."""

    image: File
    split: str | None  # as its folder or its annotation file says
    label: str | None = None
    tags: tuple[str, ...] | None = None
    masks: tuple[Path, ...] = ()
    objects: Path | None = None  # a second mask, which numbers the objects
    annotation: Callable[[], Annotation] | None = None
    drawing: Callable[[], Drawing] | None = None
    coco: CocoImage | None = None  # for the ids that COCO results use
    source: File | None = None  # the file that holds its labels, unless they are masks
    fault: str | None = None  # why the entry is unusable, where the names alone show it
    unlabelled: bool = False  # whether its only fault is that it has no labels
    presumed_empty: bool = False  # whether it is taken as empty because it has no label file


@dataclass(eq=False)
class Listing:
    name: str
    entries: list[Entry]
    notes: list[Note] = field(default_factory=list)
    # The mask value of each drawn class, from 1.
    class_values: dict[str, int] = field(default_factory=dict)
    class_list: ClassList | None = None  # the names of the values in mask files
    numbered: bool = False  # whether the format says that its masks number objects
    # The images of each split that the format lists.
    split_lists: dict[str, list[File]] = field(default_factory=dict)
    # The class of each number in YOLO predictions.
    class_numbers: dict[int, str] = field(default_factory=dict)
    settings: list[Path] = field(default_factory=list)  # the files that name its classes

    @property
    def paths(self) -> set[Path]:
        """The path of every file that the listing uses, or names as left out."""
        files = [file for e in self.entries for file in (e.image, e.source) if file]
        files += [file for note in self.notes if isinstance(note, LeftOut) for file in note.files]
        masks = [path for e in self.entries for path in (*e.masks, e.objects) if path]
        names = self.class_list.paths if self.class_list else ()
        return {*(file.path for file in files), *masks, *self.settings, *names}


def unpaired_entry(image: File, pairing: Pairing, missing: str) -> Entry:
    fault = pairing.ambiguous.get(image, f"has no {missing}")
    return Entry(
        image, split_of(image.folders), fault=fault, unlabelled=image not in pairing.ambiguous
    )


def with_tags(entry: Entry, labels: Iterable[str], several: bool) -> Entry:
    """Attach image-level labels: as tags if there may be `several`, or else as the class."""
    tags = tuple(sorted(set(map(class_name, labels))))
    if several:
        return replace(entry, tags=tags)
    if len(tags) == 1:
        return replace(entry, label=tags[0])
    return replace(
        entry, fault=entry.fault or f"has {len(tags)} tags, and a class is one; see --tags"
    )
