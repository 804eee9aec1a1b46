"""Read and write labels.csv. Encoded rows are cached, so one edit is fast among thousands."""

from collections.abc import Mapping
from pathlib import Path

from visionstruct.datasets.tables.sheets import encoded_rows, read_csv, with_byte_order_mark

TABLE = "labels.csv"
_COLUMNS = "image", "label"


class LabelTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._cells: dict[str, str] = {}
        self._lines: dict[str, bytes] = {}
        self._version: object = None

    def cells(self) -> Mapping[str, str]:
        """Return each image's label. The file is read again if another program has changed it."""
        if (version := self._stat()) != self._version:
            self._cells, self._lines = {}, {}
            if version:
                sheet = read_csv(self.path, _COLUMNS)
                image, label = (sheet.column(name) or 0 for name in _COLUMNS)
                self._cells = {row[image]: row[label] for _, row in sheet.rows}
            self._version = version
        return self._cells

    def encoded(self, changes: Mapping[str, str | None]) -> bytes:
        """Encode the file with these changes, where None removes a row. Call `written` after
        saving.
        """
        if len(cells := self.cells()) != len(self._lines):
            self._lines = {name: encoded_rows([(name, cell)]) for name, cell in cells.items()}
        self._version = object()  # a failed write must not leave these changes in memory
        for name, cell in changes.items():
            self._cells.pop(name, None)
            self._lines.pop(name, None)
            if cell is not None:
                self._cells[name], self._lines[name] = cell, encoded_rows([(name, cell)])
        return with_byte_order_mark(encoded_rows([_COLUMNS]) + b"".join(self._lines.values()))

    def written(self) -> None:
        self._version = self._stat()

    def _stat(self) -> object:
        status = self.path.stat() if self.path.is_file() else None
        return status and (status.st_ino, status.st_mtime_ns, status.st_size)
