"""Running `label` and `serve`."""

import os
import re
import threading
import warnings
import webbrowser
from pathlib import Path

from visionstruct.cli.model_options import ModelOptions
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.options import ImageOptions, ReadOptions
from visionstruct.errors import DataError, OptionError
from visionstruct.learning.task import Task


def label(
    task: Task,
    folder: Path,
    path: Path | None,
    port: int | None,
    browser: bool,
    existing: bool | None,
    apply_to: Path | None,
    reading: ReadOptions,
) -> None:
    from visionstruct.server.label import PageOptions, label

    for given in filter(None, (folder, apply_to)):
        if not given.is_dir():
            raise DataError(f"{given} is not a folder; give the folder that holds the images")
    model = None
    if path:
        from visionstruct.cli.actions import as_trained, open_model

        model = open_model(task, path, ModelOptions(jobs=1))
        reading = as_trained(reading, model)

    def announce(url: str) -> None:
        _announce(url)
        if browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    if label(task, folder, PageOptions(reading, existing, model, apply_to, port), announce):
        note(
            "a model is still being trained or applied in the background; run the same command "
            "again to watch or stop it"
        )


def serve(
    task: Task,
    path: Path,
    port: int | None,
    host: str,
    proxy_host: str | None,
    flags: object,
    reading: ImageOptions,
    running: ModelOptions,
) -> None:
    from visionstruct.cli.actions import as_trained, open_model
    from visionstruct.server.guards import LOOPBACK, Address
    from visionstruct.server.serve import serve

    token = os.environ.get("VISIONSTRUCT_TOKEN")
    if (token or proxy_host or host != LOOPBACK) and not re.fullmatch(
        r"[\w-]{16,}", token or "", re.ASCII
    ):
        raise OptionError("set VISIONSTRUCT_TOKEN to a secret of 16 or more letters and digits")
    if reading.stack == "frames":
        raise OptionError("--stack frames is for predict; post one frame at a time")
    model = open_model(task, path, running)
    serve(
        task,
        model,
        flags,
        as_trained(reading, model),
        Address(port, host, token, proxy_host),
        _announce,
    )


def _announce(url: str) -> None:
    say(url)
    note("Ctrl-C stops the server")
    warnings.filterwarnings("ignore", ".*unlike all the training images")  # each answer says so
