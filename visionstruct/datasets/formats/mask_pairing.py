"""Pair each image with its mask files, of which it may have several."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair, scope_of
from visionstruct.datasets.files.tree import MASK_WORDS, File, split_named, split_of, words
from visionstruct.datasets.formats.listing import Entry, Note, unpaired_entry
from visionstruct.datasets.formats.previews import previews_by_content
from visionstruct.errors import DataError

_PART_WORDS = MASK_WORDS | {"obj", "object", "instance", "roi"}


def mask_entries(
    images: Sequence[File], masks: Sequence[File], objects: Sequence[File] = ()
) -> tuple[list[Entry], list[Note]]:
    """Pair images with masks, and return entries and notes.

    `objects` are further masks, which number the objects.
    """
    pairing = pair(images, masks, loosely=True)
    paired = {mask: image for image, mask in pairing.partners.items()}
    named = _owners_by_name(images, masks)
    owners = paired | named if pairing.rule else named | paired
    owners = _owners_by_folder(images, masks, set(owners.values())) | owners
    by_image: dict[File, list[File]] = defaultdict(list)
    for mask in masks:
        if mask in owners:
            by_image[owners[mask]].append(mask)
    previews = previews_by_content(by_image)
    for image, own in by_image.items():
        own[:] = [mask for mask in own if mask not in previews]
        if other := next((mask for mask in own if mask.folders != own[0].folders), None):
            raise two_mask_folders(image, own[0], other)
    notes: list[Note] = []
    notes += left_out("masks without an image", [m for m in pairing.spare if m not in owners])
    notes += left_out("previews", [mask for mask in masks if mask in previews])
    if several := [image for image, own in by_image.items() if own[1:]]:
        notes.append(
            f"images with several mask files, read as their union with an object a file: "
            f"{len(several)} (first: {several[0].name})"
        )
    elif pairing.rule and by_image:
        image, [mask] = next(iter(by_image.items()))
        notes.append(f"images and masks pair by {pairing.rule}: {image.name} with {mask.name}")
    numbered = pair(images, objects).partners
    entries = [
        Entry(
            image,
            split_of(image.folders + found[0].folders),
            masks=tuple(mask.path for mask in found),
            objects=numbered[image].path if image in numbered else None,
        )
        if (found := by_image.get(image))
        else unpaired_entry(image, pairing, "mask")
        for image in images
    ]
    return entries, notes


def two_mask_folders(image: File, first: File, second: File) -> DataError:
    return DataError(
        f"{first.name} and {second.name} may each be the mask of {image.name}; "
        "name the folder that holds the truth with --masks"
    )


def _owners_by_name(images: Sequence[File], masks: Sequence[File]) -> dict[File, File]:
    """Find the image of each mask that is named like `a_mask_2.png`, `a/7f3.png` or
    `a/masks/7f3.png`.
    """
    scope = scope_of(images, masks)
    by_stem: dict[tuple[Hashable, str], list[File]] = defaultdict(list)
    for image in images:
        by_stem[scope(image), image.stem].append(image)
    owners = {}
    for mask in masks:
        found = next(filter(None, (by_stem.get((scope(mask), s)) for s in _stems(mask))), [])
        if len(found) == 1:
            owners[mask] = found[0]
    return owners


def _stems(mask: File) -> Iterator[str]:
    """Yield the stems that a mask's image may have, the closest first."""
    yield mask.stem
    for cut in reversed([found.start() for found in re.finditer(r"[-_. ]", mask.stem)]):
        if set(words(mask.stem[cut:])) <= _PART_WORDS:
            yield mask.stem[:cut]
    yield from reversed(mask.folders)


def _owners_by_folder(
    images: Sequence[File], masks: Sequence[File], served: set[File]
) -> dict[File, File]:
    """Give the masks in a folder to its only image, if that has none yet."""
    inside: dict[tuple[str, ...], list[File]] = defaultdict(list)
    for image in images:
        for depth in range(1, len(image.folders) + 1):
            inside[image.folders[:depth]].append(image)
    owners = {}
    for mask in masks if images[1:] else ():
        folders = (mask.folders[:depth] for depth in range(len(mask.folders), 0, -1))
        folder = next((folder for folder in folders if folder in inside), ())
        alone = len(inside.get(folder, ())) == 1 and not split_named(folder[-1])
        if alone and inside[folder][0] not in served:
            owners[mask] = inside[folder][0]
    return owners
