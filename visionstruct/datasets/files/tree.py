"""List the files below a folder, and read the names of splits from their paths."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from visionstruct.datasets.files.outputs import LEDGER, Outputs
from visionstruct.errors import DataError
from visionstruct.persistence.files import why_unreadable

# HEIC and DICOM cannot be decoded. They are listed so that the user is told of them.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".gif", ".webp"}
    | {".pgm", ".ppm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif", ".dcm", ".dicom"}
    # TIFF under other names.
    | {".svs", ".lsm", ".ndpi", ".scn", ".qptiff", ".btf", ".tf2", ".tf8", ".stk"}
)
PAGE_FOLDER = "visionstruct-labels"  # the labelling page's folder, which has its own reader
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", PAGE_FOLDER}
# How our tables write a byte that is not UTF-8.
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
IMAGE_WORDS = frozenset({"image", "images", "img", "imgs", "jpegimages", "pngimages"})
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "annotation", "annotations", "gt", "groundtruth"}
    | {"ground", "truth", "trimap", "trimaps", "seg", "segmentation", "segmentations", "lesion"}
)
_FILLER_WORDS = IMAGE_WORDS | MASK_WORDS | {"set", "data", "dataset", "split", "list", "obj"}


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # relative to the folder given, with forward slashes

    @cached_property
    def folders(self) -> tuple[str, ...]:
        return name_parts(self.name)[:-1]

    @cached_property
    def stem(self) -> str:
        return unicodedata.normalize("NFC", self.path.stem)

    @cached_property
    def suffix(self) -> str:
        return self.path.suffix.lower()


def name_parts(name: str) -> tuple[str, ...]:
    """Split a path from any system into parts, with accents in NFC form (macOS uses NFD)."""
    name = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), name)
    parts = re.split(r"[\\/]", unicodedata.normalize("NFC", name))
    return tuple(part for part in parts if part not in ("", ".", ".."))


def list_inputs(root: Path) -> tuple[list[File], list[File]]:
    """Return the files below `root` in two lists: the inputs, and our own unedited outputs."""
    files = list_files(root)
    ours: set[File] = set()
    folders = {file.name.rpartition("/")[0] for file in files}
    for folder in {parent for name in folders for parent in (Path(name), *Path(name).parents)}:
        if os.path.isfile(root / folder / LEDGER):  # noqa: PTH113
            outputs, prefix = Outputs(root / folder), "".join(f"{part}/" for part in folder.parts)
            inside = (file for file in files if file.name.startswith(prefix))
            ours.update(f for f in inside if outputs.is_untouched(f.name.removeprefix(prefix)))
    return [f for f in files if f not in ours], [f for f in files if f in ours]


def list_files(root: Path) -> list[File]:
    """List the files at or below `root`, sorted, without hidden and system files."""

    def refuse(error: OSError) -> None:
        raise DataError(why_unreadable(Path(error.filename), error))

    if os.path.isfile(root):  # noqa: PTH113 (Path.is_file raises where access is denied)
        return [File(root, root.name)]
    files = []
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        subfolders[:] = [n for n in subfolders if _is_visible(n) and not _loops(here / n, root)]
        prefix = here.relative_to(root).parts
        files += [File(here / n, "/".join((*prefix, n))) for n in names if _is_visible(n)]
    return sorted(files, key=lambda file: file.name)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in _CLUTTER


def _loops(folder: Path, root: Path) -> bool:
    """Check whether a link leads back to a folder that the walk is already inside."""
    if not folder.is_symlink():
        return False
    inside = (parent for parent in folder.parents if parent.is_relative_to(root))
    return any(parent.resolve().is_relative_to(folder.resolve()) for parent in inside)


def images_among(files: Iterable[File]) -> list[File]:
    return [file for file in files if file.suffix in IMAGE_SUFFIXES]


def shared_depth(folders: Sequence[Sequence[str]]) -> int:
    """Count the leading folders that all these paths share."""
    depth = 0
    for level in zip(*folders, strict=False):
        if len(set(level)) > 1:
            break
        depth += 1
    return depth


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def split_mentioned(name: str) -> str | None:
    """Return the split that a name such as `instances_val2017` mentions, or None."""
    splits = {_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def split_named(name: str) -> str | None:
    """Return the split that a name stands for, as `valid` and `train_images` do, or None.

    `train_station` mentions a split, but stands for none.
    """
    plain = all(word in _SPLIT_WORDS or word in _FILLER_WORDS for word in words(name))
    return split_mentioned(name) if plain else None


def split_of(folders: Iterable[str]) -> str | None:
    """Return the split of the outermost folder that stands for one."""
    return next(filter(None, map(split_named, folders)), None)
