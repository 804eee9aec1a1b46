"""Opening the data and the output folder that a command names."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from visionstruct.cli.terminal import note
from visionstruct.datasets.data import Data, list_unusable
from visionstruct.datasets.files.outputs import Outputs
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Dataset
from visionstruct.errors import OptionError, VisionStructError
from visionstruct.learning.task import Task


def open_source(task: Task, root: Path | None, reading: ReadOptions) -> Data:
    check_source(root, reading)
    return open_data(task.name, root, reading)


def open_truth(task: Task, root: Path | None, reading: ReadOptions) -> Data:
    """Open the data that predictions are scored against."""
    if reading.from_boxes:
        raise OptionError(
            "--from-boxes applies only to training, since scoring needs true masks; leave it out"
        )
    return open_source(task, root, reading)


def announced(dataset: Dataset) -> Dataset:
    note(f"{dataset.title}: {len(dataset.samples):,} images; {dataset.layout}")
    for text in dataset.notes:
        note(text)
    if dataset.unusable:
        note(f"left out as unusable:{list_unusable(dataset.unusable)}")
    return dataset


def check_writable(folder: Path, names: Sequence[str] = ()) -> None:
    """Fail early if the folder cannot be written, or if any of `names` is a user's own file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise VisionStructError(f"cannot write in {folder}: {error.strerror}") from None
    Outputs(folder).check(names)


def check_source(root: Path | None, reading: ReadOptions) -> None:
    if root is None and reading.images is None:
        raise OptionError("give DATA, or --images with the masks or the annotations")
