"""The label formats, in order of preference, and the search for the one that fits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from visionstruct.datasets.files.text import Unclear
from visionstruct.datasets.formats import (
    box_table,
    cityscapes,
    class_folders,
    coco,
    coco_masks,
    cvat,
    dot_images,
    imagej_points,
    label_studio,
    label_table,
    labelme,
    mask_folders,
    unread,
    via,
    voc,
    yolo,
)
from visionstruct.datasets.formats.attributes import NO_COLUMN
from visionstruct.datasets.formats.listing import Listing
from visionstruct.datasets.formats.rivals import disputed_image
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.records import TaskName
from visionstruct.errors import DataError

Job = TaskName | Literal["tags"]


class NoLabels(DataError):
    """The folder holds images, and nothing that looks like their labels."""


@dataclass(frozen=True)
class Format:
    name: str  # its name in messages
    find: Callable[[Sources], Listing | None]  # returns None if the data is in another format
    jobs: tuple[Job, ...]
    # Whether it only guesses, and so must not hide another format's error.
    last_resort: bool = False


_WITH_COLUMNS = ("table", "Label Studio export", "VIA JSON")
_BOXES: tuple[Job, ...] = ("localize", "classify", "tags")
FORMATS = (
    Format("class folders", class_folders.find, ("classify",)),
    Format("ImageJ points", imagej_points.find_markers, ("localize",)),
    Format("VOC XML", voc.find, _BOXES),
    Format("COCO JSON", coco.find, _BOXES),
    Format("CVAT XML", cvat.find_objects, ("localize",)),
    Format("CVAT XML", cvat.find_tags, ("classify", "tags")),
    Format("labelme JSON", labelme.find, ("localize",)),
    Format("labelme JSON", labelme.find_tags, ("classify", "tags")),
    Format("Label Studio export", label_studio.find, ("localize",)),
    Format("Label Studio export", label_studio.find_tags, ("classify", "tags")),
    Format("VIA JSON", via.find, ("localize",)),
    Format("VIA JSON", via.find_tags, ("classify", "tags")),
    Format("YOLO labels", yolo.find, _BOXES),
    Format("table", box_table.find, _BOXES),
    Format("ImageJ points", imagej_points.find_rois, ("localize",)),
    Format("dot images", dot_images.find, ("localize",), last_resort=True),
    Format("table", label_table.find, ("classify", "tags")),
    Format("class folders", class_folders.find_one, ("classify",), last_resort=True),
    Format("masks", cityscapes.find, ("segment", "tags")),
    Format("masks", mask_folders.find_by_name, ("segment", "tags")),
    Format("COCO JSON", coco_masks.find, ("segment",)),
    Format("CVAT XML", cvat.find, ("segment",)),
    Format("labelme JSON", labelme.find, ("segment",)),
    Format("Label Studio export", label_studio.find, ("segment",)),
    Format("VIA JSON", via.find, ("segment",)),
    Format("masks", mask_folders.find_by_content, ("segment",), last_resort=True),
    Format("class folders", class_folders.find, ("tags",), last_resort=True),
    Format("YOLO polygons", yolo.find_polygons, ("segment",), last_resort=True),
)


def find_listing(job: Job, sources: Sources) -> Listing:
    """Find the first format that fits the data, and return its listing.

    A broken file of an earlier format becomes a note if a later format fits.
    """
    formats = [format for format in FORMATS if job in format.jobs]
    if sources.options.label_column not in (None, NO_COLUMN):
        formats = [format for format in formats if format.name in _WITH_COLUMNS]
    faults: list[DataError] = []
    for format in formats:
        try:
            if not (format.last_resort and faults) and (listing := format.find(sources)):
                listing.notes += [f"not read: {fault}" for fault in dict.fromkeys(map(str, faults))]
                listing.notes += [f"not read: {file}" for file in unread.foreign(sources.labels)]
                later = formats[formats.index(format) + 1 :]
                if sources.options.strokes:
                    return _with_drawn_strokes(listing, later, sources)
                _refuse_rivals(listing, later, sources, job)
                return listing
        except Unclear:
            raise
        except DataError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
    place = sources.options.masks or sources.options.annotations or sources.folder
    *names, last = dict.fromkeys(format.name for format in formats)
    flag = "--masks" if job == "segment" else "--annotations"
    if sources.options.label_column not in (None, NO_COLUMN):
        raise DataError(f"--label-column is for a {', '.join(names)} or {last}; {place} has none")
    if untaken := unread.untaken(sources):
        raise DataError(
            f"{place} has no labels that can be read: {'; '.join(untaken + sources.notes)}"
        )
    raise NoLabels(
        f"{place} holds no {', '.join(names)} or {last} for these images; "
        f"give their places with --images and {flag}, or label the images with "
        f"`visionstruct {job.replace('tags', 'classify')} label FOLDER`"
        f"{''.join(f'; {n}' for n in sources.notes)}"
    )


def _refuse_rivals(listing: Listing, later: list[Format], sources: Sources, job: Job) -> None:
    """Raise `Unclear` if a later format labels the same images differently."""
    used = listing.paths
    rest = replace(sources, labels=[file for file in sources.labels if file.path not in used])
    if listing.name == class_folders.NAME or not rest.labels:  # that reader checks tables itself
        return
    for format in (format for format in later if not format.last_resort and format.name != "masks"):
        rival = None
        with suppress(DataError):  # an unreadable format cannot disagree
            rival = format.find(rest)
        if rival and (image := disputed_image(listing, rival, job == "segment")):
            files = [
                next((e.source for e in own.entries if e.source), None) for own in (listing, rival)
            ]
            flags = "--annotations" + " or --masks" * (job == "segment")
            first, second = (file.name if file else "the mask files" for file in files)
            raise Unclear(
                f"{first} ({listing.name}) and {second} ({rival.name}) label {image.name} "
                f"differently; name the true labels with {flags}"
            )


def _with_drawn_strokes(listing: Listing, later: list[Format], sources: Sources) -> Listing:
    """Add the strokes from a labelling tool's export to the images that have no mask."""
    bare = {entry.image for entry in listing.entries if entry.unlabelled}
    masked = any(entry.masks for entry in listing.entries)
    for format in later if bare and masked else ():
        if not format.last_resort and (other := format.find(sources)):
            drawn = {
                entry.image: entry
                for entry in other.entries
                if entry.drawing and entry.image in bare
            }
            if drawn:
                entries = [drawn.get(entry.image, entry) for entry in listing.entries]
                return replace(listing, name=f"{other.name}, with whole masks", entries=entries)
    return listing
