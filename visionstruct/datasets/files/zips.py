"""Unpack a zip file into a temporary folder that lasts as long as the process."""

import atexit
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

from visionstruct.datasets.files.text import UnusableFile

MAX_FILES = 200_000
MAX_BYTES = 20_000_000_000
MAX_RATIO = 100  # images hardly compress, so real data stays far below this ratio
FREE_BYTES = 500_000_000  # this much may unpack at any ratio, since masks compress well


def unpacked(path: Path) -> Path:
    """Unpack a zip file and return its folder. Any other path is returned as it is."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    status = path.stat()
    return _unpack(path, (path.resolve(), status.st_mtime_ns, status.st_size))


@cache
def _unpack(path: Path, version: object) -> Path:
    try:
        with _opened(path) as archive:
            members = _checked(archive.infolist(), path)
            scratch = tempfile.mkdtemp(prefix="visionstruct-")
            atexit.register(shutil.rmtree, scratch, ignore_errors=True)
            (folder := Path(scratch, path.name)).mkdir()
            archive.extractall(folder, members)
    except UnusableFile:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise UnusableFile(path, f"is truncated, or is not a zip file ({error})") from error
    except OSError as error:
        raise UnusableFile(path, f"cannot be unpacked: {error.strerror}") from error
    return folder


def _opened(path: Path) -> zipfile.ZipFile:
    try:  # macOS writes UTF-8 names without saying so
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def _checked(members: list[zipfile.ZipInfo], path: Path) -> list[zipfile.ZipInfo]:
    """Return the archive's files, after checking all of them against the limits."""

    def refusal(cause: str) -> UnusableFile:
        return UnusableFile(path, f"{cause}; if you trust it, unpack it yourself")

    total = sum(member.file_size for member in members)
    if len(members) > MAX_FILES:
        raise refusal(f"holds more than the limit of {MAX_FILES:,} files")
    if total > MAX_BYTES:
        raise refusal(f"unpacks to more than the limit of {MAX_BYTES // 10**9} GB")
    if total > max(FREE_BYTES, MAX_RATIO * path.stat().st_size):
        raise refusal(f"unpacks to more than the limit of {MAX_RATIO} times its size")
    if total > shutil.disk_usage(tempfile.gettempdir()).free:
        raise refusal(f"needs {total / 1e9:.1f} GB, more than is free in {tempfile.gettempdir()}")
    files: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for member in members:
        name = member.filename.replace("\\", "/")
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if not parts or name.endswith("/"):
            continue
        if name.startswith("/") or any(re.match(r"\.\.$|[A-Za-z]:", part) for part in parts):
            raise refusal(f"holds {name!r:.80}, which lies outside its folder")
        if stat.S_ISLNK(member.external_attr >> 16):
            raise refusal(f"holds {name!r:.80}, which is a link")
        if member.flag_bits & 1:
            raise refusal("has a password")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Other methods can take unbounded memory.
            raise refusal("is not compressed with deflate")
        if files.setdefault(parts, member).CRC != member.CRC:
            raise refusal(f"holds two files named {name!r:.80}")
        member.filename = name  # Windows tools may write backslashes
    return list(files.values())
