"""Prints how long the labelling page's server keeps a user waiting, on mosaics of `cracks`."""

import argparse
import io
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from harness import print_table, scratch
from PIL import Image

from visionstruct.datasets.loading import open_data


@contextmanager
def served(folder: Path, *flags: object) -> Iterator[tuple[Callable[..., bytes], psutil.Popen]]:
    line = [sys.executable, "-m", "visionstruct", "segment", "label", folder, *flags]
    process = psutil.Popen(
        [*line, "--no-browser", "--port", "0"], stdout=subprocess.PIPE, text=True
    )
    address, query = process.stdout.readline().strip().split("?")

    def ask(path: str, **body: object) -> bytes:
        content = json.dumps(body).encode() if path.startswith("api") else None
        return urlopen(f"{address}{path}?{query}&channels=0,1,2&low=0&high=1", content).read()

    try:
        yield ask, process
    finally:
        process.terminate()
        process.wait()


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def rows(data: Path, model: Path) -> Iterator[tuple[str, str]]:
    picture = open_data("segment", data / "cracks").for_evaluation().images[0].read()

    def write_mosaic(folder: Path, side: int) -> None:
        growth = [(0, side - own) for own in picture.shape[:2]]
        Image.fromarray(np.pad(picture, [*growth, (0, 0)], "symmetric")).save(folder / "a.jpg")

    with scratch() as folder:
        Image.fromarray(picture[:32, :32]).save(small := io.BytesIO(), "JPEG")
        for number in range(10_000):
            (folder / f"{number}.jpg").write_bytes(small.getvalue())
        started = time.perf_counter()
        with served(folder) as (ask, _):
            (
                ask("api/about"),
                ask("api/state"),
                ask("api/labels", images=[0]),
                ask("picture/0/0/0/0"),
            )
            yield (
                "From the command to the first of 10,000 images",
                f"{time.perf_counter() - started:.1f} s",
            )
    with scratch() as folder:
        write_mosaic(folder, 1000)
        with served(folder, "--model", model) as (ask, _):
            ask("api/proposals", images=[0])

            def dab(point: list[int]) -> None:
                stroke = {"kind": "stroke", "value": 2, "radius": 3, "points": [point]}
                ask("api/edit", images=[0], names=["a.jpg"], **stroke)
                ask(f"overlay/0/0/{point[0] // 512}/{point[1] // 512}")

            points = np.random.default_rng(0).integers(1000, size=(12, 2)).tolist()
            waits = [timed(dab, point) for point in points]
            yield "A dab to its tile of the overlay, on 1 megapixel", f"{np.median(waits):.2f} s"
    with scratch() as folder:
        write_mosaic(folder, 7072)
        with served(folder) as (ask, process):
            first = timed(ask, "picture/0/4/0/0")
            each = np.median([timed(ask, f"picture/0/0/{n}/{n}") for n in range(9)])
            memory = sum(p.memory_info().rss for p in [process, *process.children()]) / 1e9
            yield (
                "50 megapixels, with no model: the whole; a tile",
                f"{first:.1f} s; {each:.2f} s; {memory:.1f} GB",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cracks")
    parser.add_argument("model", type=Path, help="a model of it")
    given = parser.parse_args()
    print_table(("Work", "Time"), rows(given.data, given.model))


if __name__ == "__main__":
    main()
