"""What the benchmarks share: running the command, running a peer, and printing a table."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Usage(NamedTuple):
    seconds: float
    resident_gb: float  # the peak, summed over the process and its workers
    private_gb: float  # the same without pages that a file backs


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="visionstruct-benchmark-") as folder:
        yield Path(folder)


def command(*arguments: object, cache: Path) -> Usage:
    """Run `visionstruct` with its feature cache in `cache`."""
    line = [sys.executable, "-m", "visionstruct", *map(str, arguments)]
    environment = os.environ | {"VISIONSTRUCT_CACHE": str(cache)}
    started, resident, private = time.perf_counter(), 0, 0
    process = psutil.Popen(line, env=environment, stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.Error):
            memory = [one.memory_info() for one in [process, *process.children(recursive=True)]]
            resident = max(resident, sum(one.rss for one in memory))
            private = max(private, sum(one.rss - getattr(one, "shared", 0) for one in memory))
        time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(line)}")
    return Usage(time.perf_counter() - started, resident / 1e9, private / 1e9)


def evaluate(task: str, model: Path, data: Path, cache: Path, *flags: str) -> dict[str, Any]:
    with scratch() as out:
        # The peers are scored on the whole test split too.
        command(task, "evaluate", model, data, "--out", out, "--keep-copies", *flags, cache=cache)
        return json.loads((out / "metrics.json").read_text())


def peer(python: Path, script: str, *arguments: object) -> Any:
    """Run a script of `peers/` in the peer's own interpreter. Its last line is its result."""
    line = [python, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    output = subprocess.check_output(line, env=os.environ | ONE_THREAD, text=True)
    return json.loads(output.splitlines()[-1])


def side_by_side(work: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, with each call in a process that has one core."""
    os.environ.update(ONE_THREAD)
    cores = psutil.cpu_count(logical=True)
    with ProcessPoolExecutor(
        cores, get_context("spawn"), warnings.simplefilter, ["ignore"]
    ) as pool:
        yield from pool.map(work, *arguments)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
