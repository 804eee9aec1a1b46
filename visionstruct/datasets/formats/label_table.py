"""A table that gives each image's class: in one column, or by a 1 in the column of that class."""

from collections.abc import Callable
from dataclasses import replace

from visionstruct.datasets.formats.box_table import box_columns
from visionstruct.datasets.formats.image_tables import (
    LABEL_COLUMNS,
    ImageTable,
    read_image_table,
    table_files,
)
from visionstruct.datasets.formats.listing import Entry, Listing
from visionstruct.datasets.formats.named_images import NamedImages, merged
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.tags import splitter
from visionstruct.datasets.text import UnusableFile, class_name
from visionstruct.datasets.tree import File

_YES, _NO = {"1", "true", "yes", "x"}, {"0", "false", "no", ""}
_TAG_COLUMNS = "tags", "tag", "keywords", "classes", "categories", "finding labels"

Labels = Callable[[list[str]], list[str]]  # the classes that a row gives


def find(sources: Sources) -> Listing | None:
    images = NamedImages(sources.photographs)
    by_file, notes, unclear = {}, [], []
    for file in table_files(sources):
        table = read_image_table(file, images)
        if table is None or box_columns(table):
            continue
        try:
            found = _labels(table, sources.options.tags)
        except UnusableFile as fault:
            unclear.append(fault)
            continue
        if found:
            by_file[file] = (_tagged if sources.options.tags else _entries)(table, found[0], images)
            notes.append(f"classes are from {found[1]} of {file.name}")
    if not by_file:
        if unclear:
            raise unclear[0]
        return None
    entries = merged(by_file)
    notes += [f"left out: {fault}" for fault in unclear]
    return Listing("a table of classes", entries, notes + images.unlisted(entries, "table"))


def _labels(table: ImageTable, tags: bool) -> tuple[Labels, str] | None:
    """How a row gives its classes, and the same in words. None for a mere list of images."""
    header, rows = table.sheet.header, [row for _, row in table.sheet.rows]
    others = [n for n in range(len(header)) if n not in (table.image, table.split_column)]
    if any(header) and others[1:]:
        others = [n for n in others if header[n]]  # pandas writes row numbers under no heading
    named = table.sheet.column(*_TAG_COLUMNS * tags, *LABEL_COLUMNS)
    flags = [n for n in others if header[n] and {_flag(row[n]) for row in rows} <= _YES | _NO]
    if flags[1:] and (named is None or (named in flags and flags == others)):
        return (
            lambda row: [header[n] for n in flags if _flag(row[n]) in _YES],
            f"the columns {', '.join(header[n] for n in flags)}",
        )
    if named is None and others[1:]:
        listed = ", ".join(header[n] or str(n + 1) for n in others)
        cause = f"any of the columns {listed} may hold the class; head the right one `label`"
        raise UnusableFile(table.file.path, cause)
    if not others:
        return None
    column = others[0] if named is None else named
    if not any(row[column] for row in rows):
        return None
    place = f"column {header[column] or column + 1}"
    if tags:
        split, rule = splitter([row[column] for row in rows])
        return lambda row: split(row[column]), place + rule
    return lambda row: [row[column]] * bool(row[column]), place


def _flag(cell: str) -> str:
    whole, point, fraction = cell.lower().replace(",", ".").partition(".")
    return whole if point and not fraction.strip("0") else cell.lower()


def _tagged(table: ImageTable, labels: Labels, images: NamedImages) -> list[Entry]:
    """An image's tags may stand in several rows."""
    entries: dict[tuple[File, str | None] | int, Entry] = {}
    for line, row, name, split in table.named_rows():
        entry = images.entry(name, table.file, split)
        if entry.fault:
            entries[line] = replace(entry, fault=f"line {line}: {entry.fault}")
            continue
        earlier = entries.get((entry.image, entry.split), entry).tags or ()
        tags = tuple(sorted({*earlier, *map(class_name, labels(row))}))
        entries[entry.image, entry.split] = replace(entry, tags=tags)
    return list(entries.values())


def _entries(table: ImageTable, labels: Labels, images: NamedImages) -> list[Entry]:
    entries: dict[tuple[File, str | None] | int, Entry] = {}
    for line, row, name, split in table.named_rows():
        entry, found = images.entry(name, table.file, split), [*map(class_name, labels(row))]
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
            entries[key] = replace(
                entry, fault=f"has {given} on line {line} of {table.file.name}; see --tags"
            )
    return list(entries.values())
