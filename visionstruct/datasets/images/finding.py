"""Find the images and videos to predict on."""

from collections.abc import Sequence
from pathlib import Path

from visionstruct.datasets.files.left_out import LeftOut, by_kind, unread_image_kind
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import (
    IMAGE_SUFFIXES,
    File,
    images_among,
    list_inputs,
    shared_depth,
)
from visionstruct.datasets.files.zips import unpacked
from visionstruct.datasets.formats.mask_folders import masks_beside_photographs
from visionstruct.datasets.images import video
from visionstruct.datasets.images.opening import open_image
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.options import Exif
from visionstruct.datasets.records import Unusable


def is_video(file: File) -> bool:
    return file.suffix in video.SUFFIXES


def find_files(paths: Sequence[Path]) -> tuple[list[File], list[Unusable], list[LeftOut]]:
    """Find the images and videos among files and below folders.

    Returns them, the images that cannot be read, and the other files. Each is named relative to the
    folder given. If two would share a name, all are named from their common parent.
    """
    found: dict[Path, File] = {}
    unusable, notes = list[Unusable](), list[LeftOut]()
    for path in map(unpacked, map(Path, paths)):
        files = [File(path, path.name)]
        if path.is_dir():
            files, unread, others = _divide(list_inputs(path)[0])
            unusable += [Unusable(str(f.path), f"is among {unread_image_kind(f)}") for f in unread]
            notes += others
        if not files:
            unusable.append(Unusable(str(path), "holds no images; give the folder that does"))
        base = (path if path.is_dir() else path.parent).resolve()
        for file in files:
            found.setdefault(base / file.name, file)
    names = [file.name for file in found.values()]
    if len(set(names)) < len(names):
        depth = max(1, shared_depth([path.parent.parts for path in found]))
        names = ["/".join(path.parts[depth:]) for path in found]
    files = [File(file.path, name) for file, name in zip(found.values(), names, strict=True)]
    return files, unusable, notes


def _divide(files: list[File]) -> tuple[list[File], list[File], list[LeftOut]]:
    """Divide files into those to predict on, unreadable images with no export, and the rest."""
    masks = masks_beside_photographs(images_among(files))
    taken = {f for f in files if f.suffix in IMAGE_SUFFIXES or is_video(f)} - set(masks)
    exported = {f.name.partition(".")[0] for f in taken}
    others = [f for f in files if f.suffix not in IMAGE_SUFFIXES and f not in taken]
    unread = [
        f for f in others if unread_image_kind(f) and f.name.partition(".")[0] not in exported
    ]
    rest = by_kind(
        sorted({*masks, *others} - set(unread), key=lambda f: f.name),
        "masks",
        "files that are not images",
    )
    return [file for file in files if file in taken], unread, rest


def open_images(
    files: Sequence[File], exif: Exif, stack: str | int | None
) -> tuple[list[ImageSource], list[Unusable]]:
    images, unusable = [], []
    for file in files:
        try:
            images.append(open_image(file.path, file.name, exif, stack=stack))
        except UnusableFile as fault:
            unusable.append(Unusable(fault.file, fault.cause))
    return images, unusable
