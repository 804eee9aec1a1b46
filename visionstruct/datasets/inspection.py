"""Summarise a data set as it will be read, before any training."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from visionstruct.datasets.files.left_out import LeftOut
from visionstruct.datasets.images.ranges import conformed, learn_intensities
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.masks.mask import Mask
from visionstruct.datasets.oddities import Place
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset, TaskName, Unusable
from visionstruct.datasets.splits.groups import find_groups
from visionstruct.errors import DataError

_SHARED = "files in both {} and {}"
_COPIES = "copies or near copies of another image"
_CROSSING = "images of {1} with a copy or a near copy in {0}"
_NAMED = 6  # the most duplicates that the terminal names


@dataclass(frozen=True, eq=False)
class Inspection:
    task: TaskName
    name: str
    layout: str
    datasets: tuple[Dataset, ...]  # one per split, or one whose `split` is None
    mask_convention: str | None  # in words; None unless the task is segment
    notes: tuple[str, ...]  # what was inferred, and each kind of oddity with its count
    unusable: tuple[Unusable, ...]
    duplicates: dict[tuple[str, str], int]  # the number of files that each pair of splits shares
    missing_classes: dict[str, tuple[str, ...]]  # by split: classes that only other splits hold
    channels: str  # in words
    range: str
    # The images with each kind of oddity.
    oddities: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # The positions of each image's odd boxes.
    places: dict[str, list[Place]] = field(default_factory=dict)
    left_out: tuple[LeftOut, ...] = ()

    @property
    def copies(self) -> dict[str, int]:
        """The number of images that have a copy or near copy: anywhere, and in another split."""
        splits = [dataset.split for dataset in self.datasets]
        kinds = [_COPIES, *(_CROSSING.format(*pair) for pair in combinations(splits, 2))]
        return {kind: len(self.oddities[kind]) for kind in kinds if kind in self.oddities}

    def lines(self) -> list[str]:
        """Format the findings as plain text for the terminal."""
        lines = [f"Data: {self.name}", f"Format: {self.layout}"]
        lines += [f"Channels: {self.channels}", f"Range: {self.range}"]
        if self.mask_convention:
            lines.append(f"Masks: {self.mask_convention}")
        for dataset in self.datasets:
            counts = class_counts(dataset)
            title = f"Split {dataset.split}" if dataset.split else "No splits"
            summary = f"{title}: {_counted(len(dataset.samples), 'image', 'images')}"
            if any(sample.objects and sample.tags is None for sample in dataset.samples):
                summary += f", {_counted(sum(counts.values()), 'object', 'objects')}"
            if counts:
                summary += f", {_counted(len(counts), 'class', 'classes')}"
            lines.append(summary)
            lines += [f"  {label}: {count}" for label, count in counts.items()]
        for split, classes in self.missing_classes.items():
            lines.append(f"Split {split} lacks these classes: {', '.join(classes)}")
        for (first, second), count in self.duplicates.items():
            lines.append(f"Files of {second} that are also in {first}: {count}")
            names = self.oddities.get(_SHARED.format(first, second), ())
            lines += [f"  {name}" for name in names[:_NAMED]] + ["  …"] * bool(names[_NAMED:])
        lines += [f"{kind[0].upper()}{kind[1:]}: {count:,}" for kind, count in self.copies.items()]
        lines += [f"Note: {note}" for note in self.notes]
        lines.append(f"Unusable files: {len(self.unusable) or 'none'}")
        return lines + [f"  {item.file}: {item.cause}" for item in self.unusable]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


@lru_cache(maxsize=4)  # the terminal and the page both need it, and masks are slow to read
def class_counts(dataset: Dataset) -> dict[str, int]:
    """Count the images that hold each class or, for data with boxes, the objects of each class."""
    counts: Counter[str] = Counter()
    for sample in dataset.samples:
        if sample.tags is not None:
            counts.update(sample.tags)
        elif sample.label is not None:
            counts[sample.label] += 1
        elif sample.objects is not None:
            crowd = sample.objects.crowd  # a crowd region is not an object
            counts.update(
                a for n, a in enumerate(sample.objects.labels) if crowd is None or not crowd[n]
            )
        elif dataset.classes and isinstance(sample.mask, Mask):
            legend, values = sample.mask.legend, np.unique(sample.mask.labels()).tolist()
            counts.update(legend[value] for value in values if value in legend)
    return {name: counts[name] for name in dataset.classes if counts[name]}


def inspect_data(
    task: TaskName, root: Path | None, options: ReadOptions | None = None
) -> Inspection:
    """Check every split. Unusable files are listed, not raised."""
    data = open_data(task, root, options)
    datasets = [data.check(split) for split in data.splits] or [data.check(None)]
    datasets, channels, ranges = _with_intensities(datasets)
    classes = {label for dataset in datasets for label in dataset.classes}
    lacking = {str(d.split): tuple(sorted(classes - set(class_counts(d)))) for d in datasets}
    pairs = [
        pair
        for pair in combinations(data.splits, 2)
        if not ("trainval" in pair and {"train", "val"} & set(pair))  # they overlap by design
    ]
    shared = {pair: _shared(*map(data.check, pair)) for pair in pairs}
    notes, odd = list(data.notes), defaultdict[str, dict[str, None]](dict)
    for dataset in datasets:
        prefix = f"{dataset.split}: " if dataset.split else ""
        notes += [prefix + note for note in data.oddities(dataset.split).notes()]
        for kind, names in data.oddities(dataset.split).images.items():
            odd[kind] |= names
    for pair, files in shared.items():
        for copies, name in files:
            odd[_SHARED.format(*pair)] |= dict.fromkeys([*copies, name])
    return Inspection(
        task=task,
        name=data.name,
        layout=data.layout,
        datasets=tuple(datasets),
        mask_convention=data.mask_convention,
        notes=tuple(notes),
        unusable=tuple(dict.fromkeys(item for d in datasets for item in d.unusable)),
        duplicates={pair: len(files) for pair, files in shared.items() if files},
        missing_classes={split: names for split, names in lacking.items() if names},
        channels=channels,
        range=ranges,
        oddities={kind: tuple(names) for kind, names in odd.items()} | _copies(datasets, pairs),
        left_out=tuple(data.left_out),
        places={k: v for part in datasets for k, v in data.oddities(part.split).places.items()},
    )


def _shared(first: Dataset, second: Dataset) -> list[tuple[list[str], str]]:
    """List the files of `second` that `first` holds too, as (names in first, name in second)."""
    known = defaultdict(list)
    for image in first.images:
        known[image.digest].append(image.name)
    return [(known[image.digest], image.name) for image in second.images if image.digest in known]


def _copies(datasets: list[Dataset], pairs: list[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Name the images that have copies: anywhere, and across each pair of splits."""
    samples = {sample.image.name: sample for dataset in datasets for sample in dataset.samples}
    if not samples:
        return {}
    images = [sample.image for sample in samples.values()]
    found = find_groups(images, strata=[sample.label for sample in samples.values()])
    groups, sizes = dict(zip(samples, found, strict=True)), Counter(found)
    names = {dataset.split: [image.name for image in dataset.images] for dataset in datasets}
    kinds = {_COPIES: tuple(name for name, group in groups.items() if sizes[group] > 1)}
    for first, second in pairs:
        known = {groups[name] for name in names[first]}
        crossing = tuple(name for name in names[second] if groups[name] in known)
        kinds[_CROSSING.format(first, second)] = crossing
    return {kind: some for kind, some in kinds.items() if some}


def _with_intensities(datasets: list[Dataset]) -> tuple[list[Dataset], str, str]:
    """Read the splits as a model of the first would. Also describes the channels and the range."""
    known = next((dataset.images for dataset in datasets if dataset.samples), [])
    try:
        found = learn_intensities(known)
        datasets = [data.with_images(conformed(data.images, found)) for data in datasets]
    except DataError as error:
        return datasets, f"they differ, which training refuses: {error}", "none"
    if found is None:
        colour = any(image.bands.opaque > 1 for image in known)
        return datasets, f"{'3 (RGB)' if colour else '1 (grey)'}, 8 bits", "0 to 255"
    names = f" ({', '.join(found.names)})" if all(found.names) else ""
    return datasets, f"{len(found.names)}{names}, {found.dtype}", found.describe()
