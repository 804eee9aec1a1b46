"""A folder per class."""

from collections.abc import Sequence

from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.text import class_name
from visionstruct.datasets.tree import IMAGE_WORDS, File, shared_depth, split_named, split_of


def find(sources: Sources) -> Listing | None:
    if sources.options.annotations:
        return None
    classes = {entry.label for entry in _listing(sources.photographs).entries} - {None}
    return _listing(sources.pictures) if len(classes) > 1 else None


def find_one(sources: Sources) -> Listing | None:
    """A single class is too few to train on, but enough to evaluate on."""
    listing = _listing(sources.pictures)
    usable = any(not entry.fault for entry in listing.entries)
    return listing if usable and not sources.options.annotations else None


def _listing(images: Sequence[File]) -> Listing:
    splits = [split_of(image.folders) for image in images]
    if _train_is_a_class(images, splits):
        splits = [None] * len(images)
    paths = [_class_path(image, split) for image, split in zip(images, splits, strict=True)]
    # Folders that hold all the classes, such as an unpacked archive's, are no part of their names.
    used = [path for path, split in zip(paths, splits, strict=True) if split or not any(splits)]
    wrappers = shared_depth([path[:-1] for path in used if path])
    entries = [
        Entry(image, split, label=class_name("/".join(path[wrappers:])))
        if path[wrappers:]
        else Entry(image, split, fault="lies in no class folder")
        for image, split, path in zip(images, splits, paths, strict=True)
    ]
    return Listing("a folder per class", entries)


def _train_is_a_class(images: Sequence[File], splits: Sequence[str | None]) -> bool:
    """`bus/`, `car/` and `train/` are three classes."""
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
