"""Gather the files that DATA and the options point to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from visionstruct.datasets.files.outputs import LEDGER
from visionstruct.datasets.files.tree import (
    IMAGE_WORDS,
    File,
    images_among,
    list_files,
    list_inputs,
    shared_depth,
)
from visionstruct.datasets.files.zips import unpacked
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError, OptionError

YOLO_SETTINGS = (".yaml", ".yml", ".names")


@dataclass(frozen=True)
class Sources:
    folder: Path  # the folder that gives the data its name
    pictures: list[File]  # where to look for images
    labels: list[File]  # where to look for annotations
    everything: list[File]  # where to look for split lists
    options: ReadOptions
    notes: list[str]

    @cached_property
    def photographs(self) -> list[File]:
        return photographs(self.pictures)


def gather(root: Path | None, options: ReadOptions) -> Sources:
    given = options.images, options.masks, options.annotations
    images, masks, annotations = (unpacked(path) if path else None for path in given)
    options = replace(options, images=images, masks=masks, annotations=annotations)
    folder = unpacked(root) if root else options.images
    if folder is None:
        raise OptionError("give the data's folder, or --images with --masks or --annotations")
    if folder.is_file():
        raise DataError(
            f"{folder} is a file; give the data's folder or zip, or --images DIR --annotations FILE"
        )
    inside, outputs = list_inputs(folder)
    pictures = images_among(list_inputs(options.images)[0] if root and options.images else inside)
    if not pictures:
        raise DataError(f"{options.images or folder} holds no images; --images names their folder")
    labels = list_files(annotations) if annotations else inside
    if annotations and annotations.is_file() and annotations.suffix in YOLO_SETTINGS:
        labels += [file for file in list_files(annotations.parent) if file.suffix == ".txt"]
    everything = inside + labels if annotations else inside
    return Sources(folder, pictures, labels, everything, options, _left_out(outputs))


def _left_out(outputs: Sequence[File]) -> list[str]:
    predictions = [file for file in outputs if file.suffix != ".html"]
    if not predictions:
        return []
    return [
        f"untouched predictions, left out: {len(predictions)} (first: {predictions[0].name}); to "
        f"accept them as truth, copy them to the labels' folder or delete {LEDGER} from their --out"
    ]


def photographs(pictures: Sequence[File]) -> list[File]:
    """Return the pictures in a folder such as `images` or `JPEGImages`, or else all of them."""
    depth = shared_depth([picture.folders for picture in pictures])
    inside = [p for p in pictures if any(f.lower() in IMAGE_WORDS for f in p.folders[depth:])]
    return inside or list(pictures)
