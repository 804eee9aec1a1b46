"""The answers of a `predict` that has not finished, from which the same command goes on."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from visionstruct.features.cache import cache_folder, cache_key
from visionstruct.features.views import View

Job = View | tuple[View, object]


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._offsets, end = file, dict[str, int](), file.seek(0)
        with suppress(EOFError, pickle.UnpicklingError):  # a kill may cut the last one short
            while True:
                self._offsets[pickle.load(file)[0]] = end
                end = file.tell()
        file.truncate(end)
        self.earlier = len(self._offsets)  # answers that a stopped run left

    def resumed(self, jobs: list[Job], run: Callable[[list[Job]], Iterator[Any]]) -> Iterator[Any]:
        """Each job's answer. `run` gets only those that have none yet."""
        keys = list(map(_key, jobs))
        fresh = run([job for job, key in zip(jobs, keys, strict=True) if key not in self._offsets])
        for key in keys:
            if key in self._offsets:
                self._file.seek(self._offsets[key])
                yield pickle.load(self._file)[1]
                continue
            answer = next(fresh)
            with suppress(OSError):  # without room, a run only cannot be resumed
                os.write(self._file.fileno(), pickle.dumps((key, answer)))
            yield answer


def _key(job: Job) -> str:
    view, extra = job if isinstance(job, tuple) else (job, None)
    return view.key + hashlib.sha256(pickle.dumps(extra)).hexdigest()[:16]


@contextmanager
def open_journal(command: object, keep: bool = False) -> Iterator[Journal | None]:
    """`command` holds all that the answers depend on, but the images. Success deletes it,
    unless `keep`."""
    path = cache_folder() / f"{cache_key(command)}.answers"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    except OSError:
        yield None
        return
    with file:
        yield Journal(file)
    if not keep:
        path.unlink(missing_ok=True)
