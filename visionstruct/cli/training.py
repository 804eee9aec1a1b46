"""Running `train`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from typer import Exit

from visionstruct.cli import inputs
from visionstruct.cli.options import Learning, Reading, Task
from visionstruct.cli.terminal import note, say, watching
from visionstruct.datasets import splits
from visionstruct.datasets.class_files import read_class_costs, read_class_tree
from visionstruct.errors import OptionError, VisionStructError
from visionstruct.persistence.archive import is_archive
from visionstruct.tasks.loading import ESTIMATORS

TRUTH_FIELDS = {"classify": "label", "segment": "mask", "localize": "objects"}
INTERRUPTED = 130


def train(
    task: Task,
    root: Path | None,
    path: Path,
    reading: Reading,
    learning: Learning,
    *,
    split: str | None = None,
    holdout: float | None = None,
    out: Path | None = None,
) -> None:
    options: dict[str, Any] = vars(learning) | {"C": _parse_C(learning.C)}
    tree, costs = options.pop("tree", None), options.pop("costs", None)
    if costs and (tree or options["loss"] != "zero-one"):
        raise OptionError("give either --costs or a hierarchical loss")
    if (holdout is None) != (out is None):
        raise OptionError("--holdout and --out go together")
    _check_model_path(path)
    model = ESTIMATORS[task](**options, checkpoint=path.with_name(f"{path.name}.checkpoint"))
    model._settings()
    if out:
        inputs.check_writable(out)
    if model.resume and not model.checkpoint.exists():
        note(f"there is no checkpoint {model.checkpoint}, so training starts afresh")
        model.resume = False

    dataset = inputs.announced(inputs.open_source(task, root, reading).for_training(split))
    title, held_out = inputs.title_of(dataset), None
    if holdout is not None:
        dataset, held_out = splits.holdout(dataset, holdout, learning.seed)
    dataset = inputs.learnable(dataset)
    if tree or costs:
        model.loss = (read_class_tree if tree else read_class_costs)(tree or costs, dataset.classes)
    truths = [getattr(sample, TRUTH_FIELDS[task]) for sample in dataset.samples]
    with watching() as model.progress:
        model.fit([sample.image for sample in dataset.samples], truths)
        _save(model, path, title)
    if model.stopped_ == "interrupted":
        raise Exit(INTERRUPTED)
    if held_out and out:
        from visionstruct.cli.actions import report_on  # loads the plotting libraries

        report_on(model, inputs.learnable(held_out), out, [])


def _save(model: Any, path: Path, title: str) -> None:
    model._fitted = replace(model._fitted, training=replace(model.training_, data=title))
    model.save(path)
    say(f"Model: {path} (trained in {model.training_.seconds:.0f} s)")
    if model.stopped_:
        note("this is the best model so far; the same command with --resume continues")
    else:
        model.checkpoint.unlink(missing_ok=True)


def _parse_C(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise OptionError(f"-C takes a positive number or auto; got {text!r}") from None


def _check_model_path(path: Path) -> None:
    if path.is_dir():
        raise VisionStructError(f"cannot write the model to {path}: it is a folder")
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_archive(path))):
        raise VisionStructError(f"{path} exists and is not a model, so it will not be overwritten")
    inputs.check_writable(path.parent)
