"""Writing a file so that a crash leaves the earlier one whole, and a failure names the file."""

import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

_RETRY_SECONDS = (
    0.01,
    0.05,
    0.2,
    0.5,
    1,
)  # seconds between retries; on Windows a reader blocks a replace
_NEW_SECONDS = 60  # an empty scratch file this young may be about to be locked


class _NotWritten(OSError):
    pass


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a scratch file that replaces `path` only if the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    with naming_failure(path), ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_once(path.parent)
            with scratch.open("wb") as stream:
                with suppress(OSError):  # some network drives have no locks
                    held.enter_context(_locked(scratch))
                yield stream
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            _replace(scratch, path)
        finally:
            with suppress(OSError):
                scratch.unlink()


def remove_abandoned(folder: Path) -> None:
    """Delete the scratch files of writers that were killed. A live writer keeps its file locked."""
    for scratch in folder.glob(".*.partial"):
        with suppress(OSError), _locked(scratch):
            status = scratch.stat()
            if status.st_size or status.st_mtime < time.time() - _NEW_SECONDS:
                scratch.unlink()


_remove_abandoned_once = lru_cache(maxsize=256)(remove_abandoned)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    if sys.platform == "win32":  # Windows never deletes an open file
        yield
        return
    import fcntl

    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _replace(scratch: Path, path: Path) -> None:
    for seconds in _RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(seconds)
    scratch.replace(path)


@contextmanager
def naming_failure(path: Path, outcome: str | None = None) -> Iterator[None]:
    """Put the path in an OSError. The system names no file when a disk fills, or a scratch file."""
    try:
        yield
    except _NotWritten:  # already named, for another file that was opened inside the block
        raise
    except OSError as error:
        earlier = os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises where access is denied)
        outcome = outcome or ("the earlier file is intact" if earlier else "no file was left")
        cause = f"cannot be written ({error.strerror or error}); {outcome}"
        raise _NotWritten(error.errno, cause, str(path)) from error


def why_unreadable(path: Path, error: OSError) -> str:
    """Say why a path cannot be read. For a missing one, suggest the nearest name beside it."""
    if not isinstance(error, FileNotFoundError):
        return f"{path}: cannot be read: {error.strerror}"
    names: list[str] = []
    with suppress(OSError):
        names = get_close_matches(path.name, [one.name for one in path.parent.iterdir()], 1, 0.8)
    if names and names != [path.name]:
        return f"{path} does not exist; did you mean {path.with_name(names[0])}?"
    start = "" if path.is_absolute() else f", which starts from {Path.cwd()}"
    return f"{path} does not exist; check the path{start}"
