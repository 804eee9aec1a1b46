"""Writes the tables of options in commands.md from their declarations."""

from collections.abc import Collection
from pathlib import Path

from visionstruct.cli.commands import ModelOptions, PredictOptions
from visionstruct.cli.flags import flags_of, placeholder, spelling
from visionstruct.datasets.options import ImageOptions, ReadOptions
from visionstruct.options import Option, declared
from visionstruct.tasks.registry import TASKS

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- make_reference.py writes the rest of this page. -->\n"


def table(groups: dict[str, list[type]], listed: Collection[str] = ()) -> str:
    """`groups` holds each task's groups of options."""
    tasks_of: dict[tuple[str, Option], list[str]] = {}
    for name, own in groups.items():
        for group in own:
            for flag in flags_of(group, TASKS[name]).items():
                if flag[0] not in listed:
                    tasks_of.setdefault(flag, []).append(name)
    lines = ["| Option | Default | Meaning |", "|---|---|---|"]
    for (name, option), tasks in sorted(tasks_of.items(), key=lambda item: -len(item[1])):
        usage = f"`{f'{spelling(name)} {placeholder(option)}'.strip()}`".replace("|", "\\|")
        if option.default is True:
            usage += f", `--no-{spelling(name)[2:]}`"
        only = "" if len(tasks) == len(TASKS) else f"**{', '.join(tasks)}:** "
        lines.append(f"| {usage} | {option.default_in_words} | {only}{option.help} |")
    return "\n".join(lines)


def page() -> str:
    for_predict = ", ".join(f"`{spelling(name)}`" for name in declared(ImageOptions))
    for_both = [name for task in TASKS.values() for name in declared(task.evaluate_flags)]
    for_both += list(declared(ModelOptions))
    sections = [
        "## Reading data",
        f"[data.md](data.md) explains these. Of them, `predict` takes {for_predict}.",
        table({name: [ReadOptions] for name in TASKS}),
        "## train",
        table({name: [task.options, task.train_flags] for name, task in TASKS.items()}),
        "## predict and evaluate",
        table({name: [ModelOptions, task.evaluate_flags] for name, task in TASKS.items()}),
        "## predict",
        table(
            {name: [PredictOptions, task.predict_flags] for name, task in TASKS.items()},
            listed=for_both,
        ),
    ]
    head = PAGE.read_text("utf-8").partition(MARK)[0]
    return head + MARK + "\n" + "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
