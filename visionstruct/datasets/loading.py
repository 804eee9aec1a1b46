"""Open a data set, with the labels that the page has added to it."""

from pathlib import Path

from visionstruct.datasets.data import Data
from visionstruct.datasets.labelling.data import open_labelled
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import TaskName


def open_data(task: TaskName, root: Path | None, options: ReadOptions | None = None) -> Data:
    """Find the format and the splits. Images are checked only when a split is loaded."""
    options = options or ReadOptions()
    elsewhere = options.images or options.masks or options.annotations or options.from_boxes
    if root and not elsewhere and (edited := open_labelled(task, Path(root), options)):
        return edited
    return Data(task, None if root is None else Path(root), options)
