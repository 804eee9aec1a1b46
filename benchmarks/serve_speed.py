"""Prints what `serve` adds to a prediction, and whether it loses requests or grows under load."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from harness import print_table

from visionstruct import load

TIMED, REQUESTS, CLIENTS = 20, 2000, 8


def rows(path: Path, files: list[Path], requests: int) -> Iterator[tuple[str, str]]:
    model = load(path).set_params(jobs=1)
    line = [sys.executable, "-m", "visionstruct", model.task, "serve", path, "--jobs", "1"]
    server = psutil.Popen([*line, "--port", "0"], stdout=subprocess.PIPE, text=True)
    url = server.stdout.readline().strip().replace("/?", "/predict?")

    def ask(file: Path) -> int:
        with urlopen(url, file.read_bytes()) as response:
            response.read()
            return response.status

    def both(file: Path) -> np.ndarray:
        started = time.perf_counter()
        model.predict([file])
        between = time.perf_counter()
        ask(file)
        return np.diff([started, between, time.perf_counter()])

    try:
        both(files[0])
        call, request = 1e3 * np.median([both(file) for file in files[:TIMED]], axis=0)
        yield "The Python call; a request", f"{call:.0f} ms; {request:.0f} ms"
        answered, memory = 0, []
        with ThreadPoolExecutor(CLIENTS) as clients:
            for part in np.array_split(np.arange(requests), 10) if requests else ():
                answered += list(clients.map(ask, (files[n % len(files)] for n in part))).count(200)
                memory.append(f"{server.memory_info().rss / 1e6:.0f}")
        yield f"Answered, of {requests:,} from {CLIENTS} clients", f"{answered:,}"
        yield "MB after each tenth", ", ".join(memory)
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path, help="a folder of JPEG or PNG files")
    parser.add_argument("--requests", type=int, default=REQUESTS)
    given = parser.parse_args()
    files = sorted(file for file in given.images.rglob("*") if file.suffix in (".jpg", ".png"))
    print_table(("Work", "Measured"), rows(given.model, files, given.requests))


if __name__ == "__main__":
    main()
