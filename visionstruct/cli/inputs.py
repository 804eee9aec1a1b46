"""Opening the data and the output folder that a command names."""

import tempfile
from pathlib import Path

from visionstruct.cli.options import Reading, Task
from visionstruct.cli.terminal import note
from visionstruct.datasets.loading import Data, list_unusable, open_data
from visionstruct.datasets.records import Dataset
from visionstruct.datasets.splits import object_crops
from visionstruct.errors import DataError, OptionError, VisionStructError


def open_source(task: Task, root: Path | None, reading: Reading) -> Data:
    check_source(root, reading)
    return open_data(task, root, reading.options())


def announced(dataset: Dataset) -> Dataset:
    note(f"{title_of(dataset)}: {len(dataset.samples):,} images; {dataset.layout}")
    for text in dataset.notes:
        note(text)
    if dataset.unusable:
        note(f"left out as unusable:{list_unusable(dataset.unusable)}")
    return dataset


def learnable(dataset: Dataset) -> Dataset:
    """A classifier learns from, and is evaluated on, the crops of data with boxes."""
    if dataset.task != "classify" or dataset.samples[0].objects is None:
        return dataset
    crops = object_crops(dataset)
    if not crops.samples:
        raise DataError(f"{title_of(dataset)} has no objects to classify")
    note(f"classifying the crops of {len(crops.samples):,} objects")
    return crops


def title_of(dataset: Dataset) -> str:
    return f"{dataset.name}, split {dataset.split}" if dataset.split else dataset.name


def check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise VisionStructError(f"cannot write in {folder}: {error.strerror}") from None


def check_source(root: Path | None, reading: Reading) -> None:
    if root is None and reading.images is None:
        raise OptionError("give DATA, or --images with the masks or the annotations")
