"""Running `demo`: the same commands as for real data, on folders made on the spot."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from visionstruct.cli import inputs
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.demo import write_cell_data, write_demo_data


class Show(NamedTuple):
    name: str  # the name of its model and its report
    title: str
    task: str
    data: str
    train_flags: str = ""
    test_flags: str = ""
    test_data: str = ""  # if it is not `data`


SHOWS = (
    Show("classify", "One class an image", "classify", "digits"),
    Show("tags", "Several tags an image", "classify", "tables", "--tags --no-mirror"),
    Show("segment", "Outlines", "segment", "horses", "--grid 48"),
    Show("cells", "Counts and sizes of touching cells", "segment", "cells", "", "--objects"),
    Show(
        "strokes",
        "Masks from strokes on two images",
        "segment",
        "strokes",
        "--strokes",
        "",
        "cells",
    ),
    Show("localize", "Boxes", "localize", "tables"),
)


def run_demo(out: Path, run: Callable[[list[str]], object]) -> None:
    """Write the demo's data, and pass each of its commands to `run`."""
    inputs.check_writable(out)
    note(
        "The data are scikit-learn's digits, and synthetic scenes, some composed from "
        "scikit-image's photographs. A first run also compiles the solvers."
    )
    out, data = out.absolute(), out.absolute() / "data"
    write_demo_data(data)
    write_cell_data(data / "cells")

    def command(*words: object) -> None:
        note(f"\n$ visionstruct {shlex.join(map(str, words))}")
        run(list(map(str, words)))

    for show in SHOWS:
        model, tested = out / f"{show.name}.model", data / (show.test_data or show.data)
        command(show.task, "train", data / show.data, "--model", model, *show.train_flags.split())
        command(
            show.task, "evaluate", model, tested, "--out", out / show.name, *show.test_flags.split()
        )
    new, counts = data / "tables" / "test" / "images", out / "counts"
    command("localize", "predict", out / "localize.model", new, "--out", counts, "--precision", 0.9)
    say("\nOpen these pages in a browser:")
    for show in SHOWS:
        say(f"  {show.title}: {out / show.name / 'report.html'}")
    say(f"  Boxes at a precision of 90%: {counts / 'gallery.html'}")
    say(f"Copy a folder in {data} to lay out your own images.")
