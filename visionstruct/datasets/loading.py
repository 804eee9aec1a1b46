"""Opening a data set of any format, and checking a split before any long work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from visionstruct.datasets.boxes import checked_objects
from visionstruct.datasets.formats.coco import ids_of
from visionstruct.datasets.formats.listing import Entry
from visionstruct.datasets.formats.registry import find_listing
from visionstruct.datasets.formats.sources import gather
from visionstruct.datasets.images import ImageSource, Size, open_image
from visionstruct.datasets.mask_sets import DrawnMasks, PictureMasks
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, Sample, TaskName, Unusable
from visionstruct.datasets.shapes import Drawing
from visionstruct.datasets.split_lists import assign_splits
from visionstruct.datasets.splits import classes_of, count_shared_files
from visionstruct.datasets.text import UnusableFile, look_alikes
from visionstruct.errors import DataError


def open_data(task: TaskName, root: Path | None, options: ReadOptions | None = None) -> "Data":
    """Find the format and the splits. Images are checked only when a split is loaded."""
    return Data(task, None if root is None else Path(root), options or ReadOptions())


def list_unusable(unusable: Sequence[Unusable]) -> str:
    return "".join(f"\n  {item.file}: {item.cause}" for item in unusable)


class Data:
    """A data set with all its splits."""

    def __init__(self, task: TaskName, root: Path | None, options: ReadOptions) -> None:
        sources = gather(root, options)
        self._options = options
        self._listing = find_listing(task, sources)
        self._entries, split_notes = assign_splits(task, self._listing, sources.everything)
        self._listing.notes += split_notes + sources.notes
        self._checked: dict[str | None, tuple[Dataset, list[str]]] = {}
        self.task = task
        self.name = sources.folder.resolve().name
        self.layout = self._listing.name
        self.splits = tuple(split for split in self._entries if split is not None)

    def for_training(self, split: str | None = None) -> Dataset:
        return self._load_default(split, ("train", "trainval"))

    def for_evaluation(self, split: str | None = None) -> Dataset:
        return self._load_default(split, ("test", "val"))

    def load(self, split: str | None) -> Dataset:
        """One split, or with None all the data. Unusable files stop it, unless `skip_bad`."""
        dataset = self.check(split)
        where = f"{self.name} ({split})" if split else self.name
        listing = list_unusable(dataset.unusable)
        if not dataset.samples:
            raise DataError(f"{where} has no usable images{':' if listing else ''}{listing}")
        if dataset.unusable and not self._options.skip_bad:
            raise DataError(f"{where} has unusable files; --skip-bad leaves them out:{listing}")
        return dataset

    def check(self, split: str | None) -> Dataset:
        """As `load`, but unusable files are only listed in the result."""
        if split not in self._checked:
            self._checked[split] = self._check(split)
        return self._checked[split][0]

    def oddities(self, split: str | None) -> list[str]:
        """The notes that concern this split alone."""
        self.check(split)
        return self._checked[split][1]

    def count_shared(self, first: str | None, second: str | None) -> int:
        """How many files of `second` are in `first` too, by content. An unknown split has none."""
        paths = [
            [entry.image.path for entry in self._entries.get(split, []) if not entry.fault]
            for split in (first, second)
        ]
        return count_shared_files(*paths)

    @cached_property
    def notes(self) -> list[str]:
        """What was inferred about the data as a whole."""
        return self._listing.notes + (self._masks.notes if self.task == "segment" else [])

    @property
    def mask_convention(self) -> str | None:
        if self.task != "segment":
            return None
        numbered = "they number" if self._masks.convention.numbered else "they do not number"
        return f"{self._masks.describe()}; {numbered} objects"

    def _load_default(self, split: str | None, defaults: tuple[str, ...]) -> Dataset:
        if split is not None or not self.splits:
            return self.load(split)
        if default := next((name for name in defaults if name in self.splits), None):
            return self.load(default)
        if len(self.splits) > 1:
            raise self._no_such_split(" or ".join(defaults))
        dataset = self.load(self.splits[0])
        return replace(dataset, notes=(*dataset.notes, f"{dataset.split} is the only split"))

    def _no_such_split(self, split: str) -> DataError:
        remedy = f"--split takes {', '.join(self.splits)}" if self.splits else "leave out --split"
        return DataError(f"{self.name} has no split {split}; {remedy}")

    @cached_property
    def _all_entries(self) -> list[Entry]:
        return list(dict.fromkeys(e for entries in self._entries.values() for e in entries))

    @cached_property
    def _masks(self) -> DrawnMasks | PictureMasks:
        drawn = any(entry.drawing for entry in self._listing.entries)
        kind = DrawnMasks if drawn else PictureMasks
        return kind(self._listing, self._all_entries, self._options)

    def _check(self, split: str | None) -> tuple[Dataset, list[str]]:
        if split is not None and split not in self.splits:
            raise self._no_such_split(split)
        convention = self.mask_convention
        notes = [*self.notes, f"masks: {convention}"] if convention else self.notes
        entries = self._all_entries if split is None else self._entries[split]
        samples, unusable, oddities = [], [], Oddities()
        for entry in entries:
            try:
                samples.append(self._sample(entry, oddities))
            except UnusableFile as fault:
                unusable.append(Unusable(fault.file, fault.cause))
        for first, second in look_alikes(classes_of(samples)):
            oddities.add("classes whose names look alike, kept apart", f"{first} and {second}")
        dataset = Dataset(
            task=self.task,
            name=self.name,
            layout=self.layout,
            split=split,
            samples=tuple(samples),
            classes=classes_of(samples),
            notes=(*notes, *oddities.notes()),
            unusable=tuple(unusable),
            coco_ids=ids_of(entries),
            class_numbers=self._listing.class_numbers or None,
        )
        return dataset, oddities.notes()

    def _sample(self, entry: Entry, oddities: Oddities) -> Sample:
        if entry.fault:
            raise UnusableFile(entry.image.path, entry.fault)
        if self.task == "segment":
            return self._masks.sample(entry, partial(self._image, entry, oddities), oddities)
        if read := entry.annotation or entry.drawing:
            found = read()
            annotation = found.annotation() if isinstance(found, Drawing) else found
            image = self._image(entry, oddities, annotation.size)
            objects = checked_objects(annotation, image.size, oddities)
            for kind in annotation.oddities:
                oddities.add(kind, entry.image.name)
            if annotation.size not in (None, image.size):
                kind = "annotations that state another size than their image, whose own is used"
                oddities.add(kind, entry.image.name)
            return Sample(image, objects=objects)
        return Sample(self._image(entry, oddities, None), label=entry.label)

    def _image(self, entry: Entry, oddities: Oddities, labelled_size: Size | None) -> ImageSource:
        file, options = entry.image, self._options
        image = open_image(file.path, file.name, options.exif, labelled_size, options.stack)
        if not image.upright and self._options.exif == "auto":
            kind = "images read without their EXIF rotation to fit their labels (see --exif)"
            oddities.add(kind, image.name)
        return image
