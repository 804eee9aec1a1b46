"""The images and videos to predict on."""

from collections.abc import Sequence
from pathlib import Path

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import IMAGE_SUFFIXES, File, list_inputs, shared_depth
from visionstruct.datasets.files.zips import unpacked
from visionstruct.datasets.images import video
from visionstruct.datasets.images.source import ImageSource, open_image
from visionstruct.datasets.options import Exif
from visionstruct.datasets.records import Unusable


def is_video(file: File) -> bool:
    return file.suffix in video.SUFFIXES


def find_files(paths: Sequence[Path]) -> tuple[list[File], list[Unusable]]:
    """The images and videos among files and below folders, each named relative to the folder given.

    If two would share a name, all are named from the folder that holds them all.
    """
    found: dict[Path, File] = {}
    unusable = []
    for path in map(unpacked, map(Path, paths)):
        files = [File(path, path.name)]
        if path.is_dir():
            files = [f for f in list_inputs(path)[0] if f.suffix in IMAGE_SUFFIXES or is_video(f)]
        if not files:
            unusable.append(Unusable(str(path), "holds no images"))
        base = (path if path.is_dir() else path.parent).resolve()
        for file in files:
            found.setdefault(base / file.name, file)
    names = [file.name for file in found.values()]
    if len(set(names)) < len(names):
        depth = max(1, shared_depth([path.parent.parts for path in found]))
        names = ["/".join(path.parts[depth:]) for path in found]
    return [
        File(file.path, name) for file, name in zip(found.values(), names, strict=True)
    ], unusable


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
