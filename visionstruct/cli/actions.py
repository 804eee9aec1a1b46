"""Running `inspect`, `predict`, `evaluate` and `score`."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from visionstruct.cli.inputs import announced, check_source, check_writable, open_truth
from visionstruct.cli.model_options import ModelOptions, PredictOptions
from visionstruct.cli.outputs import COPIES, GALLERY, fresh_predictions, fresh_report
from visionstruct.cli.progress import watching
from visionstruct.cli.terminal import note, say, significant
from visionstruct.datasets.data import Data, list_unusable
from visionstruct.datasets.files.left_out import LEFT_OUT
from visionstruct.datasets.files.tree import File, split_mentioned
from visionstruct.datasets.files.zips import unpacked
from visionstruct.datasets.images.finding import find_files, is_video, open_images
from visionstruct.datasets.inspection import inspect_data
from visionstruct.datasets.options import ImageOptions, ReadOptions
from visionstruct.datasets.records import Dataset, Sample
from visionstruct.datasets.splits.groups import thumbnails_of
from visionstruct.datasets.splits.near_copies import SeenImages
from visionstruct.datasets.tables.sheets import write_csv
from visionstruct.errors import DataError, ModelError, OptionError, VisionStructError
from visionstruct.learning.journal import new_journal, open_journal
from visionstruct.learning.preprocessing import rescaled_notes, unfamiliar_note
from visionstruct.learning.task import Task, Written
from visionstruct.report.evaluation import REPORT_FILES, Metrics, ReportContext
from visionstruct.report.inspection import write_inspection_page

if TYPE_CHECKING:  # `inspect` and `score` need no solver
    from visionstruct.learning.estimator import ImageEstimator

_LISTED = 5  # the most copies that a note names
_Reading = TypeVar("_Reading", bound=ImageOptions)


def inspect(task: Task, root: Path | None, reading: ReadOptions, out: Path | None) -> None:
    check_source(root, reading)
    if out:
        check_writable(out, ["inspect.html", LEFT_OUT])
    inspection = inspect_data(task.name, root, reading)
    say("\n".join(inspection.lines()))
    if out:
        write_inspection_page(out, inspection)
        say(f"Page: {out / 'inspect.html'}")
        rows = [(file.name, own.kind) for own in inspection.left_out for file in own.files]
        rows += map(astuple, inspection.unusable)
        write_csv(out / LEFT_OUT, ("file", "reason"), rows)
        if rows:
            say(f"Files that are left out: {out / LEFT_OUT}")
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
    check_writable(out, [GALLERY])
    reading, model.cluster = as_trained(reading, model), running.scheduler
    files, unusable, others = find_files(given)
    for some in others:
        note(some)
    videos = files if reading.stack == "frames" else _videos_among(files, given, running)
    if videos and running.scheduler:
        raise OptionError("a video is decoded on this machine; leave out --scheduler")
    written = Written()
    evaluation = _model_key(path, running)
    command = str(out.resolve()), evaluation, repr((flags, reading))
    with (
        fresh_predictions(out, files),
        watching() as model.progress,
        open_journal(command, borrow=evaluation) as model.journal,
        _reporting_damage(model),
    ):
        if model.journal and model.journal.earlier:
            note(
                f"resuming a stopped run, which had finished {model.journal.earlier:,} predictions"
            )
        if videos:
            from visionstruct.cli.video import predict_videos

            written, refused = predict_videos(task, model, videos, out, flags, running)
        else:
            stills = [file for file in files if not is_video(file)]
            found, faults = open_images(stills, reading.exif, reading.stack)
            read, refused = model.preprocessed(found)
            unusable += faults
            if images := [image for image in read if image]:
                for text in rescaled_notes(images):
                    note(text)
                written = task.commands().predict(model, images, out, flags)
    if written:
        for kind, name in (written | {"Gallery": GALLERY}).items():
            say(f"{kind}: {out / name}")
    if unusable := unusable + refused:
        raise DataError(f"these files were left out:{list_unusable(unusable)}")


def _videos_among(files: list[File], given: list[Path], running: PredictOptions) -> list[File]:
    """Pick the videos to predict. A run takes either images or videos, whose tables differ."""
    videos = list(filter(is_video, files))
    if 0 < len(videos) < len(files):
        if any(video.path in given for video in videos):
            raise OptionError(
                "images and videos have different output tables; predict each in a separate run"
            )
        note(f"videos among the images, left out: {len(videos):,} (first: {videos[0].name})")
        videos = []
    if files and not videos and (running.overlay or running.every > 1):
        raise OptionError("--every and --overlay apply only to videos; leave them out")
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
    keep_copies: bool,
) -> None:
    check_source(root, reading)
    model = open_model(task, path, running)
    data = open_truth(task, root, task.commands().reading_for(model, as_trained(reading, model)))
    check_writable(out, REPORT_FILES)
    dataset = announced(data.for_evaluation(split))
    doubted = data.named({doubt.image for doubt in model.doubts_})
    with new_journal(_model_key(path, running)) as model.journal:
        report_on(task, model, dataset, out, flags, doubted, reading.skip_bad, keep_copies)


def _model_key(path: Path, running: ModelOptions) -> tuple[str, str]:
    """Return a key for a model file, and for the backbone's weights that were given with it."""
    return hashlib.sha256(path.read_bytes()).hexdigest(), repr(running.weights)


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
    with fresh_report(out):
        metrics = commands.score(predicted, dataset, out, context)
    _summarise(task, metrics, out, [*notes, *dataset.notes])


