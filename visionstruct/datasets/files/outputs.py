"""Writing in `--out`, so that no file of the user's is replaced and none of ours is read as truth.

A hidden ledger in the folder holds a digest of each file written. A file is an untouched prediction
only while it lies there with that content: once edited, moved or copied, it is the user's.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from visionstruct.errors import DataError
from visionstruct.persistence.files import atomic_write, naming_failure

LEDGER = ".visionstruct-outputs"

_recorders: list[set[Path]] = []


@contextmanager
def recording() -> Iterator[set[Path]]:
    """Collect the path of each output that is written inside the block."""
    _recorders.append(written := set[Path]())
    try:
        yield written
    finally:
        _recorders.pop()


class Outputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._digests: dict[str, set[str]] = defaultdict(set)
        with suppress(OSError), (folder / LEDGER).open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # a line that a full disk cut short
                    digest, name = json.loads(line)
                    self._digests[name].add(digest)

    @property
    def names(self) -> list[str]:
        """The name of every output that the ledger records, except any outside this folder."""
        inside = (name for name in self._digests if not Path(name).anchor)
        return [name for name in inside if ".." not in Path(name).parts]

    def remove(self, names: Iterable[str]) -> list[str]:
        """Delete the unedited files among these, and emptied folders. Return their names."""
        removed = list(filter(self.is_untouched, names))
        for name in removed:
            (self.folder / name).unlink()
            with suppress(OSError):
                for folder in Path(name).parents[:-1]:
                    (self.folder / folder).rmdir()
        return removed

    def is_untouched(self, name: str) -> bool:
        """Whether a file is still as `predict` wrote it.

        `name` is relative to the folder, with forward slashes.
        """
        if name not in self._digests:
            return False
        with suppress(OSError), (self.folder / name).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() in self._digests[name]
        return False

    def check(self, names: Iterable[str]) -> None:
        """Refuse to overwrite files that `predict` did not write.

        True masks and corrected annotations have the very names that predictions get.
        """
        taken = [n for n in names if (self.folder / n).exists() and not self.is_untouched(n)]
        if taken:
            more = f" (and so do {len(taken) - 1:,} more)" if taken[1:] else ""
            raise DataError(
                f"{self.folder / taken[0]} exists, and was not written by predict or was edited "
                f"since{more}. It will not be overwritten; move it, or choose another --out"
            )

    def write(self, name: str, content: bytes) -> Path:
        digest = hashlib.sha256(content).hexdigest()
        if self._digests.get(name) == {digest} and self.is_untouched(name):
            self.record(name, digest)
            return self.folder / name
        self.check([name])
        self.record(name, digest)
        with atomic_write(self.folder / name, durable=False) as stream:
            stream.write(content)
        return self.folder / name

    @contextmanager
    def stream(self, name: str) -> Iterator[BinaryIO]:
        """Open an output file, for content that is too large to hold in memory."""
        self.check([name])
        with atomic_write(self.folder / name, durable=False) as stream:
            yield stream
            stream.flush()
            with Path(stream.name).open("rb") as written:
                self.record(name, hashlib.file_digest(written, "sha256").hexdigest())

    def record(self, name: str, digest: str) -> None:
        """Add a file to the ledger. Call this before writing it, so that a crash loses no entry."""
        for written in _recorders:
            written.add(self.folder / name)
        if digest not in self._digests[name]:
            with naming_failure(self.folder / name):
                self.folder.mkdir(parents=True, exist_ok=True)
                with (self.folder / LEDGER).open("a", encoding="ascii") as ledger:
                    ledger.write(f"\n{json.dumps([digest, name])}")
            self._digests[name].add(digest)


class GrowingFile:
    """A file that is whole and valid after each `add`. The first replaces any earlier one."""

    def __init__(self, outputs: Outputs, name: str, head: bytes = b"", tail: bytes = b"") -> None:
        outputs.check([name])
        self._outputs, self._name, self._head, self._tail = outputs, name, head, tail
        self.path = outputs.folder / name
        self._digest, self._length = hashlib.sha256(), 0  # both leave out the tail

    def add(self, content: bytes) -> None:
        if self._length == 0:
            content = self._head + content
            self._outputs.write(self._name, content + self._tail)
        elif content:
            self._append(content)
        self._digest.update(content)
        self._length += len(content)

    def _append(self, content: bytes) -> None:
        digest = self._digest.copy()
        digest.update(content + self._tail)
        self._outputs.record(self._name, digest.hexdigest())
        with naming_failure(self.path, "the rows that were finished are kept"):
            try:
                self._end_with(content + self._tail)
            except BaseException:
                self._end_with(self._tail)
                raise

    def _end_with(self, content: bytes) -> None:
        with self.path.open("r+b") as stream:
            stream.truncate(self._length)
            stream.seek(self._length)
            stream.write(content)


def write_output(path: Path, content: bytes) -> None:
    """Write a file at the top of an output folder."""
    Outputs(path.parent).write(path.name, content)
