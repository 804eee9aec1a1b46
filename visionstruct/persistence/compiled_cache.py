"""numba's `njit`, with a cache that is never stale and never stops a run.

numba's own looks only at a function's file, though the code of those that it calls is compiled into
it. It also raises on a damaged index, and where it cannot write.
"""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from visionstruct.persistence.files import atomic_write

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (visionstruct[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

listeners: list[Callable[[], None]] = []  # each is called before anything is compiled


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    options |= {"nopython": True, "no_cfunc_wrapper": True}
    return lambda function: _Function(function, {}, options)


class _Function(CPUDispatcher):
    """A compiled function. Compiled callers use a twin with no Python wrapper.

    The wrapper takes longer to compile than a small function does.
    """

    def __init__(self, function: Callable[..., Any], *rest: Any) -> None:
        super().__init__(function, *rest)
        self._cache = _Cache(function, "outer")

    @cached_property
    def _twin(self) -> CPUDispatcher:
        twin = CPUDispatcher(self.py_func, {}, self.targetoptions | {"no_cpython_wrapper": True})
        twin._cache = _Cache(self.py_func, "inner")
        return twin

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_


class _Cache(NullCache):
    """The cache of one function: a file per signature, headed by a digest of its sources."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self.source = Path(function.__code__.co_filename)
        self.name = f"{self.source.stem}.{function.__name__}.{role}"
        self.stamp = _stamp(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # enough for loading, and avoids importing the whole compiler
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                digest, _, code = path.read_bytes().partition(b"\n")
                if digest == self._digest(code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        for listener in listeners:
            listener()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # It holds addresses, which another process cannot use.
        if result.library.has_dynamic_globals:
            return
        code = dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                with atomic_write(path, durable=False) as stream:
                    stream.write(self._digest(code) + b"\n" + code)
                return

    def _digest(self, code: bytes) -> bytes:
        return hashlib.sha256(self.stamp + code).hexdigest().encode()

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """List where the compiled code may be kept, best first.

        Installations may share a folder.
        """
        key = self.source, signature, codegen.magic_tuple(), sys.implementation.cache_tag
        name = f"{self.name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            return [Path(chosen, name)]
        own = os.environ.get("VISIONSTRUCT_CACHE") or user_cache_path("visionstruct")
        return [self.source.with_name("__pycache__") / name, Path(own, "compiled", name)]


@cache
def _stamp(module: str) -> bytes:
    """Identify the compiler, a module, and all our modules that it imports, directly or not."""
    digests, waiting = dict[str, str](), [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imported = _scan(name)
            waiting += imported
    return repr((numba.__version__, np.__version__, sorted(digests.items()))).encode()


@cache
def _scan(module: str) -> tuple[str, list[str]]:
    """Return a module's digest, and the names that it imports, some of which are modules too."""
    path = _ROOT.joinpath(*module.split("."))
    files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
    text = files[0].read_text(encoding="utf-8") if files else ""
    imported = []
    for home, names in _IMPORT.findall(text):
        imported += [home, *(f"{home}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(text.encode()).hexdigest(), imported
