"""Running `inspect`, `predict`, `evaluate` and `score`."""

from pathlib import Path
from typing import Any

from visionstruct.cli import outputs
from visionstruct.cli.inputs import announced, check_source, check_writable, learnable, open_source
from visionstruct.cli.options import Reading, Task, Using, Writing
from visionstruct.cli.terminal import note, say, watching
from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.loading import Data, list_unusable
from visionstruct.datasets.options import Exif
from visionstruct.datasets.records import Dataset
from visionstruct.datasets.unlabelled import find_images
from visionstruct.errors import DataError, ModelError
from visionstruct.report.evaluation import FIGURE_NAMES, ReportContext
from visionstruct.report.inspection import write_inspection_page


def inspect(task: Task, root: Path | None, reading: Reading, out: Path | None) -> None:
    check_source(root, reading)
    if out:
        check_writable(out)
    inspection = inspect_data(task, root, reading.options())
    say("\n".join(inspection.lines()))
    if out:
        write_inspection_page(out, inspection)
        say(f"Page: {out / 'inspect.html'}")
    if inspection.unusable and not reading.skip_bad:
        raise DataError("some files are unusable; --skip-bad leaves them out")


def predict(
    task: Task, path: Path, given: list[Path], out: Path, writing: Writing, exif: Exif, using: Using
) -> None:
    model = _open_model(task, path, using)
    check_writable(out)
    images, unusable = find_images(given, exif)
    if images:
        with watching() as model.progress:
            written = outputs.write_predictions(model, images, out, **vars(writing))
        say(f"Predictions: {written}\nGallery: {out / 'gallery.html'}")
    if unusable:
        raise DataError(f"these files were left out:{list_unusable(unusable)}")


def evaluate(
    task: Task,
    path: Path,
    root: Path | None,
    out: Path,
    split: str | None,
    reading: Reading,
    using: Using,
) -> None:
    data = open_source(task, root, reading)
    model = _open_model(task, path, using)
    check_writable(out)
    dataset = learnable(announced(data.for_evaluation(split)))
    report_on(model, dataset, out, _leak_notes(data, dataset))


def score(
    task: Task, predictions: Path, root: Path | None, out: Path, split: str | None, reading: Reading
) -> None:
    data = open_source(task, root, reading)
    check_writable(out)
    dataset = announced(data.for_evaluation(split))
    notes = _leak_notes(data, dataset)
    predicted = outputs.READERS[task](predictions, dataset, notes)
    for text in notes:
        note(text)
    known, source = dataset, "the evaluated images themselves"
    if "train" in data.splits and data.check("train").samples:
        known, source = data.check("train"), "the split train"
    context = ReportContext(None, outputs.baseline_of(known), source, tuple(notes))
    _summarise(outputs.REPORTS[task](out, dataset, predicted, context), out)


def report_on(model: Any, dataset: Dataset, out: Path, notes: list[str]) -> None:
    trained_on = set(model.training_.image_digests)
    if seen := sum(sample.image.digest in trained_on for sample in dataset.samples):
        notes.append(f"the model was trained on {seen} of these {len(dataset.samples)} images")
    known = set(map(str, getattr(model, "classes_", ())))
    if extra := [name for name in dataset.classes if name not in known]:
        notes.append(f"the model does not know these classes: {', '.join(extra)}")
    for text in notes:
        note(text)
    with watching() as model.progress:
        metrics = outputs.write_model_report(model, dataset, out, notes)
    _summarise(metrics, out)


def _open_model(task: Task, path: Path, using: Using) -> Any:
    from visionstruct.tasks.loading import load

    model = load(path, weights=using.weights)
    if model.task != task:
        raise ModelError(f"{path} is a {model.task} model; use `visionstruct {model.task}`")
    model.jobs = using.jobs
    return model


def _leak_notes(data: Data, dataset: Dataset) -> list[str]:
    shared = data.count_shared("train", dataset.split) if dataset.split != "train" else 0
    return [f"files of {dataset.split} that are also in train: {shared}"] if shared else []


def _summarise(metrics: dict[str, Any], out: Path) -> None:
    headline, (low, high) = metrics["headline"], metrics["interval"]
    context = (
        f" (95% interval {low:.3f} to {high:.3f}; baseline {metrics['baseline'][headline]:.3f})"
    )
    for key, value in metrics.items():
        if key in FIGURE_NAMES:
            say(f"{FIGURE_NAMES[key]}: {value:.6f}{context if key == headline else ''}")
    say(f"Report: {out / 'report.html'}")
