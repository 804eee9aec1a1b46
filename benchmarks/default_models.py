"""Prints the first table of docs/benchmarks.md: each default model's figure and training cost, on
one core and from an empty cache, beside those of another checkout.

Run `visionstruct demo` once from each checkout first, so that its code is compiled.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ONE_THREAD, print_table, scratch

SETS = {
    "scenes15": ("classify", "scenes15", "accuracy"),
    "tags": ("classify", "msrc21", "mean_ap", "--tags"),
    "cracks": ("segment", "cracks", "foreground_iou"),
    "nuclei": ("segment", "nuclei", "foreground_iou"),
    "horses": ("segment", "horses", "foreground_iou"),
    "msrc21": ("segment", "msrc21", "mean_iou", "--classes", "all"),
    "camvid": ("segment", "camvid", "mean_iou", "--classes", "all"),
    **{
        name: ("localize", name, "mean_ap") for name in ("pcb", "aerial", "bccd", "raccoon", "cars")
    },
    "marrow": ("localize", "marrow", "count_error"),
}
SINCE_0_2 = ("marrow",)  # sets whose labels that version cannot read


def measure(checkout: Path, root: Path, name: str, seed: int, features: str) -> str:
    task, folder, figure, *flags = SETS[name]
    with scratch() as work:
        environment = os.environ | ONE_THREAD | {"VISIONSTRUCT_CACHE": str(work / "cache")}
        run = {"cwd": checkout, "env": environment}  # `python -m` imports from there first
        program, model = [sys.executable, "-m", "visionstruct", task], work / "model"
        train = ["train", root / folder, "--model", model, "--seed", str(seed), "--jobs", "1"]
        flags += ["--features", features]
        process = subprocess.Popen([*program, *train, *flags], stdout=sys.stderr, **run)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"training failed on {name}, in {checkout}")
        evaluate = [*program, "evaluate", model, root / folder, "--out", work, "--jobs", "1"]
        # Version 0.2 always scores the copies of training images, and has no such flag.
        known = subprocess.check_output([*program, "evaluate", "--help"], text=True, **run)
        evaluate += ["--keep-copies"] * ("--keep-copies" in known)
        subprocess.run(evaluate, stdout=sys.stderr, check=True, **run)
        score = json.loads((work / "metrics.json").read_text())[figure]
    seconds = usage.ru_utime + usage.ru_stime
    return f"{score:.4f}, {seconds:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--against", type=Path, help="another checkout of visionstruct")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--features", default="classic")
    parser.add_argument("--at-once", type=int, default=1, help="runs, each on its own core")
    given = parser.parse_args()
    checkouts = [Path(__file__).parents[1], *filter(None, [given.against])]
    with ThreadPoolExecutor(given.at_once) as pool:
        runs = {
            (name, seed): [
                pool.submit(measure, one, given.data.resolve(), name, seed, given.features)
                for one in checkouts[: 1 if name in SINCE_0_2 else None]
            ]
            for name in given.only
            for seed in given.seeds
        }
        rows = ((*key, *(run.result() for run in own)) for key, own in runs.items())
        print_table(("Data", "Seed", "This checkout", "The other")[: 2 + len(checkouts)], rows)


if __name__ == "__main__":
    main()
