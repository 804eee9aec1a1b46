"""Read images that are sorted into a folder per class."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.pairing import pair
from visionstruct.datasets.files.text import Unclear, class_name
from visionstruct.datasets.files.tree import (
    IMAGE_WORDS,
    MASK_WORDS,
    File,
    shared_depth,
    split_named,
    split_of,
    words,
)
from visionstruct.datasets.formats import label_studio, label_table, unread
from visionstruct.datasets.formats.image_tables import table_files
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.mask_folders import (
    FLAT,
    holds_few_levels,
    masks_beside_photographs,
)
from visionstruct.datasets.formats.sources import Sources
from visionstruct.errors import DataError

NAME = "a folder per class"
_MASK_WORDS = MASK_WORDS - {"ground", "lesion"}  # these two more often name classes


def find(sources: Sources) -> Listing | None:
    if sources.options.annotations:
        return None
    masks = _masks(sources.pictures)
    photos = [picture for picture in sources.photographs if picture not in masks]
    if len({entry.label for entry in _listing(photos).entries} - {None}) < 2:
        return None
    listing = _without(masks, sources.pictures)
    if not (sources.options.label_column or sources.options.tags):
        _refuse_other_classes(listing, sources)
    if tables := table_files(sources):
        listing.notes.append(
            f"classes are the folders' names; for a table's, give --annotations {tables[0].name}"
        )
    return listing


def _refuse_other_classes(listing: Listing, sources: Sources) -> None:
    """Refuse if a label file gives one folder several classes, as the folders may be batches."""
    other = None
    with suppress(DataError):
        other = label_studio.find_tags(sources) or label_table.find(sources, guess=False)
    given = {entry.image: entry.label for entry in other.entries if entry.label} if other else {}
    first: dict[str | None, File] = {}
    for entry in (entry for entry in listing.entries if entry.image in given):
        if (
            other
            and given[peer := first.setdefault(entry.label, entry.image)] != given[entry.image]
        ):
            raise Unclear(
                f"{peer.name} and {entry.image.name} share a folder, but {other.name} calls them "
                f"{given[peer]} and {given[entry.image]}; give that file as --annotations, or "
                "--label-column none for the folders' names"
            )


def find_one(sources: Sources) -> Listing | None:
    """List a folder that has one class, which is enough to evaluate on but not to train on."""
    listing = _without(_masks(sources.pictures), sources.pictures)
    labels = {str(entry.label).lower() for entry in listing.entries}
    if (labels <= IMAGE_WORDS and unread.untaken(sources)) or unread.foreign(sources.labels):
        return None  # the classes are more likely in those files
    usable = any(not entry.fault for entry in listing.entries)
    return listing if usable and not sources.options.annotations else None


def _without(masks: set[File], pictures: Sequence[File]) -> Listing:
    listing = _listing([picture for picture in pictures if picture not in masks])
    listing.notes += left_out("masks", [picture for picture in pictures if picture in masks])
    return listing


def _masks(pictures: Sequence[File]) -> set[File]:
    """Find the masks among the pictures.

    A class may be called `mask`, so masks must also be flat, and pair with other images.
    """
    depth = shared_depth([picture.folders for picture in pictures])
    by_word: dict[str, list[File]] = defaultdict(list)
    for picture in pictures:
        for kind, names in (("/", picture.folders[depth:]), ("", [picture.stem])):
            for word in _MASK_WORDS.intersection(words(" ".join(names))):
                by_word[word + kind].append(picture)
    masks = set(masks_beside_photographs(pictures))
    for group in by_word.values():
        inside = set(group)
        others = [picture for picture in pictures if picture not in inside]
        if others and holds_few_levels(group):
            partners = pair(others, group, loosely=True).partners or _by_stem(others, group)
            if 4 * len(partners) > len(group) and not holds_few_levels(list(partners), FLAT):
                masks |= inside
    return masks


def _by_stem(images: Sequence[File], masks: Sequence[File]) -> dict[File, File]:
    """Pair images with masks by stem, as for `cat/` beside `cat_masks/`."""
    stems = {mask.stem: mask for mask in masks}
    return {image: stems[image.stem] for image in images if image.stem in stems}


def _listing(images: Sequence[File]) -> Listing:
    splits = [split_of(image.folders) for image in images]
    if _train_is_a_class(images, splits):
        splits = [None] * len(images)
    paths = [_class_path(image, split) for image, split in zip(images, splits, strict=True)]
    # A folder that holds all the classes, such as an unpacked archive's, is not part of their
    # names.
    unsplit = not any(splits)
    used = [path for path, split in zip(paths, splits, strict=True) if split or unsplit]
    wrappers = shared_depth([path[:-1] for path in used if path])
    entries = [
        Entry(image, split, label=class_name("/".join(path[wrappers:])))
        if path[wrappers:]
        else Entry(image, split, fault="lies in no class folder")
        for image, split, path in zip(images, splits, paths, strict=True)
    ]
    return Listing(NAME, entries)


def _train_is_a_class(images: Sequence[File], splits: Sequence[str | None]) -> bool:
    """Check whether `train/` names a class, as it does beside `bus/` and `car/`."""
    inside = [image for image, split in zip(images, splits, strict=True) if split]
    return (
        len(set(splits) - {None}) == 1
        and len(inside) < len(images)
        and len({image.folders for image in inside}) == 1
        and split_named(inside[0].folders[-1]) is not None
    )


def _class_path(image: File, split: str | None) -> tuple[str, ...]:
    folders = list(image.folders)
    if split:
        place = next(place for place, name in enumerate(folders) if split_named(name))
        name = folders.pop(place)
        if folders[place : place + 1] == [name] and len(folders) > place + 1:
            del folders[place]  # unpacking seg_train.zip gives seg_train/seg_train/
    if len(folders) > 1 and folders[-1].lower() in IMAGE_WORDS:
        folders.pop()
    return tuple(folders)
