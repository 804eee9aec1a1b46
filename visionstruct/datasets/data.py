"""A data set of any format, whose splits are checked before any long work."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from visionstruct.datasets.boxes.points import with_reach
from visionstruct.datasets.boxes.sets import BoxSet, with_ignored_regions
from visionstruct.datasets.files.left_out import LeftOut, by_kind
from visionstruct.datasets.files.text import UnusableFile, look_alikes
from visionstruct.datasets.formats.coco import ids_of
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.registry import Job, find_listing
from visionstruct.datasets.formats.sources import Sources, gather
from visionstruct.datasets.images.opening import open_image
from visionstruct.datasets.images.source import ImageSource, Size
from visionstruct.datasets.masks.class_lists import names_void
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.masks.sets import DrawnMasks, PictureMasks
from visionstruct.datasets.masks.shapes import Drawing
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, Sample, TaskName, Unusable
from visionstruct.datasets.splits.lists import assign_splits
from visionstruct.datasets.splits.subsets import classes_of
from visionstruct.datasets.tables.tags import tags_of_mask
from visionstruct.errors import DataError


def list_unusable(unusable: Sequence[Unusable]) -> str:
    return "".join(f"\n  {item.file}: {item.cause}" for item in unusable)


class Data:
    """A data set with all its splits."""

    def __init__(self, task: TaskName, root: Path | None, options: ReadOptions) -> None:
        sources = gather(root, options)
        job: Job = "tags" if options.tags else "localize" if options.from_boxes else task
        self._job = job
        self._listing = self._find_listing(job, sources)
        self._has_masks = job == "segment" or any(
            entry.masks and not entry.annotation for entry in self._listing.entries
        )
        self._options = replace(options, classes=("all",)) if job == "tags" else options
        lists: TaskName = (
            "segment" if self._has_masks else "localize" if job == "localize" else task
        )
        self._entries, split_notes = assign_splits(lists, self._listing, sources.everything)
        if options.strokes:
            split_notes += self._leave_out_unpainted()
        self._listing.notes += [*split_notes, *sources.notes]
        used = {path.absolute() for path in self._listing.paths}
        files = dict.fromkeys([*sources.pictures, *sources.everything])
        unused = (file for file in files if file.path.absolute() not in used)
        kinds = (
            "pictures outside the data set's layout",
            "files that are not labels in this format",
        )
        self._listing.notes += by_kind(unused, *kinds)
        self._checked: dict[str | None, tuple[Dataset, Oddities]] = {}
        self.task = task
        self.name = sources.folder.resolve().name
        self.layout = self._listing.name
        self.splits = tuple(split for split in self._entries if split is not None)

    def for_training(self, split: str | None = None) -> Dataset:
        return self._load_default(split, ("train", "trainval"))

    def for_evaluation(self, split: str | None = None) -> Dataset:
        return self._load_default(split, ("test", "val"))

    def load(self, split: str | None) -> Dataset:
        """Read one split, or with None all the data.

        An unusable file is an error, unless `skip_bad`.
        """
        dataset = self.check(split)
        where = f"{self.name} ({split})" if split else self.name
        listing = list_unusable(dataset.unusable)
        if not dataset.samples:
            raise DataError(f"{where} has no usable images{':' if listing else ''}{listing}")
        if dataset.unusable and not self._options.skip_bad:
            raise DataError(f"{where} has unusable files; --skip-bad leaves them out:{listing}")
        return dataset

    def check(self, split: str | None) -> Dataset:
        """Read a split as `load` does, but only list the unusable files."""
        if split not in self._checked:
            self._checked[split] = self._check(split)
        return self._checked[split][0]

    def oddities(self, split: str | None) -> Oddities:
        """Return the odd labels that were found in this split."""
        self.check(split)
        return self._checked[split][1]

    def named(self, names: Collection[str]) -> list[Sample]:
        """Read the usable images with these names, of any split, without checking the others."""
        samples = []
        for entry in (entry for entry in self._all_entries if entry.image.name in names):
            with suppress(UnusableFile):
                samples.append(self._sample(entry, BoxSet(self._job), Oddities()))
        return samples

    @cached_property
    def notes(self) -> list[str]:
        """The notes on what was inferred about the data as a whole."""
        return [*map(str, self._listing.notes), *(self._masks.notes if self._has_masks else [])]

    @property
    def left_out(self) -> list[LeftOut]:
        return [note for note in self._listing.notes if isinstance(note, LeftOut)]

    @property
    def presumed_empty(self) -> set[str]:
        """The images that count as holding no objects only because they have no label file."""
        return {entry.image.name for entry in self._all_entries if entry.presumed_empty}

    @property
    def mask_convention(self) -> str | None:
        if not self._has_masks or self._options.tags:
            return None
        numbered = "they number" if self._masks.convention.numbered else "they do not number"
        return f"{self._masks.describe()}; {numbered} objects"

    def _find_listing(self, job: Job, sources: Sources) -> Listing:
        return find_listing(job, sources)

    def _leave_out_unpainted(self) -> list[str]:
        count = sum(entry.unlabelled for entry in self._listing.entries)
        for split, entries in self._entries.items():
            self._entries[split] = [entry for entry in entries if not entry.unlabelled]
        return [f"images without strokes, left out: {count:,}"] if count else []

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
        drawn = any(entry.drawing for entry in (*self._listing.entries, *self._mask_entries))
        kind = DrawnMasks if drawn else PictureMasks
        return kind(self._listing, self._mask_entries, self._options)

    @cached_property
    def _mask_entries(self) -> list[Entry]:
        return self._all_entries

    def _check(self, split: str | None, resized: bool = False) -> tuple[Dataset, Oddities]:
        if split is not None and split not in self.splits:
            raise self._no_such_split(split)
        convention = self.mask_convention
        notes = [*self.notes, f"masks: {convention}"] if convention else self.notes
        entries = self._all_entries if split is None else self._entries[split]
        samples, unusable, oddities = [], [], Oddities()
        boxes = BoxSet(self._job, resized or self._options.box_size == "stated")
        for entry in entries:
            oddities.image = entry.image.name
            try:
                sample = self._sample(entry, boxes, oddities)
                samples.append(self._tagged(sample))
            except UnusableFile as fault:
                unusable.append(Unusable(fault.file, fault.cause))
        if not (resized or self._options.box_size) and boxes.were_resized():
            return self._check(split, resized=True)
        samples, oddities.image = with_ignored_regions(samples), None
        if any(sample.objects and sample.objects.reach for sample in samples):
            samples = self._with_reach(samples)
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
            has_oddities=bool(oddities.notes() or unusable),
        )
        return dataset, oddities

    def _with_reach(self, samples: list[Sample]) -> list[Sample]:
        if self.task != "localize" and not self._options.tags:
            raise DataError(
                f"each label of {self.name} is a point, which has no size; count them with "
                "`visionstruct localize`"
            )
        boxed = [sample for sample in samples if sample.objects]
        truths = with_reach([s.objects for s in boxed if s.objects], [s.image for s in boxed])
        return [replace(s, objects=own) for s, own in zip(boxed, truths, strict=True)]

    def _sample(self, entry: Entry, boxes: BoxSet, oddities: Oddities) -> Sample:
        if entry.fault:
            raise UnusableFile(entry.image.path, entry.fault)
        if self._has_masks:
            return self._masks.sample(entry, partial(self._image, entry, oddities), oddities)
        if read := entry.annotation or entry.drawing:
            found = read()
            annotation = found.annotation() if isinstance(found, Drawing) else found
            image = self._image(entry, oddities, annotation.size)
            objects = boxes.objects(annotation, image.size, oddities)
            for kind in annotation.oddities:
                oddities.add(kind, entry.image.name)
            if self._options.from_boxes and self._options.foreground:
                chosen = ",".join(self._options.foreground).split(",")
                objects = objects.of_classes([*chosen, *filter(names_void, objects.labels)])
            return Sample(image, objects=objects, tags=entry.tags)
        return Sample(self._image(entry, oddities, None), label=entry.label, tags=entry.tags)

    def _image(self, entry: Entry, oddities: Oddities, labelled_size: Size | None) -> ImageSource:
        file, options = entry.image, self._options
        image = open_image(file.path, file.name, options.exif, labelled_size, options.stack)
        if not image.upright and self._options.exif == "auto":
            kind = "images read without their EXIF rotation to fit their labels (see --exif)"
            oddities.add(kind, image.name)
        return image

    def _tagged(self, sample: Sample) -> Sample:
        """Derive a sample's tags, for --tags.

        Boxes are kept, since a difficult one is not scored.
        """
        if not self._options.tags:
            return sample
        tags = sample.tags or ()
        if isinstance(sample.mask, Mask):
            tags = tags_of_mask(sample.mask)
        elif sample.objects:
            tags = tuple(sorted({*tags, *sample.objects.labels}))
        elif sample.label is not None:
            tags = (sample.label,)
        return Sample(sample.image, objects=sample.objects, tags=tags)
