"""Where the work runs: in this process, in local processes, or on a Dask cluster.

Each kind maps a function over items, and hosts objects that stay on their worker between calls.
Results always come back in the order given, so the kind and the count never change a model.
"""

import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

from visionstruct.options.checks import check_count

Builder = Callable[[], Any]
Broadcast = Callable[..., list[Any]]  # (method name, *arguments) -> one result per hosted object
CHUNKS_PER_WORKER, MAX_CHUNK = 8, 16  # small enough to share work evenly and show progress
MAX_AUTOMATIC_JOBS = 8  # each process costs memory, and few data sets keep more busy
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# These stop glibc from returning each image's arrays to the system, which costs a new worker a
# third of its time in page faults. glibc reaches the same values itself after a large free.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
_hosted: dict[str, list[Any]] = {}


class Workers:
    """Runs everything in this process."""

    remote = False

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        return map(function, items)

    @contextmanager
    def host(self, builders: Sequence[Builder]) -> Iterator[Broadcast]:
        objects = build_all(builders)
        yield lambda method, *arguments: call_each(objects, method, arguments)


class Threads(Workers):
    """Workers for work that releases the GIL, and whose function is too large to copy
    to processes."""

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        with ThreadPoolExecutor(self.count) as pool:
            yield from pool.map(function, items)


class Processes(Workers):
    """Local worker processes. Each has its own executor, so that a shard stays in one process.

    Threads would not do, since PyMaxflow holds the GIL.
    """

    def __init__(self, count: int) -> None:
        variables = dict.fromkeys(_THREAD_VARIABLES, "1") | _KEEP_MEMORY
        self.executors = [
            ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=variables)
            for _ in range(count)
        ]

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        count = len(self.executors)
        futures = [
            self.executors[index % count].submit(apply_to_each, function, chunk)
            for index, chunk in enumerate(in_chunks(items, count))
        ]
        return _results(futures)

    @contextmanager
    def host(self, builders: Sequence[Builder]) -> Iterator[Broadcast]:
        key = uuid.uuid4().hex
        executors = self.executors[: len(builders)]
        groups = deal(builders, len(executors))
        for future in [e.submit(_keep, key, g) for e, g in zip(executors, groups, strict=True)]:
            future.result()

        def broadcast(method: str, *arguments: Any) -> list[Any]:
            futures = [e.submit(_call_kept, key, method, arguments) for e in executors]
            return collect([future.result() for future in futures])

        yield broadcast
        for executor in executors:
            executor.submit(_forget, key)

    def close(self) -> None:
        for executor in self.executors:
            executor.shutdown(wait=False)


def job_count(jobs: int | None) -> int:
    count = min(cpu_count(), MAX_AUTOMATIC_JOBS) if jobs == -1 else 1 if jobs is None else jobs
    check_count("jobs", count)
    return count


def single_threaded() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. More threads sum in another order, so `jobs` would change the
    model.
    """
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Find the BLAS libraries. This takes milliseconds, so it is cached until the next import."""
    return ThreadpoolController()


def _serve(parent: int) -> None:
    """Set up a worker process: it ignores Ctrl-C, and exits when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def in_chunks(items: Sequence[Any], workers: int) -> list[Sequence[Any]]:
    size = min(max(len(items) // (CHUNKS_PER_WORKER * workers), 1), MAX_CHUNK)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _results(futures: Sequence[Any]) -> Iterator[Any]:
    try:
        for future in futures:
            yield from future.result()
    finally:  # after an error or Ctrl-C, the rest need not run
        for future in futures:
            future.cancel()


def deal(items: Sequence[Any], hands: int) -> list[Sequence[Any]]:
    """Split items round-robin into `hands` lists."""
    return [items[hand::hands] for hand in range(hands)]


def collect(hands: Sequence[Sequence[Any]]) -> list[Any]:
    """Undo `deal`."""
    return [hands[i % len(hands)][i // len(hands)] for i in range(sum(map(len, hands)))]


def apply_to_each(function: Callable[[Any], Any], items: Any) -> list[Any]:
    return [function(item) for item in items]


def build_all(builders: Any) -> list[Any]:
    return [build() for build in builders]


def call_each(objects: Sequence[Any], method: str, arguments: Any) -> list[Any]:
    return [getattr(item, method)(*arguments) for item in objects]


def _keep(key: str, builders: Sequence[Builder]) -> None:
    _hosted[key] = build_all(builders)


def _call_kept(key: str, method: str, arguments: Any) -> list[Any]:
    return call_each(_hosted[key], method, arguments)


def _forget(key: str) -> None:
    del _hosted[key]
