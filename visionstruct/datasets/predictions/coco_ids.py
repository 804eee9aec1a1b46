"""Find the ids that a COCO data set gives the images being predicted on."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import File, split_mentioned, split_of
from visionstruct.datasets.formats.coco import ids_of, list_coco
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import CocoIds
from visionstruct.errors import DataError

_ABOVE = 2  # folders from images/val2017/ up to the one that holds annotations/


def find_coco_ids(images: Sequence[ImageSource], given: Path | None) -> tuple[CocoIds | None, str]:
    """Read COCO ids from the given file, or from the nearest that lists every image.

    Also returns a note that says which file it was.
    """
    files = [File(i.content.absolute(), i.name) for i in images if isinstance(i.content, Path)]
    if given:
        ids = _ids(files, given)
        if missing := [image.name for image in images if not ids or image.name not in ids.images]:
            raise UnusableFile(given, f"lacks {len(missing)} of the images, such as {missing[0]}")
        return ids, f"the ids are those of {given}"
    for path in _nearby(files):
        with suppress(DataError):
            if (ids := _ids(files, path)) and len(ids.images) == len(images):
                return ids, f"the ids are those of {path}"
    return None, (
        "no one COCO file nearby lists all these images, so an image's id is its stem and classes "
        "count from 1; --annotations gives a file's ids"
    )


def _ids(images: Sequence[File], path: Path) -> CocoIds | None:
    listing = list_coco(images, [File(path.absolute(), path.name)], "void")
    return ids_of(listing.entries) if listing else None


def _nearby(images: Sequence[File]) -> list[Path]:
    """List the JSON files near the images. Files of other splits, which may reuse names, are left
    out.
    """
    if not images:
        return []
    common = Path(os.path.commonpath([image.path.parent for image in images]))
    split = split_of(common.parts[: -_ABOVE - 1 : -1])
    return [
        path
        for folder in (common, *common.parents[:_ABOVE])
        for pattern in ("*.json", "[aA]nnotations/instances*.json", "[aA]nnotations/*.json")
        for path in sorted(folder.glob(pattern))
        if not split or split_mentioned(path.stem) in (None, split)
    ]
