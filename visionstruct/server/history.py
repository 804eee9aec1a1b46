"""Writing the page's edits to disk at once, and taking them back."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from visionstruct.datasets.labelling.folder import Files
from visionstruct.learning.editor import Conflict
from visionstruct.persistence.files import atomic_write

UNDONE = 200  # edits that can be taken back


class _Edit(NamedTuple):
    images: Sequence[str]
    before: Files
    after: Files


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.past: deque[_Edit] = deque(maxlen=UNDONE)
        self.future: deque[_Edit] = deque()

    def apply(self, images: Sequence[str], files: Files) -> None:
        if (before := self._read(files)) != files:
            self.write(files)
            self.past.append(_Edit(images, before, files))
            self.future.clear()

    def step(self, back: bool) -> Sequence[str]:
        """Undo or redo one edit, and name its images."""
        source, target = (self.past, self.future) if back else (self.future, self.past)
        if not source:
            return ()
        images, before, after = source[-1]
        if self._read(after) != after:
            source.clear()
            raise Conflict("those labels have been changed on disk since, so they are kept")
        self.write(before)
        target.append(_Edit(images, after, before))
        source.pop()
        return images

    def write(self, files: Files) -> None:
        """Deletions go last, so that no failure leaves an image with fewer labels than before."""
        for name, content in sorted(files.items(), key=lambda item: item[1] is None):
            if content is None:
                (self.folder / name).unlink(missing_ok=True)
            else:
                with atomic_write(self.folder / name) as stream:
                    stream.write(content)

    def _read(self, files: Files) -> Files:
        found: dict[str, bytes | None] = dict.fromkeys(files)
        for name in files:
            with suppress(FileNotFoundError):
                found[name] = (self.folder / name).read_bytes()
        return found
