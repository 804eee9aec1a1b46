"""Keeping an output folder to the results of one run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from visionstruct.cli.terminal import note
from visionstruct.datasets.files.left_out import LEFT_OUT
from visionstruct.datasets.files.outputs import Outputs, recording
from visionstruct.datasets.files.tree import File
from visionstruct.datasets.predictions.naming import output_stems
from visionstruct.errors import DataError
from visionstruct.report.evaluation import REPORT_FILES

GALLERY, COPIES = "gallery.html", "copies.csv"
_OF_INSPECT = "inspect.html", ".inspect-pictures/", LEFT_OUT
_OF_REPORTS = *REPORT_FILES, ".report-pictures/", COPIES


@contextmanager
def fresh_predictions(out: Path, files: Sequence[File]) -> Iterator[None]:
    """Remove what an earlier `predict` left in `out`, unless this one writes it again.

    If the folder holds masks or label files of other images, refuse instead: they would be lost.

    The masks and label files of other images could not be made again by this run, so they stop it.
    """
    outputs, stems = Outputs(out), set(output_stems(files))
    earlier = [n for n in outputs.names if not n.startswith(_OF_INSPECT + _OF_REPORTS)]
    for name in earlier:
        own = Path(name.partition("/")[2])  # a frame's mask lies in a folder named after its video
        known = not own.name or {own.with_suffix("").as_posix(), own.parent.as_posix()} & stems
        if not (known or name.startswith(".")) and outputs.is_untouched(name):
            raise DataError(
                f"{out} holds the predictions of other images, such as {name}; choose another "
                "--out, or delete that folder"
            )
    with _replacing(outputs, earlier):
        yield


@contextmanager
def fresh_report(out: Path) -> Iterator[None]:
    """Remove an earlier report's files, unless this one writes them again. Predictions stay."""
    outputs = Outputs(out)
    predicted = (out / GALLERY).exists()
    names = [n for n in outputs.names if not n.startswith(_OF_INSPECT)]
    with _replacing(outputs, [n for n in names if not predicted or n.startswith(_OF_REPORTS)]):
        yield


@contextmanager
def _replacing(outputs: Outputs, earlier: Sequence[str]) -> Iterator[None]:
    with recording() as written:
        try:
            yield
        finally:
            stale = [name for name in earlier if written and outputs.folder / name not in written]
            if shown := [name for name in outputs.remove(stale) if not name.startswith(".")]:
                note(f"files of an earlier run, removed: {len(shown):,} (first: {shown[0]})")
