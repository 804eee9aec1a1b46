"""Record the operations that were applied, and the picture that each label belongs to."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from visionstruct.datasets.files.text import read_bytes
from visionstruct.datasets.images.decoding import decoding

JOURNAL = "journal.jsonl"


class Stamp(NamedTuple):
    """A file's digest, with the size and time that show whether it must be computed again."""

    size: int
    modified: int
    digest: str


def stamp_of(path: Path, known: Stamp | None = None) -> Stamp:
    with decoding(path.name):
        status = path.stat()
    own = status.st_size, status.st_mtime_ns
    return known if known and known[:2] == own else _stamp(path, *own)


@lru_cache(maxsize=4096)
def _stamp(path: Path, size: int, modified: int) -> Stamp:
    return Stamp(size, modified, hashlib.sha256(read_bytes(path)).hexdigest()[:24])


class Journal:
    """A log with a JSON line for each operation: its id, and its images' stamps."""

    def __init__(self, path: Path) -> None:
        self.path, self.last = path, ""
        self.applied: set[str] = set()
        self.stamps: dict[str, Stamp] = {}
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(ValueError, TypeError):  # a full disk may have cut the line short
                id, stamps = json.loads(line)
                self._keep(id, {name: Stamp(*own) for name, own in stamps.items()})

    def add(self, id: str | None, stamps: Mapping[str, Stamp]) -> None:
        """Record an operation. Its labels are saved by now, so a full disk here is ignored."""
        self._keep(id, stamps)
        with suppress(OSError), self.path.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps([id, stamps])}")

    def is_replaced(self, name: str, path: Path) -> bool:
        """Check whether the file now holds a different picture from the one that was labelled."""
        known = self.stamps.get(name)
        return known is not None and stamp_of(path, known).digest != known.digest

    def _keep(self, id: str | None, stamps: Mapping[str, Stamp]) -> None:
        self.stamps |= stamps
        if id:
            self.applied.add(id)
            self.last = id
