"""Running `inspect`, `predict`, `evaluate` and `score`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from visionstruct.cli.commands import ModelOptions, PredictOptions
from visionstruct.cli.inputs import announced, check_source, check_writable, open_truth
from visionstruct.cli.progress import watching
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.files.tree import File, split_mentioned
from visionstruct.datasets.files.zips import unpacked
from visionstruct.datasets.images.finding import find_files, is_video, open_images
from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.loading import Data, list_unusable
from visionstruct.datasets.options import ImageOptions, ReadOptions
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.errors import DataError, ModelError, OptionError
from visionstruct.learning.journal import open_journal
from visionstruct.learning.preprocessing import unfamiliar_note
from visionstruct.learning.task import Task, Written
from visionstruct.report.evaluation import REPORT_FILES, Count, Metrics, ReportContext
from visionstruct.report.inspection import write_inspection_page

if TYPE_CHECKING:  # `inspect` and `score` need no solver
    from visionstruct.learning.estimator import ImageEstimator

_Reading = TypeVar("_Reading", bound=ImageOptions)


def inspect(task: Task, root: Path | None, reading: ReadOptions, out: Path | None) -> None:
    check_source(root, reading)
    if out:
        check_writable(out, ["inspect.html"])
    inspection = inspect_data(task.name, root, reading)
    say("\n".join(inspection.lines()))
    if out:
        write_inspection_page(out, inspection)
        say(f"Page: {out / 'inspect.html'}")
    if inspection.unusable and not reading.skip_bad:
        raise DataError("some files are unusable; --skip-bad leaves them out")


def predict(
    task: Task,
    path: Path,
    given: list[Path],
    out: Path,
    flags: object,
    reading: ImageOptions,
    running: PredictOptions,
) -> None:
    model = open_model(task, path, running)
    check_writable(out, ["gallery.html"])
    reading, model.cluster = as_trained(reading, model), running.scheduler
    files, unusable = find_files(given)
    videos, written = _videos_among(files, given, running), Written()
    weights = hashlib.sha256(path.read_bytes()).hexdigest()
    command = str(out.resolve()), weights, repr((flags, reading, running.weights))
    with watching() as model.progress, open_journal(command) as model.journal:
        if model.journal and model.journal.earlier:
            note(f"going on after the {model.journal.earlier:,} answers of a stopped run")
        if videos:
            from visionstruct.cli.video import predict_videos

            written, refused = predict_videos(task, model, videos, out, flags, running)
        else:
            stills = [file for file in files if not is_video(file)]
            found, faults = open_images(stills, reading.exif, reading.stack)
            read, refused = model.preprocessed(found)
            unusable += faults
            if images := [image for image in read if image]:
                written = task.commands().predict(model, images, out, flags)
    if written:
        for kind, name in (written | {"Gallery": "gallery.html"}).items():
            say(f"{kind}: {out / name}")
    if unusable := unusable + refused:
        raise DataError(f"these files were left out:{list_unusable(unusable)}")


def _videos_among(files: list[File], given: list[Path], running: PredictOptions) -> list[File]:
    """Frames have columns of their own, so a run takes either images or videos."""
    videos = list(filter(is_video, files))
    if 0 < len(videos) < len(files):
        if any(video.path in given for video in videos):
            raise OptionError("give images or videos, not both; their tables differ")
        note(f"videos among the images, left out: {len(videos):,} (first: {videos[0].name})")
        videos = []
    if videos and running.scheduler:
        raise OptionError("a video is decoded on this machine; leave out --scheduler")
    if files and not videos and (running.overlay or running.every > 1):
        raise OptionError("--every and --overlay are for videos")
    return videos


def evaluate(
    task: Task,
    path: Path,
    root: Path | None,
    out: Path,
    split: str | None,
    flags: object,
    reading: ReadOptions,
    running: ModelOptions,
) -> None:
    check_source(root, reading)
    model = open_model(task, path, running)
    data = open_truth(task, root, task.commands().reading_for(model, as_trained(reading, model)))
    check_writable(out, REPORT_FILES)
    dataset = announced(data.for_evaluation(split))
    doubted = data.named({doubt.image for doubt in model.doubts_})
    report_on(
        task, model, dataset, out, flags, _leak_notes(data, dataset), doubted, reading.skip_bad
    )


def score(
    task: Task,
    predictions: Path,
    root: Path | None,
    out: Path,
    split: str | None,
    reading: ReadOptions,
) -> None:
    data, commands = open_truth(task, root, reading), task.commands()
    check_writable(out, REPORT_FILES)
    dataset = announced(data.for_evaluation(split))
    notes = _leak_notes(data, dataset) + _other_split_notes(predictions, data, dataset)
    predicted = commands.read_predictions(unpacked(predictions), dataset, notes)
    for text in notes:
        note(text)
    known, source = dataset, "the evaluated images themselves"
    if "train" in data.splits and data.check("train").samples:
        known, source = data.check("train"), "the split train"
    context = ReportContext(None, commands.baseline(known), source, tuple(notes))
    _summarise(task, commands.score(predicted, dataset, out, context), out)


def report_on(
    task: Task,
    model: "ImageEstimator",
    dataset: Dataset,
    out: Path,
    flags: object,
    notes: list[str],
    training: Sequence[Sample],
    skip_bad: bool,
) -> None:
    """`training` holds whichever of the model's training images are at hand."""
    commands = task.commands()
    dataset = commands.learnable(dataset, note)
    dataset = _unseen(_preprocessed(dataset, model, skip_bad), model, notes)
    known = set(map(str, getattr(model, "classes_", ())))
    if extra := [name for name in dataset.classes if name not in known]:
        notes.append(f"the model does not know these classes: {', '.join(extra)}")
    for text in notes:
        note(text)
    if warning := unfamiliar_note(dataset.images):  # prediction prints it
        notes.append(warning)
    names = {doubt.image for doubt in model.doubts_}
    context = ReportContext(
        model.training_,
        model.baseline_,
        "the training images",
        tuple(notes),
        Path(model.file_name).name,
        model.is_calibrated,
        model.doubts_,
        [sample for sample in training if sample.image.name in names],
    )
    with watching() as model.progress:
        metrics = commands.evaluate(model, dataset, out, context, flags)
    _summarise(task, metrics, out)


