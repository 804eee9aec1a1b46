"""Prints how often the interval of `total` holds the true total, and how wide it is."""

import argparse
import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import command, print_table, scratch, side_by_side
from scipy import stats

from visionstruct.metrics.totals import estimate_total

REAL = ("localize", "pcb"), ("localize", "aerial"), ("segment", "nuclei", "--objects")
DRAWS, CHECKED, IMAGES = 1000, 20, 500
# The true cells of marrow's test images, and a U-Net's counts of them.
TRUE = "142 126 166 119 97 132 145 138 161 128 84 194 107 134 125 163 110 71 94 92 168 111 111 105"
FOUND = (
    "132 131 168 124 96 127 140 140 159 127 76 186 102 132 126 137 112 81 90 108 177 124 110 105"
)
MARROW = np.array([f"{TRUE} 195 124 145 100".split(), f"{FOUND} 183 124 120 109".split()], int)

Counts = tuple[str, np.ndarray, np.ndarray]  # a name, and each image's true and predicted count


def simulated() -> Iterator[Counts]:
    random = np.random.default_rng(0)
    true, found = MARROW[:, random.integers(MARROW.shape[1], size=IMAGES)]
    yield "128 an image, counted 15% low", true, 0.85 * found
    few = random.poisson(random.gamma(2, 3.5, IMAGES))
    yield "7 an image, each missed with chance 0.15", few, random.binomial(few, 0.85)
    chances = np.where(random.random(IMAGES) < 1 / 6, 0.2, 0.98)
    yield "7 an image, a sixth of the images mostly missed", few, random.binomial(few, chances)


def predicted(root: Path, run: tuple[str, ...]) -> Counts:
    """A default model's counts on a test split."""
    task, name, *flags = run
    with scratch() as work:
        data, model, one_core = root / name, work / "model", ("--jobs", 1)
        command(task, "train", data, "--model", model, *one_core, cache=work)
        options = "--out", work / "report", "--keep-copies", *one_core, *flags
        command(task, "evaluate", model, data, *options, cache=work)
        with (work / "report/results.csv").open(encoding="utf-8-sig") as file:
            rows = [(row["true_objects"], row["predicted_objects"]) for row in csv.DictReader(file)]
    return name, *np.array(rows, int).T


def row(name: str, true: np.ndarray, found: np.ndarray) -> tuple[str, ...]:
    random, total, trials = np.random.default_rng(0), true.sum(), []
    for _ in range(DRAWS):
        drawn, rest = np.split(random.permutation(len(true)), [CHECKED])
        estimate, low, high = estimate_total(true[drawn], found[drawn], found[rest])
        errors = true[drawn] - found[drawn] * true[drawn].sum() / found[drawn].sum()
        plain = stats.t.ppf(0.975, CHECKED - 1) * stats.sem(errors) * np.sqrt(len(true) * len(rest))
        miss = abs(estimate - total)
        trials.append((miss, low <= total <= high, (high - low) / 2, miss <= plain, plain))
    miss, covered, reach, plain_covered, plain = np.mean(trials, axis=0)
    return (
        name,
        f"{found.sum() / total - 1:+.1%}",
        f"{miss / total:.1%}",
        f"{covered:.1%}, ±{reach / total:.1%}",
        f"{plain_covered:.1%}, ±{plain / total:.1%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    root = parser.parse_args().data
    sets = [*simulated(), *side_by_side(partial(predicted, root), REAL)]
    header = "Counts", "The model's bias", "The estimate's error", "Our interval", "A t interval"
    print_table(header, (row(*one) for one in sets))


if __name__ == "__main__":
    main()
