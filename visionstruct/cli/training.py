"""Running `train`."""

from dataclasses import replace
from pathlib import Path

from typer import Exit

from visionstruct.cli import inputs
from visionstruct.cli.actions import open_model, report_on
from visionstruct.cli.model_options import ModelOptions
from visionstruct.cli.progress import watching
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.options import ReadOptions
from visionstruct.datasets.splits import subsets as splits
from visionstruct.errors import (
    ModelError,
    NothingLearned,
    OptionError,
    VisionStructError,
    WorkerLost,
)
from visionstruct.learning.estimator import ImageEstimator
from visionstruct.learning.model import holds_finished_model
from visionstruct.learning.options import TrainOptions
from visionstruct.learning.task import Task
from visionstruct.persistence.archive import is_archive
from visionstruct.report.evaluation import REPORT_FILES

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


def train(
    task: Task,
    root: Path | None,
    path: Path,
    reading: ReadOptions,
    options: TrainOptions,
    flags: object,
    *,
    split: str | None = None,
    holdout: float | None = None,
    out: Path | None = None,
    group: str | None = None,
    verbose: bool = False,
) -> None:
    if (holdout is None) != (out is None):
        raise OptionError("--holdout and --out need each other, as in --holdout 0.2 --out report")
    if out and reading.from_boxes:
        raise OptionError("--holdout needs true masks to score; `evaluate` the model on a few")
    _check_model_path(path)
    commands, checkpoint = task.commands(), path.with_name(f"{path.name}.checkpoint")
    # Some options, such as --classes, are both reading options and model options.
    shared = {name: v for name, v in vars(reading).items() if v and hasattr(options, name)}
    model = task.estimator()(**vars(replace(options, checkpoint=checkpoint, **shared)))
    commands.check_training(model, flags)
    if out:
        inputs.check_writable(out, REPORT_FILES)
    if model.resume and not checkpoint.exists():
        if holds_finished_model(path):
            raise ModelError(
                f"{path} is a finished model, with no checkpoint to resume from; leave out "
                "--resume to replace it"
            )
        note(f"there is no checkpoint {checkpoint}, so training starts afresh")
        model.resume = False

    if model.warm_start and holds_finished_model(path):
        model.go_on_from(open_model(task, path, ModelOptions()))

    dataset = inputs.announced(inputs.open_source(task, root, reading).for_training(split))
    if group is not None:
        dataset = splits.grouped(dataset, group)
    title, held_out = dataset.title, None
    if holdout is not None:
        dataset, held_out = splits.holdout(dataset, holdout, options.seed)
    dataset = commands.learnable(dataset, note)
    with watching(options.tol, verbose) as model.progress:
        try:
            commands.train(model, dataset, flags)
        except WorkerLost as error:
            raise WorkerLost(f"{error}; the same command with --resume continues") from None
        except NothingLearned as error:
            if not model.stopped_:
                checkpoint.unlink(missing_ok=True)
                raise
            note(f"error: {error}, so none was written; the same command with --resume continues")
            raise Exit(INTERRUPTED if model.stopped_ == "interrupted" else 1) from None
        model.name_data(title)
        saved = _save(model, path, checkpoint)
    if model.stopped_ == "interrupted":
        raise Exit(INTERRUPTED)
    if saved != path:
        raise ModelError(f"{path} was left as it is, since it holds a finished model")
    if held_out and out:
        report_on(task, model, held_out, out, task.evaluate_flags(), dataset.samples, True)


def _save(model: ImageEstimator, path: Path, checkpoint: Path) -> Path:
    if model.stopped_ and holds_finished_model(path):
        path = path.with_name(f"{path.name}.unfinished")
    model.save(path)
    model.file_name = str(path)
    say(f"Model: {path} (trained in {model.training_.seconds:.0f} s)")
    if model.stopped_:
        note("this is the best model so far; the same command with --resume continues")
    else:
        checkpoint.unlink(missing_ok=True)
    return path


def _check_model_path(path: Path) -> None:
    if path.is_dir():
        raise VisionStructError(
            f"cannot write the model to {path}: it is a folder; give --model a file name, such as "
            f"{path / 'my.model'}"
        )
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_archive(path))):
        raise VisionStructError(
            f"{path} exists and is not a model, so it will not be overwritten; give another --model"
        )
    inputs.check_writable(path.parent)
