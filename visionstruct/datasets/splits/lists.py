"""Assign images to splits, by their folders or by lists of names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from visionstruct.datasets.files.left_out import left_out
from visionstruct.datasets.files.names import NameIndex
from visionstruct.datasets.files.text import UnusableFile, read_lines
from visionstruct.datasets.files.tree import (
    File,
    shared_depth,
    split_mentioned,
    split_named,
    split_of,
)
from visionstruct.datasets.formats.listing import Entry, Listing, Note
from visionstruct.datasets.oddities import Oddities
from visionstruct.datasets.records import TaskName

_ORDER = {"train": 0, "val": 1, "trainval": 2, "test": 3}


def assign_splits(
    task: TaskName, listing: Listing, files: Sequence[File]
) -> tuple[dict[str | None, list[Entry]], list[Note]]:
    """Return each split's entries, or all under None, and notes. Adds the lists to `listing`."""
    splits: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in listing.entries:
        splits[entry.split].append(entry)
    oddities = Oddities()
    stated = listing.split_lists
    lists = {split: [file] for split, file in _find_lists(task, files, listing.entries).items()}
    lists = {s: found for s, found in lists.items() if not any(stated.values())} | stated
    listing.settings += [file.path for found in lists.values() for file in found]
    if any(lists.values()):
        index = NameIndex((entry.image.name, entry.image.path) for entry in listing.entries)
        for split, found in lists.items():
            listed = [
                e for f in found for e in _read_list(f, split, listing.entries, index, oddities)
            ]
            splits[split] = list(
                dict.fromkeys(splits[split] + listed if split in stated else listed)
            )
    if splits.keys() == {None}:
        return dict(splits), []
    splits.pop(None, None)
    used = {entry for entries in splits.values() for entry in entries}
    unused = [entry.image for entry in listing.entries if entry not in used]
    ordered = sorted(splits, key=lambda split: (_ORDER.get(str(split), len(_ORDER)), split))
    notes: list[Note] = [*oddities.notes(), *left_out("files in no split", unused)]
    return {split: splits[split] for split in ordered}, notes


def _find_lists(task: TaskName, files: Sequence[File], entries: Sequence[Entry]) -> dict[str, File]:
    stems = {entry.image.stem for entry in entries}  # test.txt may be the labels of test.jpg
    texts = [file for file in files if file.suffix == ".txt"]
    in_image_sets = [file for file in texts if "imagesets" in map(str.lower, file.folders)]
    preferred = ("segmentation",) if task == "segment" else ()
    for folder in (*preferred, "main", "imagesets"):
        if found := [file for file in in_image_sets if file.folders[-1].lower() == folder]:
            return _by_split(found)
    top = shared_depth([file.folders for file in files])
    near = [f for f in texts if len(f.folders) <= top + 1 and f.stem not in stems]
    near = [file for file in near if split_named(file.stem)]
    depth = min((len(file.folders) for file in near), default=0)
    return _by_split([file for file in near if len(file.folders) == depth])


def _by_split(lists: Sequence[File]) -> dict[str, File]:
    groups = defaultdict(list)
    for file in lists:
        # train_val.txt is the val list of the class `train`.
        last_word = file.stem.rpartition("_")[2]
        groups[split_mentioned(last_word) or split_mentioned(file.stem)].append(file)
    named = {file.stem: file for file in groups.pop(None, [])}
    for split, group in groups.items():
        # Beside train.txt, VOC has cat_train.txt and the like, which list the same images.
        plain = [file for file in group if file.stem.lower() == split] or group
        named |= {str(split): plain[0]} if len(plain) == 1 else {f.stem: f for f in plain}
    return named


def _read_list(
    file: File, split: str, entries: Sequence[Entry], index: NameIndex, oddities: Oddities
) -> list[Entry]:
    try:
        lines = read_lines(file.path)
    except UnusableFile as fault:
        return [Entry(file, split, fault=fault.cause)]
    chosen: dict[Entry, None] = {}
    for number, line in lines:
        # A name may hold spaces, and a second column may follow it.
        readings = (line, line.strip("\"'"), re.sub(r"\s+\S+$", "", line), line.split()[0])
        places = next(filter(None, (index.find(reading)[0] for reading in readings)), [])
        found = [entries[place] for place in places]
        found = [entry for entry in found if entry.split == split] or found
        found = [entry for entry in found if split_of(entry.image.folders) == split] or found
        found = [e for e in found if e.image.path.is_relative_to(file.path.parent)] or found
        if len(found) == 1:
            if found[0] in chosen:
                oddities.add("repeated lines in split lists, read once", f"{file.name}: {line}")
            chosen[found[0]] = None
        elif found or not line.startswith("#"):
            fault_text = f"line {number} names {line!r:.80}, which fits {len(found) or 'no'} images"
            chosen[Entry(file, split, fault=fault_text)] = None
    return list(chosen)
