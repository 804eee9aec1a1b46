"""Read and write CSV files that a spreadsheet may have opened or saved."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from visionstruct.datasets.files.outputs import GrowingFile, Outputs, write_output
from visionstruct.datasets.files.text import UnusableFile, read_text
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.records import SOURCE, marked_images

# Text that a spreadsheet would run as a formula or turn into a number or date, or that is quoted.
_NEEDS_GUARD = re.compile(r"[=+\-@'\s].*|.*\s|0\d+|\d{12,}|\d+[eE]\d+|\d+([-/:]\d+)+", re.DOTALL)
HEADER_SEARCH_ROWS = 20


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Strings are names and stay text, so pass numbers as numbers."""
    write_output(path, csv_bytes(header, rows))


def rows_of(columns: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Convert columns to rows of plain values: ten digits, an int if whole, and None for NaN."""

    def plain_value(value: Any) -> Any:
        if isinstance(value, str):
            return str(value)
        rounded = float(f"{float(value):.10g}")
        return int(rounded) if rounded.is_integer() else rounded if math.isfinite(rounded) else None

    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, map(plain_value, row), strict=True)) for row in rows]


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    return with_byte_order_mark(encoded_rows([header, *rows]))


def with_byte_order_mark(content: bytes) -> bytes:
    return content if content.isascii() else codecs.BOM_UTF8 + content


class GrowingTable:
    """A table that grows row by row. Each row starts with an image's name.

    `texts` are all the strings that its other cells may hold, which decide the byte-order mark.
    """

    def __init__(
        self,
        path: Path,
        header: Sequence[str],
        images: Sequence[ImageSource],
        texts: Iterable[str] = (),
    ) -> None:
        self._marked = marked_images(images)
        self._sources = {image.name: image.source for image in images if image.source}
        header = [*header, *[SOURCE] * bool(self._sources), *self._marked]
        every = chain(header, texts, (image.name for image in images))
        mark = b"" if all(map(str.isascii, every)) else codecs.BOM_UTF8
        self._file = GrowingFile(Outputs(path.parent), path.name, mark + encoded_rows([header]))

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        self._file.add(encoded_rows([*row, *self._about(str(row[0]))] for row in rows))

    def _about(self, image: str) -> list[object]:
        source: list[object] = [self._sources[image]] if self._sources else []
        return source + [int(image in own) for own in self._marked.values()]


def encoded_rows(rows: Iterable[Sequence[object]]) -> bytes:
    """Encode rows as UTF-8 CSV. Excel needs a byte-order mark before it, unless it is all ASCII."""
    csv.writer(buffer := io.StringIO()).writerows(map(_guarded, row) for row in rows)
    return buffer.getvalue().encode(errors="backslashreplace")


def plain(heading: str) -> str:
    return re.sub(r"[-_\s]", "", heading.lower())


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.fullmatch(cell) else cell


def _unguarded(cell: str) -> str:
    guarded = cell.startswith("'") and _NEEDS_GUARD.fullmatch(cell[1:])
    return cell[1:] if guarded else cell.strip()


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[tuple[int, list[str]]]  # each with its line number, padded to the header's length
    decimal_comma: bool

    def column(self, *names: str) -> int | None:
        """Find the column with the first of these headings, ignoring case and separators."""
        headings = [plain(heading) for heading in self.header]
        return next((headings.index(n) for n in map(plain, names) if n in headings), None)

    def refuse_thousands(
        self, columns: Sequence[int], path: Path, harm: str = "a box under a pixel wide"
    ) -> None:
        """Refuse numbers such as 1.100 among whole numbers, where the point may mark thousands."""
        cells = [(line, row[n]) for line, row in self.rows for n in columns if row[n]]
        marked = [(line, cell) for line, cell in cells if not re.fullmatch(r"-?\d{1,3}", cell)]
        if marked and all(re.fullmatch(r"([1-9]|1\d)[.,]\d{3}", cell) for _, cell in marked):
            raise UnusableFile(
                path,
                f"line {marked[0][0]} has {marked[0][1]}, which seems to mark thousands "
                f"and would give {harm}; save the table without separators",
            )

    def numeral(self, cell: str) -> str:
        """Return a numeric cell in the form that `float` reads."""
        if not self.decimal_comma:
            return cell
        if "." in cell:
            raise ValueError(f"{cell!r} has a point, but other numbers have a decimal comma")
        return cell.replace(",", ".")


def read_csv(path: Path, required: Sequence[str]) -> Sheet:
    """Read the table whose header holds the `required` columns, below any title rows."""
    table, missing = _search(path, [[name] for name in required])
    if table is None:
        cause = f"has no header row with the columns {', '.join(required)}"
        raise UnusableFile(path, f"{cause}: it lacks {', '.join(missing)}")
    return table


def find_table(path: Path, required: Sequence[Sequence[str]]) -> Sheet | None:
    """Read a table whose columns each have several possible names. None if it has no header."""
    return _search(path, required)[0]


def read_rows(path: Path) -> Iterator[tuple[str, Iterator[tuple[int, list[str]]]]]:
    """Yield each possible delimiter, with the numbered rows that it gives."""
    text = read_text(path)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))  # a cell may hold a whole mask

    def rows(delimiter: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        try:
            for cells in reader:
                yield reader.line_num, [_unguarded(cell) for cell in cells]
        except csv.Error as error:
            raise UnusableFile(path, f"is not a CSV table: {error}") from error

    return ((delimiter, rows(delimiter)) for delimiter in ",;\t")


def _search(path: Path, required: Sequence[Sequence[str]]) -> tuple[Sheet | None, list[str]]:
    fewest_missing = [names[0] for names in required]
    for delimiter, rows in read_rows(path):
        for _, header in islice(rows, HEADER_SEARCH_ROWS):
            headings = set(map(plain, header))
            missing = [names[0] for names in required if not headings & set(map(plain, names))]
            fewest_missing = min(fewest_missing, missing, key=len)
            if not missing:
                return sheet(path, header, list(rows), delimiter), []
    return None, fewest_missing


def _check_quotes(path: Path, delimiter: str) -> None:
    """Refuse a quote that is never closed, which would make one cell of all the rows after it."""
    if '"' not in (text := read_text(path)):
        return
    reader = csv.reader(io.StringIO(text + "\n\n", newline=""), delimiter=delimiter, strict=True)
    while True:
        start = reader.line_num + 1
        try:
            if next(reader, None) is None:
                return
        except csv.Error:
            if reader.line_num > start:  # on one line, a stray quote is part of a name
                cause = (
                    f'line {start} opens a quote (") that is never closed; close it or remove it'
                )
                raise UnusableFile(path, cause) from None


def sheet(
    path: Path, header: list[str], rows: list[tuple[int, list[str]]], delimiter: str
) -> Sheet:
    _check_quotes(path, delimiter)
    width = max((place + 1 for place, name in enumerate(header) if name), default=len(header))
    rows = [(line, row) for line, row in rows if any(row) and row != header]
    for line, row in rows:
        if any(row[width:]):
            raise UnusableFile(path, f"line {line} has more cells than the header's {width}")
    # In a comma-separated file, "1,234" may be a thousand. Only forms like "0,5" prove a decimal
    # comma.
    proof = r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))" if delimiter == "," else r"-?\d+,\d+"
    decimal_comma = any(re.fullmatch(proof, cell) for _, row in rows for cell in row)
    padded = [(line, (row + [""] * width)[:width]) for line, row in rows]
    return Sheet(header[:width], padded, decimal_comma)
