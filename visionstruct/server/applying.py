"""The job that applies a model to a folder, through the code of `predict`.

The user's labels take the place of the model's predictions.
"""

import hashlib
import json
import sys
import time
import warnings
from dataclasses import astuple
from pathlib import Path

from visionstruct.datasets.data import list_unusable
from visionstruct.datasets.files.left_out import LEFT_OUT
from visionstruct.datasets.files.text import UnusableFile
from visionstruct.datasets.images.finding import find_files, is_video, open_images
from visionstruct.datasets.images.source import ImageSource
from visionstruct.datasets.labelling.data import LabelledData
from visionstruct.datasets.labelling.folder import LabelFolder
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.records import Unusable
from visionstruct.datasets.splits.subsets import classes_of
from visionstruct.datasets.tables.sheets import write_csv
from visionstruct.errors import DataError, VisionStructError
from visionstruct.learning.editor import Editor, Proposer
from visionstruct.learning.journal import open_journal
from visionstruct.learning.progress import Progress
from visionstruct.server.checking import prepare_check
from visionstruct.server.labels import with_classes
from visionstruct.tasks.loading import load
from visionstruct.tasks.registry import TASKS

_SECONDS = 0.5  # the least time between lines of progress


class _Lines(Progress):
    def __init__(self) -> None:
        self.last = 0.0

    def count(self, title: str, done: int, total: int) -> None:
        if total > 1 and time.monotonic() > self.last + _SECONDS:
            self.last = time.monotonic()
            print(f"{title}: {done} of {total}", flush=True)


def apply(
    task: str, root: str, model: str, ids: dict[str, int], other: str | None, out: str
) -> None:
    """Write the model's answers for the page's folder, or for the `other` folder, into `out`."""
    app, folder = TASKS[task], LabelFolder(Path(root), TASKS[task].name)
    settings = folder.settings()
    assert settings
    editor = app.editor()(LabelledData(app.name, Path(root), settings, ReadOptions()))
    estimator = load(model)
    estimator.file_name, estimator.progress = model, _Lines()
    found, unusable = _other_images(editor, Path(other)) if other else _own_images(editor)
    read, refused = estimator.preprocessed(found)
    images = [
        (own or image).changed(unfamiliar=False) if image.source == "labelled" else own
        for image, own in zip(found, read, strict=True)
    ]
    kept = {image.name for image in images if image}
    unusable += [one for one in refused if one.file not in kept]
    if not kept:
        raise DataError(f"the model can read none of the images{list_unusable(unusable[:1])}")
    combined, flags = editor.with_labels(Proposer(estimator, ids, ""))
    # The answers are kept, so that a run after a few corrections predicts nothing again.
    weights = hashlib.sha256(Path(model).read_bytes()).hexdigest()
    with open_journal(("the page", weights), keep=True) as estimator.journal:
        app.commands().predict(combined, list(filter(None, images)), Path(out), flags)
    if editor.tools and not other:
        trained_on = estimator.training_.image_digests
        prepare_check(Path(out), list(filter(None, images)), trained_on, editor.settings)
    if unusable:
        write_csv(Path(out) / LEFT_OUT, ("file", "reason"), map(astuple, unusable))


def _own_images(editor: Editor) -> tuple[list[ImageSource], list[Unusable]]:
    images, unusable, data = [], [], editor.data
    for name in data.images:
        try:
            if sample := editor.sample(name):
                data.settings = with_classes(data.settings, classes_of([sample]))
            source = "labelled" if data.state(name) == "done" else "corrected"
            images.append(editor.image(name).changed(source=source if sample else "predicted"))
        except UnusableFile as fault:
            unusable.append(Unusable(fault.file, fault.cause))
    return images, unusable


def _other_images(editor: Editor, folder: Path) -> tuple[list[ImageSource], list[Unusable]]:
    (files, unusable, _), options = find_files([folder]), editor.data.options
    unusable += [Unusable(f.name, "is a video; use `predict`") for f in files if is_video(f)]
    images, faults = open_images([f for f in files if not is_video(f)], options.exif, options.stack)
    return [image.changed(source="predicted") for image in images], unusable + faults


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the tables mark unfamiliar images
    try:
        apply(**json.loads(sys.argv[1]))
    except (VisionStructError, OSError) as error:
        sys.exit(f"error: {error}")
