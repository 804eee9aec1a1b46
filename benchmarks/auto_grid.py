"""Prints whether `--grid auto` matches the best fixed grid, on figures derived from the sets."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from forest import Forest
from harness import print_table
from PIL import Image
from strokes import simulated_strokes

from visionstruct import Segmenter
from visionstruct.datasets.loading import open_data
from visionstruct.datasets.options import ReadOptions
from visionstruct.errors import NothingLearned
from visionstruct.metrics.segmentation import pooled_iou

IMAGES = 12  # to train on, and as many to test on
GRIDS = 128, "full"

Pair = tuple[np.ndarray, np.ndarray]


def figures(name: str, label: str | None, root: Path, test: bool) -> Iterator[Pair]:
    """The images that hold the figure, in a seeded order."""
    data = open_data("segment", root / name, ReadOptions(classes=("all",) if label else ()))
    samples = (data.for_evaluation() if test else data.for_training()).samples
    for n in np.random.default_rng(0).permutation(len(samples)):
        mask = samples[n].mask
        values = (
            [value for value, own in mask.legend.items() if own.lower() == label] if label else []
        )
        figure = np.isin(mask.labels(), values) if label else mask.read() == 1
        if figure.mean() > 0.003:
            yield samples[n].image.read(), figure


def rescaled(factor: float, root: Path, test: bool) -> Iterator[Pair]:
    for image, mask in figures("horses", None, root, test):
        size = [round(factor * side) for side in mask.shape[::-1]]
        yield tuple(np.asarray(Image.fromarray(one).resize(size)) for one in (image, mask))


def mosaics(root: Path, test: bool) -> Iterator[Pair]:
    """Of five by five squares of `cracks`, each around a point of a crack."""
    pairs, random = list(figures("cracks", None, root, test)), np.random.default_rng(0)

    def square() -> np.ndarray:
        image, mask = pairs[random.integers(len(pairs))]
        y, x = (random.choice(np.argwhere(mask)) - 32).clip(0, np.subtract(mask.shape, 64))
        return np.dstack([image, mask])[y : y + 64, x : x + 64]

    while True:
        whole = np.vstack([np.hstack([square() for _ in range(5)]) for _ in range(5)])
        yield np.ascontiguousarray(whole[..., :3]), whole[..., 3] > 0


SETS: dict[str, Callable[[Path, bool], Iterator[Pair]]] = {
    "camvid-car": partial(figures, "camvid", "car"),
    "camvid-pedestrian": partial(figures, "camvid", "pedestrian"),
    "camvid-pole": partial(figures, "camvid", "pole"),
    "msrc21-cow": partial(figures, "msrc21", "cow"),
    "horses-x3": partial(rescaled, 3),
    "cracks-mosaic": mosaics,
}


def row(name: str, root: Path, strokes: bool) -> list[str]:
    (images, masks), (new, truths) = (
        zip(*(next(pairs) for _ in range(IMAGES)), strict=True)
        for pairs in (SETS[name](root, False), SETS[name](root, True))
    )
    drawn = [simulated_strokes(mask.astype(int), n) for n, mask in enumerate(masks)]
    cells, scores = [], {}
    for grid in "auto", *GRIDS:
        described = {"auto": "nothing learned", "full": "full resolution"}.get(grid)
        described = described or f"{grid} sites along the longer side"
        if described not in scores:
            model = Segmenter(grid=grid, strokes=strokes, jobs=1)
            scores[described] = 0.0
            with suppress(NothingLearned):
                model.fit(images, drawn if strokes else masks)
                described = model._model.predictor.resolution.describe()
                scores[described] = model.score(new, truths)
        cells += [described] * (grid == "auto") + [f"{scores[described]:.3f}"]
    forest = Forest(images, [one.astype(int) - strokes for one in (drawn if strokes else masks)], 1)
    rival = pooled_iou(truths, map(forest, new))
    return [name, "strokes" if strokes else "masks", *cells, f"{rival:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--labels", nargs="+", choices=("masks", "strokes"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    kinds = given.labels or ("masks", "strokes")
    rows = (row(name, given.data, kind == "strokes") for kind in kinds for name in given.only)
    print_table(("Figure", "From", "Its choice", "auto", *map(str, GRIDS), "Forest"), rows)


if __name__ == "__main__":
    main()
