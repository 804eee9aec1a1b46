"""CSV files that survive a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from visionstruct.datasets.text import UnusableFile, read_text
from visionstruct.files import atomic_write

# What a spreadsheet would run as a formula or rewrite as a number or a date, and the guard itself.
_NEEDS_GUARD = re.compile(r"[=+\-@'\s].*|.*\s|0\d+|\d{12,}|\d+[eE]\d+|\d+([-/:]\d+)+", re.DOTALL)
_HEADER_SEARCH_ROWS = 20


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Strings are names and stay text, so pass numbers as numbers."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_guarded, header))
    writer.writerows(map(_guarded, row) for row in rows)
    text = buffer.getvalue()
    with atomic_write(path) as stream:
        # Excel needs the byte-order mark to read anything but ASCII.
        stream.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.fullmatch(cell) else cell


def _unguarded(cell: str) -> str:
    guarded = cell.startswith("'") and _NEEDS_GUARD.fullmatch(cell[1:])
    return cell[1:] if guarded else cell.strip()


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[tuple[int, list[str]]]  # each with its line number, as long as the header
    decimal_comma: bool

    def column(self, name: str) -> int | None:
        """The first column with this heading, in any case."""
        headings = [heading.lower() for heading in self.header]
        return headings.index(name) if name in headings else None

    def numeral(self, cell: str) -> str:
        """A cell of a numeric column, as `float` reads it."""
        if not self.decimal_comma:
            return cell
        if "." in cell:
            raise ValueError(f"{cell!r} has a point, but other numbers have a decimal comma")
        return cell.replace(",", ".")


def read_csv(path: Path, required: Sequence[str]) -> Sheet:
    """Read the table whose header holds the `required` columns, below any title rows."""
    text, fewest_missing = read_text(path), list(required)
    try:
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            for cells in islice(reader, _HEADER_SEARCH_ROWS):
                header = [_unguarded(cell) for cell in cells]
                missing = [name for name in required if name not in map(str.lower, header)]
                fewest_missing = min(fewest_missing, missing, key=len)
                if not missing:
                    rows = [(reader.line_num, [_unguarded(c) for c in row]) for row in reader]
                    return _table(path, header, rows, delimiter)
    except csv.Error as error:
        raise UnusableFile(path, f"is not a CSV table: {error}") from error
    cause = f"has no header row with the columns {', '.join(required)}"
    raise UnusableFile(path, f"{cause}: it lacks {', '.join(fewest_missing)}")


def _table(
    path: Path, header: list[str], rows: list[tuple[int, list[str]]], delimiter: str
) -> Sheet:
    width = max(place for place, heading in enumerate(header) if heading) + 1
    rows = [(line, row) for line, row in rows if any(row) and row != header]
    for line, row in rows:
        if any(row[width:]):
            raise UnusableFile(path, f"line {line} has more cells than the header's {width}")
    # Among commas, "1,234" may be a thousand: only "0,5" and its like prove a decimal comma.
    proof = r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))" if delimiter == "," else r"-?\d+,\d+"
    decimal_comma = any(re.fullmatch(proof, cell) for _, row in rows for cell in row)
    padded = [(line, (row + [""] * width)[:width]) for line, row in rows]
    return Sheet(header[:width], padded, decimal_comma)
