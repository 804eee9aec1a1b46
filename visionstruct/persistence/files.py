"""Writing a file so that a crash leaves the earlier one whole, and a failure names the file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a scratch file that replaces `path` only if the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    with naming_failure(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with scratch.open("wb") as stream:
                yield stream
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            scratch.replace(path)
        finally:
            with suppress(OSError):
                scratch.unlink()


@contextmanager
def naming_failure(path: Path, outcome: str | None = None) -> Iterator[None]:
    """The system names no file when a disk fills, and only a scratch file when it refuses one."""
    try:
        yield
    except OSError as error:
        earlier = os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises where access is denied)
        outcome = outcome or ("the earlier file is intact" if earlier else "no file was left")
        cause = f"cannot be written ({error.strerror or error}); {outcome}"
        raise OSError(error.errno, cause, str(path)) from error
