"""Prints the speed table of docs/benchmarks.md."""

import argparse
import os
from itertools import chain
from pathlib import Path

import command_speed
import default_fits
import model_speed
import search_speed
import solver_speed
from harness import print_table, scratch
from threadpoolctl import threadpool_limits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--dlib", type=Path, help="a Python interpreter that has dlib")
    parser.add_argument("--pystruct", type=Path, help="a Python interpreter that has pystruct")
    parser.add_argument("--only", nargs="+", metavar="GROUP", help="run just these groups of rows")
    given = parser.parse_args()
    groups = {
        "classes": solver_speed.crammer_singer(),
        "one-slack": solver_speed.one_slack({"dlib": given.dlib, "pystruct": given.pystruct}),
        "segmentation": solver_speed.segmentation(given.data, given.pystruct),
        "chains": model_speed.chains(given.data, given.pystruct),
        "tags": model_speed.tags(given.data),
        "potts": model_speed.potts(),
        "units": default_fits.own_units(given.data),
        "auto-c": default_fits.chosen_c(given.data),
        "graphs": default_fits.graphs(),
        "search": search_speed.box_search(given.data),
        "detector": command_speed.detector(given.data, given.dlib),
        "jobs": command_speed.jobs(given.data),
        "scale": command_speed.scale(),
    }
    if set(given.only or ()) - set(groups):
        parser.error(f"--only takes {', '.join(groups)}")
    with scratch() as cache, threadpool_limits(1):
        os.environ["VISIONSTRUCT_CACHE"] = str(cache)
        rows = chain.from_iterable(groups[name] for name in given.only or groups)
        print_table(("Work", "Against", "Measured", "Speed-up", "Goal"), rows)


if __name__ == "__main__":
    main()
