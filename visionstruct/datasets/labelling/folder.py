"""The page's own folder: its settings, and each image's labels as ordinary files."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Literal

from visionstruct.datasets.files.text import UnusableFile, read_json
from visionstruct.datasets.files.tree import PAGE_FOLDER, list_files
from visionstruct.datasets.labelling.journal import JOURNAL, Journal
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.labelling.table import TABLE, LabelTable
from visionstruct.datasets.records import TaskName
from visionstruct.persistence.files import atomic_write

SETTINGS = "settings.json"
DOCUMENTS = "documents"  # sidecar files of editing state: ids, proposals and rejections
ROW = f"{TABLE}/"  # this prefix and an image's name address that image's row of the table
_OPEN_FILES = 100  # the most files that are staged at once

State = Literal["started", "done", "replaced"]
Files = Mapping[str, bytes | None]  # new contents by their names in the folder; None deletes one


class LabelFolder:
    def __init__(self, root: Path, task: TaskName) -> None:
        self.path = root / PAGE_FOLDER / task
        self.table = LabelTable(self.path / TABLE)

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.path / JOURNAL)

    def settings(self) -> Settings | None:
        """Read the settings. Returns None if the page has never been opened here."""
        if not (file := self.path / SETTINGS).is_file():
            return None
        stated = read_json(file)
        try:
            return Settings.decoded(stated)
        except (TypeError, KeyError) as error:
            raise UnusableFile(file, f"is not as the labelling page wrote it ({error})") from None

    def images_in(self, subfolder: str, suffix: str) -> set[str]:
        """Name the images that have a file in a subfolder."""
        files = list_files(self.path / subfolder) if (self.path / subfolder).is_dir() else []
        return {file.name.removesuffix(suffix) for file in files if file.name.endswith(suffix)}

    def has(self, name: str) -> bool:
        if name.startswith(ROW):
            return name.removeprefix(ROW) in self.table.cells()
        return (self.path / name).is_file()

    def content(self, name: str) -> bytes | None:
        if not self.has(name):
            return None
        if name.startswith(ROW):
            return self.table.cells()[name.removeprefix(ROW)].encode()
        return (self.path / name).read_bytes()

    def read(self, names: Iterable[str]) -> Files:
        return {name: self.content(name) for name in names}

    def write(self, files: Files) -> None:
        """Write, replace and delete files.

        Contents are written before any file is replaced, so a full disk changes nothing. Deletions
        go last, so that a crash never leaves an image with fewer labels than before.
        """
        rows = {name: cell for name, cell in files.items() if name.startswith(ROW)}
        files = {name: content for name, content in files.items() if name not in rows}
        if rows:
            cells = {k.removeprefix(ROW): v if v is None else v.decode() for k, v in rows.items()}
            files[TABLE] = self.table.encoded(cells)
        filled = [(name, content) for name, content in files.items() if content is not None]
        for start in range(0, len(filled), _OPEN_FILES):
            with ExitStack() as staged:
                for name, content in reversed(filled[start : start + _OPEN_FILES]):
                    writing = atomic_write(self.path / name, durable=not name.startswith("."))
                    stream = staged.enter_context(writing)
                    stream.write(content)
                    stream.flush()
        if rows:
            self.table.written()
        for name in (name for name, content in files.items() if content is None):
            (self.path / name).unlink(missing_ok=True)
