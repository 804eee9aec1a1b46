"""Running `demo`: the same commands as for real data, on folders made on the spot."""

from pathlib import Path

from visionstruct.cli import actions, inputs, training
from visionstruct.cli.options import GROUPS, Learning, Reading, Using
from visionstruct.cli.terminal import note, say
from visionstruct.datasets.demo import write_demo_data


def run_demo(out: Path) -> None:
    inputs.check_writable(out)
    note(
        "The data are scikit-learn's digits, and synthetic scenes composed from scikit-image's "
        "photographs. A first run also compiles the solvers."
    )
    folders = write_demo_data(out / "data")
    for task, folder in folders.items():
        model = out / f"{task}.model"
        note(f"\n$ visionstruct {task} train {folder} --model {model}")
        training.train(task, folder, model, Reading(), GROUPS[task][Learning]())
        note(f"$ visionstruct {task} evaluate {model} {folder} --out {out / task}")
        actions.evaluate(task, model, folder, out / task, None, Reading(), Using())
    say("\nOpen these reports in a browser:")
    for task in folders:
        say(f"  {(out / task / 'report.html').resolve()}")
    say(f"Copy a folder in {out / 'data'} to lay out your own images.")
