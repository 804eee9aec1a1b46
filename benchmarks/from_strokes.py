"""Prints the IoU of models from strokes beside a random forest's, over several draws of images."""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
from forest import Forest
from harness import print_table, side_by_side
from strokes import PAINTED, simulated_strokes

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.metrics.segmentation import pooled_iou

SETS = "nuclei", "cracks", "mosaics", "horses"
DRAWS = 5
MOSAICS = 50, 12  # to draw from, and to test on

Pair = tuple[np.ndarray, np.ndarray]  # an image and its mask


def mosaics(root: Path, test: bool) -> Iterator[Pair]:
    """Yield mosaics of five by five squares of `cracks`, each around a point of a crack."""
    every, random = pairs(root, "cracks", test), np.random.default_rng(0)
    shuffled = (every[n] for n in np.random.default_rng(0).permutation(len(every)))
    cracked = [(image, mask) for image, mask in shuffled if mask.mean() > 0.003]

    def square() -> np.ndarray:
        image, mask = cracked[random.integers(len(cracked))]
        y, x = (random.choice(np.argwhere(mask)) - 32).clip(0, np.subtract(mask.shape, 64))
        return np.dstack([image, mask])[y : y + 64, x : x + 64]

    while True:
        whole = np.vstack([np.hstack([square() for _ in range(5)]) for _ in range(5)])
        yield np.ascontiguousarray(whole[..., :3]), whole[..., 3] > 0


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


def row(root: Path, name: str, model: str) -> tuple[str, ...]:
    each = list(ious(root, name, model == "forest"))
    return name, model, f"{np.mean(each):.3f}", ", ".join(f"{one:.3f}" for one in each)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument(
        "--models", nargs="+", choices=("ours", "forest"), default=("ours", "forest")
    )
    given = parser.parse_args()
    runs = zip(*product(given.only, given.models), strict=True)
    rows = side_by_side(partial(row, given.data), *runs)
    print_table(("Data", "Model", "Mean IoU", "Each draw"), rows)


if __name__ == "__main__":
    main()
