"""Branch-and-bound against a table of the same boxes."""

import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from solver_speed import Row, compared

from visionstruct import Localizer, load
from visionstruct.datasets.loading import open_data
from visionstruct.features.views import View
from visionstruct.inference.boxes.part_search import PartSearch
from visionstruct.localize.cells import ImageCells

IMAGES = 8


def seconds(work: partial) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def by_table(search: PartSearch) -> np.ndarray:
    return search.table().max(axis=(0, 1))


def box_search(data: Path, model_file: Path | None) -> Iterator[Row]:
    aerial = open_data("localize", data / "aerial")
    training = aerial.for_training()
    model = (
        load(model_file)
        if model_file
        else Localizer().fit(training.images, [s.objects for s in training.samples])
    )
    detector, peaks, times = model._model.predictor, PartSearch.peaks, []

    def timed(search: PartSearch, *limits: float) -> tuple[np.ndarray, np.ndarray]:
        scores, sizes = peaks(search, *limits)
        found = np.isfinite(scores)
        np.testing.assert_allclose(scores[found], by_table(search)[found], atol=1e-4)
        times[-1] += seconds(partial(peaks, search, *limits)), seconds(partial(by_table, search))
        return scores, sizes

    views = [View(image) for image in aerial.for_evaluation().images[::5][:IMAGES]]
    with patch.object(PartSearch, "peaks", timed):
        for view in views:
            times.append(np.zeros(2))
            detector.proposer.propose(ImageCells(detector.cells, view))
    work, (ours, table) = "Prediction on `aerial`, an image", np.mean(times, axis=0)
    yield compared(work, "the table", ours, table, "5×")
    worst = max(times, key=lambda pair: pair[0] / pair[1])
    yield compared("The same, its least favourable image", "the table", *worst, "1×")
