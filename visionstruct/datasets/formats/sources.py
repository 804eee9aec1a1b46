"""The files that DATA and the options point to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.tree import IMAGE_WORDS, File, images_among, list_files, shared_depth
from visionstruct.errors import DataError, OptionError

YOLO_SETTINGS = (".yaml", ".yml", ".names")


@dataclass(frozen=True)
class Sources:
    folder: Path  # the one that names the data
    pictures: list[File]  # where to look for images
    labels: list[File]  # where to look for annotations
    everything: list[File]  # where to look for split lists
    options: ReadOptions

    @cached_property
    def photographs(self) -> list[File]:
        return photographs(self.pictures)


def gather(root: Path | None, options: ReadOptions) -> Sources:
    folder = root or options.images
    if folder is None:
        raise OptionError("give the data's folder, or --images with --masks or --annotations")
    if folder.is_file():
        raise DataError(
            f"{folder} is a file; give the data's folder, or --images DIR --annotations FILE"
        )
    inside = list_files(folder)
    pictures = images_among(list_files(options.images) if root and options.images else inside)
    if not pictures:
        raise DataError(f"{options.images or folder} holds no images; --images names their folder")
    annotations = options.annotations
    labels = list_files(annotations) if annotations else inside
    if annotations and annotations.is_file() and annotations.suffix in YOLO_SETTINGS:
        labels += [file for file in list_files(annotations.parent) if file.suffix == ".txt"]
    return Sources(folder, pictures, labels, inside + labels if annotations else inside, options)


def photographs(pictures: Sequence[File]) -> list[File]:
    """Those in a folder such as `images` or `JPEGImages` if there is one; otherwise all."""
    depth = shared_depth([picture.folders for picture in pictures])
    inside = [p for p in pictures if any(f.lower() in IMAGE_WORDS for f in p.folders[depth:])]
    return inside or list(pictures)
