"""Prints the IoU of models from strokes beside a random forest's, over several draws of images."""

import argparse
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from auto_grid import Pair, mosaics
from forest import Forest
from harness import print_table
from strokes import simulated_strokes

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.metrics.segmentation import pooled_iou

SETS = "nuclei", "cracks", "mosaics", "horses"
DRAWS, PAINTED = 5, 10
MOSAICS = 50, 12  # to draw from, and to test on


def pairs(root: Path, name: str, test: bool) -> list[Pair]:
    if name == "mosaics":
        return list(islice(mosaics(root, test), MOSAICS[test]))
    data = open_data("segment", root / name)
    samples = (data.for_evaluation() if test else data.for_training()).samples
    return [(sample.image.read(), sample.mask.read() == 1) for sample in samples]


def ious(root: Path, name: str, forest: bool) -> Iterator[float]:
    training, (new, truths) = pairs(root, name, False), zip(*pairs(root, name, True), strict=True)
    for draw in range(DRAWS):
        drawn = [training[n] for n in np.random.default_rng(draw).permutation(len(training))]
        images, masks = zip(*drawn[:PAINTED], strict=True)
        strokes = [simulated_strokes(mask.astype(int), n) for n, mask in enumerate(masks)]
        if forest:
            found = map(Forest(images, [one.astype(int) - 1 for one in strokes], 1), new)
        else:
            found = Segmenter(strokes=True, jobs=1).fit(images, strokes).predict(new)
        yield pooled_iou(truths, found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument(
        "--models", nargs="+", choices=("ours", "forest"), default=("ours", "forest")
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore")

    def row(name: str, model: str) -> tuple[str, ...]:
        each = list(ious(given.data, name, model == "forest"))
        return name, model, f"{np.mean(each):.3f}", ", ".join(f"{one:.3f}" for one in each)

    rows = (row(name, model) for name in given.only for model in given.models)
    print_table(("Data", "Model", "Mean IoU", "Each draw"), rows)


if __name__ == "__main__":
    main()
