"""Prints the accuracy tables of docs/benchmarks.md: trained on each train split, scored on test."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from harness import command, evaluate, print_table, scratch

DATA = {
    "scenes15": ("classify", "accuracy"),
    "horses": ("segment", "foreground_iou"),  # segmentation.py has its main rows
    "cars": ("localize", "mean_ap"),  # and localization.py has these
}
TREE = Path(__file__).with_name("scenes15-tree.txt")
TABLES = {
    "scenes": [("scenes15", flags) for flags in ("", "--features dinov2", "--tree TREE")],
    "kernels": [
        ("scenes15", "--histograms"),
        ("scenes15", "--kernel chi2"),
        ("scenes15", "--kernel intersection"),
        ("horses", "--histograms"),
        ("horses", "--kernel intersection"),
        ("cars", "--histograms"),
        ("cars", "--kernel chi2"),
    ],
}


def mistakes_across_groups(predictions: Path) -> int:
    group = {line.split("/")[1]: line.split("/")[0] for line in TREE.read_text().split()}
    rows = [line.split(",") for line in predictions.read_text().splitlines()[1:]]
    return sum(group[image.split("/")[0]] != group[label] for image, label, *_ in rows)


def measure(root: Path, name: str, options: str) -> tuple[str, ...]:
    task, figure = DATA[name]
    flags = [TREE if flag == "TREE" else flag for flag in options.split()]
    with scratch() as folder:
        model = folder / "model"
        usage = command(task, "train", root / name, "--model", model, *flags, cache=folder)
        metrics = evaluate(task, model, root / name, folder)
        remark = ""
        if metrics["headline"] == figure:
            remark = "{:.3f} to {:.3f}".format(*metrics["interval"])
        if name == "scenes15" and options in ("", "--tree TREE"):
            command(task, "predict", model, root / name / "test", "--out", folder, cache=folder)
            remark += (
                f"; {mistakes_across_groups(folder / 'predictions.csv')} mistakes across groups"
            )
    measured = f"{metrics[figure]:.3f}", remark, f"{metrics['baseline'][figure]:.3f}"
    cost = f"{usage.seconds:.0f} s", f"{usage.resident_gb:.1f} GB"
    return name, options or "none", figure, *measured, *cost


def rows(root: Path, table: str) -> Iterator[tuple[str, ...]]:
    return (measure(root, name, options) for name, options in TABLES[table])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {', '.join(DATA)}")
    parser.add_argument("--only", nargs="+", choices=TABLES, help="print just these tables")
    given = parser.parse_args()
    header = "Data", "Options", "Figure", "Value", "95% interval", "Baseline", "Training", "Memory"
    for table in given.only or TABLES:
        print_table(header, rows(given.data, table))


if __name__ == "__main__":
    main()
