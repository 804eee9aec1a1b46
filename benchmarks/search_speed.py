"""Branch-and-bound on the layout `whole`, against scoring every box, by the size of the grid."""

import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from solver_speed import Row, compared

from visionstruct import Localizer
from visionstruct.datasets.loading import open_data
from visionstruct.features.grids import resample
from visionstruct.features.views import View
from visionstruct.inference.boxes.goal import make_goal
from visionstruct.inference.boxes.strip_search import StripSearch
from visionstruct.persistence.compiled_cache import njit

GRIDS = 16, 32, 64, 128, 256  # cells along the longer side
TRAINING_IMAGES, IMAGES = 40, 8


@njit(fastmath=True)
def exhaustive(scores: np.ndarray) -> float:
    """The best box's sum, at one subtraction a box."""
    best, (rows, columns) = -np.inf, scores.shape
    for top in range(rows):
        strip, sums = np.zeros(columns), np.zeros(columns + 1)
        for bottom in range(top, rows):
            strip += scores[bottom]
            sums[1:] = strip.cumsum()
            for left in range(columns):
                for right in range(left + 1, columns + 1):
                    best = max(best, sums[right] - sums[left])
    return best


def searched(scores: np.ndarray) -> float:
    return StripSearch(scores, 0).best(make_goal()).value


def box_search(data: Path) -> Iterator[Row]:
    """On a trained model's scores of test images, resampled to each grid."""
    raccoon = open_data("localize", data / "raccoon")
    samples = raccoon.for_training().samples[:TRAINING_IMAGES]
    model = Localizer(layout="whole", jobs=1)
    model.fit([one.image for one in samples], [one.objects for one in samples])
    (predictor,), views = (
        model._model.predictor,
        map(View, raccoon.for_evaluation().images[:IMAGES]),
    )
    maps = [(view, predictor.heat_map(predictor.extractor(view))) for view in views]
    for grid in GRIDS:
        times = np.zeros(2)
        for view, heat in maps:
            scores = resample(heat, view.grid(grid))
            np.testing.assert_allclose(searched(scores), exhaustive(scores), rtol=1e-4)
            runs = (partial(search, scores) for search in (searched, exhaustive))
            times += [min(timeit.repeat(run, number=1, repeat=2)) / IMAGES for run in runs]
        yield compared(f"The best box among {grid} cells a side", "every box", *times, "")
