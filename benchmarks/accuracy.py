"""Prints the classification table of docs/benchmarks.md."""

import argparse
from pathlib import Path

from harness import command, evaluate, print_table, scratch

TREE = Path(__file__).with_name("scenes15-tree.txt")
OPTIONS = (
    "",
    "--tree TREE",
    "--histograms",
    "--kernel chi2",
    "--kernel intersection",
)


def mistakes_across_groups(predictions: Path) -> int:
    group = {line.split("/")[1]: line.split("/")[0] for line in TREE.read_text().split()}
    rows = [line.split(",") for line in predictions.read_text().splitlines()[1:]]
    return sum(group[image.split("/")[0]] != group[label] for image, label, *_ in rows)


def measure(data: Path, options: str) -> tuple[str, ...]:
    flags = [TREE if flag == "TREE" else flag for flag in options.split()]
    with scratch() as folder:
        model = folder / "model"
        usage = command("classify", "train", data, "--model", model, *flags, cache=folder)
        metrics = evaluate("classify", model, data, folder)
        command("classify", "predict", model, data / "test", "--out", folder, cache=folder)
        crossing = mistakes_across_groups(folder / "predictions.csv")
    accuracy = "{:.3f} ({:.3f} to {:.3f})".format(metrics["accuracy"], *metrics["interval"])
    return (
        options or "none",
        accuracy,
        str(crossing),
        f"{usage.seconds:.0f} s, {usage.resident_gb:.1f} GB",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds scenes15")
    data = parser.parse_args().data / "scenes15"
    header = "Options", "Accuracy", "Mistakes across groups", "Training"
    print_table(header, (measure(data, options) for options in OPTIONS))


if __name__ == "__main__":
    main()
