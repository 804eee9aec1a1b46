"""Features on disk, keyed by the image's content and the extractor's settings and fitted parts."""

import hashlib
import io
import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from platformdirs import user_cache_path

from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.persistence.archive import fingerprint, read_archive, write_archive
from visionstruct.persistence.files import atomic_write

DEFAULT_CAP_GB = 20.0
_OWN_FILE = re.compile(
    r"[0-9a-f]{32}(-[0-9a-f]+m?)?\.(features|fitted|answers)|\.[0-9a-f]{32}\.partial"
)


class Source(Protocol):
    """Something that features are computed from: in practice, a view of an image."""

    @property
    def key(self) -> str: ...

    @property
    def name(self) -> str: ...


_Source = TypeVar("_Source", bound=Source)
_Fitted = TypeVar("_Fitted")


def cache_key(recipe: object) -> str:
    """Hash a recipe together with the package's code, so that no change finds stale features."""
    return fingerprint((code_digest(), recipe))


@cache
def code_digest() -> str:
    """Hash the source of the installed package."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("VISIONSTRUCT_CACHE") or user_cache_path("visionstruct"))


def cached_files() -> list[tuple[Path, os.stat_result]]:
    """List the cache's own files. The folder may hold others, which are the user's."""
    found = []
    for path in cache_folder().glob("*"):
        with suppress(OSError):  # another process may be trimming too
            if _OWN_FILE.fullmatch(path.name):
                found.append((path, path.stat()))
    return found


def cache_cap() -> float:
    """Return the cache's size limit, in bytes."""
    text = os.environ.get("VISIONSTRUCT_CACHE_GB", DEFAULT_CAP_GB)
    try:
        return float(text) * 1e9
    except ValueError:
        raise OptionError(f"VISIONSTRUCT_CACHE_GB must be a number; got {text!r}") from None


def trim_cache(cap: float) -> None:
    """Delete the least recently used files until at most `cap` bytes are left."""
    kept = 0
    for path, status in sorted(cached_files(), key=lambda file: -file[1].st_mtime):
        kept += status.st_size
        if kept > cap or cap == 0:
            with suppress(OSError):
                path.unlink()


def fit_once(recipe: object, fit: Callable[[], _Fitted]) -> _Fitted:
    """Return the fitted extractor that `recipe` describes, from the cache or else from `fit`."""
    path = cache_folder() / f"{cache_key(recipe)}.fitted"
    with suppress(ModelError):
        return read_archive(path, "extractor")
    fitted = fit()
    with suppress(OSError):
        write_archive(path, "extractor", fitted, compress=False)
    return fitted


class Stored(Generic[_Source]):
    """One view's features. `np.asarray` maps them from disk, and makes them first if need be.

    Nothing stays mapped between uses, so a data set may exceed both the memory and the limit on
    open files. It can be sent to any worker, which then uses its own cache.
    """

    def __init__(
        self, extractor: Callable[[_Source], np.ndarray], extractor_key: str, view: _Source
    ) -> None:
        self.extractor, self.view = extractor, view
        self.name = f"{extractor_key}-{view.key}.features"
        self._checked: tuple[Path, np.dtype, tuple[int, ...], int] | None = None

    @property
    def is_cached(self) -> bool:
        return os.path.exists(cache_folder() / self.name)  # noqa: PTH110 (it must not raise)

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_checked": None}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        try:
            array = self._map()
        except (OSError, ValueError, SyntaxError):
            array = self._make()
        return np.asarray(array, dtype, copy=copy)

    def _map(self) -> np.ndarray:
        if self._checked is None:
            path = cache_folder() / self.name
            whole = np.memmap(path, np.uint8, "r")
            if zlib.crc32(whole[:-4].data).to_bytes(4) != whole[-4:].tobytes():
                raise ValueError("the checksum does not match")
            array = np.load(path, mmap_mode="r")
            self._checked = path, array.dtype, array.shape, array.offset
            with suppress(OSError):
                os.utime(path)
        path, dtype, shape, offset = self._checked
        # Copy-on-write, so that compiled code sees the same type as a fresh array.
        return np.memmap(str(path), dtype, "c", offset, shape)

    def _make(self) -> np.ndarray:
        self._checked = None
        array = extract(self.extractor, self.view)
        np.save(buffer := io.BytesIO(), array)
        # If the cache cannot be written, training is only slower.
        with suppress(OSError), atomic_write(cache_folder() / self.name, durable=False) as stream:
            stream.write(buffer.getbuffer())
            stream.write(zlib.crc32(buffer.getbuffer()).to_bytes(4))
        return array


def extract(extractor: Callable[[_Source], np.ndarray], view: _Source) -> np.ndarray:
    array = np.ascontiguousarray(extractor(view))
    if not np.isfinite(array).all():
        raise DataError(f"the features of {view.name} are NaN or infinite")
    return array
