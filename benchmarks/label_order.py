"""Prints how many labels `label_order` saves over a random order, and what a warm start saves."""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import print_table
from strokes import simulated_strokes
from strong_peers import truths_of

from visionstruct.datasets.loading import open_data
from visionstruct.tasks.registry import TASKS


class Trial(NamedTuple):
    data: str
    options: dict[str, Any]
    pool: int  # images to choose from, and as many to test on
    sizes: tuple[int, ...]  # labelled images, of which the first are drawn at random


TRIALS = {
    "classify": Trial(
        "scenes15", {"features": "dinov2", "mirror": False}, 240, (15, 25, 35, 50, 70)
    ),
    "segment": Trial("nuclei", {"strokes": True, "tol": 0.05}, 30, (2, 4, 6, 9)),
    "localize": Trial("raccoon", {"tol": 0.05}, 40, (6, 12, 18, 27)),
}
LARGEST = 640 * 640  # pixels; one huge image would rule both the time and a pooled score


def drawn(part: Any, count: int) -> list[tuple[Any, Any]]:
    pairs = [
        p for p in zip(part.images, truths_of(part), strict=True) if np.prod(p[0].size) < LARGEST
    ]
    return [pairs[n] for n in np.random.default_rng(0).permutation(len(pairs))[:count]]


def fitted(model: Any, pairs: Sequence[tuple[Any, Any]]) -> Any:
    images, truths = zip(*pairs, strict=True)
    if getattr(model, "strokes", False):
        truths = [simulated_strokes(mask.read().astype(int), 0) for mask in truths]
    return model.fit(images, truths)


def curves(task: str, root: Path, seed: int) -> list[list[float]]:
    """The test score at each size: in a random order, and in ours."""
    trial = TRIALS[task]
    data = open_data(task, root / trial.data)
    pool, test = (drawn(part, trial.pool) for part in (data.for_training(), data.for_evaluation()))
    shuffled = [pool[n] for n in np.random.default_rng(seed).permutation(len(pool))]

    def model(pairs: Sequence[tuple[Any, Any]]) -> Any:
        return fitted(TASKS[task].estimator()(jobs=1, **trial.options), pairs)

    def score(one: Any) -> float:
        return one.score(*zip(*test, strict=True))

    ours, order = [model(shuffled[: trial.sizes[0]])], list(shuffled)
    for known, size in zip(trial.sizes, trial.sizes[1:], strict=False):
        rest = order[known:]
        order[known:] = [rest[n] for n in ours[-1].label_order([image for image, _ in rest])]
        ours.append(model(order[:size]))
    scores = list(map(score, ours))
    return [[scores[0], *(score(model(shuffled[:size])) for size in trial.sizes[1:])], scores]


def order_rows(task: str, root: Path, draws: int) -> Iterator[tuple[object, ...]]:
    sizes = TRIALS[task].sizes
    random, ours = np.mean([curves(task, root, seed) for seed in range(draws)], axis=0)
    needed = np.interp(random[-1], np.maximum.accumulate(ours), sizes, right=np.nan)
    shown = (", ".join(map("{:.3f}".format, curve)) for curve in (random, ours))
    yield (
        task,
        ", ".join(map(str, sizes)),
        *shown,
        "not reached" if np.isnan(needed) else f"{needed:.0f}",
    )


def warm_row(task: str, root: Path) -> tuple[object, ...]:
    """Ten images join forty, with the default options."""
    data = open_data(task, root / {"segment": "horses"}.get(task, TRIALS[task].data))
    pool, test = drawn(data.for_training(), 50), drawn(data.for_evaluation(), 60)
    kind, cells = TASKS[task].estimator(), []
    for model in kind(jobs=1), fitted(kind(jobs=1, warm_start=True), pool[:40]):
        started = time.process_time()
        fitted(model, pool)
        seconds = time.process_time() - started
        cells.append(f"{seconds:.0f} s, {model.score(*zip(*test, strict=True)):.3f}")
    return task, *cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--draws", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    header = "App", "Labelled images", "Random order", "Ours", "Images for its last score"
    rows = (row for task in given.only for row in order_rows(task, given.data, given.draws))
    print_table(header, rows if given.draws else ())
    print_table(("App", "Afresh", "Warm"), (warm_row(task, given.data) for task in given.only))


if __name__ == "__main__":
    main()
