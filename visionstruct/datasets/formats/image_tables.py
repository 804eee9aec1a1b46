"""Read tables whose rows name images, with or without a header."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from visionstruct.datasets.files.names import without_image_suffix
from visionstruct.datasets.files.text import Unclear, UnusableFile
from visionstruct.datasets.files.tree import File, split_named
from visionstruct.datasets.formats.attributes import HARMLESS
from visionstruct.datasets.formats.named_images import NamedImages
from visionstruct.datasets.formats.sources import Sources
from visionstruct.datasets.tables.sheets import HEADER_SEARCH_ROWS, Sheet, plain, read_rows, sheet

IMAGE_COLUMNS = (
    *("file name", "image", "image name", "image path", "image file", "image filename", "file"),
    *("file path", "path", "image id", "img", "img name", "img path", "id code", "id", "name"),
)
_SPLIT_COLUMNS = ("split", "set", "subset", "data set")
_PRESENCE_COLUMNS = ("confidence", "present", "presence", "is present")
_YES, _NO = {"1", "true", "yes", "x"}, {"0", "false", "no", ""}
MISSING = {"NA", "N/A", "#N/A", "#NV", "<NA>", "nan", "NaN", "NULL", "null"}
_SAMPLED_ROWS = 200  # enough to tell which column names the images

Rows = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class ImageTable:
    file: File
    sheet: Sheet  # the headings are empty if the table has no header
    image: int  # the column that names the images

    @property
    def split_column(self) -> int | None:
        column = self.sheet.column(*_SPLIT_COLUMNS)
        cells = set() if column is None else {row[column] for _, row in self.sheet.rows}
        return column if any(map(split_named, cells)) else None

    def class_names(self, column: int) -> Callable[[list[str]], str]:
        """Return a function that reads a row's class from a column.

        It undoes what R, pandas and Excel do to a table: NA for an empty cell, and 1.0 for 1.
        """
        whole = any(row[column].isdecimal() for _, row in self.sheet.rows)

        def name_of(row: list[str]) -> str:
            cell = "" if row[column] in MISSING else row[column]
            return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell) if whole else cell

        return name_of

    def is_flag(self, column: int) -> bool:
        return all(is_flag(row[column]) for _, row in self.sheet.rows)

    @cached_property
    def presence(self) -> int | None:
        """Find Open Images' confidence column, in which 0 says that the class is absent."""
        return self.sheet.column(*_PRESENCE_COLUMNS)

    def denies(self, row: list[str]) -> bool:
        cell = "1" if self.presence is None else _flag(row[self.presence])
        return cell in ("0", "-1", "false", "no")

    def others(self, used: Collection[int | None]) -> list[int]:
        """List the columns that have values, and are neither used nor known to be harmless."""
        known = {self.image, self.split_column, self.presence, *used}
        return [
            n
            for n, name in enumerate(self.sheet.header)
            if name and n not in known and plain(name) not in HARMLESS
            if any(row[n] for _, row in self.sheet.rows)
        ]

    def refuse_flags(self, columns: Collection[int], label: int | None) -> None:
        """Refuse a yes-or-no column, since it may say that a row's label does not hold."""
        for n in columns:
            if self.is_flag(n) and len({is_set(row[n]) for _, row in self.sheet.rows}) > 1:
                name = "none" if label is None else self.sheet.header[label]
                raise Unclear(
                    f"{self.file.path}: the column {self.sheet.header[n]} is yes or no, and may "
                    "say which rows count; delete the rows that do not, and give "
                    f"--label-column {name} to read all the rest"
                )

    def unread(self, columns: Collection[int]) -> list[str]:
        names = ", ".join(self.sheet.header[n] for n in columns)
        return [f"columns of {self.file.name} that are not read: {names}"] if names else []

    def named_rows(self) -> Iterator[tuple[int, list[str], str, str | None]]:
        """Yield each row as (line number, cells, image name, split)."""
        column = self.split_column
        for line, row in self.sheet.rows:
            if not row[self.image]:
                raise UnusableFile(self.file.path, f"line {line} names no image")
            split = "" if column is None else row[column]
            yield line, row, row[self.image], split_named(split) or split or None


def is_flag(cell: str) -> bool:
    return _flag(cell) in _YES | _NO


def is_set(cell: str) -> bool:
    return _flag(cell) in _YES


def _flag(cell: str) -> str:
    try:
        return f"{float(cell.replace(',', '.')) + 0:g}"
    except ValueError:
        return cell.lower()


def table_files(sources: Sources) -> list[File]:
    """List the tables that may hold labels. A competition's sample submission is left out."""
    given = sources.options.annotations
    if given and given.is_file() and given.suffix.lower() in (".csv", ".tsv", ".txt"):
        return sources.labels
    files = [file for file in sources.labels if file.suffix in (".csv", ".tsv")]
    return [file for file in files if "submission" not in file.stem.lower()]


def read_image_table(file: File, images: NamedImages) -> ImageTable | None:
    """Read a table that has a column of image names and another column, or return None."""
    for delimiter, lines in read_rows(file.path):
        rows = list(islice(((n, row) for n, row in lines if any(row)), _SAMPLED_ROWS))
        wide = [(line, row) for line, row in rows if len(row) > 1]
        header = next((r for r in wide[:HEADER_SEARCH_ROWS] if _names_columns(r[1], images)), None)
        body = [(line, row) for line, row in wide if not header or line > header[0]]
        column = _image_column(header[1] if header else [], body, images)
        if column is None:
            continue
        header = header or _unknown_header(body, column, images)
        first = header[0] + 1 if header else _first_data(body, column, images)
        rows = [(line, row) for line, row in [*rows, *lines] if line >= first]
        width = max(n for _, row in rows for n, cell in enumerate(row) if cell) + 1
        return ImageTable(
            file, sheet(file.path, header[1] if header else [""] * width, rows, delimiter), column
        )
    return None


def _names_columns(row: list[str], images: NamedImages) -> bool:
    known = Sheet(row, [], False).column(*IMAGE_COLUMNS) is not None
    return known and sum(map(bool, row)) > 1 and not any(map(images.fitting, row))


def _image_column(header: list[str], rows: Rows, images: NamedImages) -> int | None:
    """Find the column that names the images.

    A column of row numbers or class numbers may also fit images that are named by numbers.
    """
    fits = [
        {row[column] for _, row in rows if column < len(row) and images.fitting(row[column])}
        for column in range(max((len(row) for _, row in rows), default=0))
    ]
    for name in IMAGE_COLUMNS:
        column = Sheet(header, [], False).column(name)
        if column is not None and column < len(fits) and fits[column]:
            return column
    ranks = [(any(not cell.isdecimal() for cell in some), len(some)) for some in fits]
    return ranks.index(max(ranks)) if any(fits) else None


def _first_data(rows: Rows, column: int, images: NamedImages) -> int:
    """Find the line of the first data row, whose image may be missing."""
    place = next(n for n, (_, row) in enumerate(rows) if any(map(images.fitting, row[column:][:1])))
    later = {(n, cell) for _, row in rows[place:] for n, cell in enumerate(row) if cell}
    while place and (name := "".join(rows[place - 1][1][column:][:1])):
        file_like = without_image_suffix(name) != name or name.isdecimal()
        if not file_like and later.isdisjoint(enumerate(rows[place - 1][1])):
            break
        place -= 1
    return rows[place][0]


def _unknown_header(rows: Rows, column: int, images: NamedImages) -> tuple[int, list[str]] | None:
    first = _first_data(rows, column, images)
    above = [(line, row) for line, row in rows if line < first]
    return above[-1] if above and any(above[-1][1][1:]) else None
