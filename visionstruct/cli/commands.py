"""The arguments of the five commands that each task has. The work imports on first use."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from visionstruct.cli.options import (
    DataFolder,
    ExifFlag,
    Learning,
    ModelFile,
    Out,
    Reading,
    Task,
    TestSplit,
    Using,
    Writing,
)


def inspect(
    task: Task,
    *,
    data: DataFolder = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Write a page of images with their labels drawn on.",
            show_default="no page",
        ),
    ] = None,
    reading: Reading,
) -> None:
    """Show what is understood of a data set, before any training."""
    from visionstruct.cli import actions

    actions.inspect(task, data, reading, out)


def train(
    task: Task,
    *,
    data: DataFolder = None,
    model: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    split: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The split to read.", show_default="train", rich_help_panel="Data"
        ),
    ] = None,
    holdout: Annotated[
        float | None,
        Option(
            metavar="FRACTION",
            help="Set this share aside and evaluate on it; needs --out.",
            show_default="none",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder for the report of --holdout.", show_default="none"),
    ] = None,
    reading: Reading,
    learning: Learning,
) -> None:
    """Train a model."""
    from visionstruct.cli import training

    training.train(task, data, model, reading, learning, split=split, holdout=holdout, out=out)


def predict(
    task: Task,
    *,
    model: ModelFile,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE_OR_FOLDER...", help="What to predict on.")
    ],
    out: Out,
    writing: Writing,
    exif: ExifFlag = "auto",
    using: Using,
) -> None:
    """Write a model's predictions, and a gallery of them."""
    from visionstruct.cli import actions

    actions.predict(task, model, images, out, writing, exif, using)


def evaluate(
    task: Task,
    *,
    model: ModelFile,
    data: DataFolder = None,
    out: Out,
    split: TestSplit = None,
    reading: Reading,
    using: Using,
) -> None:
    """Write a PASCAL-style report on a model."""
    from visionstruct.cli import actions

    actions.evaluate(task, model, data, out, split, reading, using)


def score(
    task: Task,
    *,
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="A file or folder of predictions.")
    ],
    data: DataFolder = None,
    out: Out,
    split: TestSplit = None,
    reading: Reading,
) -> None:
    """Write the same report on any tool's predictions."""
    from visionstruct.cli import actions

    actions.score(task, predictions, data, out, split, reading)
