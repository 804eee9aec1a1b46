"""Prints the object F1 on nuclei, from a few fluorescent training images."""

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_table, side_by_side
from strokes import splits

from visionstruct import Segmenter
from visionstruct.datasets.records import Sample

DARK = 60  # a fluorescent image's median grey level is under this


def fluorescent(samples: Sequence[Sample]) -> list[Sample]:
    return [one for one in samples if np.median(one.image.read().mean(axis=2)) < DARK]


def scored(training: Sequence[Sample], test: Sequence[Sample]) -> tuple[float, float]:
    """The object F1, and the CPU seconds of training."""
    started = time.process_time()
    model = Segmenter(jobs=1).fit([one.image for one in training], [one.mask for one in training])
    seconds = time.process_time() - started
    score = model.score_objects([one.image for one in test], [one.mask for one in test])
    return score["object_f1"], seconds


def rows(data: Path, sizes: Sequence[int], draws: int) -> Iterator[tuple[object, ...]]:
    training, test = splits(data / "nuclei")
    dark, dark_test = fluorescent(training), fluorescent(test)
    for size in sizes:
        drawn = (np.random.default_rng(seed).permutation(len(dark))[:size] for seed in range(draws))
        sets = ([dark[n] for n in some] for some in drawn)
        runs = list(side_by_side(partial(scored, test=dark_test), sets))
        scores, seconds = np.transpose(runs)
        each = ", ".join(f"{score:.3f}" for score in scores)
        yield size, f"{scores.mean():.3f}", each, f"{seconds.mean():.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--images", nargs="+", type=int, default=(2, 6))
    parser.add_argument("--draws", type=int, default=3)
    given = parser.parse_args()
    header = "Training images", "Object F1", "Each draw", "Training"
    print_table(header, rows(given.data, given.images, given.draws))


if __name__ == "__main__":
    main()
