"""Choosing the layout that a folder has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from visionstruct.datasets.formats.class_folders import find_class_folders
from visionstruct.datasets.formats.coco import find_coco
from visionstruct.datasets.formats.listing import Listing
from visionstruct.datasets.formats.mask_folders import (
    masks_by_content,
    masks_by_name,
    pair_masks,
    photographs,
)
from visionstruct.datasets.formats.voc import find_voc
from visionstruct.datasets.formats.yolo import find_yolo
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Task
from visionstruct.datasets.tree import File, images_among, list_files
from visionstruct.errors import DataError, OptionError

_YOLO_SETTINGS = (".yaml", ".yml", ".names")


@dataclass(frozen=True)
class Sources:
    """The files that DATA and the options point to."""

    folder: Path  # the one that names the data
    pictures: list[File]  # where to look for images
    labels: list[File]  # where to look for annotations
    everything: list[File]  # where to look for split lists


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
    if annotations and annotations.is_file() and annotations.suffix in _YOLO_SETTINGS:
        labels += [file for file in list_files(annotations.parent) if file.suffix == ".txt"]
    return Sources(folder, pictures, labels, inside + labels if annotations else inside)


def find_layout(task: Task, sources: Sources, options: ReadOptions) -> Listing:
    if task == "segment":
        return _segmentation_layout(sources, options)
    images = photographs(sources.pictures)
    if task == "classify" and not options.annotations:
        if len({entry.label for entry in find_class_folders(images).entries} - {None}) > 1:
            return find_class_folders(sources.pictures)
        layout = _box_layout(images, sources.labels) or find_class_folders(sources.pictures)
        if all(entry.fault for entry in layout.entries) and layout.name == "a folder per class":
            raise DataError(f"{sources.folder} has no class folders and no boxes")
        return layout
    boxes = _box_layout(images, sources.labels)
    if boxes is None:
        raise DataError(
            f"{options.annotations or sources.folder} holds no VOC XML, COCO JSON or YOLO labels "
            "for these images; --images and --annotations say where each are"
        )
    return boxes


def _box_layout(images: Sequence[File], labels: Sequence[File]) -> Listing | None:
    if layout := find_voc(images, labels):
        if any(file.suffix in (".json", *_YOLO_SETTINGS) for file in labels):
            layout.notes.append("the boxes are from the VOC XML; --annotations chooses others")
        return layout
    try:
        return find_coco(images, labels) or find_yolo(images, labels)
    except DataError:
        if layout := find_yolo(images, labels):  # a stray JSON file is then no concern
            return layout
        raise


def _segmentation_layout(sources: Sources, options: ReadOptions) -> Listing:
    pictures = sources.pictures
    given = options.masks or options.annotations
    if given or options.images:
        masks = images_among(list_files(given) if given else sources.labels)
        if not given:
            masks = (masks_by_name(masks) or ([], []))[1]
        paths = {mask.path.resolve() for mask in masks}
        images = photographs([p for p in pictures if p.path.resolve() not in paths])
        if masks and images:
            return pair_masks(images, masks, sources.everything)
    if not given and (found := masks_by_name(pictures)):
        return pair_masks(*found, sources.everything)
    if layout := find_coco(pictures, sources.labels):
        return layout
    if given:
        raise DataError(f"{given} holds no masks and no COCO JSON for these images")
    if found := masks_by_content(pictures):
        layout = pair_masks(*found, sources.everything)
        layout.notes.append(f"files like {found[1][0].name} hold few levels, so they are the masks")
        return layout
    raise DataError(
        f"cannot tell which files in {sources.folder} are masks; "
        "name the folders with --images and --masks"
    )
