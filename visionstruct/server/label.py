"""Starting the labelling page."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from visionstruct.datasets.labelling.data import (
    MEANINGS,
    LabelledData,
    changed_flags,
    open_labelled,
)
from visionstruct.datasets.labelling.folder import LabelFolder
from visionstruct.datasets.labelling.settings import Settings
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import DataError
from visionstruct.learning.task import Task
from visionstruct.server.assistant import Assistant
from visionstruct.server.guards import Address, run_server
from visionstruct.server.labels import Labels
from visionstruct.server.results import Results
from visionstruct.server.routes import Routes

_NOT_STORED = "images", "masks", "annotations", "from_boxes", "skip_bad"


class PageOptions(NamedTuple):
    reading: ReadOptions
    existing: bool | None  # None: as the last time
    model: Any
    apply_to: Path | None
    port: int | None


def label(
    task: Task, root: Path, options: PageOptions, announce: Callable[[str], None]
) -> list[str]:
    """Serve the labelling page until Ctrl-C.

    Returns the names of the jobs that are still running.
    """
    settings = _settings(task, root, options)
    data = LabelledData(task.name, root, settings, options.reading)
    data.folder.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(data.folder.path / ".lock").acquire(blocking=False)
    except Timeout:
        raise DataError(f"{root} is open in another `{task.name} label`; use that one") from None
    with lock, TemporaryDirectory() as downloads:
        labels = Labels(task, root, data)
        _check_shapes(labels, options.model)
        labels.discover(map(str, getattr(options.model, "classes_", ())))
        if not (labels.settings.classes or labels.settings.last_id or data.older):
            labels.discover(labels.editor.first_classes)
        labels.configure(labels.settings)
        results = Results(Assistant(labels, options.model), options.apply_to, Path(downloads))
        threading.Thread(target=labels.watch, daemon=True).start()
        routes = Routes(results)
        run_server(routes.all(), announce, Address(options.port), routes.read_token)
    return [name for name, job in results.jobs.items() if job.state()["status"] == "running"]


def _check_shapes(labels: Labels, model: Any) -> None:
    drawn, points = labels.editor.only_tool(None), getattr(model, "finds_points", False)
    if model and drawn and points != (drawn == "point"):
        found, other = ("points", "boxes") if points else ("boxes", "points")
        raise DataError(
            f"this model finds {found}, but {labels.root} has {other}; leave out --model"
        )


def _settings(task: Task, root: Path, options: PageOptions) -> Settings:
    settings = LabelFolder(root, task.name).settings() or Settings()
    flags = changed_flags(options.reading)
    for name in flags.keys() & _NOT_STORED:
        raise DataError(f"label reads one folder, and takes no --{name.replace('_', '-')}")
    if (flags or options.existing is False) and not open_labelled(task.name, root, options.reading):
        settings = Settings(reading=flags)  # no labels depend on the stored settings yet
    plain = {name: value for name, value in flags.items() if name not in MEANINGS}
    tags = {"tags": True} if getattr(options.model, "tags", False) else {}
    existing = settings.existing if options.existing is None else options.existing
    return replace(settings, reading=settings.reading | plain | tags, existing=existing)
