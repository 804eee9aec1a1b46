"""Read a table of image classes, given in one column or as a 0/1 column for each class."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from visionstruct.datasets.files.text import UnusableFile, class_name
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.formats.attributes import LABEL_COLUMNS, NO_COLUMN
from visionstruct.datasets.formats.box_table import box_columns
from visionstruct.datasets.formats.image_tables import (
    ImageTable,
    is_flag,
    is_set,
    read_image_table,
    table_files,
)
from visionstruct.datasets.formats.listing import Entry, Listing, Note
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.tables.tags import splitter

_TAG_COLUMNS = "tags", "tag", "keywords", "classes", "categories", "finding labels"

_JSON = re.compile(r'\[?\s*\{\s*".*":')


class Labels(NamedTuple):
    of: Callable[[list[str]], list[str]]  # returns a row's classes
    place: str  # where the classes are, for messages
    unread: list[int]  # the other columns


def find(sources: Sources, *, guess: bool = True) -> Listing | None:
    """List the images that a table of classes labels.

    Without `guess`, only a column that is headed as the class counts.
    """
    images, options = NamedImages(sources.photographs), sources.options
    by_file, notes, unclear = {}, list[Note](), []
    for file in table_files(sources) if options.label_column != NO_COLUMN else ():
        table = read_image_table(file, images)
        if table is None or box_columns(table):
            continue
        if not guess and table.sheet.column(*LABEL_COLUMNS) is None:
            continue
        try:
            labels = _labels(table, options.tags, options.label_column)
        except UnusableFile as fault:
            unclear.append(fault)
            continue
        if labels:
            by_file[file] = (_tagged if options.tags else _entries)(table, labels, images)
            notes += [
                f"classes are from {labels.place} of {file.name}",
                *table.unread(labels.unread),
            ]
    if not by_file:
        if unclear:
            raise unclear[0]
        return None
    entries = merged(by_file)
    notes += [f"left out: {fault}" for fault in unclear]
    return Listing("a table of classes", entries, notes + images.unlisted(entries, "table"))


def _labels(table: ImageTable, tags: bool, chosen: str | None) -> Labels | None:
    """Find the table's label columns. Returns None for a mere list of images."""
    header, rows, path = table.sheet.header, [row for _, row in table.sheet.rows], table.file.path
    others = [n for n in range(len(header)) if n not in (table.image, table.split_column)]
    # Otherwise that column may be a class.
    if table.sheet.column(*_TAG_COLUMNS, *LABEL_COLUMNS) is not None:
        others = [n for n in others if n != table.presence]
    if any(header) and others[1:]:
        others = [n for n in others if header[n]]  # pandas writes row numbers under no heading
    if table.sheet.column("region shape attributes") is not None:
        raise UnusableFile(path, "is VIA's CSV, which is not read; export the annotations as JSON")
    named = table.sheet.column(*([chosen] if chosen else [*_TAG_COLUMNS * tags, *LABEL_COLUMNS]))
    if chosen and named is None:
        raise UnusableFile(path, f"has no column {chosen}; it has {', '.join(header)}")
    flags = [n for n in others if header[n] and table.is_flag(n)]
    for n in others if flags and named is None else ():  # one bad cell must not drop a class
        odd = [(line, row[n]) for line, row in table.sheet.rows if not is_flag(row[n])]
        if 0 < 2 * len(odd) < len(rows) and any(row[n] and is_flag(row[n]) for row in rows):
            line, cell = odd[0]
            raise UnusableFile(path, f"line {line} has {cell!r:.40} for {header[n]}, not 0 or 1")
    if flags[1:] and not chosen and (named is None or (named in flags and flags == others)):
        place = f"the columns {', '.join(header[n] for n in flags)}"
        return Labels(
            lambda row: [header[n] for n in flags if is_set(row[n])], place, table.others(flags)
        )
    if named is None and others[1:]:
        listed = ", ".join(header[n] or str(n + 1) for n in others)
        cause = f"any of the columns {listed} may hold the class; name it with --label-column"
        raise UnusableFile(path, cause)
    if not others and named is None:
        return None
    return _column_labels(table, others[0] if named is None else named, tags, bool(chosen))


def _column_labels(table: ImageTable, column: int, tags: bool, chosen: bool) -> Labels:
    name_of = table.class_names(column)
    cells = [name_of(row) for _, row in table.sheet.rows]
    place, rest = f"column {table.sheet.header[column] or column + 1}", table.others([column])
    if not any(cells):
        raise UnusableFile(table.file.path, f"its {place} is empty; fill in each image's class")
    if any(map(_JSON.match, cells)):
        raise UnusableFile(table.file.path, f"its {place} holds JSON, not the names of classes")
    repeats = len({row[table.image] for _, row in table.sheet.rows}) < len(cells)
    if repeats and not chosen:  # otherwise a flag describes the image
        table.refuse_flags(rest, column)
    # Where an image has a row for each tag, the spaces and commas are part of the names.
    whole = {cell for cell in cells if repeats and not re.search(r"[;|\[]", cell)}
    split, rule = splitter(cells, whole) if tags else (lambda cell: [cell] * bool(cell), "")
    denied = column != table.presence
    return Labels(
        lambda row: [] if denied and table.denies(row) else split(name_of(row)), place + rule, rest
    )


def _tagged(table: ImageTable, labels: Labels, images: NamedImages) -> list[Entry]:
    """Collect each image's tags, which may stand in several rows."""
    entries: dict[tuple[File, str | None] | int, Entry] = {}
    for line, row, name, split in table.named_rows():
        entry = images.entry(name, table.file, split)
        if entry.fault:
            entries[line] = replace(entry, fault=f"line {line}: {entry.fault}")
            continue
        earlier = entries.get((entry.image, entry.split), entry).tags or ()
        tags = tuple(sorted({*earlier, *map(class_name, labels.of(row))}))
        entries[entry.image, entry.split] = replace(entry, tags=tags)
    return list(entries.values())


def _entries(table: ImageTable, labels: Labels, images: NamedImages) -> list[Entry]:
    entries: dict[tuple[File, str | None] | int, Entry] = {}
    affirmed = {row[table.image] for _, row in table.sheet.rows if labels.of(row)}
    for line, row, name, split in table.named_rows():
        entry, found = images.entry(name, table.file, split), [*map(class_name, labels.of(row))]
        if not found and table.denies(row) and name in affirmed:
            continue
        key = entry.image, entry.split
        if entry.fault:
            entries[line] = replace(entry, fault=f"line {line}: {entry.fault}")
            continue
        if key in entries and entries[key].label not in found:
            found.append(entries[key].label or "none")
        if len(found) == 1:
            entries[key] = replace(entry, label=found[0])
        else:
            given = f"several classes ({', '.join(found)})" if found else "no class"
            remedy = "see --tags" if found else "its cell is empty, or says NA"
            entries[key] = replace(
                entry, fault=f"has {given} on line {line} of {table.file.name}; {remedy}"
            )
    return list(entries.values())
