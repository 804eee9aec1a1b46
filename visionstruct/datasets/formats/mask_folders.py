"""Read images with a mask file each, including VOC's segmentation layout."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.text import Unclear, UnusableFile
from visionstruct.datasets.files.tree import (
    IMAGE_WORDS,
    MASK_WORDS,
    File,
    images_among,
    list_files,
    shared_depth,
    split_mentioned,
    split_named,
    words,
)
from visionstruct.datasets.formats.listing import Listing
from visionstruct.datasets.formats.mask_pairing import mask_entries, two_mask_folders
from visionstruct.datasets.formats.previews import previews_by_name
from visionstruct.datasets.formats.sources import Sources, photographs
from visionstruct.datasets.masks.class_lists import (
    FILE_NAMES,
    ClassList,
    NamedClass,
    find_class_list,
)
from visionstruct.datasets.masks.values import flatness

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)
# Labelme puts masks in the folders that end in PNG, and arrays or overlays in the others.
_CLASS_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")
_OBJECT_FOLDERS = ("SegmentationObjectPNG", "SegmentationObject")
FLAT = 0.99  # a mask's share of pixels in a few levels; even a drawing on white has less
_MOST_KINDS = 8  # more folder names than this are classes or cases, not kinds of picture


def find_by_name(sources: Sources) -> Listing | None:
    return _without_previews(_by_name, sources)


def find_by_content(sources: Sources) -> Listing | None:
    return _without_previews(_by_levels, sources)


def _without_previews(
    find: Callable[[Sources], Listing | None], sources: Sources
) -> Listing | None:
    """Run `find` without the files that are named like previews, unless they are the only masks."""
    if previews := previews_by_name(sources.pictures):
        paths = {file.path for file in previews}
        pictures, labels = (
            [f for f in files if f.path not in paths]
            for files in (sources.pictures, sources.labels)
        )
        listing = find(replace(sources, pictures=pictures, labels=labels))
        if listing and any(entry.masks for entry in listing.entries):
            listing.notes += left_out("previews", previews)
            return listing
    return find(sources)


def _by_name(sources: Sources) -> Listing | None:
    options, pictures = sources.options, sources.pictures
    given = options.masks or options.annotations
    if given or options.images:
        masks = images_among(list_files(given) if given else sources.labels)
        if not given:
            masks = (masks_by_name(masks) or ([], []))[1]
        paths = {mask.path.resolve() for mask in masks}
        images = photographs([p for p in pictures if p.path.resolve() not in paths])
        if masks and images:
            return _paired(images, masks, sources)
    if given or not (found := masks_by_name(pictures)):
        return None
    _refuse_two_mask_sets(*found, pictures)
    return _paired(*found, sources)


def _refuse_two_mask_sets(
    images: Sequence[File], masks: Sequence[File], pictures: Sequence[File]
) -> None:
    """Refuse data with two candidate sets of masks, such as a field of view beside the labels."""
    kinds: dict[str, list[File]] = defaultdict(list)
    for picture in pictures:
        kinds[next((f for f in picture.folders[::-1] if not split_named(f)), "")].append(picture)
    if not 2 < len(kinds) <= _MOST_KINDS or any(k.startswith("Segmentation") for k in kinds):
        return
    known = set(masks)
    flat = [
        files
        for kind, files in kinds.items()
        if files[0] in known or (kind.lower() not in IMAGE_WORDS and holds_few_levels(files))
    ]
    scenes = sorted(set(images).difference(*flat), key=lambda image: image.name)
    for first, second in combinations([pair(scenes, f, loosely=True).partners for f in flat], 2):
        both = [image for image in first if image in second]
        if 2 * len(both) > min(len(first), len(second)):
            raise two_mask_folders(both[0], first[both[0]], second[both[0]])


def _by_levels(sources: Sources) -> Listing | None:
    given = sources.options.masks or sources.options.annotations
    if given or not (found := _by_content(sources.pictures)):
        return None
    listing = _paired(*found, sources)
    listing.notes.append(f"files like {found[1][0].name} hold few levels, so they are the masks")
    return listing


def masks_by_name(pictures: Sequence[File]) -> tuple[list[File], list[File]] | None:
    """Separate images from masks by the names of their folders or files."""
    depth = shared_depth([picture.folders for picture in pictures])

    def in_mask_folder(file: File) -> bool:
        names = [{w for w in words(f) if not split_mentioned(w)} for f in file.folders[depth:]]
        return any(name - {"machine"} <= MASK_WORDS and name - {"seg", "machine"} for name in names)

    def has_mask_affix(file: File) -> bool:
        found = words(file.stem)
        return bool(MASK_WORDS & {*found[:1], *found[-1:]})

    if masks := _inside(pictures, _CLASS_FOLDERS + _OBJECT_FOLDERS):
        images = [p for p in pictures if not any(f.startswith("Segmentation") for f in p.folders)]
        return (photographs(images), masks) if images else None
    for is_mask in (in_mask_folder, has_mask_affix):
        masks = [picture for picture in pictures if is_mask(picture)]
        if 0 < len(masks) < len(pictures):
            return photographs([p for p in pictures if not is_mask(p)]), masks
    return None


def _by_content(pictures: Sequence[File]) -> tuple[list[File], list[File]] | None:
    """Separate images from masks by content: of two groups of files, the masks have few levels."""
    groupings: list[Callable[[File], Hashable]] = [
        lambda file: tuple(folder for folder in file.folders if not split_named(folder)),
        lambda file: file.folders[-1:],
        lambda file: tuple(words(file.stem)),
        lambda file: len(re.split(r"[-_. ]", file.stem)),
        lambda file: file.suffix,
    ]
    readings: dict[frozenset[File], tuple[list[File], list[File]]] = {}
    for grouping in groupings:
        groups: dict[Hashable, list[File]] = defaultdict(list)
        for picture in pictures:
            groups[grouping(picture)].append(picture)
        if len(groups) == 2:
            first, second = groups.values()
            if (flat := holds_few_levels(first)) != holds_few_levels(second):
                images, masks = (second, first) if flat else (first, second)
                readings[frozenset(masks)] = images, masks
    if len(readings) > 1:
        disputed = min(frozenset.symmetric_difference(*list(readings)[:2]), key=lambda f: f.name)
        raise Unclear(
            f"{disputed.name} may be an image or a mask; say which with --images and --masks"
        )
    return next(iter(readings.values()), None)


def masks_beside_photographs(pictures: Sequence[File]) -> list[File]:
    """Find the masks that share a photograph's stem, as `1.png` does with `1.jpg`."""
    by_name: dict[tuple[str, ...], list[File]] = defaultdict(list)
    for picture in pictures:
        by_name[*picture.folders, picture.stem].append(picture)
    by_suffix: dict[str, list[File]] = defaultdict(list)
    for twin in (twin for twins in by_name.values() if twins[1:] for twin in twins):
        by_suffix[twin.suffix].append(twin)
    flat = [files for files in by_suffix.values() if holds_few_levels(files, FLAT)]
    return [file for files in flat for file in files] if len(flat) < len(by_suffix) else []