def report_on(
    task: Task,
    model: "ImageEstimator",
    dataset: Dataset,
    out: Path,
    flags: object,
    training: Sequence[Sample],
    skip_bad: bool,
    keep_copies: bool = False,
) -> None:
    """Evaluate a model and write its report.

    `training` holds whichever of the model's training images are at hand.
    """
    commands = task.commands()
    dataset = commands.learnable(dataset, note)
    dataset = _preprocessed(dataset, model, skip_bad)
    dataset, copies, notes = _without_copies(dataset, model, keep_copies)
    notes += rescaled_notes(dataset.images)
    known = set(map(str, getattr(model, "classes_", ())))
    if extra := [name for name in dataset.classes if name not in known]:
        notes.append(f"the model does not know these classes: {', '.join(extra)}")
    for text in notes:
        note(text)
    if warning := unfamiliar_note(dataset.images):  # printed later, by the prediction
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
    with fresh_report(out), watching() as model.progress, _reporting_damage(model):
        if copies:
            write_csv(out / COPIES, ("image", "training_image"), copies)
        metrics = commands.evaluate(model, dataset, out, context, flags)
    _summarise(task, metrics, out, [*notes, *dataset.notes])


def open_model(task: Task, path: Path, running: ModelOptions) -> "ImageEstimator":
    from visionstruct.tasks.loading import load

    model = load(path, weights=running.weights)
    if not hasattr(model, "task"):
        raise ModelError(f"{path} holds a StructuredSVM, for use in Python with visionstruct.load")
    if model.task != task.name:
        raise ModelError(f"{path} is a {model.task} model; use `visionstruct {model.task}`")
    model.jobs, model.file_name = running.jobs, str(path)
    return model


@contextmanager
def _reporting_damage(model: "ImageEstimator") -> Iterator[None]:
    """Report an array error as a damaged model, if its file states no shapes to check."""
    try:
        yield
    except (ValueError, IndexError) as error:
        if isinstance(error, VisionStructError) or model.is_checked:
            raise
        raise ModelError(f"{model.file_name} seems damaged ({error}); train it again") from error


def as_trained(reading: _Reading, model: "ImageEstimator") -> _Reading:
    """Fill in the reading options that the command line left out with the model's own."""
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
        raise DataError(f"the model cannot use some images{remedy}:{list_unusable(refused)}")
    if refused:
        note(f"left out as unusable:{list_unusable(refused)}")
    return replace(dataset, samples=samples, unusable=(*dataset.unusable, *refused))


def _without_copies(
    dataset: Dataset, model: "ImageEstimator", keep: bool
) -> tuple[Dataset, list[tuple[str, str]], list[str]]:
    """Leave out the training images and their copies, which would flatter the model.

    Returns the data, each copy with the training image that it matches, and a note.
    """
    found, samples = model.training_copies(dataset.images), dataset.samples
    if not (copies := [(samples[n].image.name, source) for n, source in found.items()]):
        return dataset, [], []
    text = f"the model was trained on {len(copies)} of these {len(samples)} images, or on copies"
    listed = ", ".join(f"{name} is {source}" for name, source in copies[:_LISTED])
    if keep:
        return dataset, copies, [f"{text}, so the figures do not hold for new images ({COPIES})"]
    if len(copies) == len(samples):
        raise DataError(
            f"{text} ({listed}), so none is left to score; give new images, train with --holdout, "
            "or give --keep-copies to score these all the same"
        )
    new = tuple(sample for n, sample in enumerate(samples) if n not in found)
    note = f"{text}, which are left out: {listed}; {COPIES} lists them all"
    return replace(dataset, samples=new), copies, [note]


def _leak_notes(data: Data, dataset: Dataset) -> list[str]:
    if dataset.split == "train" or "train" not in data.splits:
        return []
    if not (known := data.check("train")).samples:
        return []
    names, strata = [i.name for i in known.images], [sample.label for sample in known.samples]
    seen = SeenImages.of(names, thumbnails_of(known.images), strata)
    shared = len(seen.sources(thumbnails_of(dataset.images)))
    return [f"images of {dataset.split} that are also in train, or copies: {shared}"] * bool(shared)


def _other_split_notes(predictions: Path, data: Data, dataset: Dataset) -> list[str]:
    """Warn if the predictions' path names another split, since splits often share file names."""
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


def _summarise(task: Task, metrics: Metrics, out: Path, said: Sequence[str]) -> None:
    """Print a report's figures and advice, and those of its notes that are not in `said`."""
    for text in metrics["notes"]:
        if text not in said:
            note(text)
    headline, interval = metrics["headline"], "no interval from one image"
    if metrics["interval"]:
        interval = "95% interval {:.3f} to {:.3f}".format(*metrics["interval"])
    context = [interval, f"baseline {metrics['baseline'][headline]:.3f}"]
    figures = task.commands().figures
    for key, value in metrics.items():
        if key in figures and value is not None:
            details = [metrics["counts_in_words"].get(key), *context * (key == headline)]
            said_of = "; ".join(filter(None, details))
            shown = format(value, figures[key].spec) if figures[key].spec else significant(value)
            say(f"{figures[key].name}: {shown}{f' ({said_of})' if said_of else ''}")
    if "misses" in metrics:
        alarms = metrics["false_positives_per_image"]
        say(f"Misses: {metrics['misses']:,}\nFalse alarms per image: {significant(alarms)}")
    note(f"{metrics['verdict']} {metrics['next_step']}")
    say(f"Report: {out / 'report.html'}")
