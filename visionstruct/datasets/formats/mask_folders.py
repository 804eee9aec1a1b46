"""Images with a mask file each, VOC's segmentation layout among them."""

import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from visionstruct.datasets.formats.listing import Entry, Listing, spare_notes, unpaired_entry
from visionstruct.datasets.formats.sources import Sources, photographs
from visionstruct.datasets.mask_values import flatness
from visionstruct.datasets.pairing import pair
from visionstruct.datasets.text import MAX_SMALL_FILE_BYTES, UnusableFile, read_lines
from visionstruct.datasets.tree import (
    MASK_WORDS,
    File,
    images_among,
    list_files,
    shared_depth,
    split_mentioned,
    split_named,
    split_of,
    words,
)

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)
_VOC_FOLDERS = ("SegmentationClass", "SegmentationObject")


def find_by_name(sources: Sources) -> Listing | None:
    options, pictures = sources.options, sources.pictures
    given = options.masks or options.annotations
    if given or options.images:
        masks = images_among(list_files(given) if given else sources.labels)
        if not given:
            masks = (_by_name(masks) or ([], []))[1]
        paths = {mask.path.resolve() for mask in masks}
        images = photographs([p for p in pictures if p.path.resolve() not in paths])
        if masks and images:
            return _paired(images, masks, sources.everything)
    found = None if given else _by_name(pictures)
    return _paired(*found, sources.everything) if found else None


def find_by_content(sources: Sources) -> Listing | None:
    given = sources.options.masks or sources.options.annotations
    if given or not (found := _by_content(sources.pictures)):
        return None
    listing = _paired(*found, sources.everything)
    listing.notes.append(f"files like {found[1][0].name} hold few levels, so they are the masks")
    return listing


def _by_name(pictures: Sequence[File]) -> tuple[list[File], list[File]] | None:
    """Images and masks, where the name of a folder or of the files says which are which."""
    depth = shared_depth([picture.folders for picture in pictures])

    def in_mask_folder(file: File) -> bool:
        names = [{w for w in words(f) if not split_mentioned(w)} for f in file.folders[depth:]]
        return any(name and name <= MASK_WORDS and name != {"seg"} for name in names)

    def has_mask_affix(file: File) -> bool:
        found = words(file.stem)
        return bool(MASK_WORDS & {*found[:1], *found[-1:]})

    for folder in _VOC_FOLDERS:
        if masks := [picture for picture in pictures if folder in picture.folders]:
            images = [p for p in pictures if not set(_VOC_FOLDERS) & set(p.folders)]
            return (photographs(images), masks) if images else None
    for is_mask in (in_mask_folder, has_mask_affix):
        masks = [picture for picture in pictures if is_mask(picture)]
        if 0 < len(masks) < len(pictures):
            return photographs([p for p in pictures if not is_mask(p)]), masks
    return None


def _by_content(pictures: Sequence[File]) -> tuple[list[File], list[File]] | None:
    """Images and masks, where the files fall in two groups and one holds few levels."""
    groupings: list[Callable[[File], Hashable]] = [
        lambda file: tuple(folder for folder in file.folders if not split_named(folder)),
        lambda file: file.folders[-1:],
        lambda file: tuple(words(file.stem)),
        lambda file: len(re.split(r"[-_. ]", file.stem)),
        lambda file: file.suffix,
    ]
    for grouping in groupings:
        groups: dict[Hashable, list[File]] = defaultdict(list)
        for picture in pictures:
            groups[grouping(picture)].append(picture)
        if len(groups) == 2:
            first, second = groups.values()
            flat = _holds_few_levels(first), _holds_few_levels(second)
            if flat[0] != flat[1]:
                return (second, first) if flat[0] else (first, second)
    return None


def _holds_few_levels(files: Sequence[File]) -> bool:
    shares = []
    for file in files[:: max(1, len(files) // 8)]:
        with suppress(UnusableFile):  # listed when the data is checked
            shares.append(flatness(file.path))
    return bool(shares) and statistics.median(shares) > 0.8


def _paired(images: Sequence[File], masks: Sequence[File], files: Sequence[File]) -> Listing:
    pairing = pair(images, masks, loosely=True)
    notes = spare_notes("masks without an image", pairing.spare)
    if pairing.rule:
        image, mask = next(iter(pairing.partners.items()))
        notes.append(f"images and masks pair by {pairing.rule}: {image.name} with {mask.name}")
    entries = [
        Entry(image, split_of(image.folders + partner.folders), mask=partner.path)
        if (partner := pairing.partners.get(image))
        else unpaired_entry(image, pairing, "mask")
        for image in images
    ]
    folders = {folder for mask in masks[:1] for folder in mask.path.parts}
    if not folders & set(_VOC_FOLDERS):
        return Listing("images with masks", entries, notes)
    if not any("ImageSets" in file.folders for file in files):  # VOC segments only some images
        notes += spare_notes("images without a mask", [e.image for e in entries if e.fault])
        entries = [entry for entry in entries if not entry.fault]
    classes = _class_values(files) if _VOC_FOLDERS[0] in folders else {}
    return Listing("VOC segmentation", entries, notes, classes)


def _class_values(files: Sequence[File]) -> dict[str, int]:
    """The class of each palette index, as CVAT or labelme lists them, or else VOC's own."""
    names: Sequence[str] = VOC_CLASSES
    for file in files:
        if file.path.name in ("labelmap.txt", "class_names.txt"):
            lines = read_lines(file.path, MAX_SMALL_FILE_BYTES)
            names = [line.partition(":")[0] for _, line in lines if not line.startswith("#")]
    return {name: index for index, name in enumerate(names)}
