"""The files of a folder that are not used, each with the reason."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from visionstruct.datasets.files.tree import IMAGE_SUFFIXES, File

LEFT_OUT = "left-out.csv"  # the table that lists them

_INSTRUMENTS = ".nd2 .czi .lif .oib .oif .oir .vsi .ims .mrxs .zvi .dv .dm3 .dm4 .mrc .isyntax"
_NOT_READ = {
    "instrument files, which are not read (export them as OME-TIFF, with Fiji)": _INSTRUMENTS,
    "volumes, which are not read (save their slices as TIFF)": ".nii .nii.gz .nrrd .mha .mhd",
    "raw photographs, which are not read (export them as TIFF)": ".cr2 .cr3 .nef .arw .dng .orf",
    "pictures that are not read (export them as PNG or TIFF)": ".psd .exr .fits .jxl .svg .tga",
}
_MOST_NAMED = 8


class LeftOut(NamedTuple):
    kind: str  # a plural phrase, such as "masks without an image"
    files: Sequence[File]

    def __str__(self) -> str:
        """Say how many files were left out, and name the first of each type."""
        firsts = list({file.suffix: file.name for file in self.files[::-1]}.values())[::-1]
        named = "first: " * (len(firsts) < len(self.files)) + ", ".join(firsts[:_MOST_NAMED])
        return f"{self.kind}, left out: {len(self.files)} ({named})"


def left_out(kind: str, files: Sequence[File]) -> list[LeftOut]:
    return [LeftOut(kind, files)] if files else []


def unread_image_kind(file: File) -> str | None:
    """Describe a file that holds images in a format that is not read, or return None."""
    name = file.name.lower()
    return next((k for k, ends in _NOT_READ.items() if name.endswith((*ends.split(),))), None)


def by_kind(files: Iterable[File], pictures: str, others: str) -> list[LeftOut]:
    """Group unused files by kind. `pictures` names readable images, and `others` the rest."""
    kinds = defaultdict(list)
    for file in files:
        usual = pictures if file.suffix in IMAGE_SUFFIXES else others
        kinds[unread_image_kind(file) or usual].append(file)
    return [LeftOut(*pair) for pair in kinds.items()]