def open_model(task: Task, path: Path, running: ModelOptions) -> "ImageEstimator":
    from visionstruct.tasks.loading import load

    model = load(path, weights=running.weights)
    if not hasattr(model, "task"):
        raise ModelError(f"{path} holds a StructuredSVM, for use in Python with visionstruct.load")
    if model.task != task.name:
        raise ModelError(f"{path} is a {model.task} model; use `visionstruct {model.task}`")
    model.jobs, model.file_name = running.jobs, str(path)
    return model


def as_trained(reading: _Reading, model: "ImageEstimator") -> _Reading:
    """With the model's own choices, where the command line makes none."""
    exif, stack = model.reading
    chosen = int(stack) if stack and stack.isdigit() else stack
    exif = exif if reading.exif == "auto" else reading.exif
    return replace(reading, exif=exif, stack=reading.stack or chosen)


def _preprocessed(dataset: Dataset, model: "ImageEstimator", skip_bad: bool) -> Dataset:
    with watching() as model.progress:
        read, refused = model.preprocessed(dataset.images)
    pairs = zip(dataset.samples, read, strict=True)
    samples = tuple(replace(sample, image=image) for sample, image in pairs if image)
    if refused and not (skip_bad and samples):
        remedy = "; --skip-bad leaves them out" if samples else ""
        raise DataError(f"the model cannot judge some images{remedy}:{list_unusable(refused)}")
    if refused:
        note(f"left out as unusable:{list_unusable(refused)}")
    return replace(dataset, samples=samples, unusable=(*dataset.unusable, *refused))


def _unseen(dataset: Dataset, model: "ImageEstimator", notes: list[str]) -> Dataset:
    """Without the training images, which would flatter it, unless there are no others."""
    trained_on = set(model.training_.image_digests)
    new = tuple(sample for sample in dataset.samples if sample.image.digest not in trained_on)
    if seen := len(dataset.samples) - len(new):
        outcome = "which are left out" if new else "so the figures do not hold for new ones"
        notes.append(
            f"the model was trained on {seen} of these {len(dataset.samples)} images, {outcome}"
        )
    return replace(dataset, samples=new or dataset.samples)


def _leak_notes(data: Data, dataset: Dataset) -> list[str]:
    shared = data.count_shared("train", dataset.split) if dataset.split != "train" else 0
    return [f"files of {dataset.split} that are also in train: {shared}"] if shared else []


def _other_split_notes(predictions: Path, data: Data, dataset: Dataset) -> list[str]:
    """Splits often use the same names, so another split's predictions may fit this one's images."""
    path = predictions.absolute()
    # Our own result files all say `test`, whatever they were made on.
    results = {file.stem.split("_")[2] for file in path.glob("comp*_*_*_*.txt")}
    own = () if results & {"test", dataset.split} else sorted(results)
    theirs = next(filter(None, map(split_mentioned, (*own, path.name, path.parent.name))), None)
    if theirs not in data.splits or theirs == dataset.split:
        return []
    return [
        f"the path of the predictions names the split {theirs}, but they are scored against "
        f"{dataset.split}; if they were made on {theirs}, give --split {theirs}"
    ]


def _summarise(task: Task, metrics: Metrics, out: Path) -> None:
    headline, (low, high) = metrics["headline"], metrics["interval"]
    context = (
        f" (95% interval {low:.3f} to {high:.3f}; baseline {metrics['baseline'][headline]:.3f})"
    )
    figures = task.commands().figures
    for key, value in metrics.items():
        if key in figures and value is not None:
            count = f"; {Count(*metrics['counts'][key])}" if key in metrics["counts"] else ""
            say(f"{figures[key].name}: {value:.6f}{context if key == headline else ''}{count}")
    if "misses" in metrics:
        alarms = metrics["false_positives_per_image"]
        say(f"Misses: {metrics['misses']:,}\nFalse alarms an image: {alarms:.2f}")
    say(f"Report: {out / 'report.html'}")
