"""Prints one row of the first table of docs/benchmarks.md: a default model, on one core."""

import argparse
import os
import resource
import time
from pathlib import Path

from harness import print_table, scratch

from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.tasks.registry import TASKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path, help="one data set's folder")
    parser.add_argument("--classes", action="store_true", help="keep the masks' classes apart")
    given = parser.parse_args()
    data = open_data(given.task, given.data, ReadOptions(classes=("all",) * given.classes))
    train, test = (
        (part.images, [one.mask or one.objects or one.label for one in part.samples])
        for part in (data.for_training(), data.for_evaluation())
    )
    model = TASKS[given.task].estimator()(jobs=1, **{"classes": "all"} if given.classes else {})
    with scratch() as cache:
        os.environ["VISIONSTRUCT_CACHE"] = str(cache)
        model.fit(*train)
        seconds, score = time.process_time(), model.score(*test)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    row = given.data.name, f"{score:.3f}", f"{seconds:.0f} s", f"{memory:.1f} GB"
    print_table(("Data", "Score", "CPU time to train", "Memory"), [row])


if __name__ == "__main__":
    main()
