"""Recognise the previews that labelling tools write beside masks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from visionstruct.datasets.files.names import without_image_suffix
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.files.tree import MASK_WORDS, File, words
from visionstruct.datasets.masks.values import is_photograph

_PREVIEW = re.compile(r"viz|visuali[sz](ations?|ed)|overla(ys?|id)|previews?|blended|thumbnails?")
# These mark a preview only beside a word for masks.
_TINTED = {"vis", "color", "colour", "colored", "coloured", "rgb"}
_SUPERVISELY = {"masks_human", "masks_instances"}  # Supervisely's labels are in masks_machine


def previews_by_name(pictures: Sequence[File]) -> list[File]:
    """Find the previews: pictures whose name or folder says so, and that are named
    after another."""

    def says_so(name: str) -> bool:
        found = set(words(name))
        return any(map(_PREVIEW.fullmatch, found)) or bool(found & _TINTED and found & MASK_WORDS)

    def subject(file: File) -> tuple[str, ...]:
        parts = re.findall(r"[^\W_]+", without_image_suffix(file.stem).lower())
        return tuple(p for p in parts if not (p in MASK_WORDS | _TINTED or _PREVIEW.fullmatch(p)))

    named = {p for p in pictures if says_so(p.stem) or any(map(says_so, p.folders))}
    subjects = {subject(p) for p in pictures if p not in named} if named else set()
    machine = any("masks_machine" in picture.folders for picture in pictures)
    return [
        p
        for p in pictures
        if (p in named and subject(p) in subjects) or (machine and _SUPERVISELY & set(p.folders))
    ]


def previews_by_content(masks_of: Mapping[File, Sequence[File]]) -> set[File]:
    """Find the previews among an image's mask files: those that show a photograph while others do
    not.
    """
    alike: dict[tuple[str, ...], list[File]] = defaultdict(list)
    for image, masks in masks_of.items():
        for mask in masks if masks[1:] else ():
            own = set(words(image.name))
            alike[(*(word for word in words(mask.name) if word not in own),)].append(mask)
    previews = set()
    for first, *others in alike.values():
        with suppress(UnusableFile):  # the fault is reported when the data is checked
            previews |= {first, *others} if is_photograph(first.path) else set()
    return previews - {m for masks in masks_of.values() if previews >= set(masks) for m in masks}
