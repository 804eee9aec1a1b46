"""Find images by name, for the formats in which one file labels many images."""

import re
from collections.abc import Sequence
from functools import cached_property

from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.names import NameIndex
from visionstruct.datasets.files.tree import File, name_parts, split_mentioned, split_of
from visionstruct.datasets.formats.listing import Entry, Note
from visionstruct.errors import DataError


class NamedImages:
    def __init__(self, images: Sequence[File]) -> None:
        self._images = images

    @cached_property
    def _index(self) -> NameIndex:
        """Index the names on first use, since most formats that are tried find no file."""
        return NameIndex((image.name, image.path) for image in self._images)

    @cached_property
    def _numbered(self) -> dict[int, list[File]]:
        numbered: dict[int, list[File]] = {}
        for image in self._images:
            if image.stem.isdecimal():
                numbered.setdefault(int(image.stem), []).append(image)
        return numbered

    @cached_property
    def by_upload_name(self) -> dict[str, list[File]]:
        """Index the images by the name that Django, and so Label Studio, gives an uploaded file."""
        named: dict[str, list[File]] = {}
        for image in self._images:
            name = name_parts(image.name)[-1].strip().replace(" ", "_")
            named.setdefault(re.sub(r"[^-\w.]", "", name), []).append(image)
        return named

    def fitting(self, name: str) -> list[File]:
        found = [self._images[place] for place in self._index.find(name)[0]]
        number = name.partition(".")[0]  # a spreadsheet turns 007 into 7, and pandas into 7.0
        whole = number.isdecimal() and len(number) < 20 and not name[len(number) :].strip(".0")
        return found or (self._numbered.get(int(number), []) if whole else [])

    def entry(self, name: str, file: File, split: str | None = None) -> Entry:
        """Return an entry for the image that `file` calls `name`, or a faulty entry."""
        split = split or split_mentioned(file.stem) or split_of(file.folders)
        found = self.fitting(name)
        found = [image for image in found if image.path.is_relative_to(file.path.parent)] or found
        found = [image for image in found if split_of(image.folders) == split] or found
        if len(found) == 1:
            return Entry(found[0], split or split_of(found[0].folders), source=file)
        fault = f"fits {len(found)} images" if found else "is not among the images (see --images)"
        return Entry(file, split, fault=f"its image {name} {fault}")

    def unlisted(self, entries: Sequence[Entry], kind: str) -> list[Note]:
        listed = {entry.image for entry in entries}
        spare = [image for image in self._images if image not in listed]
        return [*left_out(f"images that no {kind} lists", spare)]


def merged(by_file: dict[File, list[Entry]]) -> list[Entry]:
    """Join the entries of all the files. Only one file may label an image within a split."""
    owners: dict[tuple[File, str | None], File] = {}
    for file, entries in by_file.items():
        for entry in entries:
            if not entry.fault and owners.setdefault((entry.image, entry.split), file) != file:
                raise DataError(
                    f"{owners[entry.image, entry.split].path} and {file.path} both label "
                    f"{entry.image.name}; choose one with --annotations"
                )
    return [entry for entries in by_file.values() for entry in entries]
