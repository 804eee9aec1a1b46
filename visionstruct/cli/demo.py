"""Running `demo`: the same commands as for real data, on folders made on the spot."""

from pathlib import Path

from visionstruct.cli import actions, inputs, training
from visionstruct.cli.commands import ModelOptions
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.demo import write_demo_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.tasks.registry import TASKS


def run_demo(out: Path) -> None:
    inputs.check_writable(out)
    note(
        "The data are scikit-learn's digits, and synthetic scenes composed from scikit-image's "
        "photographs. A first run also compiles the solvers."
    )
    folders = write_demo_data(out / "data")
    for name, folder in folders.items():
        task, model = TASKS[name], out / f"{name}.model"
        note(f"\n$ visionstruct {name} train {folder} --model {model}")
        training.train(task, folder, model, ReadOptions(), task.options(), task.train_flags())
        note(f"$ visionstruct {name} evaluate {model} {folder} --out {out / name}")
        actions.evaluate(
            task,
            model,
            folder,
            out / name,
            None,
            task.evaluate_flags(),
            ReadOptions(),
            ModelOptions(),
        )
    say("\nOpen these reports in a browser:")
    for name in folders:
        say(f"  {(out / name / 'report.html').resolve()}")
    say(f"Copy a folder in {out / 'data'} to lay out your own images.")