def holds_few_levels(files: Sequence[File], share: float = 0.8) -> bool:
    shares = []
    for file in files[:: max(1, len(files) // 8)]:
        with suppress(UnusableFile):  # the fault is reported when the data is checked
            shares.append(flatness(file.path))
    return bool(shares) and statistics.median(shares) > share


def _inside(pictures: Sequence[File], folders: Sequence[str]) -> list[File]:
    """Return the pictures in the first of these folders that has any."""
    return next(filter(None, ([p for p in pictures if f in p.folders] for f in folders)), [])


def _paired(images: Sequence[File], masks: Sequence[File], sources: Sources) -> Listing:
    files, folders = sources.everything, set(masks[0].path.parts)
    of_classes = bool(folders & set(_CLASS_FOLDERS))
    objects = _inside(sources.pictures, _OBJECT_FOLDERS) if of_classes else []
    entries, notes = mask_entries(images, masks, objects)
    if folders & set(_OBJECT_FOLDERS):
        listing = Listing("VOC segmentation", entries, notes, numbered=True)
    else:
        beside = _lists_beside(sources.options.masks) if sources.options.masks else []
        names = find_class_list(beside) or find_class_list(files)
        if not of_classes:
            return Listing("images with masks", entries, notes, class_list=names)
        names = names or ClassList("VOC's own list", [*map(NamedClass, VOC_CLASSES)])
        listing = Listing("VOC segmentation", entries, notes, class_list=names)
    # VOC has masks for only some of its images.
    if not any("ImageSets" in file.folders for file in files):
        notes += left_out("images without a mask", [e.image for e in entries if e.fault])
        listing.entries = [entry for entry in entries if not entry.fault]
    return listing


def _lists_beside(masks: Path) -> list[File]:
    paths = [folder / name for folder in (masks, masks.parent) for name in FILE_NAMES]
    return [File(path, path.name) for path in paths if path.is_file()]
