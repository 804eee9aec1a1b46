"""Prints how long the labelling page's server keeps a user waiting."""

import argparse
import json
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import psutil
from harness import print_table, scratch
from PIL import Image

from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.loading import open_data


class Page:
    """What the page's scripts ask of a server."""

    def __init__(self, url: str, process: psutil.Popen) -> None:
        (self.address, self.query), self.process = url.strip().split("?"), process

    def get(self, path: str, query: str = "channels=0,1,2&low=0&high=1") -> bytes:
        return urlopen(f"{self.address}{path}?{self.query}&{query}").read()

    def call(self, name: str, /, **body: object) -> Any:
        return json.load(
            urlopen(f"{self.address}api/{name}?{self.query}", json.dumps(body).encode())
        )

    def picture(self, image: str) -> str:
        return self.call("documents", images=[image])[0]["picture"]

    def operate(self, image: str, picture: str, listing: object = None, **body: object) -> None:
        own = {"id": uuid.uuid4().hex, "images": [image], "pictures": [picture]}
        self.call("operate", operation=own | body, listing=listing)

    def dab(self, image: str, point: Sequence[int], of: int = 2, proposal: object = None) -> None:
        picture, stroke = self.picture(image), {"class": of, "radius": 3, "points": [point]}
        self.operate(image, picture, kind="stroke", proposal=proposal, **stroke)
        self.get(f"overlay/{picture}/0/{point[0] // 512}/{point[1] // 512}")

    def until(self, reached: Callable[[dict], object]) -> dict:
        while not reached(state := self.call("state")):
            time.sleep(0.05)
        return state


@contextmanager
def served(task: str, folder: Path, *flags: object) -> Iterator[Page]:
    line = [sys.executable, "-m", "visionstruct", task, "label", folder, *flags]
    process = psutil.Popen(
        [*line, "--no-browser", "--port", "0"], stdout=subprocess.PIPE, text=True
    )
    try:
        yield Page(process.stdout.readline(), process)
    finally:
        process.terminate()
        process.wait()


def timed(work: Callable[..., object], *arguments: object, **more: object) -> float:
    started = time.perf_counter()
    work(*arguments, **more)
    return time.perf_counter() - started


def many_images(picture: np.ndarray) -> Iterator[tuple[str, str]]:
    with scratch() as folder:
        names = [f"{number}.png" for number in range(20_000)]
        for number, name in enumerate(names):
            Image.fromarray(picture[number % 150 :, number // 150 :][:32, :32]).save(folder / name)
        (own := folder / "visionstruct-labels/classify").mkdir(parents=True)
        (own / "settings.json").write_bytes(
            Settings().added("a", "#ffffff").added("b", "#000000").encoded()
        )
        rows = [f"{name},{'ab'[n % 2]}" for n, name in enumerate(names[:18_000])]
        (own / "labels.csv").write_text("\n".join(["image,label", *rows]))
        started = time.perf_counter()
        with served("classify", folder) as page:
            listing = page.call("state")["listing"]
            page.get(f"thumbnail/{page.picture(names[-1])}")
            yield (
                "From the command to the first of 20,000 images",
                f"{time.perf_counter() - started:.1f} s",
            )
            waits = []
            for name in names[-40:]:
                time.sleep(0.3)
                waits.append(
                    timed(
                        page.operate, name, page.picture(name), listing, kind="label", classes=[[1]]
                    )
                )
            yield "One label, with 18,000 images labelled", f"{1000 * np.median(waits):.0f} ms"


def mosaics(picture: np.ndarray, model: Path) -> Iterator[tuple[str, str]]:
    for side in 1000, 5000:
        with scratch() as folder:
            growth = [(0, side - own) for own in picture.shape[:2]]
            Image.fromarray(np.pad(picture, [*growth, (0, 0)], "symmetric")).save(folder / "a.jpg")
            with served("segment", folder, "--model", model) as page:
                page.call("configure", features="classic", learning=False, objects=True)
                (shown,) = page.call("proposals", images=["a.jpg"])
                points = np.random.default_rng(0).integers(side, size=(12, 2)).tolist()
                waits = [timed(page.dab, "a.jpg", point, 2, shown) for point in points]
                size = f"{side**2 / 1e6:g} MP"
                yield (
                    f"A dab to its tile of the overlay, on {size} with objects",
                    f"{np.median(waits):.2f} s",
                )


def refits(data: Path) -> Iterator[tuple[str, str]]:
    sample, random = (
        open_data("segment", data / "nuclei").for_training().samples[0],
        np.random.default_rng(0),
    )
    with scratch() as folder:
        Image.fromarray(sample.image.read()).save(folder / "a.png")
        with served("segment", folder) as page:

            def refit(*classes: int) -> float:
                before = page.until(lambda state: not state["step"])["model"]
                started = time.perf_counter()
                for of in classes:
                    point = random.choice(np.argwhere(sample.mask.read() == of - 1))[::-1]
                    page.dab("a.png", point.tolist(), of)
                page.until(lambda state: state["model"] != before)
                (newer,) = page.call("proposals", images=["a.png"])
                page.operate("a.png", newer["picture"], kind="propose", newer=newer)
                page.get(f"overlay/{newer['picture']}/0/0/0")
                return time.perf_counter() - started

            refit(1, 2)
            waits = [refit(1 + n % 2) for n in range(8)]
            yield "A dab to a refitted mask, on one image of `nuclei`", f"{np.median(waits):.1f} s"


def rows(data: Path, model: Path) -> Iterator[tuple[str, str]]:
    picture = open_data("segment", data / "cracks").for_evaluation().images[0].read()
    return chain(refits(data), many_images(picture), mosaics(picture, model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds cracks and nuclei")
    parser.add_argument("model", type=Path, help="a model of cracks")
    given = parser.parse_args()
    print_table(("Work", "Time"), rows(given.data, given.model))


if __name__ == "__main__":
    main()
