"""Answers on disk, so that `predict` repeats neither a stopped run's work nor `evaluate`'s."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from visionstruct.features.cache import cache_cap, cache_folder, cache_key, trim_cache
from visionstruct.features.views import View

Job = View | tuple[View, object]


class Journal:
    """Appends each new answer to `file`, and looks earlier ones up there and in `borrowed`."""

    def __init__(self, file: BinaryIO, borrowed: BinaryIO | None = None) -> None:
        self._file, self._places = file, dict[str, tuple[BinaryIO, int]]()
        file.truncate(self._index(file))
        self.earlier = len(self._places)  # the number of answers that a stopped run left
        if borrowed:
            self._index(borrowed)

    def _index(self, file: BinaryIO) -> int:
        """Index the file's answers, and return the end of the last whole one."""
        end = file.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):  # a kill may cut the last one short
            while True:
                self._places[pickle.load(file)[0]] = file, end
                end = file.tell()
        return end

    def resumed(
        self, jobs: list[Job], run: Callable[[list[Job]], Iterator[Any]], question: object = None
    ) -> Iterator[Any]:
        """Yield each job's answer to the `question`. `run` gets only the jobs with no stored
        answer.
        """
        keys = [_key(job, question) for job in jobs]
        fresh = run([job for job, key in zip(jobs, keys, strict=True) if key not in self._places])
        for key in keys:
            if key in self._places:
                file, offset = self._places[key]
                file.seek(offset)
                yield pickle.load(file)[1]
                continue
            answer = next(fresh)
            with suppress(OSError):  # on a full disk, the answer is just not stored
                os.write(self._file.fileno(), pickle.dumps((key, answer)))
            yield answer


def _key(job: Job, question: object) -> str:
    view, extra = job if isinstance(job, tuple) else (job, None)
    return view.key + hashlib.sha256(pickle.dumps((extra, question))).hexdigest()[:16]


def _path(command: object) -> Path:
    return cache_folder() / f"{cache_key(command)}.answers"


@contextmanager
def open_journal(
    command: object, keep: bool = False, borrow: object = None
) -> Iterator[Journal | None]:
    """Open the journal of a `command`: a key of all that the answers depend on, except the images.

    Success deletes it, unless `keep`. It also reads the kept answers of the command `borrow`.
    """
    path, file, borrowed = _path(command), None, None
    with ExitStack() as files:
        with suppress(OSError):  # there may be no cache, or nothing to borrow
            path.parent.mkdir(parents=True, exist_ok=True)
            file = files.enter_context(path.open("a+b"))
            borrowed = files.enter_context(_path(borrow).open("rb")) if borrow else None
        yield Journal(file, borrowed) if file else None
    if file and not keep:
        path.unlink(missing_ok=True)


@contextmanager
def new_journal(command: object) -> Iterator[Journal | None]:
    """Open an empty journal for a command, and keep it afterwards for other commands to borrow."""
    cap = cache_cap()
    try:
        _path(command).unlink(missing_ok=True)
    except OSError:
        yield None
        return
    with open_journal(command, keep=True) as journal:
        yield journal
    trim_cache(cap)
