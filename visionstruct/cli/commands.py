"""The arguments of each task's commands. Their work is imported only when they run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from visionstruct.cli.model_options import ModelOptions, PredictOptions
from visionstruct.datasets.options import ImageOptions, ReadOptions
from visionstruct.learning.options import TrainOptions
from visionstruct.learning.task import Task

DataFolder = Annotated[Path | None, Argument(metavar="DATA", help="The data set's folder or zip.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file that `train` wrote.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write to.")]
Port = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The port to listen on; 0 picks a free one.",
        show_default="the first free from 8765",
    ),
]


def _split(default: str) -> object:
    help = "The split to read."
    return Option(metavar="NAME", help=help, show_default=default, rich_help_panel="Data")


TestSplit = Annotated[str | None, _split("test, else val")]


def commands_of(task: Task) -> dict[Callable[..., None], dict[str, type]]:
    """Map each command to the groups of options that its remaining parameters stand for."""
    return {
        label: {"reading": ReadOptions},
        inspect: {"reading": ReadOptions},
        train: {"reading": ReadOptions, "options": task.options, "flags": task.train_flags},
        predict: {"flags": task.predict_flags, "reading": ImageOptions, "running": PredictOptions},
        evaluate: {"flags": task.evaluate_flags, "reading": ReadOptions, "running": ModelOptions},
        score: {"reading": ReadOptions},
        **({total: {"reading": ReadOptions}} if task.counts else {}),
        serve: {"flags": task.predict_flags, "reading": ImageOptions, "running": ModelOptions},
    }


def label(
    task: Task,
    *,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The images, with or without labels.")],
    model: Annotated[
        Path | None,
        Option(metavar="FILE", help="Start from this model's proposals.", show_default="none"),
    ] = None,
    port: Port = None,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    existing: Annotated[
        bool | None,
        Option(
            help="Show and learn from the labels that the folder has already.",
            show_default="as the last time, or on",
        ),
    ] = None,
    apply_to: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Another folder that the page can apply the model to.",
            show_default="none",
        ),
    ] = None,
    reading: ReadOptions,
) -> None:
    """Label, train and correct in the browser."""
    from visionstruct.cli import serving

    serving.label(task, folder, model, port, browser, existing, apply_to, reading)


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
    reading: ReadOptions,
) -> None:
    """Show how a data set is read, before any training."""
    from visionstruct.cli import actions

    actions.inspect(task, data, reading, out)


def train(
    task: Task,
    *,
    data: DataFolder = None,
    model: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    split: Annotated[str | None, _split("train")] = None,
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
    group: Annotated[
        str | None,
        Option(
            metavar="REGEX|folder",
            help="Keep related images on one side of every hold-out. Give a regular expression "
            "that finds the group, such as a patient, in each path; or give folder.",
            show_default="only copies",
        ),
    ] = None,
    verbose: Annotated[
        bool,
        Option(
            "--verbose",
            help="Print each solver's passes, objective and gap.",
            show_default="off",
            rich_help_panel="Running",
        ),
    ] = False,
    reading: ReadOptions,
    options: TrainOptions,
    flags: object,
) -> None:
    """Train a model."""
    from visionstruct.cli import training

    training.train(
        task,
        data,
        model,
        reading,
        options,
        flags,
        split=split,
        holdout=holdout,
        out=out,
        group=group,
        verbose=verbose,
    )


def predict(
    task: Task,
    *,
    model: ModelFile,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE_OR_FOLDER...", help="The images or videos to predict.")
    ],
    out: Out,
    flags: object,
    reading: ImageOptions,
    running: PredictOptions,
) -> None:
    """Write a model's predictions, and a gallery of them."""
    from visionstruct.cli import actions

    actions.predict(task, model, images, out, flags, reading, running)


def evaluate(
    task: Task,
    *,
    model: ModelFile,
    data: DataFolder = None,
    out: Out,
    split: TestSplit = None,
    keep_copies: Annotated[
        bool,
        Option(
            "--keep-copies",
            help="Score the training images and their copies too.",
            show_default="leave them out",
            rich_help_panel="Data",
        ),
    ] = False,
    flags: object,
    reading: ReadOptions,
    running: ModelOptions,
) -> None:
    """Write a PASCAL-style report on a model."""
    from visionstruct.cli import actions

    actions.evaluate(task, model, data, out, split, flags, reading, running, keep_copies)


def score(
    task: Task,
    *,
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="A file or folder of predictions.")
    ],
    data: DataFolder = None,
    out: Out,
    split: TestSplit = None,
    reading: ReadOptions,
) -> None:
    """Write the same report on any tool's predictions."""
    from visionstruct.cli import actions

    actions.score(task, predictions, data, out, split, reading)


def total(
    task: Task,
    *,
    predictions: Annotated[
        Path, Argument(metavar="PREDICTIONS", help="The folder that `predict --check` wrote.")
    ],
    data: DataFolder = None,
    split: Annotated[str | None, _split("all")] = None,
    reading: ReadOptions,
) -> None:
    """Estimate the true number of objects, from true labels of the images in to-check.txt."""
    from visionstruct.cli import totals

    totals.total(task, predictions, data, split, reading)


def serve(
    task: Task,
    *,
    model: ModelFile,
    port: Port = None,
    host: Annotated[
        str,
        Option(
            metavar="ADDRESS",
            help="The address to listen on. Any other needs a token in VISIONSTRUCT_TOKEN.",
        ),
    ] = "127.0.0.1",
    proxy_host: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The host name of a proxy in front of the server. It needs a token too.",
            show_default="none",
        ),
    ] = None,
    flags: object,
    reading: ImageOptions,
    running: ModelOptions,
) -> None:
    """Keep a model loaded, and predict each image that is posted to /predict."""
    from visionstruct.cli import serving

    serving.serve(task, model, port, host, proxy_host, flags, reading, running)
